import math

import numpy as np

from agents._regrets import compute_learner_excess, normalize_weights
from expert_env import CompiledAgent, PerExpert, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import fast_exp, fast_expm1, greater


class AdaNormalHedge(CompiledAgent):
    """A variant of NormalHedge whose weights have a closed form (Luo and Schapire, 2015).

    With losses scaled to [0, 1], and r = w·l − l the instantaneous regret to each expert:

        R += r,   C += |r|
        w ∝ π (Φ(R + 1, C + 1) − Φ(R − 1, C + 1)),   Φ(R, C) = exp(R₊² / 3C)

    The regret to each expert is O(√(C (ln K + ln ln T))), so it is constant on i.i.d. losses with a gap. The
    ±1 is the width of the loss range, so it converges slowly when the losses span a small part of that range.

    >>> from expert_env import play
    >>> run = play(AdaNormalHedge(), [[0, 1], [0, 1]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # exp(1/2) − 1 : exp(1/18) − 1
    [0.919, 0.081]
    """

    needs_loss_range = True
    inverse_scale: float
    regret: PerExpert  # R
    absolute_regret: PerExpert  # C

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.inverse_scale = 1 / setting.loss_unit

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        inverse_scale = state.inverse_scale
        regret = experts.regret
        min_loss, learner_excess = compute_learner_excess(loss, weights)
        for k in range(loss.size):
            r = (learner_excess - (loss[k] - min_loss)) * inverse_scale
            regret[k] += r
            experts.absolute_regret[k] += abs(r)
            factor = 1 / (3 * (experts.absolute_regret[k] + 1))
            log_upper = greater(regret[k] + 1, 0.0) ** 2 * factor  # ln Φ(R + 1, C + 1)
            log_ratio = 4 * regret[k] * factor if regret[k] > 1 else log_upper  # minus ln Φ(R − 1, C + 1)
            weights[k] = experts.prior[k] * fast_exp(log_upper) * abs(fast_expm1(-log_ratio))
        normalize_weights(weights, experts.prior)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray:
        log_k = self.log_experts(setting)
        return np.sqrt(3 * t * (log_k + np.log(2.5 + 1.5 * np.log1p(t)) + math.log1p(log_k)))
