"""The losses that score a forecast against an outcome, with their slopes and their domains."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.numerics import EPSILON, inline_kernel, kernel
from expert_env.validation import MAX_LOSS, make_unknown_name_error, validate_number

NAMES = ("square", "absolute", "percentage", "pinball", "log", "brier")
SQUARE, ABSOLUTE, PERCENTAGE, PINBALL, LOG, BRIER, OWN = range(7)

# Within these limits no loss, and no slope times a distance, exceeds what agents accept.
LARGEST_VALUE = 1e148
LARGEST_LOG_LOSS = 680.0
# A class that was given less than this is scored as if it had this, so that a zero costs 36 and not infinity.
LEAST_CHANCE = EPSILON


@inline_kernel
def value(kind: int, level: float, forecast: float, outcome: float) -> float:
    error = forecast - outcome
    if kind in (SQUARE, BRIER):
        return error * error
    if kind == ABSOLUTE:
        return abs(error)
    if kind == PERCENTAGE:
        return abs(error) / outcome
    if kind == PINBALL:
        return (1 - level) * error if error > 0 else level * abs(error)
    return -math.log(forecast) if outcome == 1 else -math.log1p(-forecast)


@inline_kernel
def slope(kind: int, level: float, forecast: float, outcome: float) -> float:
    """The derivative of `value` in the forecast. At a kink it is opera's choice."""
    error = forecast - outcome
    if kind in (SQUARE, BRIER):
        return 2 * error
    if kind == ABSOLUTE:
        return np.sign(error)
    if kind == PERCENTAGE:
        return np.sign(error) / outcome
    if kind == PINBALL:
        return 1 - level if error > 0 else -level
    return -1 / forecast if outcome == 1 else 1 / (1 - forecast)


@kernel
def _tabulate(
    kind: int, level: float, of_slope: bool, forecasts: FloatArray, outcomes: FloatArray, out: FloatArray
) -> None:
    for t in range(len(out)):
        for k in range(out.shape[1]):
            if of_slope:
                out[t, k] = slope(kind, level, forecasts[t, k], outcomes[t])
            else:
                out[t, k] = value(kind, level, forecasts[t, k], outcomes[t])


