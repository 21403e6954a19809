"""The adaptive adversary that assigns loss to the largest weights."""

from expert_env.array_types import FloatArray
from expert_env.core.compiled_adversary import CompiledAdversary
from expert_env.core.protocols import StructFields
from expert_env.numerics import find_extremes, inline_kernel, lesser


@inline_kernel
def write_greedy_loss(weights: FloatArray, gaps: FloatArray, loss: FloatArray) -> None:
    """Set `loss` to 1 for each weight of at least 1/K. If that is every weight, one leader has loss 0."""
    min_weight, max_weight = find_extremes(weights)
    threshold = lesser(1 / weights.size, max_weight)  # After rounding, every weight may be below 1/K.
    for k in range(weights.size):
        loss[k] = weights[k] >= threshold
    if min_weight >= threshold:
        leader = 0
        for k in range(weights.size):
            if (weights[k], gaps[k]) <= (weights[leader], gaps[leader]):
                leader = k
        loss[leader] = 0.0


class Greedy(CompiledAdversary):
    """Gives loss 1 to every expert whose weight is at least the mean, and 0 to the others.

    If all weights are equal, every expert but one leader has loss 1. It optimises only the current round, so
    a low regret against it is not a worst-case guarantee: use `find_worst_case` for that.
    """

    is_stochastic = False

    def __init__(self, n_experts: int = 2) -> None:
        super().__init__(n_experts)

    @staticmethod
    def respond(
        state: StructFields,
        experts: StructFields,
        t: int,
        weights: FloatArray,
        behind: FloatArray,
        loss: FloatArray,
    ) -> None:
        write_greedy_loss(weights, behind, loss)
