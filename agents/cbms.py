import math

import numpy as np

from agents._exponential import ExponentialWeights, compute_softmin
from expert_env import Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import accumulate, update_gaps

_C = math.sqrt(2 * (math.sqrt(2) - 1) / (math.e - 2))


class CBMS(ExponentialWeights):
    """Hedge with a learning rate tuned to the loss variance (Cesa-Bianchi, Mansour and Stoltz, 2007).

    With losses scaled to [0, 1], and C = √(2 (√2 − 1) / (e − 2)):

        V += w·(l − w·l)²
        w ∝ π exp(−η L),   η = min(1, C √(ln K / V))

    The regret is at most 4 √(V ln K) + 2 ln K + ½. Because η ≤ 1, it converges more slowly than AdaHedge when
    the losses span a small part of their range.

    >>> from expert_env import play
    >>> run = play(CBMS(), [[0, 1], [0, 1]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # V = ¼, so η = 1 and the ratio is 1 : exp(−1).
    [0.731, 0.269]
    """

    needs_loss_range = True
    inverse_scale: float
    log_k: float
    variance: float  # V

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.inverse_scale = 1 / setting.loss_unit
        state.rate = state.inverse_scale
        state.log_k = self.log_experts(setting)

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        min_loss, learner_excess, _ = update_gaps(experts.gaps, loss, weights)
        variance = 0.0
        for k in range(loss.size):
            deviation = (loss[k] - min_loss - learner_excess) * state.inverse_scale
            variance = accumulate(variance, weights[k] * deviation * deviation)
        state.variance += variance
        if state.variance > _C * _C * state.log_k:
            state.rate = state.inverse_scale * _C * math.sqrt(state.log_k / state.variance)
        compute_softmin(experts.prior, experts.gaps, state.rate, weights)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray:
        log_k = self.log_experts(setting)
        return 2 * np.sqrt(t * log_k) + 2 * log_k + 0.5  # V ≤ t/4
