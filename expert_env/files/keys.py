"""The columns that say what a row of forecasts is for: its time, its time of issue and its series."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray, IntArray
from expert_env.files.cells import unguarded
from expert_env.files.dates import holds_dates
from expert_env.files.grid import Grid, name_key
from expert_env.files.labels import find_times, read_times
from expert_env.files.options import ReadOptions
from expert_env.files.times import DAY, HOUR, Times, leads

Names = Sequence[str] | str | None
_ZONE = re.compile(r"utc|gmt|local|ces?t")


@dataclass(frozen=True)
class Columns:
    """What the columns of a forecast table are, beyond what `ReadOptions` says. None leaves it open."""

    issued: str | None = None
    by: Names = None
    model: str | None = None
    value: str | None = None
    known: Sequence[str] = ()
    """Columns that were experts in earlier tables."""
    aside: Sequence[str] = ()
    """Columns that were set aside in earlier tables."""
    quantiles: Sequence[str] | None = None
    """The column of levels; or, for columns such as `ETS-lo-80`, "intervals" or the levels to take."""


@dataclass(frozen=True)
class Keys:
    shown: pd.DataFrame
    """The key columns for a person to read, with any other columns that label the rows."""
    times: Times | None = None
    issued: FloatArray | None = None
    """Each row's time of issue, on the scale of `times.clock`."""
    names: dict[str, list[str]] = field(default_factory=dict)
    """Which columns of `shown` are the "by", the "time" and the "issued"."""
    is_issued_by_the_hour: bool = False
    """Whether some time of issue has a time of day."""
    lead: pd.Series | None = None
    """Without a time of issue, a column that says how many steps ahead each row was forecast."""

    def __getitem__(self, rows: Any) -> Keys:
        issued = None if self.issued is None else self.issued[rows]
        shown = self.shown.iloc[rows].reset_index(drop=True)
        lead = None if self.lead is None else self.lead.iloc[rows]
        return replace(self, shown=shown, times=self.times and self.times[rows], issued=issued, lead=lead)

    @property
    def by(self) -> list[str]:
        return self.names.get("by", [])

    def series(self) -> IntArray:
        return group_numbers(len(self.shown), *(self.shown[name] for name in self.by))

    def targets(self) -> IntArray:
        """A number that rows share if they have the same series, time and time of issue."""
        return group_numbers(len(self.shown), self.series(), self.times and self.times.clock, self.issued)


def group_numbers(n_rows: int, *columns: Any) -> IntArray:
    """Numbers from 0, in order of first appearance, that rows share if they agree in every column."""
    numbers = np.zeros(n_rows, np.int64)
    for column in columns:
        if column is not None:
            codes, values = pd.factorize(column, use_na_sentinel=False)
            numbers = pd.factorize(numbers * len(values) + codes)[0] if numbers.any() else codes
    return numbers


