import math

import numpy as np

from agents._regrets import compute_learner_excess, normalize_weights
from expert_env import CompiledAgent, PerExpert, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import fast_exp, inline_kernel, lesser, make_polynomial

# artanh(x) / x, as a polynomial in x².
_ARTANH_OVER_X = make_polynomial(1 / np.arange(1, 33, 2))


class MLProd(CompiledAgent):
    """Adapt-ML-Prod: Prod with a learning rate for each expert (Gaillard, Stoltz and van Erven, 2014).

    With losses scaled to [0, 1], r = w·l − l the instantaneous regret to each expert, and initially u = 1/K:

        V += r²,   η' = min(½, √(ln K / (1 + V)))
        u = (u (1 + η r))^(η' / η),   η = η'
        w ∝ π η u

    The regret to each expert is O(√(V ln K)), up to a factor ln ln T. Because η ≤ ½, it converges slowly when
    the losses span a small part of their range.

    >>> from expert_env import play
    >>> run = play(MLProd(), [[0, 1], [0, 1]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # 1 + ¼ : 1 − ¼
    [0.625, 0.375]
    """

    needs_loss_range = True
    inverse_scale: float
    log_k: float
    score: PerExpert  # ln u / η, which is invariant under raising u to the power η' / η
    variance: PerExpert  # V
    rate: PerExpert  # η

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.inverse_scale = 1 / setting.loss_unit
        state.log_k = self.log_experts(setting)
        rate = min(0.5, math.sqrt(state.log_k))
        experts.rate = rate
        experts.score = -state.log_k / rate if rate else 0.0

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        inverse_scale = state.inverse_scale
        log_k = state.log_k
        rate = experts.rate
        min_loss, learner_excess = compute_learner_excess(loss, weights)
        for k in range(loss.size):
            r = (learner_excess - (loss[k] - min_loss)) * inverse_scale
            experts.score[k] += _compute_score_increment(rate[k], r)
            experts.variance[k] += r * r
        for k in range(loss.size):
            rate[k] = lesser(0.5, math.sqrt(log_k / (1 + experts.variance[k])))
            weights[k] = experts.prior[k] * rate[k] * fast_exp(rate[k] * experts.score[k])
        normalize_weights(weights, experts.prior)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray:
        log_k = self.log_experts(setting)
        c = 3 * log_k + np.log1p(math.exp(log_k) / (2 * math.e) * (1 + np.log1p(t)))
        return c * np.sqrt((1 + t) / log_k) + 2 * c


@inline_kernel
def _compute_score_increment(rate: float, r: float) -> float:
    """Return ln(1 + rate × r) / rate for |rate × r| ≤ ½, by the series of artanh, which vectorizes."""
    ratio = r / (2 + rate * r)
    return 2 * ratio * _ARTANH_OVER_X((rate * ratio) ** 2)
