"""One expert whose lead over many identical experts is a random walk with mean proportional to √t."""

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.core.protocols import Adversary
from expert_env.validation import validate_integer, validate_number


class Crowd(Adversary):
    """Each round gives loss 1 at random either to expert 0 or to all of its `n_rivals` identical rivals.

    The probabilities make the expected lead after t rounds about `lead` × √t. The rounds are independent, so
    unlike the deterministic sequences of `HedgeAdversary-v0` they have no pattern to predict.
    """

    is_validated = True

    def __init__(self, n_rivals: int = 999, lead: float = 2.0) -> None:
        self.n_experts = 1 + validate_integer("n_rivals", n_rivals)
        self.lead = validate_number("lead", lead, 0)

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        drift = self.lead * np.diff(np.sqrt(np.arange(start, start + n_rounds + 1)))
        rivals_lose = self._streams.random(n_rounds) < (1 + drift) / 2
        losses = np.empty((self._n_games, n_rounds, self.n_experts))
        losses[..., 1:] = rivals_lose[..., None]
        losses[..., 0] = ~rivals_lose
        return losses
