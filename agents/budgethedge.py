import numpy as np
from numpy.typing import ArrayLike

from agents._budget import advance_safe_hedge, compute_advantage, limit_deviation
from agents._constant_rate import compute_safe_rate
from agents._exponential import compute_leader_weights, merge_ties
from expert_env import CompiledAgent, PerExpert, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import greater
from expert_env.validation import validate_number


class BudgetHedge(CompiledAgent):
    """Interpolates from SafeHedge toward FollowTheLeader as far as SafeHedge's regret bound allows.

    The budget s starts at `slack`. With p the weights of SafeHedge, η its learning rate, m its mix loss, and
    f the weights of FollowTheLeader:

        w = p + min(1, s / d) (f − p),   d = Σ|f − p| / 2
        s += η/8 + m − w·l

    The regret is at most √(T ln K / 2) + slack; docs/agents.md has the proof. AdaHedge has lower regret when
    the leader changes often among many experts, because that exhausts the budget.

    The algorithm is original to this project. The closest published one is Conservative Projection
    (Bernasconi de Luca, Vittori, Trovò and Restelli, "Conservative Online Convex Optimization"). (A,B)-Prod
    (Sani, Neu and Lazaric, 2014) and SMART (Banerjee, Bhatt and Yu, 2024) also combine an aggressive strategy
    with a safe one.

    >>> from expert_env import play
    >>> play(BudgetHedge(), [[0, 1]] * 1000).final_regret  # It follows the leader from the second round.
    0.5
    """

    needs_horizon = True
    needs_loss_range = True
    rate: float
    loss_scale: float
    budget: float
    gaps: PerExpert
    gap_errors: PerExpert
    safe_weights: PerExpert

    def __init__(self, slack: float = 1.0, *, prior: ArrayLike | None = None) -> None:
        super().__init__(prior=prior)
        self.slack = validate_number("slack", slack, 0)

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.rate = compute_safe_rate(self.log_experts(setting), setting.known_horizon) / setting.loss_unit
        state.loss_scale = setting.loss_unit
        state.budget = self.slack
        experts.safe_weights = experts.prior

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        increment = compute_advantage(experts.safe_weights, weights, loss) / state.loss_scale  # p·l − w·l
        increment += advance_safe_hedge(  # η/8 + m − p·l
            experts.prior, experts.gaps, state.rate, state.loss_scale, loss, experts.safe_weights
        )
        state.budget = greater(state.budget + increment, 0.0)
        merge_ties(experts.gaps, experts.gap_errors, loss)
        compute_leader_weights(experts.prior, experts.gaps, weights)
        limit_deviation(weights, experts.safe_weights, state.budget)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray:
        horizon = setting.known_horizon
        return np.sqrt(self.log_experts(setting) / (8 * horizon)) * (horizon + t) + self.slack
