"""Dates as people and spreadsheets spell them."""

import re
import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray
from expert_env.files.cells import kind_of, tidy
from expert_env.files.grid import Grid
from expert_env.files.times import Times

_YEAR_LAST = re.compile(r"^(?:[A-Za-z]+,? )?(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b,?")
_MONTH_YEAR = re.compile(r"[A-Za-z]{3}-\d\d")
_DAYS_END = re.compile(r"[ T]24:00(?::00)?$")
_ZONE = r" ?(?:Z|UTC|GMT|(?:UTC|GMT)?(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)\s*$"
_ZONED = re.compile(rf"(?::\d\d(?:\.\d+)?|\d{{6}}| [AP]M)({_ZONE})")
_SHORT_INTERVAL = re.compile(r"[ T](\d\d?):(\d\d)(:00|)-(\d\d?):(\d\d)\3$")
_INTERVAL = re.compile(
    r"^(.{6,}?)(?: ?\([A-Z/]+\))?(?: (?:-|to|bis) | ?– ?|/(?=\d{4}-)|(?<=:\d\d)-(?=.{8,} ))(\d.{3,})$"
)


def holds_dates(grid: Grid, column: int) -> bool:
    if column not in grid.others:
        return False
    if grid.others[column].dtype.kind == "M" or isinstance(grid.others[column].dtype, pd.PeriodDtype):
        return True
    kinds = [kind_of(text) for text in grid.sample(column)]
    # A spreadsheet turns 1.5 into 1 May: such a column is numbers with bad cells.
    return "number" not in kinds and 2 * kinds.count("date") >= max(len(kinds), 1)


def read_dates(grid: Grid, column: int, style: str | None) -> Times:
    """A column that `holds_dates`; in UTC if it has offsets, which change with daylight saving."""
    cells, offsets, at_end = grid.others[column], None, None
    if isinstance(cells.dtype, pd.PeriodDtype):
        dates = pd.PeriodIndex(cells)
    elif cells.dtype.kind == "M":
        dates = pd.DatetimeIndex(cells)
    else:
        texts, offsets = _local_texts(cells.astype(str), grid.sample(column)[0])
        dates = _parse(grid, column, texts, style)
        if dates.hasnans:  # 24:00 is no time of day for pandas.
            at_end = texts.str.contains(_DAYS_END, na=False).to_numpy(bool)
            dates = _parse(grid, column, texts.str.replace(_DAYS_END, " 00:00", regex=True), style)
    for row in np.flatnonzero(dates.isna())[:1]:
        text = "" if pd.isna(cells.iloc[row]) else tidy(cells.iloc[row])
        problem = f"{text[:40]!r} is not a date like the others" if text else "the date is missing"
        raise grid.error(f"{problem}; correct it, or {grid.leaving_out}", row, column)
    times = Times.of(dates.rename(grid.names[column] or None))
    if offsets is not None:
        times = replace(Times.of((times.labels - offsets).tz_localize("UTC")), wall=times.wall)
    return times if at_end is None else times.with_seconds(86400.0 * at_end)


def _local_texts(texts: pd.Series, first: str) -> tuple[pd.Series, np.ndarray | None]:
    """The times, or the starts of intervals, and apart from them any offsets from UTC."""
    if _SHORT_INTERVAL.search(first) and _are_intervals(texts):
        return texts.str.replace(r"-[\d:]+\s*$", "", regex=True), None
    if (match := _INTERVAL.match(first)) and (":" in match[1] or kind_of(match[2]) == "date"):
        texts, first = texts.str.replace(_INTERVAL, r"\1", regex=True), match[1]
    if not _ZONED.search(first):
        return texts, None
    codes, ends = pd.factorize(texts.str[-16:], use_na_sentinel=False)  # Far fewer than the texts.
    zones = ends.str.extract(_ZONED)
    minutes = zones[["hours", "minutes"]].astype(float).fillna(0).to_numpy() @ [60, 1]
    offsets = np.where(zones["sign"] == "-", -minutes, minutes).astype("timedelta64[m]")
    return texts.str.replace(_ZONE, "", regex=True).where(zones[0].notna().to_numpy()[codes]), offsets[codes]


