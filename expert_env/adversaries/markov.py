"""Autocorrelated 0/1 losses."""

from expert_env.array_types import FloatArray
from expert_env.core.protocols import Adversary
from expert_env.numerics import kernel
from expert_env.numerics.random_streams import RandomStreams
from expert_env.validation import validate_integer, validate_number


@kernel
def _convert_draws_to_losses(draws: FloatArray, stay: float, means: FloatArray, previous: FloatArray) -> None:
    """Overwrite the uniform `draws` with losses, and `previous` with the last round's."""
    for game in range(draws.shape[0]):
        for t in range(draws.shape[1]):
            for k in range(draws.shape[2]):
                probability = stay * previous[game, k] + (1 - stay) * means[game, k]
                loss = draws[game, t, k] < probability
                draws[game, t, k] = loss
                previous[game, k] = loss


class Markov(Adversary):
    """Each expert repeats its previous 0/1 loss with probability `stay`, and otherwise draws a new one.

    Each episode draws every expert's mean from [0.3, 0.7]. An agent that exploits the autocorrelation can
    have a lower loss than the best expert, and so a negative regret.
    """

    is_validated = True

    def __init__(self, n_experts: int = 2, stay: float = 0.9) -> None:
        self.n_experts = validate_integer("n_experts", n_experts)
        self.stay = validate_number("stay", stay, 0, 1)

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        super().reset(streams, n_games, horizon)
        self._means = streams.uniform(0.3, 0.7, self.n_experts)
        self._previous_losses = self._means.copy()

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        draws = self._streams.random(n_rounds, self.n_experts)
        _convert_draws_to_losses(draws, self.stay, self._means, self._previous_losses)
        return draws
