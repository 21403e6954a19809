"""Kernels that limit the deviation from a safe strategy to the unused part of its regret bound."""

from agents._exponential import advance_hedge, compute_softmin
from expert_env.array_types import FloatArray
from expert_env.numerics import accumulate, inline_kernel, smallest


@inline_kernel
def compute_advantage(baseline: FloatArray, weights: FloatArray, loss: FloatArray) -> float:
    """Return (baseline − weights)·loss, which is positive if `weights` has the smaller loss."""
    min_loss = smallest(loss)
    total = 0.0
    for k in range(loss.size):
        total = accumulate(total, (baseline[k] - weights[k]) * (loss[k] - min_loss))
    return total


@inline_kernel
def advance_safe_hedge(
    prior: FloatArray, gaps: FloatArray, rate: float, loss_scale: float, loss: FloatArray, weights: FloatArray
) -> float:
    """Update Hedge's `gaps` and `weights` by one round.

    Return η/8 − δ, the slack in Hoeffding's bound on the mixability gap δ, in units of `loss_scale`.
    """
    slack = rate * loss_scale / 8 - advance_hedge(prior, gaps, rate, loss, weights) / loss_scale
    compute_softmin(prior, gaps, rate, weights)
    return slack


@inline_kernel
def limit_deviation(weights: FloatArray, safe_weights: FloatArray, budget: float) -> None:
    """Move `weights` toward `safe_weights` until their total variation distance is at most `budget`."""
    l1_distance = 0.0
    for k in range(weights.size):
        l1_distance = accumulate(l1_distance, abs(weights[k] - safe_weights[k]))
    if l1_distance / 2 > budget:
        fraction = budget / (l1_distance / 2)
        for k in range(weights.size):
            weights[k] = (1 - fraction) * safe_weights[k] + fraction * weights[k]
