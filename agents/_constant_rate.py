"""Exponential weights at a constant learning rate, which is either given or tuned to the setting."""

import math
from typing import ClassVar

from numpy.typing import ArrayLike

from agents._exponential import ExponentialWeights
from expert_env import Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.validation import validate_number


def compute_safe_rate(log_k: float, horizon: int) -> float:
    """Return the learning rate that minimizes Hedge's regret bound for losses in [0, 1]."""
    return math.sqrt(8 * log_k / horizon)


def compute_safe_bound(log_k: float, horizon: int) -> float:
    """Return Hedge's regret bound after `horizon` rounds at the rate of `compute_safe_rate`."""
    return math.sqrt(horizon * log_k / 2)


class ConstantRateWeights(ExponentialWeights):
    """Base class for agents whose regret at rate η is at most ln K / η + c²ηt/8, for losses in [0, 1].

    η is `eta`, or the minimizer of that bound at the horizon if `eta` is None. Each subclass defines `bound`
    itself, because a bound applies only to the `step` of the class that declares it.
    """

    _RANGE_FACTOR: ClassVar[int] = 1  # c

    def __init__(self, eta: float | None, *, prior: ArrayLike | None) -> None:
        super().__init__(prior=prior)
        self.eta = eta

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        state.rate = self._compute_rate(setting)

    def _compute_rate(self, setting: Setting) -> float:
        if self.eta is not None:
            return self.eta
        safe_rate = compute_safe_rate(self.log_experts(setting), setting.known_horizon)
        return safe_rate / self._RANGE_FACTOR / setting.loss_unit

    def _compute_bound(self, setting: Setting, t: FloatArray) -> FloatArray | None:
        eta = self._compute_rate(setting) * setting.loss_unit
        if eta in (0, math.inf):
            return None
        return self.log_experts(setting) / eta + self._RANGE_FACTOR**2 * eta * t / 8


class TunableRateWeights(ConstantRateWeights):
    """Base class for agents with an optional `eta`. Tuning it requires the horizon and the loss range."""

    def __init__(self, eta: float | None = None, *, prior: ArrayLike | None = None) -> None:
        super().__init__(None if eta is None else validate_number("eta", eta, 0), prior=prior)
        if eta is None:
            self.needs_horizon = True
            self.needs_loss_range = True
