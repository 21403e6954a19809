import math

import numpy as np
from numpy.typing import ArrayLike

from agents._regrets import compute_learner_excess, normalize_weights
from expert_env import CompiledAgent, PerExpert, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import greater


class RegretMatching(CompiledAgent):
    """Weights proportional to the positive regrets (Hart and Mas-Colell, 2000).

    With r = w·l − l the instantaneous regret to each expert:

        R += r,   w ∝ π R₊

    With `plus=True`, R is clipped at 0 in every round, so an expert regains weight as soon as its r is
    positive. It is scale-free. The regret is at most √(KT), which is large when there are many experts.

    >>> from expert_env import play
    >>> run = play(RegretMatching(), [[0, 0.2, 1], [0, 0, 0]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # r = (0.4, 0.2, −0.6)
    [0.667, 0.333, 0.0]
    """

    plus: bool
    regret: PerExpert  # R

    def __init__(self, plus: bool = False, *, prior: ArrayLike | None = None) -> None:
        super().__init__(prior=prior)
        if plus not in (True, False):
            raise ValueError(f"plus must be True or False, got {plus!r}")
        self.plus = bool(plus)

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        regret = experts.regret
        min_regret = 0.0 if state.plus else -math.inf
        min_loss, learner_excess = compute_learner_excess(loss, weights)
        for k in range(loss.size):
            regret[k] = greater(regret[k] + (learner_excess - (loss[k] - min_loss)), min_regret)
            weights[k] = experts.prior[k] * greater(regret[k], 0.0)
        normalize_weights(weights, experts.prior)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray:
        return np.sqrt(math.exp(self.log_experts(setting)) * t)
