"""Independent 0/1 losses whose best expert changes at random rounds."""

import numpy as np

from expert_env.array_types import FloatArray, IntArray
from expert_env.core.protocols import Adversary
from expert_env.numerics import get_row, kernel
from expert_env.numerics.random_streams import RandomStreams
from expert_env.validation import validate_integer, validate_number


@kernel
def _fill_means(start: int, ends: IntArray, best: IntArray, gaps: FloatArray, means: FloatArray) -> None:
    """Fill `means` from round `start`. Segment s ends before round `ends[game, s]`, and favours `best`."""
    n_games, n_rounds, n_experts = means.shape
    for game in range(n_games):
        game_means = get_row(means, game * n_rounds, n_rounds * n_experts)
        game_means[:] = (1 + gaps[game]) / 2
        segment = 0
        for t in range(n_rounds):
            while start + t >= ends[game, segment]:
                segment += 1
            means[game, t, best[game, segment]] = (1 - gaps[game]) / 2


class Shifting(Adversary):
    """The best expert has loss 1 with probability (1 − gap) / 2, and the others with (1 + gap) / 2.

    The best expert changes `n_shifts` times, at distinct random rounds, and so at most once in a round.
    By default each episode draws `gap` from [0.1, 0.5].
    """

    is_validated = True
    has_constant_means = False

    def __init__(self, n_experts: int = 2, n_shifts: int = 3, gap: float | None = None) -> None:
        self.n_experts = validate_integer("n_experts", n_experts)
        self.n_shifts = validate_integer("n_shifts", n_shifts, minimum=0)
        self.gap = None if gap is None else validate_number("gap", gap, 0, 1)

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        super().reset(streams, n_games, horizon)
        n_shifts = min(self.n_shifts, horizon - 1)
        # Adding i to the i-th smallest draw gives distinct rounds from 1 to horizon − 1.
        shift_rounds = np.sort(streams.integers(1, horizon - n_shifts + 1, n_shifts)) + np.arange(n_shifts)
        self._segment_ends = np.column_stack([shift_rounds, np.full(n_games, horizon)])
        offsets = streams.integers(1, max(self.n_experts, 2), n_shifts + 1).cumsum(axis=1)
        self._best_experts = (streams.integers(0, self.n_experts, 1) + offsets) % self.n_experts
        self._gaps = streams.uniform(0.1, 0.5) if self.gap is None else np.full(n_games, self.gap)

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        draws = self._streams.random(n_rounds, self.n_experts)
        return np.less(draws, self.compute_means(start, n_rounds), out=draws)

    def compute_means(self, start: int, n_rounds: int) -> FloatArray:
        means = np.empty((self._n_games, n_rounds, self.n_experts))
        _fill_means(start, self._segment_ends, self._best_experts, self._gaps, means)
        return means
