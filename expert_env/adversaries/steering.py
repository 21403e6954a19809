"""Two experts, or two groups of identical experts, whose gap in cumulative loss tracks a target curve."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from expert_env.array_types import FloatArray
from expert_env.core.protocols import Adversary
from expert_env.numerics import kernel
from expert_env.numerics.random_streams import RandomStreams
from expert_env.validation import to_real_array, validate_integer, validate_number


@kernel
def _track_targets(targets: FloatArray, gaps: FloatArray, first_group_size: int, losses: FloatArray) -> None:
    """Fill one of the last rounds of `losses` for each column of `targets`, and update `gaps`, L₁ − L₂."""
    offset = losses.shape[1] - targets.shape[1]
    for game in range(gaps.size):
        for t in range(targets.shape[1]):
            first_group_loss = 1.0 if gaps[game] < targets[game, t] else 0.0
            losses[game, offset + t, :first_group_size] = first_group_loss
            losses[game, offset + t, first_group_size:] = 1 - first_group_loss
            gaps[game] += 2 * first_group_loss - 1


class Steering(Adversary):
    """Section 4 of van Eden's thesis: in round t = 2, 3, …, play (1, 0) if L₁ − L₂ < f(t), else (0, 1).

    target: a number c, for f(t) = c × t^power; a function f; or "random", for a new f in each episode.
    first_loss: the losses of the first round, or rounds. By default (½, 0), or random with a random target.
    copies: the number of identical experts in each of the two groups.
    """

    is_validated = True

    def __init__(
        self,
        target: float | Callable[[int], float] | str = 0.0,
        first_loss: ArrayLike | None = None,
        power: float = 0.0,
        copies: Sequence[int] = (1, 1),
    ) -> None:
        self.target = _validate_target(target)
        self.has_random_target = isinstance(target, str)
        self.calls_python = callable(target)
        self.is_stochastic = self.has_random_target or self.calls_python  # A function may be random too.
        self.power = validate_number("power", power, -10, 10)
        if self.power and self.is_stochastic:
            raise ValueError(f"power applies only when target is a number, got target={target!r}")
        if np.shape(copies) != (2,):
            raise ValueError(f"copies must be two integers, got {copies!r}")
        self.copies = [validate_integer("copies", count) for count in copies]
        self.n_experts = sum(self.copies)
        self.first_loss = None if first_loss is None else _validate_first_loss(first_loss)

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        super().reset(streams, n_games, horizon)
        n_distinct_games = n_games if self.has_random_target else 1
        if self.first_loss is not None:
            self._initial_losses = np.repeat(self.first_loss[None], n_distinct_games, axis=0)
        elif self.has_random_target:
            self._initial_losses = streams.random(1, 2)
        else:
            self._initial_losses = np.array([[[0.5, 0.0]]])
        self._gaps = (self._initial_losses[..., 0] - self._initial_losses[..., 1]).sum(axis=1)
        if self.has_random_target:
            self._scales = streams.uniform(-2, 2, 1)
            self._offsets = streams.uniform(-2, 2, 1)
            self._powers = streams.uniform(0, 0.8, 1)

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        losses = np.empty((self._gaps.size, n_rounds, self.n_experts))
        initial_losses = self._initial_losses[:, start : start + n_rounds]
        n_initial = initial_losses.shape[1]
        if n_initial:
            losses[:, :n_initial] = np.repeat(initial_losses, self.copies, axis=2)
        targets = self._compute_targets(start + n_initial + 1, start + n_rounds + 1)
        _track_targets(targets, self._gaps, self.copies[0], losses)
        return losses if len(losses) == self._n_games else np.repeat(losses, self._n_games, axis=0)

    def _compute_targets(self, start: int, stop: int) -> FloatArray:
        """Return f(t) for t in `range(start, stop)`, a row for each distinct game. The first round is 1."""
        if callable(self.target):
            return _evaluate_target(self.target, start, stop)[None]
        t = np.arange(start, stop, dtype=np.float64)[None]
        if self.has_random_target:
            return self._offsets + self._scales * t**self._powers
        return float(self.target) * t**self.power


def _evaluate_target(target: Callable[[int], float], start: int, stop: int) -> FloatArray:
    values = [target(t) for t in range(start, stop)]
    targets = to_real_array("target(t)", values).astype(np.float64)
    if targets.ndim != 1 or np.isnan(targets).any():
        index = int(np.isnan(targets).argmax()) if targets.ndim == 1 else 0
        raise ValueError(f"target({start + index}) must be one number, got {values[index]!r}")
    return targets


def _validate_target(target: float | Callable[[int], float] | str) -> float | Callable[[int], float] | str:
    if callable(target):
        return target
    if not isinstance(target, str):
        return validate_number("target", target)
    if target != "random":
        raise ValueError(f"target must be a number, a function of t or 'random', got {target!r}")
    return target


def _validate_first_loss(first_loss: ArrayLike) -> FloatArray:
    rows = np.atleast_2d(to_real_array("first_loss", first_loss)).astype(np.float64)
    if rows.shape[1:] != (2,) or not rows.size or not ((rows >= 0) & (rows <= 1)).all():
        raise ValueError(f"first_loss must be two losses in [0, 1], or rows of two, got {rows.tolist()}")
    return rows
