import math

import numpy as np

from agents._exponential import ExponentialWeights, advance_hedge, compute_softmin
from expert_env import Setting, StructFields
from expert_env.array_types import FloatArray


class AdaHedge(ExponentialWeights):
    """Hedge with an adaptive learning rate (de Rooij, van Erven, Grünwald and Koolen, 2014).

    With L the experts' cumulative losses and π the prior, each round is

        w ∝ π exp(−η L),   η = ln K / Δ
        Δ += w·l + ln(w·exp(−η l)) / η      (the mixability gap δ)

    It requires neither the horizon nor the loss range. The regret is at most √(T ln K) + (4/3) ln K + 2, and
    is constant on i.i.d. losses with a gap. FollowTheLeader has lower regret when one expert keeps a small
    lead for many rounds.

    >>> from expert_env import play
    >>> round(play(AdaHedge(), "HedgeAdversary-v0").final_regret, 4)  # The leader changes every round.
    13.1703
    """

    log_k: float
    cumulative_gap: float  # Δ

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.rate = math.inf
        state.log_k = self.log_experts(setting)

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        state.cumulative_gap += advance_hedge(experts.prior, experts.gaps, state.rate, loss, weights)
        if state.cumulative_gap > 0:
            state.rate = state.log_k / state.cumulative_gap  # η = ln K / Δ
        compute_softmin(experts.prior, experts.gaps, state.rate, weights)

    @property
    def mixability_gap(self) -> float:
        """Δ, the sum of the mixability gaps of the rounds so far."""
        return float(self.current("cumulative_gap"))

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray:
        log_k = self.log_experts(setting)
        return np.sqrt(t * log_k) + 4 / 3 * log_k + 2