def _are_intervals(texts: pd.Series) -> bool:
    """In "00:00-01:00", an interval's end moves with its start. An offset stays put, within 14 hours."""
    parts = texts.iloc[:200].str.strip().str.extract(_SHORT_INTERVAL)[[0, 1, 3, 4]].astype(float).dropna()
    starts, ends = 60 * parts[0] + parts[1], 60 * parts[3] + parts[4]
    spans = (ends - starts) % 1440
    is_even = (spans == spans.median()).mean() > 0.8 and (starts.nunique() > 1 or 0 < spans.median() <= 60)
    return bool(is_even or ends.max() > 14 * 60)


def _parse(grid: Grid, column: int, cells: pd.Series, style: str | None) -> pd.DatetimeIndex:
    """NaT where a cell is no date."""

    def as_spelt(spelling: str, texts: Any) -> pd.DatetimeIndex:
        try:
            with warnings.catch_warnings(action="ignore"):
                return pd.DatetimeIndex(pd.to_datetime(texts, format=spelling, errors="coerce", cache=False))
        except ValueError, TypeError:
            raise grid.error("some of its dates have a time zone and some have none", column=column) from None

    first = grid.sample(column)[0]
    if first[:4].isdecimal():
        if getattr(cells.dtype, "storage", None) == "pyarrow":
            with suppress(ValueError):  # Ten times as fast as to_datetime, for strict ISO text.
                return pd.DatetimeIndex(cells.astype("timestamp[us][pyarrow]").to_numpy("datetime64[us]"))
        if not (dates := as_spelt("ISO8601", cells)).hasnans:
            return dates
    texts = [text if kind_of(text) == "date" else "" for text in map(tidy, cells.tolist())]
    if _MONTH_YEAR.fullmatch(first):
        return as_spelt("%b-%y", texts)
    day_first = style == "day-first" if style else _is_day_first(grid, column, texts)
    spelt = pd.Series([_YEAR_LAST.sub(lambda match: _year_first(match, day_first), text) for text in texts])
    if (dates := as_spelt("ISO8601", spelt)).hasnans:
        dates = as_spelt("mixed", spelt)
    return dates.where(dates.year > 1000)  # "Jan 5" has no year to order it by.


def _is_day_first(grid: Grid, column: int, texts: list[str]) -> bool:
    matches = [match for text in texts if (match := _YEAR_LAST.match(text))]
    day_votes = sum(int(match[1]) > 12 for match in matches)
    month_votes = sum(int(match[3]) > 12 for match in matches)
    doubtful = next((match.string for match in matches if int(match[1]) != int(match[3])), None)
    # Nobody puts the month first between points.
    if doubtful and not day_votes and not month_votes and matches[0][2] != ".":
        advice = "give --dates day-first or --dates month-first"
        advice = "use pandas.to_datetime first" if grid.is_argument else advice
        raise grid.error(f"{doubtful!r} is ambiguous; {advice}", texts.index(doubtful), column)
    return day_votes >= month_votes


def _year_first(match: re.Match[str], day_first: bool) -> str:
    day, month = (match[1], match[3]) if day_first else (match[3], match[1])
    year = match[4] if len(match[4]) == 4 else ("19" if match[4] >= "69" else "20") + match[4]
    return f"{year}-{month:0>2}-{day:0>2}" if int(month) <= 12 else "no date"


def numbers_as_dates(values: FloatArray) -> pd.DatetimeIndex | None:
    """Dates stored as 20240131, as a spreadsheet's serial numbers, or as Unix seconds or milliseconds."""
    low, high = values.min(), values.max()
    if low >= 19000101 and high <= 21001231:
        dates = pd.to_datetime(values.astype(np.int64).astype(str), format="%Y%m%d", errors="coerce")
        return None if dates.hasnans else dates
    if low >= 20000 and high <= 70000:
        return pd.to_datetime(np.round((values - 25569) * 86400).astype(np.int64), unit="s")
    for unit, per_second in [("s", 1), ("ms", 1000)]:
        if low >= 5e8 * per_second and high <= 4e9 * per_second:
            return pd.to_datetime(values, unit=unit)
    return None
