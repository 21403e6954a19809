"""The column that labels the rows: dates, a count of rounds, or text."""

import re

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray
from expert_env.files.cells import tidy, unguarded
from expert_env.files.dates import holds_dates, numbers_as_dates, read_dates
from expert_env.files.grid import Grid, name_key
from expert_env.files.order import sort_key
from expert_env.files.rows import TOTAL
from expert_env.files.times import DAY, MOST_PERIODS, Times

DATE_NAME = re.compile(r"(?:.*[ _.])?(?:date|datetime|timestamp|datum|fecha)(?:[ _.].*)?|time|ds|day|zeit")
_TIME_NAME = re.compile(rf"{DATE_NAME.pattern}|t|round|step|period|epoch|iteration|year|jahr")
_LABEL_NAME = re.compile(
    rf"{_TIME_NAME.pattern}||#|x|n|i|no\.?|nr\.?|id|idx|index|obs|row(?:[ _]?(?:id|no|number|names?))?"
    r"|level_0|unnamed: \d+|\.\.\.1|quarter|month|week|weekday|hour|minute"
)
_NO_TIME = re.compile(r"hour|minute|weekday|(?:.*[ _])?id")
_HOUR_NAME = re.compile(r"hour|time|zeit")
# 13:30, 1:30:00 PM, 1 PM, 13h30, 13h, 13:30 Uhr, or an interval that starts so, or 13 - 14.
_CLOCK = re.compile(
    r"(\d\d?)(?:[:h](\d\d)(?::(\d\d)(?:\.\d+)?)?|h|(?= ?[ap]m| uhr| - \d\d$))"
    r"(?: ?([ap])\.?m\.?| ?(?:uhr|h|z|utc))?(?: ?[-–] ?\d\d?(?:[:h].*)?)?$",
    re.IGNORECASE,
)
# A column's role is judged on this many rows from the top.
ROWS_SEEN = 200


def is_whole(values: FloatArray) -> bool:
    return bool((values == np.floor(values)).all())


@np.errstate(invalid="ignore", over="ignore")
def is_named_label(grid: Grid, column: int) -> bool:
    """A name such as "week" or "t" could be an expert's, so the values must fit too."""
    key = name_key(grid.names[column])
    if not grid.has_header or not _LABEL_NAME.fullmatch(key) or (not key and any(grid.names[:column])):
        return False
    grid.convert(column)
    values = grid.numbers[:ROWS_SEEN, column]
    values = values[~np.isnan(values)]
    steps = np.diff(values)
    steady = bool((steps > 0).all() or (steps < 0).all())
    if len(key) == 1 and key != "#":
        return is_whole(values) and len(values) > 2 and steady and (key == "t" or abs(steps).max() == 1)
    return not key or is_whole(values) or (steady and (len(values) > 5 or bool(DATE_NAME.fullmatch(key))))


def find_times(
    grid: Grid, given: list[int], dated: list[int], labels: list[int], style: str | None
) -> tuple[list[int], Times | None]:
    """The columns that hold the rows' times, and those times. `labels` are columns of text or counts."""
    if len(given) == 1 and _are_rising_names(grid, given[0]):
        return given, None
    if given:
        if calendar := _calendar(grid, given):
            used, times = calendar
        else:
            used, times = given[:1], read_times(grid, given[0], style)
        finer = [column for column in given if column not in used]
        if len(finer) > 1:
            raise grid.error("the time can be one column, or two such as a date and a period of the day")
        if finer:
            return given, _with_time_of_day(grid, times, finer[0]) or _with_periods(grid, times, finer[0])
    elif dated:
        used = [next((column for column in dated if column in grid.from_index), dated[0])]
        times = read_times(grid, used[0], style)
    else:
        found = [([c], read_times(grid, c, style)) for c in labels if _counts_time(grid, c)]
        calendar = _calendar(grid, labels)
        choices = [each for each in found if each[1].wall is not None] or ([calendar] if calendar else found)
        if not choices:
            return [], None
        used, times = choices[0]
    for column in labels:
        if column not in used and (timed := _with_time_of_day(grid, times, column)):
            return [*used, column], timed
    return used, times


def _are_rising_names(grid: Grid, column: int) -> bool:
    """Whether a column holds text such as "week 7", which says no time but agrees with the rows' order."""
    if holds_dates(grid, column) or grid.holds_numbers(column) or grid.is_argument:
        return False
    cells = grid.others[column]
    keys = [sort_key(cell) for cell in cells.tolist()]
    return cells.is_unique and not cells.hasnans and (keys == sorted(keys) or cells.is_monotonic_increasing)


def read_times(grid: Grid, column: int, style: str | None) -> Times:
    """One column of dates or numbers."""
    if holds_dates(grid, column):
        return read_dates(grid, column, style)
    if not grid.holds_numbers(column) and (sample := grid.sample(column)):
        raise grid.error(f"{sample[0][:40]!r} is neither a date nor a number", 0, column)
    name = grid.names[column] or None
    values = grid.values(column)
    if not np.isfinite(values).all():
        raise grid.error("the time is missing", int(np.isfinite(values).argmin()), column)
    is_dated = not grid.is_argument and (DATE_NAME.fullmatch(name_key(name)) or name_key(name) == "cutoff")
    dates = numbers_as_dates(values) if is_dated else None
    return Times.of((_number_index(values) if dates is None else dates).rename(name))


