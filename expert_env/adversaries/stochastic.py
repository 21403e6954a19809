"""Independent 0/1 losses."""

import numpy as np
from numpy.typing import ArrayLike

from expert_env.array_types import FloatArray
from expert_env.core.protocols import Adversary
from expert_env.numerics import get_row, inline_kernel, kernel
from expert_env.numerics.random_streams import RandomStreams, UInt64Array, fill_uniform
from expert_env.validation import to_real_array, validate_integer, validate_number


@kernel
def _draw_losses(streams: UInt64Array, means: FloatArray, losses: FloatArray) -> None:
    n_games, n_rounds, n_experts = losses.shape
    for game in range(n_games):
        draws = get_row(losses, game * n_rounds, n_rounds * n_experts)
        fill_uniform(streams[game], draws)
        if n_experts == 2:  # With a constant length, the compiler vectorises the loop over the rounds.
            _convert_draws_to_losses(draws, get_row(means, game, 2))
        else:
            _convert_draws_to_losses(draws, get_row(means, game, n_experts))


@inline_kernel
def _convert_draws_to_losses(draws: FloatArray, means: FloatArray) -> None:
    """Overwrite one game's flattened uniform `draws` with Bernoulli losses."""
    for t in range(draws.size // means.size):
        for k in range(means.size):
            index = np.uint64(t * means.size + k)  # An unsigned index needs no check for wraparound.
            draws[index] = draws[index] < means[k]


class Stochastic(Adversary):
    """Independent 0/1 losses. Each episode draws every expert's mean from [0.2, 0.8].

    n_experts: 2 by default.
    gap: instead, a random expert has the mean (1 − gap) / 2 and the others (1 + gap) / 2.
    means: instead, these means in every episode.
    """

    is_validated = True

    def __init__(
        self, n_experts: int | None = None, gap: float | None = None, means: ArrayLike | None = None
    ) -> None:
        if gap is not None and means is not None:
            raise ValueError(f"pass gap or means, not both; got gap={gap!r} and means={means!r}")
        self.gap = None if gap is None else validate_number("gap", gap, 0, 1)
        self.fixed_means = None if means is None else to_real_array("means", means).astype(np.float64)
        if n_experts is None:
            n_experts = 2 if self.fixed_means is None else self.fixed_means.size
        self.n_experts = validate_integer("n_experts", n_experts)
        if self.fixed_means is not None:
            _validate_means(self.fixed_means, self.n_experts)

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        super().reset(streams, n_games, horizon)
        if self.fixed_means is not None:
            self._means = np.tile(self.fixed_means, (n_games, 1))
        elif self.gap is None:
            self._means = streams.uniform(0.2, 0.8, self.n_experts)
        else:
            self._means = np.full((n_games, self.n_experts), (1 + self.gap) / 2)
            self._means[np.arange(n_games), streams.integers(0, self.n_experts)] -= self.gap

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        losses = np.empty((self._n_games, n_rounds, self.n_experts))
        _draw_losses(self._streams.states, self._means, losses)
        return losses

    def compute_means(self, start: int, n_rounds: int) -> FloatArray:
        return self._means[:, None]


def _validate_means(means: FloatArray, n_experts: int) -> None:
    if means.shape != (n_experts,) or not ((means >= 0) & (means <= 1)).all():
        raise ValueError(f"means must be {n_experts} numbers from 0 to 1, got {means.tolist()}")
