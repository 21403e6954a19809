"""Kernels shared by the exponential-weights agents. `gaps` is each cumulative loss minus the minimum one."""

import math

from expert_env import CompiledAgent, PerExpert
from expert_env.array_types import FloatArray
from expert_env.numerics import (
    EPSILON,
    accumulate,
    divide,
    fast_exp,
    fast_expm1,
    find_extremes,
    greater,
    inline_kernel,
    kernel,
    lesser,
    make_polynomial,
    smallest,
    update_gaps,
)

# While rate × (range of a round's losses) is at most this, weights that have underflowed are negligible.
_MAX_EXPONENT_RANGE = 30.0
# Accurate to rounding error for |x| < 0.02. It has lower latency than log1p, which is on the critical path.
_LOG1P_OVER_X = make_polynomial((-1) ** n / (n + 1) for n in range(10))


class ExponentialWeights(CompiledAgent):
    """Base class for agents that play w ∝ π exp(−η L). The field `rate` is η."""

    rate: float
    gaps: PerExpert

    @property
    def learning_rate(self) -> float:
        """The η of the next round, per unit of loss. Infinity means following the leader."""
        return float(self.current("rate"))


@inline_kernel
def compute_softmin(prior: FloatArray, gaps: FloatArray, rate: float, weights: FloatArray) -> float:
    """Write w ∝ π exp(−rate × gaps) to `weights` and return the normalizer. `rate` may be infinite."""
    rate = lesser(rate, 1.7e308)  # ∞ × 0 would be NaN.
    total = 0.0
    for k in range(weights.size):
        weights[k] = prior[k] * fast_exp(-rate * gaps[k])
        total = accumulate(total, weights[k])
    divide(weights, total)
    return total


@inline_kernel
def merge_ties(gaps: FloatArray, gap_errors: FloatArray, loss: FloatArray) -> None:
    """Set the gaps that are within rounding error of 0 to 0. Call it after `update_gaps`.

    `gap_errors` accumulates a bound on each gap's rounding error. That includes the error of representing a
    decimal loss in binary, capped relative to the loss's excess over the round's minimum so that a large
    common offset does not turn a real gap into a tie.
    """
    min_loss = smallest(loss)
    leader_error = 0.0
    min_nonleader_gap = math.inf
    for k in range(gaps.size):
        excess = loss[k] - min_loss
        error = EPSILON * (lesser(abs(loss[k]) + abs(min_loss), 1024 * excess) + gaps[k])
        gap_errors[k] += error if excess > 0 else 0.0
        is_leader = gaps[k] == 0
        leader_error = greater(leader_error, gap_errors[k] if is_leader else 0.0)
        # The product masks out the leaders. A conditional here is 40% slower with 100 experts.
        min_nonleader_gap = lesser(min_nonleader_gap, gaps[k] - gap_errors[k] + 1e308 * is_leader)
    if min_nonleader_gap <= leader_error:
        for k in range(gaps.size):
            gaps[k] = gaps[k] if gaps[k] - gap_errors[k] > leader_error else 0.0


@inline_kernel
def compute_leader_weights(prior: FloatArray, gaps: FloatArray, weights: FloatArray) -> None:
    """Write the prior, restricted to the experts whose gap is 0 and normalized, to `weights`."""
    total = 0.0
    for k in range(weights.size):
        weights[k] = prior[k] if gaps[k] == 0 else 0.0
        total = accumulate(total, weights[k])
    divide(weights, total)


@inline_kernel
def advance_hedge(
    prior: FloatArray, gaps: FloatArray, rate: float, loss: FloatArray, weights: FloatArray
) -> float:
    """Add `loss` to `gaps` and return the round's mixability gap δ = w·l + ln(w·exp(−rate × l)) / rate.

    `weights` must be the result of `compute_softmin` at this `rate`, and may be overwritten.
    """
    min_loss, max_loss = find_extremes(loss)
    if max_loss == min_loss:
        return 0.0
    if rate * (max_loss - min_loss) > _MAX_EXPONENT_RANGE:
        return _advance_hedge_from_gaps(prior, gaps, rate, loss, weights)
    _, learner_excess, _ = update_gaps(gaps, loss, weights)
    # Centering the exponent on w·l and summing expm1 avoids cancellation when δ is small.
    total = 0.0
    for k in range(loss.size):
        total = accumulate(total, weights[k] * fast_expm1(rate * (learner_excess - (loss[k] - min_loss))))
    logarithm = total * _LOG1P_OVER_X(total) if total < 0.02 else math.log1p(total)
    return greater(logarithm, 0.0) * (1 / rate)


@kernel
def _advance_hedge_from_gaps(
    prior: FloatArray, gaps: FloatArray, rate: float, loss: FloatArray, weights: FloatArray
) -> float:
    """Compute `advance_hedge` from `gaps`, which includes the experts whose weights have underflowed."""
    old_normalizer = compute_softmin(prior, gaps, rate, weights)
    _, learner_excess, leader_excess = update_gaps(gaps, loss, weights)
    new_normalizer = compute_softmin(prior, gaps, rate, weights)
    return greater(0.0, learner_excess - leader_excess + math.log(new_normalizer / old_normalizer) / rate)
