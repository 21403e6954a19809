"""Outcomes in a table of their own, lined up with the forecasts."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray
from expert_env.files import rows
from expert_env.files.experts import is_counter
from expert_env.files.formats import read_grid
from expert_env.files.grid import Grid
from expert_env.files.keys import Columns, Keys, find_keys, group_numbers, key_text
from expert_env.files.options import ReadOptions
from expert_env.files.values import checked_values


@dataclass(frozen=True)
class OutcomeTable:
    """Outcomes with times of their own. Those that the forecasts lack may be for rows of earlier tables."""

    keys: Keys
    values: FloatArray
    is_matched: Any
    """Whether each is for a row of the forecasts that it came with."""
    mismatch: ValueError
    """What to raise if none is for any row."""

    @property
    def has_match(self) -> bool:
        return bool(self.is_matched.any())


def read_outcomes(path: Path, forecasts: Grid, options: ReadOptions, texts: Sequence[str]) -> Grid:
    own = ReadOptions(decimal=options.decimal, encoding=options.encoding)
    grid = read_grid(path, own, texts=texts)
    if len(grid.names) > 1:
        # One column of 61,5 or of 61 500 looks like two, since no other separator is there to see.
        decimal = own.decimal or forecasts.decimal
        with suppress(ValueError, KeyError):
            lone = read_grid(path, replace(own, separator="|", decimal=decimal))
            if len(lone.names) == 1 and (decimal == "," or lone.others[0].str.contains(" ").any()):
                lone.convert(0)
                grid = lone
    grid.mark_empty(options.markers)
    if len(grid.names) > 1:
        rows.drop_blank_rows(grid)
    rows.drop_labelled_totals(grid, texts)
    if len(grid.names) == 1 and len(grid) > len(forecasts):
        # A blank line is an unknown outcome if it is needed to make the lengths agree.
        if np.isnan(grid.values(0)[len(forecasts) :]).all():
            grid.keep_rows(slice(len(forecasts)))
        else:
            rows.drop_blank_rows(grid)
    return grid


def outcomes_from(
    grid: Grid, forecasts: Grid, ours: Keys, used: list[int], options: ReadOptions, reverses: bool
) -> tuple[FloatArray, str, OutcomeTable | None]:
    """The outcomes in the forecasts' own row order: by their keys if both have times, else by position.

    `used` are the forecasts' key columns.
    """
    column, theirs = _column_and_keys(grid, forecasts, ours, used, options)
    values = checked_values(grid, [column], empty="not known yet")[:, 0]
    table = None
    if ours.times and theirs.times:
        if grid.has("hour") != forecasts.has("hour") and "hour" not in ours.by:
            raise grid.error(
                f"only one of it and {forecasts.source} has a column of hours, and hour 1 could start at "
                "00:00 or 01:00; write the times alike in both"
            )
        found, is_matched = _matched(grid, values, theirs, ours, forecasts.source)
        mismatch = grid.error(
            f"none of its times, such as {theirs.times.labels[0]}, is in {forecasts.source}, "
            f"such as {ours.times.labels[0]}"
        )
        table, values = OutcomeTable(theirs, values, is_matched, mismatch), found
        how = f"matched by time, with none for {np.isnan(values).sum():,} of the rows"
    elif len(values) != len(forecasts):
        raise grid.error(
            f"{len(values):,} outcomes for the {len(forecasts):,} rows of {forecasts.source}; "
            "write NA for each that is not known yet, or give both tables a date column"
        )
    elif theirs.times and options.order is None and (np.diff(theirs.times.clock) < 0).any():
        advice = "sort both oldest first" if grid.is_argument else "if both run alike, give --order"
        raise grid.error(f"its times do not rise and {forecasts.source} has none; {advice}")
    elif reverses and options.order is None:
        raise grid.error(
            f"it has no dates and {forecasts.source} runs newest first; "
            "if it does too, give --order newest-first"
        )
    else:
        how = "row by row"
    forecasts.notes.append(f"Outcomes: {grid.column(column)} of {grid.source}, {how}.")
    forecasts.notes += [f"{grid.source}: {note}" for note in grid.notes]
    return values, grid.names[column], table


def _column_and_keys(
    grid: Grid, forecasts: Grid, ours: Keys, used: list[int], options: ReadOptions
) -> tuple[int, Keys]:
    if not len(grid):
        raise grid.error("a table of outcomes must have one column of numbers, not 0")
    is_alone = len(grid.names) == 1
    grid.take_in_index()
    by = [name for name in ours.by if name not in ("lead", "hour") and grid.has(name)]
    time = [forecasts.names[column] for column in forecasts.find(options.time)]
    own = ReadOptions(time=time if time and all(map(grid.has, time)) else None, dates=options.dates)
    free = list(range(is_alone, len(grid.names)))
    shared = {forecasts.names[column] for column in used}
    counters = [c for c in free if grid.names[c] in shared or is_counter(grid, c, np.empty(0))]
    keys, taken = find_keys(grid, own, Columns(by=by), free, counters)
    left = [c for c in range(len(grid.names)) if c not in {*taken, *counters, *grid.from_index}]
    left = [c for c in left if is_alone or (grid.holds_numbers(c) and not np.isnan(grid.values(c)).all())]
    if len(left) != 1:
        raise grid.error(f"a table of outcomes must have one column of numbers, not {len(left)}")
    grid.convert(left[0])
    return left[0], keys


def _matched(grid: Grid, values: FloatArray, theirs: Keys, ours: Keys, source: str) -> tuple[FloatArray, Any]:
    """The outcome of each of our rows, and whether each of theirs is among ours."""
    assert ours.times and theirs.times
    if ours.times.kind != theirs.times.kind:
        raise grid.error(f"its times are {theirs.times.kind}, but {source} has {ours.times.kind}")
    for name in set(ours.by) - {*theirs.by, "lead", "hour"}:
        if ours.shown[name].nunique() > 1 and name not in ours.names["time"] and not theirs.by:
            raise grid.error(f"it has no column {name!r} to say which series an outcome belongs to")
    n_given = len(values)
    series = [pd.concat([theirs.shown[name], ours.shown[name]]).map(key_text) for name in theirs.by]
    clock = np.concatenate([theirs.times.clock, ours.times.clock])
    numbers = group_numbers(len(clock), clock, *series)
    given, wanted = numbers[:n_given], numbers[n_given:]
    if np.array_equal(given, wanted):
        return values, np.ones(n_given, bool)
    found = np.full(numbers.max() + 1, np.nan)
    found[given] = values
    for row in np.flatnonzero((found[given] != values) & ~np.isnan(values))[:1]:
        raise grid.error("this time occurs twice, so it cannot be matched", row)
    return found[wanted], np.isin(given, wanted)
