"""Kernels shared by the agents that use each expert's instantaneous regret, r_k = w·l − l_k."""

from expert_env.array_types import FloatArray
from expert_env.numerics import accumulate, assign, divide, greater, inline_kernel, largest, smallest

# The reciprocal of a smaller scale could overflow.
MIN_SCALE = 1e-307


@inline_kernel
def compute_learner_excess(loss: FloatArray, weights: FloatArray) -> tuple[float, float]:
    """Return (min_loss, learner_excess): the round's minimum loss, and w·l minus that minimum.

    Then r_k = learner_excess − (l_k − min_loss). Unlike w·l − l_k, this is exactly 0 when all losses are
    equal, and an offset common to all losses costs no precision.
    """
    min_loss = smallest(loss)
    learner_excess = 0.0
    for k in range(loss.size):
        learner_excess = accumulate(learner_excess, weights[k] * (loss[k] - min_loss))
    return min_loss, learner_excess


@inline_kernel
def update_regret_scale(
    scale: float,
    loss: FloatArray,
    min_loss: float,
    learner_excess: float,
    sums: FloatArray,
    squared_sums: FloatArray,
) -> float:
    """Return the largest |r| so far, given its previous value `scale`.

    `sums` and `squared_sums` are rescaled to that unit, so that r² neither overflows nor underflows.
    """
    max_regret = greater(learner_excess, largest(loss) - min_loss - learner_excess)
    if max_regret <= scale or max_regret < MIN_SCALE:
        return scale
    ratio = scale / max_regret
    for k in range(sums.size):
        sums[k] *= ratio
        squared_sums[k] *= ratio * ratio
    return max_regret


@inline_kernel
def normalize_weights(weights: FloatArray, prior: FloatArray) -> None:
    """Scale `weights` to sum to 1. If all are 0, replace them with `prior`."""
    total = 0.0
    for k in range(weights.size):
        total = accumulate(total, weights[k])
    if total > 1e-300:
        divide(weights, total)
    elif total > 0:  # `divide` multiplies by the reciprocal, which could overflow.
        for k in range(weights.size):
            weights[k] /= total
    else:
        assign(weights, prior)
