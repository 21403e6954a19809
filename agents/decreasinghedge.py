import math

import numpy as np

from agents._exponential import ExponentialWeights, compute_softmin
from expert_env import Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import update_gaps


class DecreasingHedge(ExponentialWeights):
    """Hedge with a decreasing learning rate, which does not require the horizon.

    In round t, with losses scaled to [0, 1]:

        w ∝ π exp(−η L),   η = 2 √(ln K / t)

    The regret is at most √(t ln K) after every round t. η does not depend on the losses, so it converges
    slowly when they span a small part of their range.

    >>> from expert_env import play
    >>> run = play(DecreasingHedge(), [[0, 1], [0, 1]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # 1 : exp(−√(2 ln 2))
    [0.764, 0.236]
    """

    needs_loss_range = True
    depends_on_gaps_only = True
    initial_rate: float
    round_number: float = 1

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.initial_rate = 2 * math.sqrt(self.log_experts(setting)) / setting.loss_unit
        state.rate = state.initial_rate

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        update_gaps(experts.gaps, loss, weights)
        state.round_number += 1
        state.rate = state.initial_rate / math.sqrt(state.round_number)
        compute_softmin(experts.prior, experts.gaps, state.rate, weights)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray:
        return np.sqrt(t * self.log_experts(setting))
