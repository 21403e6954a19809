"""What could have been done in hindsight, on the rows that have an outcome. Each is found on first use."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.core.comparators import SwitchingComparator
from expert_env.forecasts.scoring import BRIER, LEAST_CHANCE, LOG, PINBALL, SQUARE, Loss


@dataclass(frozen=True, eq=False)
class Yardstick:
    loss: float
    """The mean loss of a row."""
    weights: Any = None
    expert: Hashable = None


def stand_in(forecasts: FloatArray, awake: FloatArray | None) -> tuple[FloatArray, FloatArray]:
    """The forecasts with the mean of the awake ones in place of a sleeper's, and that mean.

    Every expert then has a forecast in every row, so all are scored on the same rows and the best mix stays
    a convex problem. The uniform mix of the filled forecasts is still the mean of the awake.
    """
    asleep = np.isnan(forecasts)
    if awake is None and not asleep.any():
        return forecasts, forecasts[..., 0] + (forecasts - forecasts[..., :1]).mean(axis=-1)
    confidence = np.where(
        asleep, 0.0, 1.0 if awake is None else awake if forecasts.ndim == 2 else awake[:, None]
    )
    lowest = np.fmin.reduce(forecasts, axis=-1, keepdims=True)
    gaps, total = np.where(asleep, 0.0, forecasts - lowest), confidence.sum(axis=-1, keepdims=True)
    mean = lowest + (confidence * gaps).sum(axis=-1, keepdims=True) / np.where(total, total, 1.0)
    partly = np.where(asleep, mean, mean + confidence * (forecasts - mean))
    return np.where(confidence == 1, forecasts, partly), mean[..., 0]


def awake_median(forecasts: FloatArray) -> FloatArray:
    """The median over the last axis, without NaN. It is much quicker than `np.nanmedian`."""
    ordered, n_awake = np.sort(forecasts), (~np.isnan(forecasts)).sum(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, middle, -1) for middle in ((n_awake - 1) // 2, n_awake // 2))
    return (low + high)[..., 0] / 2


def share_given(forecasts: FloatArray) -> Any:
    """For each row and expert, whether it was awake; for quantiles, at what share of the levels."""
    return ~np.isnan(forecasts) if forecasts.ndim == 2 else (~np.isnan(forecasts)).mean(axis=1)


class Yardsticks:
    def __init__(
        self,
        loss: Loss,
        forecasts: FloatArray,
        outcomes: FloatArray,
        awake: FloatArray | None,
        names: Sequence[Hashable],
        labelled: Callable[[FloatArray], Any],
    ) -> None:
        self._loss, self._outcomes, self._names, self._labelled = loss, outcomes, names, labelled
        self._forecasts, self._mean = stand_in(forecasts, awake)
        self._given, self._n_awake = forecasts, share_given(forecasts).sum(axis=0)

    @cached_property
    def expert_losses(self) -> FloatArray:
        return self._loss.values(self._forecasts, self._outcomes)

    @cached_property
    def uniform_losses(self) -> FloatArray:
        return self._loss.values(self._mean, self._outcomes)

    @cached_property
    def uniform(self) -> Yardstick:
        weights = np.full(len(self._names), 1 / len(self._names))
        return Yardstick(float(self.uniform_losses.mean()), self._labelled(weights))

    @cached_property
    def median(self) -> Yardstick:
        """The median of the awake experts in each row."""
        return Yardstick(float(self._loss.values(self._median, self._outcomes).mean()))

    @cached_property
    def best_expert(self) -> Yardstick:
        weights = (np.arange(len(self._names)) == self._best).astype(np.float64)
        loss = float(self.expert_losses[:, self._best].mean())
        return Yardstick(loss, self._labelled(weights), self._names[self._best])

    @cached_property
    def best_convex(self) -> Yardstick:
        return self._mix(True, self.best_expert, self.uniform)

    @cached_property
    def best_linear(self) -> Yardstick:
        if self._loss.kind in (LOG, BRIER):
            raise ValueError(
                f"the {self._loss.name} loss has no best linear mix: such a mix need not be a probability"
            )
        return self._mix(False, self.best_convex)

    def best_switching(self, n_switches: int) -> Yardstick:
        """The best sequence of single experts with at most this many switches."""
        losses = self.expert_losses
        paths = SwitchingComparator(n_switches, losses.shape[1], len(losses))
        paths.update(losses)
        return Yardstick(float(losses.min(axis=1).mean() + paths.compute_excess_loss() / len(losses)))

    @property
    def mixes_are_quick(self) -> bool:
        """Whether the best mixes take no more than a few seconds. Their cost is about rows × experts²."""
        n_rows, n_experts = len(self._forecasts), len(self._names)
        work = self._forecasts.size * (min(n_experts, n_rows) + 100)
        return work < (3e10 if self._loss.kind == SQUARE else 3e9)

    def simple_predictions(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Those of the uniform mean, the median and the best expert."""
        return self._mean, self._median, self._forecasts[..., self._best]

    @cached_property
    def _median(self) -> FloatArray:
        median = awake_median(self._given)
        if not self._loss.n_classes:
            return median
        totals = median.sum(axis=1, keepdims=True)
        return np.where(totals > 0, median / np.maximum(totals, LEAST_CHANCE), self._mean)

    @cached_property
    def _best(self) -> int:
        # What all lose in a row is left out, or one wild outcome would drown their differences.
        excess = (self.expert_losses - self.expert_losses.min(axis=1, keepdims=True)).mean(axis=0)
        # An expert that slept through most rows would win on the merits of its stand-in.
        is_eligible = self._n_awake >= min(len(self._outcomes) / 2, self._n_awake.max())
        return int(np.flatnonzero(is_eligible)[excess[is_eligible].argmin()])

    def _mix(self, convex: bool, *simpler: Yardstick) -> Yardstick:
        from expert_env.forecasts.hindsight.mixes import best_mix  # SciPy is slow to import.

        mix: Any = partial(best_mix, best=self._best, convex=convex)
        loss, forecasts, outcomes = self._loss, self._forecasts, self._outcomes
        if loss.quantiles:  # Each level has a mix of its own.
            weights, predictions = np.full(forecasts.shape[1:], np.nan), np.full(forecasts.shape[:2], np.nan)
            for index, level in enumerate(loss.quantiles):
                if (rows := ~np.isnan(forecasts[:, index, 0])).any():
                    own = mix(Loss(PINBALL, level), forecasts[rows, index], outcomes[rows])
                    weights[index], predictions[rows, index] = own
        elif loss.n_classes:
            happened = outcomes[:, None] == np.arange(loss.n_classes)
            if loss.kind == LOG:
                weights = mix(Loss(LOG), forecasts[happened].clip(LEAST_CHANCE, 1), np.ones(len(outcomes)))[0]
            else:
                weights = mix(Loss(SQUARE), forecasts.reshape(happened.size, -1), happened.ravel() * 1.0)[0]
            predictions = forecasts.dot(weights)
        else:
            weights, predictions = mix(loss, forecasts, outcomes)
        found = Yardstick(float(loss.values(predictions, outcomes).mean()), self._labelled(weights))
        # Rounding must not rank a wider class below a narrower one.
        rival = min(simpler, key=lambda each: each.loss)
        return found if found.loss <= rival.loss else Yardstick(rival.loss, rival.weights)
