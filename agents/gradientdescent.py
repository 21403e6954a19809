import math

import numpy as np

from agents._regrets import MIN_SCALE, compute_learner_excess, normalize_weights
from expert_env import CompiledAgent, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import accumulate, find_extremes, greater, inline_kernel


class GradientDescent(CompiledAgent):
    """Projected online gradient descent (Zinkevich, 2003) with an adaptive step size.

    With g the round's losses minus their mean:

        S += ‖g‖²
        w = the Euclidean projection of w − g / √S onto the simplex

    It requires neither the horizon nor the loss range. The regret is at most 2√S ≤ √(KT), which is large when
    there are many experts. A prior weights the norm, which is equivalent to duplicating experts.

    >>> from expert_env import play
    >>> run = play(GradientDescent(), [[0, 0.2, 1], [0, 0, 0]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # (⅓, ⅓, ⅓) + (0.4, 0.2, −0.6) / √0.56, projected
    [0.634, 0.366, 0.0]
    """

    effective_n_experts: float  # K, or 1 / min π with a prior
    gradient_norm: float  # √(S / K)

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.effective_n_experts = math.exp(self.log_experts(setting))

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        prior = experts.prior
        low, high = find_extremes(loss)
        if high - low < MIN_SCALE:
            return
        min_loss, mean_excess = compute_learner_excess(loss, prior)
        inverse_scale = 1 / (high - low)  # The scaled squares neither overflow nor underflow.
        variance = 0.0
        for k in range(loss.size):
            gradient = (loss[k] - min_loss - mean_excess) * inverse_scale
            variance = accumulate(variance, prior[k] * gradient**2)
        state.gradient_norm = math.hypot(state.gradient_norm, math.sqrt(variance) / inverse_scale)
        step_size = math.sqrt(state.effective_n_experts) / (state.gradient_norm * inverse_scale)
        for k in range(loss.size):
            gradient = (loss[k] - min_loss - mean_excess) * inverse_scale
            weights[k] -= step_size * prior[k] * gradient
        _project_onto_simplex(prior, weights)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray:
        return np.sqrt(math.exp(self.log_experts(setting)) * t)


@inline_kernel
def _project_onto_simplex(prior: FloatArray, weights: FloatArray) -> None:
    """Set w = (w − θπ)₊, with the threshold θ for which it sums to 1.

    Michelot's algorithm increases θ until the set of positive weights stops changing.
    """
    threshold = 0.0  # The weights already sum to 1, so θ ≥ 0.
    previous_n_active = -1
    for _ in range(weights.size + 1):
        active_weight = 0.0
        active_prior = 0.0
        n_active = 0
        for k in range(weights.size):
            is_active = weights[k] > threshold * prior[k]
            active_weight = accumulate(active_weight, weights[k] if is_active else 0.0)
            active_prior = accumulate(active_prior, prior[k] if is_active else 0.0)
            n_active += is_active
        if n_active == previous_n_active or n_active == 0:
            break
        threshold = greater(threshold, (active_weight - 1) / active_prior)
        previous_n_active = n_active
    for k in range(weights.size):
        weights[k] = greater(weights[k] - threshold * prior[k], 0.0)
    normalize_weights(weights, prior)