@dataclass(frozen=True)
class Loss:
    kind: int
    level: float = 0.0
    function: Callable[[Any, Any], Any] | None = None
    derivative: Callable[[Any, Any], Any] | None = None
    quantiles: tuple[float, ...] = ()
    """If a forecast is a list of quantiles, their levels. Its loss is the mean of their pinball losses."""
    n_classes: int = 0
    """If a forecast is a list of probabilities, how many. The outcome is then the number of a class."""

    @property
    def is_vector(self) -> bool:
        return bool(self.quantiles or self.n_classes)

    @property
    def n_levels(self) -> int:
        return len(self.quantiles) or self.n_classes or 1

    @property
    def name(self) -> str:
        if self.kind == OWN:
            return getattr(self.function, "__name__", type(self.function).__name__)
        return f"pinball:{self.level!r}" if self.level else NAMES[self.kind]

    def values(self, forecasts: FloatArray, outcomes: FloatArray) -> FloatArray:
        """The loss of each forecast, shaped (T,) or (T, K), against its row's outcome.

        Quantiles and classes are one more axis, after the rows. Quantiles that are NaN are left out.
        """
        if self.quantiles:
            total = count = np.zeros(())
            for index, level in enumerate(self.quantiles):
                losses = Loss(PINBALL, level).values(forecasts[:, index], outcomes)
                total, count = total + np.nan_to_num(losses), count + ~np.isnan(losses)
            return total / np.where(count, count, np.nan)
        if self.n_classes:
            happened = self._happened(outcomes).reshape(forecasts.shape[:2] + (1,) * (forecasts.ndim - 2))
            if self.kind == BRIER:
                return ((forecasts - happened) ** 2).sum(axis=1)
            return -np.log(np.maximum((forecasts * happened).sum(axis=1), LEAST_CHANCE))
        return self._table(forecasts, outcomes, self.function, False)

    def class_slopes(self, predictions: FloatArray, outcomes: FloatArray) -> FloatArray:
        """The derivative in each class's probability."""
        happened = self._happened(outcomes)
        if self.kind == BRIER:
            return 2 * (predictions - happened)
        return -happened / np.maximum(predictions, LEAST_CHANCE)

    def tangents(self, predictions: FloatArray, outcomes: FloatArray, forecasts: FloatArray) -> FloatArray:
        """The slopes at predictions that were blended from `forecasts`, checked to be finite."""
        slopes = self.slopes(
            predictions, outcomes, np.fmin.reduce(forecasts, 1), np.fmax.reduce(forecasts, 1)
        )
        for row in np.flatnonzero(~np.isfinite(slopes) & ~np.isnan(predictions + outcomes))[:1]:
            raise ValueError(
                f"the slope of {self.name} at the prediction {predictions[row]} of the outcome "
                f"{outcomes[row]} is {slopes[row]}; give a finite gradient, or gradient=False"
            )
        return slopes

    def slopes(
        self, forecasts: FloatArray, outcomes: FloatArray, low: FloatArray, high: FloatArray
    ) -> FloatArray:
        """The derivative at each of T forecasts. A user's loss is only probed between `low` and `high`."""
        if self.kind != OWN or self.derivative:
            return self._table(forecasts, outcomes, self.derivative, True)
        step = np.maximum(1e-6 * (high - low), 4 * np.spacing(abs(forecasts)))
        left, right = np.maximum(forecasts - step, low), np.minimum(forecasts + step, high)
        rise = self.values(right, outcomes) - self.values(left, outcomes)
        return np.divide(rise, right - left, out=np.zeros_like(rise), where=right > left)

    def tangent_spread(self, worst: float) -> float:
        """How far slope × forecast can differ between experts whose losses are at most `worst`."""
        if self.kind == LOG:
            return math.exp(min(worst, LARGEST_LOG_LOSS))
        factor = (
            1 / min(self.level, 1 - self.level) if self.level else 4 if self.kind in (SQUARE, BRIER) else 2
        )
        return min(factor * worst, MAX_LOSS)

    def _happened(self, outcomes: FloatArray) -> FloatArray:
        """1 for each row's class and 0 for the others; NaN where it is unknown."""
        return (outcomes[:, None] == np.arange(self.n_classes)) + 0 * outcomes[:, None]

    def _table(self, forecasts: FloatArray, outcomes: FloatArray, own: Any, of_slope: bool) -> FloatArray:
        table = forecasts[:, None] if forecasts.ndim == 1 else forecasts
        out = np.full(table.shape, np.nan)
        if self.kind == OWN:
            # The user's function never sees a gap in the table.
            repeated = np.broadcast_to(outcomes[:, None], table.shape)
            filled = ~(np.isnan(table) | np.isnan(repeated))
            if filled.any():
                out[filled] = _call(own, table[filled], repeated[filled])
        else:
            table, outcomes = (np.require(each, np.float64, ["C", "W"]) for each in (table, outcomes))
            _tabulate(self.kind, self.level, of_slope, table, outcomes, out)
        return out.reshape(forecasts.shape)


def _call(function: Any, forecasts: FloatArray, outcomes: FloatArray) -> Any:
    """`function` on whole arrays if it can take them, else on one pair of floats at a time."""
    with np.errstate(all="ignore"):
        with suppress(TypeError, ValueError):
            result = np.asarray(function(forecasts.copy(), outcomes.copy()), np.float64)
            if result.shape == forecasts.shape:
                return result
        return np.array(list(map(function, forecasts.tolist(), outcomes.tolist(), strict=True)), np.float64)


def make_loss(loss: Any, level: float | None = None, derivative: Any = None) -> Loss:
    """The loss with this name, such as "square" or "pinball:0.9", or the user's `loss(forecast, outcome)`."""
    name, _, text = ("", "", "") if callable(loss) else str(loss).lower().partition(":")
    if not callable(loss) and name not in NAMES:
        raise make_unknown_name_error("loss", loss, NAMES)
    if name != "pinball" and (text or level is not None):
        raise ValueError("only the pinball loss has a level")
    if callable(loss):
        return Loss(OWN, function=loss, derivative=derivative)
    if derivative is not None:
        raise ValueError(f"gradient can be a function only for a loss of your own; {name} has its own")
    if name != "pinball":
        return Loss(NAMES.index(name))
    try:
        written = float(text) if text else level
    except ValueError:
        raise ValueError(f"write the pinball loss as in 'pinball:0.9', not {loss!r}") from None
    if level is not None and level != written:
        raise ValueError(f"{loss!r} and level={level!r} disagree")
    if written is None:
        raise ValueError("the pinball loss needs a level, as in 'pinball:0.9'")
    if validate_number("the pinball level", written, 0, 1) in (0, 1):
        raise ValueError(f"the pinball level must be strictly between 0 and 1, not {written!r}")
    return Loss(PINBALL, float(written))
