"""Prediction of a binary sequence."""

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.core.protocols import Adversary
from expert_env.validation import validate_integer, validate_number


class Binary(Adversary):
    """Expert 0 always predicts 0 and expert 1 always predicts 1. The incorrect expert has loss 1.

    p: each bit is 1 with this probability, by default ½.
    period: instead, the bit starts at 0 and flips every `period` rounds: 1 gives 0101…, 2 gives 0011….
    """

    is_validated = True
    n_experts = 2

    def __init__(self, p: float | None = None, period: int | None = None) -> None:
        if p is not None and period is not None:
            raise ValueError(f"pass p or period, not both; got p={p!r} and period={period!r}")
        self.p = validate_number("p", 0.5 if p is None else p, 0, 1)
        self.period = None if period is None else validate_integer("period", period)
        self.is_stochastic = period is None
        self.has_constant_means = period is None

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        losses = np.empty((self._n_games, n_rounds, 2))
        if self.period is None:
            losses[..., 0] = self._streams.random(n_rounds) < self.p
        else:
            losses[..., 0] = np.arange(start, start + n_rounds) // self.period % 2
        losses[..., 1] = 1 - losses[..., 0]
        return losses

    def compute_means(self, start: int, n_rounds: int) -> FloatArray:
        if self.period is not None:
            return self.losses(start, n_rounds)
        return np.tile([self.p, 1 - self.p], (self._n_games, 1, 1))
