"""Scalar and vector arithmetic for compiled code, written so that its loops can be vectorised."""

import math

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.numerics.intrinsics import accumulate, greater, lesser, make_polynomial
from expert_env.numerics.jit import inline_kernel

EPSILON = 2.0**-52

_LOG2_E = 1 / math.log(2)
# ln 2 in two parts. The first has 32 significant bits, so its product with an exponent is exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
# Adding this rounds to an integer n, and leaves the biased exponent of 2ⁿ in the low bits.
_ROUNDING_OFFSET = 1.5 * 2.0**52 + 1023
_MIN_FAST_EXPONENT = -700.0
# (exp(r) − 1 − r) / r² for |r| ≤ ln 2 / 2. A Chebyshev series is as accurate with fewer terms.
_TAYLOR = np.polynomial.Polynomial([1 / math.factorial(n) for n in range(2, 18)])
_CHEBYSHEV = _TAYLOR.convert(domain=[-0.35, 0.35], kind=np.polynomial.Chebyshev).truncate(10)
_evaluate_remainder = make_polynomial(_CHEBYSHEV.convert(kind=np.polynomial.Polynomial).coef)


@inline_kernel
def _split_exp(x: float) -> tuple[float, float]:
    """Return (n + _ROUNDING_OFFSET, q) such that exp(x) = 2ⁿ (1 + q), with no branch or call."""
    rounded = x * _LOG2_E + _ROUNDING_OFFSET
    n = rounded - _ROUNDING_OFFSET
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    return rounded, r + r * r * _evaluate_remainder(r)


@inline_kernel
def _compute_power_of_two(rounded: float) -> float:
    """Return 2ⁿ, where `rounded` is n + _ROUNDING_OFFSET."""
    return np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)


@inline_kernel
def exp(x: float) -> float:
    """Return exp(x) within 2 ulp, for any `x`. Unlike `math.exp`, it can be vectorised."""
    if x < -746:  # These comparisons propagate NaN.
        x = -746.0
    elif x > 710:
        x = 710.0
    rounded, q = _split_exp(x)
    n = rounded - _ROUNDING_OFFSET
    half = n / 2 + _ROUNDING_OFFSET  # 2ⁿ may overflow or underflow, so it is applied as two factors.
    other_half = n - (half - _ROUNDING_OFFSET) + _ROUNDING_OFFSET
    return (1 + q) * _compute_power_of_two(half) * _compute_power_of_two(other_half)


@inline_kernel
def fast_exp(x: float) -> float:
    """Return exp(x) for x ≤ 709. It is 0 for x ≤ −700, because arithmetic on subnormal numbers is slow."""
    if not x > _MIN_FAST_EXPONENT:
        return 0.0
    rounded, q = _split_exp(x)
    power = _compute_power_of_two(rounded)
    return power + power * q


@inline_kernel
def fast_expm1(x: float) -> float:
    """Return exp(x) − 1 for |x| ≤ 700, within a few ulp."""
    rounded, q = _split_exp(x)
    power = _compute_power_of_two(rounded)
    return (power - 1.0) + power * q


@inline_kernel
def smallest(values: FloatArray) -> float:
    """Return the minimum of a non-empty vector that has no NaN."""
    low = values[0]
    for k in range(values.size):
        low = lesser(low, values[k])
    return low


@inline_kernel
def largest(values: FloatArray) -> float:
    """Return the maximum of a non-empty vector that has no NaN."""
    high = values[0]
    for k in range(values.size):
        high = greater(high, values[k])
    return high


@inline_kernel
def dot(first: FloatArray, second: FloatArray) -> float:
    """Return the inner product of two vectors, summed in any order."""
    total = 0.0
    for k in range(first.size):
        total = accumulate(total, first[k] * second[k])
    return total


@inline_kernel
def divide(values: FloatArray, divisor: float) -> None:
    """Multiply `values` in place by the reciprocal of `divisor`."""
    factor = 1.0 / divisor
    for k in range(values.size):
        values[k] *= factor


@inline_kernel
def assign(target: FloatArray, source: FloatArray) -> None:
    """Copy the first `target.size` elements of `source`, without the overlap check of `target[:] =`."""
    for k in range(target.size):
        target[k] = source[k]


@inline_kernel
def find_extremes(values: FloatArray) -> tuple[float, float]:
    """Return the minimum and the maximum of a non-empty vector that has no NaN."""
    low = high = values[0]
    for k in range(values.size):
        low = lesser(low, values[k])
        high = greater(high, values[k])
    return low, high


@inline_kernel
def shift_gaps(
    gaps: FloatArray, loss: FloatArray, weights: FloatArray, min_loss: float
) -> tuple[float, float]:
    """`update_gaps` for a caller that already has `min_loss`. Return its last two results."""
    learner_excess = 0.0
    leader_excess = math.inf
    for k in range(gaps.size):
        excess = loss[k] - min_loss
        learner_excess = accumulate(learner_excess, weights[k] * excess)
        gaps[k] += excess
        leader_excess = lesser(leader_excess, gaps[k])
    if gaps.size < 64 or leader_excess > 0:  # With few experts, a mispredicted branch costs more.
        for k in range(gaps.size):
            gaps[k] -= leader_excess
    return learner_excess, leader_excess


@inline_kernel
def update_gaps(gaps: FloatArray, loss: FloatArray, weights: FloatArray) -> tuple[float, float, float]:
    """Add one round to `gaps`, each expert's cumulative loss minus the minimum cumulative loss.

    Return the round's minimum loss, and the excess over it of w·l and of the increase in the minimum
    cumulative loss. Only differences are summed, so an offset common to all losses costs no precision.
    """
    min_loss = smallest(loss)
    learner_excess, leader_excess = shift_gaps(gaps, loss, weights, min_loss)
    return min_loss, learner_excess, leader_excess