def key_text(value: Any) -> str:
    """One spelling of a key, so that 7, 7.0 and "7" name the same series."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def key_column(grid: Grid, column: int) -> pd.Series:
    if column in grid.others:
        cells = grid.others[column].reset_index(drop=True)
        if not grid.has_spacing:
            return cells
        codes, texts = pd.factorize(cells)
        return pd.Series(np.array([*(unguarded(key_text(text)) for text in texts), None], object)[codes])
    values = grid.numbers[:, column]
    is_whole = (values == np.floor(values)).all() and abs(values).max() < 2**53
    return pd.Series(values.astype(np.int64) if is_whole else values.copy())


def find_keys(
    grid: Grid, options: ReadOptions, columns: Columns, free: list[int], counters: list[int]
) -> tuple[Keys, list[int]]:
    """The keys, and the columns that they come from. Those that are not named are sought among `free`.

    `counters` are the free columns whose numbers are surely not forecasts.
    """

    def usual(name: str) -> list[int]:
        return [column for column in free if name_key(grid.names[column]).replace(" ", "_") == name][:1]

    asked = [] if columns.by is None else grid.split(columns.by)
    derived = [name for name in asked if name in ("lead", "hour") and not grid.has(name)]
    by = grid.find([name for name in asked if name not in derived])
    by = by or (usual("unique_id") if columns.by is None or derived else [])
    issued = grid.find([columns.issued]) if columns.issued else usual("cutoff")
    given = grid.find(options.time)
    rest = [column for column in free if column not in {*by, *issued, *given}]
    dated = [column for column in rest if holds_dates(grid, column)]
    labels = [c for c in rest if c in counters or (c in grid.others and c not in dated)]
    if not given and usual("ds") and (by or issued or usual("ds")[0] in dated):
        dated = [*usual("ds"), *(column for column in dated if column != usual("ds")[0])]
    used, times = find_times(grid, given, dated, [*labels, *(set(by) - grid.others.keys())], options.dates)
    if not given and len(used) == 1 and name_key(grid.names[used[0]]) == "year":
        finer = [column for column in (*usual("week"), *usual("quarter")) if column in counters]
        if finer:
            given = [*used, finer[0]]
            used, times = find_times(grid, given, [], [], options.dates)
    if times is None and (issued or derived):
        raise grid.error(f"no column says what time a row is for; give {grid.option('time')}")

    shown = {grid.title(column): _filled(grid, column) for column in by}
    names = {"by": [*shown, *derived], "time": [], "issued": [grid.title(column) for column in issued]}
    known, has_hours = None, False
    if times:
        parts = {grid.title(column): key_column(grid, column) for column in given[1:]}
        first = read_times(grid, given[0], options.dates).labels if parts else times.labels
        parts = {str(first.name or ("row" if times.wall is None else "time")): pd.Series(first)} | parts
        names["time"], shown = list(parts), shown | parts
        made = read_times(grid, issued[0], options.dates) if issued else None
        if made:
            if made.kind != times.kind.removesuffix(" and periods"):
                raise grid.error(f"it holds {made.kind}, but the time is in {times.kind}", column=issued[0])
            known, shown[grid.title(issued[0])] = times.known_by(made), pd.Series(made.labels)
            has_hours = made.wall is not None and bool((made.wall % DAY).any())
        else:
            for column in (column for column in dated if column not in used):
                _refuse_second_date(grid, column, times, bool(given), options.dates)
        shown |= {name: _derived(grid, name, times, made) for name in derived}
    keys = Keys(pd.DataFrame(shown, pd.RangeIndex(len(grid)), copy=False), times, known, names, has_hours)
    if times and not issued:
        keys = replace(keys, times=times.unfolded(keys.series() if by else None))
    return keys, [*by, *used, *issued]


def _filled(grid: Grid, column: int) -> pd.Series:
    cells = key_column(grid, column)
    if cells.hasnans:
        raise grid.error("the series is missing", int(cells.isna().argmax()), column)
    return cells


def _derived(grid: Grid, name: str, times: Times, issued: Times | None) -> pd.Series:
    if name == "lead" and issued:
        return pd.Series(leads(times, issued))
    if name == "hour" and times.wall is not None and not times.kind.endswith("periods"):
        return pd.Series((-(-times.wall // 1e6) * 1e6 // HOUR % 24).astype(np.int64))
    needed = grid.option("issued") if name == "lead" else "times with a time of day"
    raise grid.error(f"there is no column {name!r}, and working it out needs {needed}")


def _refuse_second_date(grid: Grid, column: int, times: Times, is_named: bool, style: str | None) -> None:
    """Another column of dates may say when forecasts were made. Ignoring that would look ahead."""
    try:
        gaps = times.clock - read_times(grid, column, style).clock
    except ValueError:
        return  # Every forecast was made at some time, so a column with gaps or text says something else.
    zones = [set(_ZONE.findall(str(name).lower())) for name in (grid.names[column], times.labels.name)]
    if zones[0] != zones[1] and abs(gaps).max() <= 14 * HOUR and np.ptp(gaps) <= HOUR:
        return  # The same moment in another time zone.
    # The other end of each row's interval, or a time of issue just one row earlier, changes nothing.
    steps = np.diff(np.unique(times.clock))
    near = abs(gaps) <= 1.15 * (np.median(steps) if steps.size else abs(gaps[0]))
    is_stamp = steps.size and not np.ptp(times.clock - gaps)  # Such as when the file was made.
    if near.all() or (np.mean(gaps <= 0) > 0.99 and (is_named or is_stamp or near.mean() > 0.99)):
        return
    raise grid.error(
        f"it is a second column of dates; give {grid.option('time')} for the time that a row is for and "
        f"{grid.option('issued')} for when it was forecast, or {grid.leaving_out}",
        column=column,
    )
