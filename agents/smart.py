import math

from agents._constant_rate import compute_safe_bound
from agents._exponential import ExponentialWeights, compute_leader_weights, compute_softmin, merge_ties
from expert_env import PerExpert, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import update_gaps


class SMART(ExponentialWeights):
    """Switches from FollowTheLeader to SafeHedge at a regret threshold (Banerjee, Bhatt and Yu, 2024).

    This is the deterministic variant. With losses scaled to [0, 1]:

        follow the leader while the regret is at most g = √(T ln K / 2)
        then reset L to 0 and play w ∝ π exp(−η L), with η = √(8 ln K / the number of remaining rounds)

    The regret equals FollowTheLeader's if that stays below g, and is at most 2g + 1. It never switches back,
    so it performs worst on an adversarial prefix followed by easy data.

    >>> from expert_env import play
    >>> play(SMART(), [[0, 1]] * 1000).final_regret  # It follows the leader throughout.
    0.5
    """

    needs_horizon = True
    needs_loss_range = True
    rate: float = math.inf
    loss_scale: float
    log_k: float
    threshold: float  # g
    remaining_rounds: float
    regret: float
    gap_errors: PerExpert

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.loss_scale = setting.loss_unit
        state.log_k = self.log_experts(setting)
        state.threshold = compute_safe_bound(state.log_k, setting.known_horizon)
        state.remaining_rounds = setting.known_horizon

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        _, learner_excess, leader_excess = update_gaps(experts.gaps, loss, weights)
        if state.rate == math.inf:
            merge_ties(experts.gaps, experts.gap_errors, loss)
            compute_leader_weights(experts.prior, experts.gaps, weights)
            state.regret += (learner_excess - leader_excess) / state.loss_scale
            state.remaining_rounds -= 1
            if state.regret > state.threshold and state.remaining_rounds > 0:
                state.rate = math.sqrt(8 * state.log_k / state.remaining_rounds) / state.loss_scale
                experts.gaps[:] = 0.0
        if state.rate < math.inf:
            compute_softmin(experts.prior, experts.gaps, state.rate, weights)

    def bound(self, setting: Setting, t: FloatArray) -> float:
        return 2 * compute_safe_bound(self.log_experts(setting), setting.known_horizon) + 1
