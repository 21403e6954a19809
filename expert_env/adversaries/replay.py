"""A fixed matrix of losses."""

import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from expert_env.array_types import FloatArray, RealArray
from expert_env.core.array_checks import make_loss_error, validate_loss_matrix, widen_limits
from expert_env.core.protocols import Adversary, Setting
from expert_env.numerics import kernel

_TILE_SIZE = 8


@kernel
def _transpose_rounds(columns: RealArray, start: int, rows: FloatArray) -> None:
    """Set `rows` to `columns.T[start : start + len(rows)]`, in tiles that fit in the CPU cache."""
    for tile_start in range(0, len(columns), _TILE_SIZE):
        first = min(tile_start, len(columns) - _TILE_SIZE)  # The last tile overlaps, so all have one size.
        tile = columns[first : first + _TILE_SIZE, start:]
        for t in range(len(rows)):
            row = rows[t, first:]
            for k in range(_TILE_SIZE):
                row[k] = tile[k, t]


class Replay(Adversary):
    """The same T×K `losses`, an array or a DataFrame, in every episode. They are not copied.

    The default `loss_range` is (0, 1) if the losses are within it, and otherwise their minimum and maximum.
    """

    is_stochastic = False

    def __init__(
        self, losses: ArrayLike | None = None, loss_range: tuple[float, float] | None = None
    ) -> None:
        if losses is None:
            raise ValueError("HedgeReplay-v0 needs losses=, a T×K array or DataFrame")
        self.matrix, (min_loss, max_loss) = validate_loss_matrix(losses)
        self.n_rounds, self.n_experts = self.matrix.shape
        self.expert_names = getattr(losses, "columns", None)
        low, high = (0.0, 1.0) if loss_range is None else Setting(1, loss_range=loss_range).limits
        tolerated_low, tolerated_high = widen_limits((low, high))
        if min_loss < tolerated_low or max_loss > tolerated_high:
            if loss_range is not None:
                raise make_loss_error(self.matrix.astype(np.float64, copy=False), (low, high), first_round=0)
            self.has_inferred_range = True
            low, high = min_loss, max_loss
        self.loss_range = (low, high)
        self.is_validated = low <= min_loss and max_loss <= high

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        rows = self.matrix[start : start + n_rounds]
        # A DataFrame is column-major, and NumPy transposes it slowly.
        if rows.dtype == np.float64 and self.n_experts >= _TILE_SIZE and self.matrix.flags.f_contiguous:
            block = np.empty(rows.shape)
            _transpose_rounds(self.matrix.T, start, block)
        else:
            block = np.ascontiguousarray(rows, dtype=np.float64)
        return block[None] if self._n_games == 1 else np.broadcast_to(block, (self._n_games, *block.shape))

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return copy.copy(self)  # The matrix is never modified, so copies can share it.


def make_replay(losses: ArrayLike | None = None, loss_range: tuple[float, float] | None = None) -> Replay:
    """The same T×K `losses`, an array or a DataFrame, in every episode. They are copied.

    The default `loss_range` is (0, 1) if the losses are within it, and otherwise their minimum and maximum.
    """
    replay = Replay(losses, loss_range)
    replay.matrix = replay.matrix.copy()
    return replay
