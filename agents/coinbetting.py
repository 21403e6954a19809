import math

from agents._regrets import compute_learner_excess, normalize_weights
from expert_env import CompiledAgent, PerExpert, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import greater


class CoinBetting(CompiledAgent):
    """Krichevsky–Trofimov coin betting, with one bettor for each expert (Orabona and Pál, 2016).

    With losses scaled to [0, 1], and r = w·l − l the instantaneous regret to each expert, each bettor bets b
    on the outcome g:

        g = r if b > 0, else r₊
        b = (Σg)(1 + Σgb) / (t + T/2)
        w ∝ π b₊

    The regret is at most √(3T (3 + ln K)). An expert with no weight accumulates no negative regret, which
    helps when the best expert changes and increases the regret when it does not.

    >>> from expert_env import play
    >>> run = play(CoinBetting(), [[0, 0.2, 1], [0, 0, 0]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # g = (0.4, 0.2, 0)
    [0.667, 0.333, 0.0]
    """

    needs_horizon = True
    needs_loss_range = True
    inverse_scale: float
    shifted_round: float  # t + T/2 for the next round t
    outcome_sum: PerExpert  # Σg
    reward_sum: PerExpert  # Σgb
    bet: PerExpert  # b

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.inverse_scale = 1 / setting.loss_unit
        state.shifted_round = 1 + setting.known_horizon / 2

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        bet = experts.bet
        min_loss, learner_excess = compute_learner_excess(loss, weights)
        state.shifted_round += 1
        inverse_scale = state.inverse_scale
        inverse_round = 1 / state.shifted_round
        for k in range(loss.size):
            r = (learner_excess - (loss[k] - min_loss)) * inverse_scale
            outcome = r if bet[k] > 0 else greater(r, 0.0)
            experts.outcome_sum[k] += outcome
            experts.reward_sum[k] += outcome * bet[k]
            bet[k] = experts.outcome_sum[k] * inverse_round * (1 + experts.reward_sum[k])
            weights[k] = experts.prior[k] * greater(bet[k], 0.0)
        normalize_weights(weights, experts.prior)

    def bound(self, setting: Setting, t: FloatArray) -> float:
        return math.sqrt(3 * setting.known_horizon * (3 + self.log_experts(setting)))