def plain_labels(grid: Grid, labels: list[int], given: list[int]) -> tuple[list[int], pd.Index | None]:
    """For rows without times: the column that names them, and their names."""
    found = given or [
        column for column in labels if column not in grid.from_index and _may_label(grid, column)
    ]
    if grid.index is not None and (grid.is_argument or not (found and isinstance(grid.index, pd.RangeIndex))):
        return [], grid.index
    if not found:
        return [], None
    column, name = found[0], grid.names[found[0]] or None
    if column not in grid.others:
        return [column], _number_index(grid.numbers[:, column]).rename(name)
    texts = [unguarded(str(cell).strip()) for cell in grid.others[column].tolist()]
    totals = [row for row, text in enumerate(texts) if TOTAL.match(text)]
    if 0 < 2 * len(totals) < len(texts):
        problem = f"{texts[totals[0]]!r} looks like a total among the data; delete or rename the row"
        raise grid.error(problem, totals[0], column)
    return [column], pd.Index(texts, name=name)


def _number_index(values: FloatArray) -> pd.Index:
    return pd.Index(values.astype(np.int64) if is_whole(values) and abs(values).max() < 2**53 else values)


def _counts_time(grid: Grid, column: int) -> bool:
    key, in_index = name_key(grid.names[column]), column in grid.from_index
    if column in grid.others and not (in_index and grid.others[column].dtype.kind in "iuf"):
        return False
    values = grid.values(column)
    if not np.isfinite(values).all():
        return False
    rises, falls = (np.diff(values) >= 0).all(), (np.diff(values) <= 0).all()
    if key in ("day", "time"):  # The day of the month, or the time of day, goes round and round.
        return bool(rises or falls) or numbers_as_dates(values) is not None
    if in_index and key and rises and len(grid.from_index) == 1 and not _NO_TIME.fullmatch(key):
        return True
    return bool(_TIME_NAME.fullmatch(key))


def _calendar(grid: Grid, labels: list[int]) -> tuple[list[int], Times] | None:
    """Columns of years, months and perhaps days, and the dates that they spell."""
    parts = {key: each for each in labels if (key := name_key(grid.names[each])) in ("year", "month", "day")}
    if not {"year", "month"} <= parts.keys() or any(column in grid.others for column in parts.values()):
        return None
    numbers = {key: grid.numbers[:, column] for key, column in parts.items()}
    if not all(((values >= 1) & (values <= 9999)).all() for values in numbers.values()):
        return None
    dates = pd.DatetimeIndex(pd.to_datetime({"day": 1} | numbers, errors="coerce"), name="date")
    return None if dates.hasnans else (list(parts.values()), Times.of(dates))


def _with_time_of_day(grid: Grid, days: Times, column: int) -> Times | None:
    """The days with this column added, if it holds clock times under any name, or is named for hours."""
    if not isinstance(days.labels, pd.DatetimeIndex):
        return None
    if column in grid.others:
        if not (sample := grid.sample(column)) or not _CLOCK.match(sample[0]):
            return None
        codes, texts = pd.factorize(grid.others[column])
        seconds = np.array([*map(_seconds, texts), np.nan])[codes]
    elif _HOUR_NAME.fullmatch(name_key(grid.names[column])) and np.isin(grid.values(column), range(26)).all():
        # The 25th hour, when the clocks go back, must not pass for the next day's first.
        seconds = 3600 * np.minimum(grid.values(column), 24)
    else:
        return None
    if days.wall is None or (days.wall % DAY).any() or np.isnan(seconds).mean() > 0.5:
        return None
    for row in np.flatnonzero(np.isnan(seconds))[:1]:
        raise grid.error(f"this is not a time of day; correct it, or {grid.leaving_out}", row, column)
    return days.with_seconds(seconds)


def _seconds(cell: object) -> float:
    if not (match := _CLOCK.match(tidy(cell))):
        return np.nan
    hour = int(match[1]) % 12 + 12 * (match[4].lower() == "p") if match[4] else int(match[1])
    return 3600 * hour + 60 * int(match[2] or 0) + int(match[3] or 0) if hour <= 24 else np.nan


def _with_periods(grid: Grid, times: Times, column: int) -> Times:
    periods = grid.values(column)
    for row in np.flatnonzero(~((periods >= 0) & (periods < MOST_PERIODS) & (periods % 1 == 0)))[:1]:
        raise grid.error("the second column of the time must hold whole numbers from 0", row, column)
    return times.with_periods(periods)


def _may_label(grid: Grid, column: int) -> bool:
    if column not in grid.others:
        return bool(np.isfinite(grid.numbers[:, column]).all())
    is_named = _LABEL_NAME.fullmatch(name_key(grid.names[column]))
    return bool((column == 0 or is_named) and grid.others[column].notna().all())
