import math

import numpy as np

from agents._regrets import MIN_SCALE, compute_learner_excess, normalize_weights
from expert_env import CompiledAgent, PerExpert, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import accumulate, assign, fast_exp, greater, inline_kernel, lesser


class NormalHedge(CompiledAgent):
    """A parameter-free algorithm that weights the experts by regret (Chaudhuri, Freund and Hsu, 2009).

    With r = w·l − l the instantaneous regret to each expert:

        R += r
        c solves Σ π exp(R₊² / 2c) = e
        w ∝ π R₊ exp(R₊² / 2c)

    An expert whose cumulative loss exceeds the learner's has weight 0. The regret to the best ε-quantile of
    experts is O(√(T ln(1/ε)) + ln² K). The regret is large when many experts keep a slightly positive R; see
    docs/worst-case.md.

    >>> from expert_env import play
    >>> round(play(NormalHedge(), "HedgeAdversary-v0").final_regret, 4)  # The leader changes every round.
    27.5953
    """

    log_k: float
    max_exponent: float = 1.0  # u = (max R)² / 2c. With x = R₊ / max R, the exponent u x² is scale-free.
    regret: PerExpert  # R

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.log_k = self.log_experts(setting)

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        regret = experts.regret
        min_loss, learner_excess = compute_learner_excess(loss, weights)
        max_regret = 0.0
        for k in range(loss.size):
            regret[k] += learner_excess - (loss[k] - min_loss)
            max_regret = greater(max_regret, regret[k])
        if max_regret < MIN_SCALE:
            assign(weights, experts.prior)
            return
        inverse_scale = 1 / max_regret
        _solve_exponent(state, experts.prior, regret, inverse_scale, weights)  # weights = π exp(R₊² / 2c)
        for k in range(loss.size):
            weights[k] *= greater(regret[k], 0.0) * inverse_scale
        normalize_weights(weights, experts.prior)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray:
        log_k = self.log_experts(setting)
        delta = 0.5  # The theorem holds for any δ ≤ ½.
        constant_term = 16 * log_k**2 / delta * (10.2 / delta**2 + log_k)
        return np.sqrt((1 + log_k) * (3 * (1 + 50 * delta) * t + constant_term))


@inline_kernel
def _solve_exponent(
    state: StructFields, prior: FloatArray, regret: FloatArray, inverse_scale: float, terms: FloatArray
) -> None:
    """Solve Σ π exp(u x²) = e for u, starting from its previous value. Write the sum's terms to `terms`."""
    step = 1.0
    while abs(step) > 1e-5:
        step = _compute_halley_step(prior, regret, inverse_scale, state.max_exponent, terms)
        state.max_exponent = lesser(greater(state.max_exponent + step, 1.0), 1 + state.log_k)
    for k in range(terms.size):
        change = step * (greater(regret[k], 0.0) * inverse_scale) ** 2
        terms[k] *= 1 + change * (1 + change / 2)  # exp(change) to rounding error, since |change| ≤ 1e-5


@inline_kernel
def _compute_halley_step(
    prior: FloatArray, regret: FloatArray, inverse_scale: float, u: float, terms: FloatArray
) -> float:
    """Return Halley's step in `u` for ln Σ π exp(u x²) = 1. Write the sum's terms to `terms`."""
    total = 0.0
    first_derivative = 0.0
    second_derivative = 0.0
    for k in range(prior.size):
        x = greater(regret[k], 0.0) * inverse_scale
        terms[k] = prior[k] * fast_exp(u * (x * x))
        total = accumulate(total, terms[k])
        first_derivative = accumulate(first_derivative, terms[k] * (x * x))
        second_derivative = accumulate(second_derivative, terms[k] * (x * x) * (x * x))
    newton_step = (1 - math.log(total)) * total / first_derivative
    correction = newton_step * (second_derivative / first_derivative - first_derivative / total) / 2
    return newton_step / (1 + correction) if abs(correction) < 0.5 else newton_step
