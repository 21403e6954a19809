"""The experiment of the NormalHedge paper."""

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.core.protocols import Adversary
from expert_env.validation import validate_integer, validate_number

_ORDER = 64
_N_DISTINCT_EXPERTS = 2 * (_ORDER - 1)


class Hadamard(Adversary):
    """The experiment of Chaudhuri, Freund and Hsu (2009): 126 experts with periodic losses.

    Their losses cycle through the non-constant rows of the 64 × 64 Hadamard matrix, and the negatives of
    those rows. The first round is halved. Then `advantage` is subtracted from the first `n_good` experts in
    every round, each expert is repeated `copies` times, and all losses are scaled into [0, 1]. The paper
    uses 32,768 rounds.
    """

    is_stochastic = False

    def __init__(self, n_good: int = 2, copies: int = 1, advantage: float = 0.025) -> None:
        self.n_good = validate_integer("n_good", n_good, minimum=0)
        if self.n_good > _N_DISTINCT_EXPERTS:
            raise ValueError(f"n_good must be at most {_N_DISTINCT_EXPERTS}, got {n_good}")
        self.copies = validate_integer("copies", copies)
        self.advantage = validate_number("advantage", advantage, 0, 1)
        self.n_experts = _N_DISTINCT_EXPERTS * self.copies
        indices = np.arange(_ORDER)
        signs = (-1.0) ** np.bitwise_count(indices[:, None] & indices[1:])  # Sylvester's construction.
        self._cycle = np.hstack([-signs, signs])

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        losses = self._cycle[np.arange(start, start + n_rounds) % _ORDER]
        if start == 0:
            losses[:1] /= 2
        losses[:, : self.n_good] -= self.advantage
        scaled_losses = (losses + (1 + self.advantage)) / (2 + self.advantage)
        return np.tile(scaled_losses, (self._n_games, 1, self.copies))
