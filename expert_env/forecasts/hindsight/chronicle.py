"""A blend's rows in order of time: which of them count, and what to call them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray, IntArray
from expert_env.files.times import DAY
from expert_env.forecasts.engine.schedule import calendar
from expert_env.forecasts.engine.sheet import Sheet
from expert_env.forecasts.reporting.wording import spelled_key


@dataclass(frozen=True)
class Chronicle:
    rows: Sheet
    index: pd.Index
    keys: pd.DataFrame
    roles: dict[str, list[str]]
    """Which of the keys are the "by", the "time" and the "issued"."""

    @cached_property
    def is_scored(self) -> Any:
        """Whether each row has an outcome and a prediction."""
        return ~np.isnan(self.rows.outcomes + self._largest_predictions)

    @cached_property
    def scored(self) -> Any:
        """Picks those rows, oldest first."""
        rows, clock = np.flatnonzero(self.is_scored), self.clock
        if not len(rows):
            raise ValueError("no row has both a forecast and an outcome yet, so there is nothing to score")
        if (np.diff(clock) < 0).any():
            return rows[np.argsort(clock[rows], kind="stable")]
        return slice(None) if len(rows) == len(clock) else rows

    @cached_property
    def series(self) -> IntArray:
        return self.rows.series if len(self.rows.series) else np.zeros(len(self.rows), np.int64)

    @cached_property
    def clock(self) -> FloatArray:
        """Each row's time. Without one, its place in its series."""
        rows = self.rows
        if len(rows.clock) or not len(rows.series):
            return rows.clock if len(rows.clock) else np.arange(len(rows), dtype=np.float64)
        return pd.Series(rows.series).groupby(rows.series).cumcount().to_numpy(np.float64)

    @cached_property
    def sizes(self) -> FloatArray:
        """For each series, the mean size of its predictions."""
        return np.bincount(self.series, np.nan_to_num(self._largest_predictions)) / np.bincount(self.series)

    @cached_property
    def weights(self) -> FloatArray:
        """T×K, as a mean over the levels that were issued."""
        weights = self.rows.weights
        if weights.ndim == 2:
            return weights
        return weights.sum(axis=1) / np.maximum(weights.sum(axis=(1, 2)), 1)[:, None]

    def steps(self, block: int | str) -> tuple[IntArray, int]:
        """The scored rows' times, counted from 0, and how many times are usually forecast at once."""
        rows, (times, steps) = self.rows, np.unique(self.clock[self.scored], return_inverse=True)
        if isinstance(block, str):
            block = len(times) // len(np.unique(calendar(rows.wall[self.scored], block)))
        if len(rows.issued):
            ahead = steps + 1 - np.searchsorted(times, rows.latest_usable[self.scored], "right")
            block = max(block, int(np.quantile(ahead, 0.95)))
        return steps, block

    def timeline(self, series: int) -> IntArray:
        """A series' rows in order of time. Of several forecasts for one time, the one issued last."""
        rows, issued = np.flatnonzero(self.series == series), self.rows.issued
        rows = rows[np.lexsort([issued[rows], self.clock[rows]] if len(issued) else [self.clock[rows]])]
        return rows[np.append(np.diff(self.clock[rows]) > 0, True)]

    def on_axis(self, rows: Any) -> Any:
        """What to put on a time axis for these rows, which are in order of time."""
        if len(self.rows.wall):
            return np.maximum.accumulate(self.rows.wall[rows]).astype("M8[us]")
        return self.clock[rows]

    def when(self, t: int) -> str:
        if self.roles["time"]:
            return self._spelled(t, self.roles["time"])
        return f"row {int(self.clock[t]) if len(self.rows.series) else spelled_key(self.index[t])}"

    def span(self, rows: Any) -> str:
        rows = np.arange(len(self.rows))[rows]
        first, last = (self.when(rows[pick(self.clock[rows])]) for pick in (np.argmin, np.argmax))
        return first if first == last else f"{first} to {last}"

    def place(self, t: int) -> str:
        """Where a user finds a row in the table."""
        if self.roles["time"]:
            return self._spelled(t, list(dict.fromkeys(self.roles["by"] + self.roles["time"])))
        is_plain = self.index.equals(pd.RangeIndex(len(self.index)))
        return f"{t} (counting from 0)" if is_plain else spelled_key(self.index[t])

    def _spelled(self, t: int, names: list[str]) -> str:
        parts = [self.keys[name].iloc[t] for name in names]
        texts = [spelled_key(part, self._has_time_of_day) for part in parts]
        return ", ".join(
            text + " UTC" * (":" in text and str(getattr(part, "tzinfo", None)) == "UTC")
            for part, text in zip(parts, texts, strict=True)
        )

    @cached_property
    def _has_time_of_day(self) -> bool:
        return bool((self.rows.wall % DAY).any())

    @cached_property
    def _largest_predictions(self) -> FloatArray:
        return np.fmax.reduce(abs(self.rows.predictions).reshape(len(self.rows), -1), axis=1)
