import math

import numpy as np
from numpy.typing import ArrayLike

from agents._exponential import (
    ExponentialWeights,
    advance_hedge,
    compute_leader_weights,
    compute_softmin,
    merge_ties,
)
from expert_env import PerExpert, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import dot, update_gaps
from expert_env.validation import validate_greater_than

# Scales each threshold, so that rounding error alone does not switch the regime.
_THRESHOLD_MARGIN = 1 + 1e-13


class FlipFlop(ExponentialWeights):
    """Alternates between FollowTheLeader and AdaHedge (de Rooij, van Erven, Grünwald and Koolen, 2014).

    Each regime sums the mixability gaps δ = w·l + ln(w·exp(−η l)) / η of its rounds, in Δ_ftl and Δ_hedge:

        FTL regime:    η = ∞,                until Δ_ftl > (φ / α) Δ_hedge
        Hedge regime:  η = ln K / Δ_hedge,   until Δ_hedge > α Δ_ftl
        w ∝ π exp(−η L)

    With the default φ and α, the regret is within a factor 5.64 of both FollowTheLeader's regret and a
    √(T ln K) bound, plus constants. When the leader alternates, the FTL regime makes the regret more than
    twice AdaHedge's.

    >>> from expert_env import play
    >>> round(play(FlipFlop(), "HedgeAdversary-v0").final_regret, 4)  # The leader changes every round.
    31.6728
    """

    phi: float
    alpha: float
    log_k: float
    is_hedging: bool
    ftl_gap: float  # Δ_ftl
    hedge_gap: float  # Δ_hedge
    gap_errors: PerExpert

    def __init__(self, phi: float = 2.37, alpha: float = 1.243, *, prior: ArrayLike | None = None) -> None:
        super().__init__(prior=prior)
        self.phi = validate_greater_than("phi", phi, 1)
        self.alpha = validate_greater_than("alpha", alpha, 0)

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.rate = math.inf
        state.log_k = self.log_experts(setting)

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        if state.rate < math.inf:
            mixability_gap = advance_hedge(experts.prior, experts.gaps, state.rate, loss, weights)
            merge_ties(experts.gaps, experts.gap_errors, loss)
        else:
            update_gaps(experts.gaps, loss, weights)
            merge_ties(experts.gaps, experts.gap_errors, loss)
            mixability_gap = dot(weights, experts.gaps)  # At η = ∞, δ is the previous leaders' mean gap.

        if state.is_hedging:
            state.hedge_gap += mixability_gap
            state.is_hedging = state.hedge_gap <= _THRESHOLD_MARGIN * state.alpha * state.ftl_gap
        else:
            state.ftl_gap += mixability_gap
            state.is_hedging = state.ftl_gap > _THRESHOLD_MARGIN * state.phi / state.alpha * state.hedge_gap

        if state.is_hedging and state.hedge_gap > 0:
            state.rate = state.log_k / state.hedge_gap
            compute_softmin(experts.prior, experts.gaps, state.rate, weights)
        else:
            state.rate = math.inf
            compute_leader_weights(experts.prior, experts.gaps, weights)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray:
        log_k = self.log_experts(setting)
        c2 = self.phi / self.alpha
        c1 = self.phi / (self.phi - 1) + c2 + 2
        return c1 * (np.sqrt(t * log_k / 4) + (c1 + 2 / 3) * log_k + math.sqrt(c2 * log_k) + 1) + c2
