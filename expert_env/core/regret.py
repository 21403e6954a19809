"""The regret of a batch of games. Only this module knows the layout of its array.

Only differences between losses are summed, so an offset common to all losses costs no precision.
"""

import numpy as np

from expert_env.array_types import FloatArray, IntArray
from expert_env.cloning import copy_shallow
from expert_env.numerics import allocate_aligned, get_row, inline_kernel, kernel, shift_gaps

# A game's row holds the K gaps, and then these scalars.
_REGRET = 0
_BEST_LOSS = 1
_ROUND = 2
_N_SCALARS = 3
# Aligning a single game's gaps speeds up vector loops, but takes as long as 100 small rounds.
_MIN_ALIGNED_EXPERTS = 16


class RegretState:
    """The gaps, regret and round index of each game. Kernels take `array` and use the functions below."""

    def __init__(self, n_games: int, n_experts: int) -> None:
        self.n_experts = n_experts
        shape = n_games, n_experts + _N_SCALARS
        if n_games == 1 and n_experts >= _MIN_ALIGNED_EXPERTS:
            self.array = allocate_aligned(*shape)[0, : shape[1]].reshape(shape)
        else:
            self.array = np.zeros(shape)

    @property
    def gaps(self) -> FloatArray:
        """Each expert's cumulative loss minus the best expert's, of shape (n_games, K)."""
        return self.array[:, : self.n_experts]

    @property
    def regret(self) -> FloatArray:
        return self.array[:, self.n_experts + _REGRET]

    @property
    def rounds(self) -> IntArray:
        """The number of rounds that each game has played."""
        return self.array[:, self.n_experts + _ROUND].astype(np.int64)

    def compute_cumulative_loss(self) -> FloatArray:
        cumulative_loss = np.empty((len(self.array), self.n_experts))
        _write_cumulative_loss(self.array, cumulative_loss)
        return cumulative_loss

    def reset(self, indices: IntArray | slice) -> None:
        self.array[indices] = 0.0

    def select(self, indices: IntArray) -> RegretState:
        """Return a copy of the games at `indices`, which may repeat."""
        state = copy_shallow(self)
        state.array = self.array[indices]
        return state


# A row starts with the gaps. This is an alias because a kernel cannot return a view.
get_gaps = get_row


@inline_kernel
def get_regret(regret_state: FloatArray, game: int, n_experts: int) -> float:
    return float(get_row(regret_state, game, n_experts + _N_SCALARS)[n_experts + _REGRET])


@inline_kernel
def get_round(regret_state: FloatArray, game: int, n_experts: int) -> int:
    return int(get_row(regret_state, game, n_experts + _N_SCALARS)[n_experts + _ROUND])


@inline_kernel
def update_regret(
    regret_state: FloatArray, game: int, loss: FloatArray, weights: FloatArray, min_loss: float
) -> float:
    """Add a round to one game, and return the learner's loss w·l. `min_loss` is the minimum of `loss`."""
    n = loss.size
    learner_excess, leader_excess = shift_gaps(get_gaps(regret_state, game, n), loss, weights, min_loss)
    row = get_row(regret_state, game, n + _N_SCALARS)
    row[n + _REGRET] += learner_excess - leader_excess
    row[n + _BEST_LOSS] += min_loss + leader_excess
    row[n + _ROUND] += 1
    return min_loss + learner_excess


@kernel
def _write_cumulative_loss(regret_state: FloatArray, out: FloatArray) -> None:
    n_games, n = out.shape
    for game in range(n_games):
        for k in range(n):
            out[game, k] = regret_state[game, k] + regret_state[game, n + _BEST_LOSS]
