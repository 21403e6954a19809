"""The randomised comb adversary."""

import numpy as np

from expert_env.array_types import FloatArray, IntArray
from expert_env.core.protocols import Adversary
from expert_env.numerics import inline_kernel, kernel
from expert_env.numerics.random_streams import RandomStreams
from expert_env.validation import validate_integer


@kernel
def _fill_losses(
    draws: FloatArray, rankings: IntArray, totals: FloatArray, old_ranking: IntArray, losses: FloatArray
) -> None:
    """Fill `losses` and update each game's ranking and cumulative `totals`. `old_ranking` is a buffer."""
    n_games, n_rounds, n_experts = losses.shape
    for game in range(n_games):
        for t in range(n_rounds):
            losing_parity = int(draws[game, t] < 0.5)
            for rank in range(n_experts):
                expert = rankings[game, rank]
                old_ranking[rank] = expert
                losses[game, t, expert] = rank % 2 == losing_parity
                totals[game, expert] += losses[game, t, expert]
            _merge_ranks(old_ranking, totals[game], rankings[game])


@inline_kernel
def _merge_ranks(old_ranking: IntArray, totals: FloatArray, ranking: IntArray) -> None:
    """Stably sort `old_ranking` by `totals` into `ranking`. Its even and its odd ranks are each sorted."""
    even = 0
    odd = 1
    for rank in range(ranking.size):
        if odd >= ranking.size or (
            even < ranking.size and (totals[old_ranking[even]], even) < (totals[old_ranking[odd]], odd)
        ):
            ranking[rank] = old_ranking[even]
            even += 2
        else:
            ranking[rank] = old_ranking[odd]
            odd += 2


class Comb(Adversary):
    """Ranks the experts by cumulative loss, and gives loss 1 to the odd or to the even ranks, at random.

    Every learner has an expected loss of ½ in each round, so all have the same expected regret. It is a lower
    bound on the minimax regret, and equals it for two experts. Tied experts keep their previous order.
    """

    is_validated = True

    def __init__(self, n_experts: int = 2) -> None:
        self.n_experts = validate_integer("n_experts", n_experts)

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        super().reset(streams, n_games, horizon)
        self._rankings = np.tile(np.arange(self.n_experts), (n_games, 1))
        self._totals = np.zeros((n_games, self.n_experts))

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        losses = np.empty((self._n_games, n_rounds, self.n_experts))
        draws = self._streams.random(n_rounds)
        _fill_losses(draws, self._rankings, self._totals, np.empty(self.n_experts, np.int64), losses)
        return losses

    def compute_means(self, start: int, n_rounds: int) -> FloatArray:
        return np.full((self._n_games, 1, self.n_experts), 0.5)
