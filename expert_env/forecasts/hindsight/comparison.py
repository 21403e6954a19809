"""The blend beside simpler forecasts, in the outcome's units, and whether the difference is chance."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray, IntArray
from expert_env.forecasts.scoring import ABSOLUTE, BRIER, LOG, PERCENTAGE, PINBALL, SQUARE, Loss

BLEND, MEAN, MEDIAN, BEST = "blend", "uniform mean", "median", "best expert"
# A difference counts as more than chance below this p-value.
SIGNIFICANT = 0.05
FEWEST_STRETCHES, MOST_STRETCHES = 4, 16
_USUAL_INTERVALS = (50, 80, 90, 95)


def main_measure(loss: Loss) -> str:
    """The column of `measures` that the loss is about."""
    names = {
        SQUARE: "rmse",
        ABSOLUTE: "mae",
        PERCENTAGE: "mape",
        PINBALL: "pinball",
        LOG: "log_loss",
        BRIER: "brier",
    }
    return names.get(loss.kind, "mean_loss")


def in_units(loss: Loss, mean_loss: Any) -> Any:
    """A mean loss as the main measure."""
    return (
        np.sqrt(mean_loss)
        if loss.kind == SQUARE
        else 100 * mean_loss
        if loss.kind == PERCENTAGE
        else mean_loss
    )


def intervals(levels: tuple[float, ...], every: bool = False) -> dict[float, tuple[int, int]]:
    """The places of the ends of each central interval, by its width in percent."""
    places = {round(1 - level, 7): place for place, level in enumerate(levels)}
    found = {
        round(100 - 200 * level, 5): (place, places[level])
        for place, level in reversed(list(enumerate(levels)))
        if level < 0.5 and level in places
    }
    usual = {width: ends for width, ends in found.items() if width in _USUAL_INTERVALS}
    return found if every or len(found) <= 4 else usual or dict(list(found.items())[-4:])


def coverage(predictions: FloatArray, outcomes: FloatArray, ends: tuple[int, int]) -> float:
    """The share of outcomes that fell inside an interval, its ends included."""
    low, high = predictions[:, ends[0]], predictions[:, ends[1]]
    n_given = int((~np.isnan(low + high)).sum())
    return int(((low <= outcomes) & (outcomes <= high)).sum()) / n_given if n_given else math.nan


def measures(loss: Loss, predictions: FloatArray, outcomes: FloatArray) -> dict[str, float]:
    """The main measure, and then the others that people use for such forecasts."""
    mean_loss = float(loss.values(predictions, outcomes).mean())
    found = {main_measure(loss): float(in_units(loss, mean_loss))}
    if loss.quantiles:
        covered = {
            f"coverage_{w:g}": coverage(predictions, outcomes, ends)
            for w, ends in intervals(loss.quantiles).items()
        }
        return found | {"crps": 2 * mean_loss} | covered
    if loss.kind in (LOG, BRIER):
        chances = predictions if loss.n_classes else np.column_stack([1 - predictions, predictions])
        log_loss = Loss(LOG, n_classes=chances.shape[1]).values(chances, outcomes).mean()
        brier = replace(loss, kind=BRIER).values(predictions, outcomes).mean()
        others = {
            "log_loss": log_loss,
            "brier": brier,
            "accuracy": (chances.argmax(axis=1) == outcomes).mean(),
        }
    else:
        errors = predictions - outcomes
        others = {"rmse": np.sqrt((errors**2).mean()), "mae": abs(errors).mean(), "bias": errors.mean()}
    return found | {name: float(each) for name, each in others.items() if name not in found}


def p_value(differences: FloatArray, steps: IntArray, overlap: int) -> float:
    """How likely luck alone is to give so large a mean difference in loss. NaN if there are too few times.

    Errors at nearby times, and of series at one time, are related, and counting them as independent would
    find differences that are not there. So the times are cut into a few long stretches, and a t-test is made
    of the stretches' totals. `overlap` times are forecast before the first of them is learned.
    """
    from scipy.special import stdtr  # SciPy is slow to import.

    n_steps = int(steps[-1] - steps[0]) + 1
    n_stretches = min(n_steps // (3 * overlap), MOST_STRETCHES, round(math.sqrt(2 * n_steps / overlap)))
    if n_stretches < FEWEST_STRETCHES:
        return math.nan
    if not (size := abs(differences).max()):
        return 1.0
    totals = np.bincount((steps - steps[0]) * n_stretches // n_steps, differences / size)
    spread = totals.std(ddof=1) / math.sqrt(n_stretches)
    return float(2 * stdtr(n_stretches - 1, -abs(totals.mean()) / spread)) if spread else 0.0


@dataclass(frozen=True)
class Contest:
    """The rows that have an outcome, oldest first, with what the blend and each rival predicted."""

    loss: Loss
    predictions: dict[str, FloatArray]
    outcomes: FloatArray
    steps: IntArray
    """Each row's time, counted from 0."""
    overlap: int
    n_experts: int

    @property
    def first_recent(self) -> int:
        """The row at which the last fifth of the times begins."""
        return int(np.searchsorted(self.steps, (self.steps[-1] + 1) * 4 // 5))

    def table(self, recent: bool) -> pd.DataFrame:
        rows = slice(self.first_recent if recent else 0, None)
        outcomes, found = self.outcomes[rows], {}
        own = self.loss.values(self.predictions[BLEND][rows], outcomes)
        for name, predictions in self.predictions.items():
            found[name] = measures(self.loss, predictions[rows], outcomes)
            theirs = self.loss.values(predictions[rows], outcomes)
            is_tie = math.isclose(own.mean(), theirs.mean(), rel_tol=1e-9)
            chance = p_value((own - theirs) * (not is_tie), self.steps[rows], self.overlap)
            if name == BEST and theirs.mean() < own.mean():  # The luckiest of many looks better than it is.
                chance = np.minimum(chance * self.n_experts, 1.0)
            ours, rival = (found[each][main_measure(self.loss)] for each in (BLEND, name))
            found[name]["gain"] = (
                0.0 if is_tie else (rival - ours) / abs(rival) if rival else -math.copysign(math.inf, ours)
            )
            found[name]["p_value"] = math.nan if name == BLEND else chance
        return pd.DataFrame(found).T
