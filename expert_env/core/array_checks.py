"""Validation of losses and weights. Errors name the round and the expert. Rounds count from 0."""

import math

import numpy as np

from expert_env.array_types import FloatArray, RealArray
from expert_env.numerics import EPSILON, accumulate, get_row, greater, inline_kernel, kernel, lesser
from expert_env.validation import MAX_LOSS, to_float_array, to_real_array

# Weights may sum to 1 ± this with any number of experts.
MIN_SUM_TOLERANCE = 1e-6
_MAX_SUM_TOLERANCE = 1e-2
_FLOAT32_ROUNDOFF = 2.0**-24

type Limits = tuple[float, float]


@inline_kernel
def is_within(values: FloatArray, low: float, high: float) -> bool:
    """Whether every entry of a vector is in [low, high]. NaN is not."""
    is_outside = False
    for k in range(values.size):
        is_outside |= not ((values[k] >= low) & (values[k] <= high))
    return not is_outside


@inline_kernel
def is_distribution(weights: FloatArray) -> bool:
    """Whether `weights` are non-negative and sum to 1, up to the rounding error of a float32 sum."""
    total = 0.0
    has_negative = False
    for k in range(weights.size):
        has_negative |= weights[k] < 0
        total = accumulate(total, weights[k])
    tolerance = lesser(greater(MIN_SUM_TOLERANCE, weights.size * _FLOAT32_ROUNDOFF), _MAX_SUM_TOLERANCE)
    return abs(total - 1) <= tolerance and not has_negative


def widen_limits(limits: Limits) -> Limits:
    """Widen `limits` by the rounding error that a loss can have, in float32 too."""
    low, high = limits
    magnitude = max(abs(low), abs(high))
    if magnitude >= MAX_LOSS:
        return limits
    tolerance = 4 * EPSILON * magnitude + min(2 * _FLOAT32_ROUNDOFF * magnitude, 1e-5 * (high - low))
    return low - tolerance, high + tolerance


def validate_losses(losses: FloatArray, limits: Limits, first_round: int | None = None) -> FloatArray:
    """Return the C-contiguous `losses`, clipped if only rounding puts them outside `limits`."""
    if _is_all_within(losses.reshape(-1), *limits):
        return losses
    if not _is_all_within(losses.reshape(-1), *widen_limits(limits)):
        raise make_loss_error(losses, limits, first_round)
    return losses.clip(*limits)


def make_loss_error(losses: FloatArray, limits: Limits, first_round: int | None = None) -> ValueError:
    """Build the error for the first entry outside `limits`. `losses` has shape (..., n_rounds, K) or (K,)."""
    low, high = widen_limits(limits)
    is_valid = (losses >= low) & (losses <= high)
    index = np.unravel_index(is_valid.argmin(), losses.shape)
    value = float(losses[index])
    location = f"expert {index[-1]}"
    if first_round is not None:
        round_offset = index[-2] if losses.ndim > 1 else 0
        location = f"round {first_round + round_offset}, {location}"
    if not math.isfinite(value):
        reason = "losses must be finite"
    elif abs(value) > MAX_LOSS:
        reason = f"losses must be at most {MAX_LOSS:g} in magnitude"
    else:
        reason = f"it is outside the loss_range {limits}"
    return ValueError(f"the loss at {location} (counting from 0) is {value}: {reason}")


def validate_loss_matrix(losses: object) -> tuple[RealArray, Limits]:
    """Return an array or DataFrame as a T×K array, without copying, and its minimum and maximum."""
    dtypes = getattr(losses, "dtypes", None) if hasattr(losses, "select_dtypes") else None
    if dtypes is not None and any(dtype.kind not in "biuf" for dtype in set(dtypes)):
        name, dtype = next(column for column in dtypes.items() if column[1].kind not in "biuf")
        raise ValueError(f"column {name!r} of the losses has dtype {dtype}; expected numbers")
    matrix = to_real_array("losses", losses)
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(f"losses must be T×K, with at least one round and one expert, got {matrix.shape}")
    if matrix.dtype == np.float64 and matrix.flags.forc:
        low, high = _find_range(matrix.ravel(order="K"))
    else:
        low, high = float(matrix.min()), float(matrix.max())
    if not -MAX_LOSS <= low <= high <= MAX_LOSS:
        raise make_loss_error(matrix.astype(np.float64, copy=False), (-MAX_LOSS, MAX_LOSS), first_round=0)
    return matrix, (low, high)


def validate_weights(agent_name: str, weights: object, n_experts: int, t: int) -> FloatArray:
    """Return what an agent's `act` gave in round `t` as a float64 vector, if it is a distribution."""
    try:
        array = to_float_array("weights", weights, (n_experts,))
    except ValueError as error:
        reason = "act() returned None" if weights is None else str(error)
    else:
        if find_invalid_row(array, n_experts) < 0:
            return array
        is_valid = np.isfinite(array) & (array >= 0)
        if is_valid.all():
            reason = f"they sum to {array.sum():.9g}, not 1"
        else:
            reason = f"expert {is_valid.argmin()} has {array[is_valid.argmin()]}"
    raise ValueError(f"{agent_name} gave invalid weights in round {t} (counting from 0): {reason}")


def validate_weight_rows(agent_name: str, weights: FloatArray, t: int) -> FloatArray:
    """`validate_weights` for a C-contiguous matrix with a row for each game."""
    game = find_invalid_row(weights, weights.shape[1])
    if game >= 0:
        validate_weights(agent_name, weights[game], weights.shape[1], t)
    return weights


@kernel
def find_invalid_row(weights: FloatArray, n_experts: int) -> int:
    """Return the flat index of the first row of a C-contiguous array that is not a distribution, or -1."""
    for index in range(weights.size // n_experts):
        if not is_distribution(get_row(weights, index, n_experts)):
            return index
    return -1


@kernel
def _is_all_within(values: FloatArray, low: float, high: float) -> bool:
    return is_within(values, low, high)


@kernel
def _find_range(values: RealArray) -> Limits:
    """Return the minimum and the maximum of a vector, counting NaN as infinity."""
    low = math.inf
    high = -math.inf
    for k in range(values.size):
        value = values[k] if values[k] == values[k] else math.inf
        low = lesser(low, value)
        high = greater(high, value)
    return low, high
