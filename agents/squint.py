import math

import numpy as np

from agents._erfcx import erfcx
from agents._regrets import compute_learner_excess, normalize_weights
from expert_env import CompiledAgent, PerExpert, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import fast_exp, greater, inline_kernel

# Where |R| + V is below this, the closed form suffers from cancellation and the series converges quickly.
_SERIES_THRESHOLD = 0.25


class Squint(CompiledAgent):
    """Integrates over the learning rate, separately for each expert (Koolen and van Erven, 2015).

    With losses scaled to [0, 1], and r = w·l − l the instantaneous regret to each expert:

        R += r,   V += r²
        w ∝ π ∫ exp(ηR − η²V) dη,   over 0 ≤ η ≤ ½

    The regret to each expert is O(√(V (ln K + ln ln T))). The weight of an expert with R < 0 decays only as
    1/|R|, and η ≤ ½, so the regret is higher than AdaHedge's on very easy data.

    >>> from expert_env import play
    >>> run = play(Squint(), [[0, 1], [0, 1]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # The integrals are 0.556 and 0.434.
    [0.562, 0.438]
    """

    needs_loss_range = True
    inverse_scale: float
    regret: PerExpert  # R
    variance: PerExpert  # V

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.inverse_scale = 1 / setting.loss_unit

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        inverse_scale = state.inverse_scale
        regret = experts.regret
        variance = experts.variance
        min_loss, learner_excess = compute_learner_excess(loss, weights)
        n_below_threshold = 0
        for k in range(loss.size):
            r = (learner_excess - (loss[k] - min_loss)) * inverse_scale
            regret[k] += r
            variance[k] += r * r
            n_below_threshold += abs(regret[k]) + variance[k] < _SERIES_THRESHOLD
        for k in range(loss.size):
            weights[k] = experts.prior[k] * compute_closed_form_integral(regret[k], variance[k])
        if n_below_threshold:
            for k in range(loss.size):
                if abs(regret[k]) + variance[k] < _SERIES_THRESHOLD:
                    weights[k] = experts.prior[k] * _compute_series_integral(regret[k], variance[k])
        normalize_weights(weights, experts.prior)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray:
        k = math.exp(self.log_experts(setting))
        log_t = np.log1p(t)
        leading_term = np.sqrt(2 * t) * (1 + np.sqrt(2 * np.log((0.5 + log_t) * k)))
        return leading_term + 5 * np.log1p((1 + 2 * log_t) * k)


@inline_kernel
def compute_closed_form_integral(regret: float, variance: float) -> float:
    """Return ∫ exp(ηR − η²V) dη over [0, ½], as a Gaussian integral minus its tails, without overflow."""
    width = 0.5 / math.sqrt(greater(variance, 1e-100))
    # The standardized limits of integration, relative to the mode.
    lower = -regret * width
    upper = (variance - regret) * width
    tails = math.copysign(erfcx(abs(lower)), lower)
    tails -= math.copysign(erfcx(abs(upper)), upper) * fast_exp(regret / 2 - variance / 4)
    contains_mode = math.copysign(1.0, lower) != math.copysign(1.0, upper)
    return math.sqrt(math.pi) * width * (tails + (2 * fast_exp(lower * lower) if contains_mode else 0.0))


@inline_kernel
def _compute_series_integral(regret: float, variance: float) -> float:
    """Return ∫ exp(ηR − η²V) dη over [0, ½], by integrating the Taylor series term by term."""
    previous_term = 0.0
    term = 1.0
    total = 0.5
    for n in range(1, 16):
        previous_term, term = term, (regret * term - variance * previous_term) * (0.5 / n)
        total += term * (0.5 / (n + 1))
    return total
