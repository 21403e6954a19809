"""When each row is, as one number that puts rows in order whatever their labels look like."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray

# Dates are counted in microseconds, which float64 holds exactly until the year 2255.
MILLISECOND, HOUR, DAY = 1e3, 3.6e9, 8.64e10
MOST_PERIODS = 2**20


@dataclass(frozen=True)
class Times:
    labels: pd.Index
    """What a person would call each row's time."""
    clock: FloatArray
    """Rises with time, and is equal for rows that share one."""
    kind: str
    """Only times of one kind can be compared."""
    wall: FloatArray | None = None
    """For dates: the local time, which says what calendar day a row belongs to."""

    @classmethod
    def of(cls, labels: pd.Index) -> Times:
        """The times that dates, periods or numbers stand for."""
        dates = labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else labels
        if not isinstance(dates, pd.DatetimeIndex):
            return cls(labels, labels.to_numpy(np.float64), "numbers")
        clock = microseconds(dates)
        if dates.tz is None:
            return cls(labels, clock, "dates", clock)
        return cls(labels, clock, "dates with a time zone", microseconds(dates.tz_localize(None)))

    def __getitem__(self, rows: Any) -> Times:
        wall = None if self.wall is None else self.wall[rows]
        return Times(self.labels[rows], self.clock[rows], self.kind, wall)

    def with_seconds(self, seconds: FloatArray) -> Times:
        """These days with a time of day added. 24:00 is the next midnight, but belongs to its own day."""
        assert self.wall is not None
        labels = (self.labels + seconds.astype("timedelta64[s]")).rename(self.labels.name)
        wall = self.wall + np.minimum(1e6 * seconds, DAY - MILLISECOND)
        return Times(labels, self.clock + 1e6 * seconds, self.kind, wall)

    def with_periods(self, periods: FloatArray) -> Times:
        """These times, each divided into numbered periods of unknown length."""
        tick = 1 / (MOST_PERIODS + 1) if self.wall is None else MILLISECOND
        return replace(self, clock=self.clock + (periods + 1) * tick, kind=f"{self.kind} and periods")

    def known_by(self, issued: Times) -> FloatArray:
        """The latest clock whose outcome is known at each time of issue."""
        if not self.kind.endswith("periods"):
            return issued.clock
        # Nothing says when a period ends, so only those of earlier days are sure to be over.
        return np.floor(issued.clock) if issued.wall is None else issued.clock - issued.wall % DAY

    def unfolded(self, series: Any = None) -> Times:
        """Local times in which the hour that repeats in autumn comes after its first pass."""
        steps = np.diff(self.clock) if self.kind == "dates" else np.empty(0)
        if not ((steps < 0) & (steps > -HOUR)).any():
            return self
        series = np.zeros(len(self.clock)) if series is None else series
        latest = pd.Series(self.clock).groupby(series).cummax().to_numpy()
        behind = self.clock < latest
        dates = pd.DatetimeIndex(self.labels[behind])
        at_a_change = (dates.hour < 4) & (dates.day_of_week > 4) & dates.month.isin([3, 4, 9, 10, 11])
        if not (at_a_change.all() and (self.clock // HOUR == latest // HOUR).all()):
            return self
        again = pd.Series(behind).groupby([series, latest]).cummax().to_numpy()
        # The second pass is squeezed into the last second of the hour.
        squeezed = (self.clock // HOUR + 1) * HOUR - 1e6 + self.clock % HOUR // 3600
        return replace(self, clock=np.where(again, squeezed, self.clock))


def microseconds(dates: pd.DatetimeIndex) -> FloatArray:
    return dates.as_unit("us").asi8.astype(np.float64)


def leads(times: Times, issued: Times) -> pd.Index:
    """How far ahead each row was forecast. Months count as equally long."""
    if times.wall is None or issued.wall is None:
        return pd.Index(times.clock - issued.clock)
    later, earlier = (pd.DatetimeIndex(each.astype("datetime64[us]")) for each in (times.wall, issued.wall))
    both = later.append(earlier)
    if both.is_normalized and (both.is_month_start.all() or both.is_month_end.all()):
        codes, months = pd.factorize(12 * (later.year - earlier.year) + later.month - earlier.month)
        # A lead of 0 has one name, because a daily table may hold nothing but the first of a month.
        return pd.Index([f"{n} month{'s' * (n != 1)}" if n else "0 days" for n in months])[codes]
    codes, spans = pd.factorize(later - earlier)
    return pd.Index([str(span).removesuffix(" 00:00:00") for span in spans])[codes]
