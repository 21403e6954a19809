import math

import numpy as np
from numpy.typing import ArrayLike

from agents._constant_rate import compute_safe_rate
from agents._exponential import ExponentialWeights, compute_softmin
from expert_env import Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import accumulate, fast_exp, smallest, update_gaps
from expert_env.validation import validate_integer, validate_number


class FixedShare(ExponentialWeights):
    """Hedge that tracks a changing best expert (Herbster and Warmuth, 1998).

    After each Hedge update, a fraction α of the weight is redistributed according to the prior:

        v ∝ w exp(−η l)
        w = (1 − α) v + α π

    `eta` is per unit of loss. If `alpha` or `eta` is None, it is tuned for the best sequence of experts with
    m = `n_switches` switches. With losses scaled to [0, 1], α = m / (T − 1) and η = √(8A / T), where
    A = (m + 1) ln K − m ln α − (T − 1 − m) ln(1 − α). The regret to that sequence is then at most √(TA / 2).
    When the best expert never changes, the redistributed weight adds regret in every round.

    >>> from expert_env import play
    >>> run = play(FixedShare(eta=1, alpha=0.2), [[0, 1], [0, 1]], keep_weights=True)
    >>> run.weights[1].round(3).tolist()  # 0.8 × Hedge's 0.731 + 0.2 × ½
    [0.685, 0.315]
    """

    mixing_fraction: float  # α

    def __init__(
        self,
        eta: float | None = None,
        alpha: float | None = None,
        n_switches: int = 3,
        *,
        prior: ArrayLike | None = None,
    ) -> None:
        super().__init__(prior=prior)
        self.eta = None if eta is None else validate_number("eta", eta, 0)
        self.alpha = None if alpha is None else validate_number("alpha", alpha, 0, 1)
        self.n_switches = validate_integer("n_switches", n_switches, minimum=0)
        if eta is None or alpha is None:
            self.needs_horizon = True
        if eta is None:
            self.needs_loss_range = True

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        eta, alpha = self._resolve_parameters(setting)
        state.rate = min(eta, 1e308)
        state.mixing_fraction = alpha

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        rate = state.rate
        alpha = state.mixing_fraction
        if alpha < 1e-100:  # The weights can underflow, so compute them from the cumulative losses.
            update_gaps(experts.gaps, loss, weights)
            compute_softmin(experts.prior, experts.gaps, rate, weights)
            return
        min_loss = smallest(loss)
        total = 0.0
        for k in range(loss.size):
            weights[k] *= fast_exp(-rate * (loss[k] - min_loss))
            total = accumulate(total, weights[k])
        factor = (1 - alpha) / total
        for k in range(loss.size):
            weights[k] = factor * weights[k] + alpha * experts.prior[k]

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray | None:
        eta, alpha = self._resolve_parameters(setting)
        eta *= setting.loss_unit
        if eta == 0 or alpha == 1:
            return None
        return (self.log_experts(setting) - np.maximum(t - 1, 0) * math.log1p(-alpha)) / eta + eta * t / 8

    def _resolve_parameters(self, setting: Setting) -> tuple[float, float]:
        """Return (η, α), tuning those that are None."""
        if self.eta is not None and self.alpha is not None:
            return self.eta, self.alpha
        horizon = setting.known_horizon
        m = min(self.n_switches, (horizon - 1) // 2)
        alpha = m / max(horizon - 1, 1) if self.alpha is None else self.alpha
        if self.eta is not None:
            return self.eta, alpha
        complexity = self.log_experts(setting)  # A. If α is 0 or 1, the agent cannot track switches.
        if 0 < alpha < 1:
            complexity = (m + 1) * complexity - m * math.log(alpha) - (horizon - 1 - m) * math.log1p(-alpha)
        return compute_safe_rate(complexity, horizon) / setting.loss_unit, alpha
