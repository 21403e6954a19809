"""Cells that the loss cannot score, found before anything is learned from them."""

import math
from functools import cache
from typing import Any

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.forecasts.scoring import (
    BRIER,
    LARGEST_LOG_LOSS,
    LARGEST_VALUE,
    LOG,
    OWN,
    PERCENTAGE,
    Loss,
    value,
)
from expert_env.numerics import inline_kernel, kernel
from expert_env.numerics.jit import FLOAT, INTEGER, MATRIX, VECTOR, compile_entry_point
from expert_env.validation import MAX_LOSS

_OUTCOME, _FORECAST, _LOSS = range(1, 4)
_ANY_LOSS = (-MAX_LOSS, MAX_LOSS)


@inline_kernel
def _is_forecast(kind: int, forecast: float) -> bool:
    return 0 <= forecast <= 1 if kind in (LOG, BRIER) else abs(forecast) <= LARGEST_VALUE


@inline_kernel
def _is_outcome(kind: int, outcome: float) -> bool:
    if kind in (LOG, BRIER):
        return outcome == 0 or outcome == 1
    return abs(outcome) <= LARGEST_VALUE and (kind != PERCENTAGE or outcome >= 1 / LARGEST_VALUE)


@kernel
def _scan(
    kind: int,
    level: float,
    low: float,
    high: float,
    forecasts: FloatArray,
    outcomes: FloatArray,
    start: int,
    stop: int,
) -> tuple[int, int, int]:
    """What is wrong (0 for nothing), its row and its expert."""
    # Without a range from the user, only the log loss can be too large for values that are valid.
    scores = kind == LOG or (kind != OWN and (low > -MAX_LOSS or high < MAX_LOSS))
    if kind == LOG:
        high = min(high, LARGEST_LOG_LOSS)
    for t in range(start, stop):
        outcome = outcomes[t]
        known = not math.isnan(outcome)
        if known and not _is_outcome(kind, outcome):
            return _OUTCOME, t, 0
        for k in range(forecasts.shape[1]):
            forecast = forecasts[t, k]
            if not _is_forecast(kind, forecast):
                if not math.isnan(forecast):
                    return _FORECAST, t, k
            elif scores and known and not low <= value(kind, level, forecast, outcome) <= high:
                return _LOSS, t, k
    return 0, 0, 0


@cache
def _scanner() -> Any:
    return compile_entry_point(_scan, (INTEGER, FLOAT, FLOAT, FLOAT, MATRIX, VECTOR, INTEGER, INTEGER))


def first_fault(
    loss: Loss,
    loss_range: tuple[float, float] | None,
    forecasts: FloatArray,
    outcomes: FloatArray,
    start: int,
    stop: int,
) -> tuple[int, int | None, str] | None:
    """The row, the expert (None for the outcome) and the problem of the first bad cell in these rows.

    The arrays must be writable, C-ordered float64.
    """
    low, high = loss_range or _ANY_LOSS
    if loss.is_vector:
        return _vector_fault(loss, loss_range, forecasts, outcomes)
    fault, t, k = _scanner()(loss.kind, loss.level, low, high, forecasts, outcomes, start, stop)
    if not fault and loss.kind == OWN:
        losses = loss.values(forecasts[start:stop], outcomes[start:stop])
        scored = ~np.isnan(forecasts[start:stop] + outcomes[start:stop, None])
        for row, expert in np.argwhere(scored & ~((losses >= low) & (losses <= high)))[:1]:
            fault, t, k = _LOSS, start + int(row), int(expert)
    if not fault:
        return None
    forecast, outcome = float(forecasts[t, k]), float(outcomes[t])
    wanted = f"it must be within ±{LARGEST_VALUE:g}"
    if fault == _OUTCOME:
        if loss.kind in (LOG, BRIER):
            wanted = f"the {loss.name} loss needs outcomes of 0 or 1"
        elif abs(outcome) <= LARGEST_VALUE:
            wanted = "the percentage loss needs outcomes above 0; use the absolute loss"
        return t, None, f"the outcome is {outcome!r}, but {wanted}"
    if fault == _FORECAST:
        if loss.kind in (LOG, BRIER):
            wanted = f"the {loss.name} loss needs probabilities from 0 to 1"
        return t, k, f"the forecast is {forecast!r}, but {wanted}"
    score = float(loss.values(np.array([forecast]), np.array([outcome]))[0])
    if loss.kind == LOG and score > LARGEST_LOG_LOSS:
        wanted = "keep probabilities away from 0 and 1"
    elif abs(score) <= MAX_LOSS:
        wanted = f"that is outside the loss_range {loss_range}"
    else:
        wanted = "losses must be finite"
    return t, k, f"the forecast {forecast!r} of the outcome {outcome!r} has the loss {score!r}; {wanted}"


def _vector_fault(
    loss: Loss, loss_range: tuple[float, float] | None, forecasts: FloatArray, outcomes: FloatArray
) -> tuple[int, int | None, str] | None:
    """`first_fault` for all rows of quantiles or of class probabilities."""
    n_rows, n_levels, n_experts = forecasts.shape
    if loss.quantiles:
        for index, level in enumerate(loss.quantiles if loss_range else ()):
            part = forecasts[:, index].copy()
            if fault := first_fault(Loss(loss.kind, level), loss_range, part, outcomes, 0, n_rows):
                return fault
        cells = forecasts.reshape(n_rows, n_levels * n_experts)
        fault = first_fault(Loss(loss.kind, 0.5), None, cells, outcomes, 0, n_rows)
        return fault and (fault[0], None if fault[1] is None else fault[1] % n_experts, fault[2])
    for t in np.flatnonzero(~np.isnan(outcomes) & ~np.isin(outcomes, range(n_levels)))[:1]:
        return (
            t,
            None,
            f"the outcome is {outcomes[t]:g}, but must be a class from 0 to {n_levels - 1}",
        )
    is_valid = (forecasts >= 0).all(axis=1) & (abs(forecasts.sum(axis=1) - 1) < 1e-9)
    for t, k in np.argwhere(~is_valid & ~np.isnan(forecasts).all(axis=1))[:1]:
        given = np.array2string(forecasts[t, :, k], threshold=8)
        axes = "the axes must be rows, classes and experts, as from np.stack(probabilities, axis=2)"
        return t, k, f"{given} are not probabilities that sum to 1; {axes}"
    if loss_range:
        losses = loss.values(forecasts, outcomes)
        for t, k in np.argwhere((losses < loss_range[0]) | (losses > loss_range[1]))[:1]:
            return t, k, f"the loss is {losses[t, k]}; that is outside the loss_range {loss_range}"
    return None
