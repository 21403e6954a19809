"""Rows as plain arrays: all that the engine knows of a table."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from expert_env.array_types import FloatArray, IntArray
from expert_env.memory import require_memory

# What a column stands for while it has no rows.
_ABSENT = {"awake": 1.0, "series": 0, "clock": np.nan, "wall": np.nan, "issued": np.inf, "known": np.inf}


@dataclass
class Sheet:
    """C-ordered arrays with an entry for each row. Those from `awake` on have no rows if they are unused."""

    forecasts: FloatArray
    """Experts are the last axis. Any axes before it give a row several values, such as quantiles."""
    outcomes: FloatArray
    predictions: FloatArray
    """Shaped like `forecasts` without the experts."""
    weights: FloatArray
    """Shaped like `forecasts`."""
    memo: FloatArray
    """What the method notes when it issues a row, and reads when it learns from it."""
    awake: FloatArray
    series: IntArray
    clock: FloatArray
    """See `files.times.Times`, also for `wall`."""
    wall: FloatArray
    issued: FloatArray
    """The time of issue, as a clock."""
    known: FloatArray
    """Where it is before the time of issue, the latest clock whose outcome the row may use."""

    @property
    def latest_usable(self) -> FloatArray:
        """For rows with a time of issue, the latest clock whose outcome each may use."""
        return np.minimum(self.issued, self.known) if len(self.known) else self.issued

    @classmethod
    def of(cls, forecasts: FloatArray, outcomes: FloatArray, n_memos: int, **unusual: Any) -> Sheet:
        """A copy of these columns, with room for the results."""
        shape = forecasts.shape
        require_memory(f"{shape[0]:,} rows of {shape[-1]:,} experts", 16 * forecasts.size + 80 * shape[0])
        columns = {name: np.empty(0, type(filler)) for name, filler in _ABSENT.items()}
        columns["awake"] = np.empty((0, shape[-1]))
        for name, values in unusual.items():
            if values is not None:
                columns[name] = np.array(values, columns[name].dtype, order="C")
        results = np.empty(shape[:-1]), np.empty(shape), np.empty((shape[0], n_memos))
        return cls(
            np.array(forecasts, np.float64, order="C"), np.array(outcomes, np.float64), *results, **columns
        )

    def __len__(self) -> int:
        return len(self.outcomes)

    def __getitem__(self, rows: Any) -> Sheet:
        if isinstance(rows, slice):
            return Sheet(*(each[rows] for each in vars(self).values()))
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Sheet(*(each.take(rows, axis=0) if len(each) else each for each in vars(self).values()))

    def __setitem__(self, rows: Any, other: Sheet) -> None:
        for name, values in vars(other).items():
            column = getattr(self, name)
            if len(values) and not len(column):
                column = np.full((len(self), *values.shape[1:]), _ABSENT[name])
                setattr(self, name, column)
            if len(column) and len(other):
                column[rows] = values if len(values) else _ABSENT[name]

    def with_room(self, n_kept: int, capacity: int) -> Sheet:
        """A copy of the first `n_kept` rows, followed by rows that are yet to be written."""
        require_memory(f"{capacity:,} rows", 16 * capacity * (math.prod(self.forecasts.shape[1:]) + 4))
        columns = dict(vars(self))
        for name, old in columns.items():
            if len(old) or name not in _ABSENT:
                columns[name] = np.empty((capacity, *old.shape[1:]), old.dtype)
                columns[name][:n_kept] = old[:n_kept]
        return Sheet(**columns)

    def with_experts(self, places: list[int], n_experts: int, n_memos: int) -> Sheet:
        """A copy whose experts are at these places among `n_experts`. The others are asleep."""
        columns = vars(self) | {"memo": np.empty((len(self), n_memos))}
        for name, filler in [("forecasts", np.nan), ("weights", 0.0), ("awake", 1.0)]:
            columns[name] = spread(columns[name], places, n_experts, filler)
        return Sheet(**{name: np.array(each) for name, each in columns.items()})


def spread(values: FloatArray, places: list[int], n_experts: int, filler: float) -> FloatArray:
    wider = np.full((*values.shape[:-1], n_experts), filler)
    wider[..., places] = values
    return wider
