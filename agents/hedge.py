import math

import numpy as np
from numpy.typing import ArrayLike

from agents._constant_rate import ConstantRateWeights
from agents._exponential import compute_leader_weights, compute_softmin, merge_ties
from expert_env import PerExpert, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import update_gaps
from expert_env.validation import validate_number


class Hedge(ConstantRateWeights):
    """Exponential weights with a constant learning rate (Freund and Schapire, 1997).

    With L the experts' cumulative losses, π the prior, and η = `eta` per unit of loss:

        w ∝ π exp(−η L)

    `eta=math.inf` follows the leader. For losses in [0, 1] the regret is at most ln K / η + ηT/8, so the best
    η depends on the horizon: a large one has linear regret when the leader alternates, and a small one
    converges slowly on easy data.

    >>> from expert_env import play
    >>> run = play(Hedge(eta=1), [[0, 1], [0, 1]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # 1 : exp(−1)
    [0.731, 0.269]
    """

    depends_on_gaps_only = True
    regret: float
    leader_loss: float  # min L
    gap_errors: PerExpert

    def __init__(self, eta: float = 1.0, *, prior: ArrayLike | None = None) -> None:
        super().__init__(validate_number("eta", eta, 0, math.inf), prior=prior)

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        min_loss, learner_excess, leader_excess = update_gaps(experts.gaps, loss, weights)
        state.regret += learner_excess - leader_excess
        state.leader_loss += min_loss + leader_excess
        if state.rate < math.inf:
            compute_softmin(experts.prior, experts.gaps, state.rate, weights)
        else:
            merge_ties(experts.gaps, experts.gap_errors, loss)
            compute_leader_weights(experts.prior, experts.gaps, weights)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray | None:
        return self._compute_bound(setting, t)

    @property
    def mix_loss(self) -> float:
        """The cumulative mix loss M = −ln(π·exp(−η L)) / η. It exceeds min L by at most ln K / η."""
        return float(self.current("leader_loss")) + self._compute_mix_regret()

    @property
    def mixability_gap(self) -> float:
        """The agent's cumulative loss minus `mix_loss`. It is at most ηT/8."""
        return float(self.current("regret")) - self._compute_mix_regret()

    def _compute_mix_regret(self) -> float:
        """Return M − min L."""
        prior = self.current("prior")
        gaps = self.current("gaps")
        rate = self.learning_rate
        if rate == math.inf:
            return 0.0
        if rate == 0:
            return float(prior @ gaps)
        normalizer_minus_one = prior @ np.expm1(-rate * gaps)
        if normalizer_minus_one > -0.5:  # log1p avoids cancellation at small rates.
            return -math.log1p(normalizer_minus_one) / rate
        return -math.log(prior @ np.exp(-rate * gaps)) / rate
