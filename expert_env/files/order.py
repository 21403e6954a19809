"""Which way the rows run. Learning from them backwards would let every weight see the future."""

import re
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray, IntArray
from expert_env.files.grid import Grid, name_key

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_FINER = re.compile(r"hour|time|period|minute|day|week|month|quarter")
_CHOOSE = "give --order oldest-first to take the rows as they stand, or --order newest-first to reverse them"


def is_newest_first(grid: Grid, labels: pd.Index | None, clock: FloatArray | None, order: str | None) -> bool:
    """`clock` is there if the labels measure time; plain row numbers may be left over from sorting."""
    reverses = order == "newest-first"
    if order is None and labels is not None and clock is not None:
        reverses = _runs_backwards(grid, labels, clock)
    elif order is None:
        _refuse_falling_labels(grid, labels)
    if reverses:
        grid.notes.append("Reversed the rows, which run newest first.")
    elif order and clock is not None and (np.diff(clock) < 0).any():
        grid.notes.append("Kept the rows as they stand, although their times are not in order.")
    return reverses


def _runs_backwards(grid: Grid, labels: pd.Index, clock: FloatArray) -> bool:
    advice = f"sort the rows oldest first, or name the time with {grid.option('time')} to have them sorted"
    advice += "" if grid.is_argument else f"; or {_CHOOSE}"
    steps = np.diff(clock)
    rises, falls = steps > 0, steps < 0
    if not falls.any():
        finer = [column for column, name in enumerate(grid.names) if _FINER.fullmatch(name_key(name))]
        # If all rows have one date, any text may be what orders them.
        for column in finer if rises.any() else [*finer, *grid.others]:
            cells = grid.others[column].array if column in grid.others else grid.numbers[:, column]
            if _counts_down(cells, np.flatnonzero(steps[:50] == 0)):
                raise grid.error(f"it runs down within a date; {advice}", column=column)
        return False
    if falls.all() and not grid.is_argument:
        return True
    if not rises.any():  # Rows that share a date may run either way within it.
        raise grid.error(f"the rows run down from {labels[0]} to {labels[-1]}; {advice}")
    row = int((falls if rises.sum() >= falls.sum() else rises).argmax()) + 1
    raise grid.error(f"{labels[row]} is out of order after {labels[row - 1]}; {advice}", row)


def _refuse_falling_labels(grid: Grid, labels: pd.Index | None) -> None:
    """Without times, falling row numbers or text such as "2024-W07" and "March" leave the order in doubt."""
    texts = [] if grid.is_argument else [pd.Index(cells) for cells in grid.others.values()]
    for each in texts if labels is None else [labels, *texts]:
        if each.dtype.kind in "iuf":
            falls = each.is_monotonic_decreasing and each[0] != each[-1]
        else:
            falls = len(each) > 2 and _counts_down(each, np.arange(min(len(each), 50) - 1))
        if falls:
            advice = "sort the rows oldest first or, if they are, use reset_index(drop=True)"
            advice = advice if grid.is_argument else _CHOOSE
            raise grid.error(f"the row labels run down from {each[0]} to {each[-1]}; {advice}")


def _counts_down(cells: Any, rows: IntArray) -> bool:
    """Whether most of these rows, all among the first 50, come after the next row."""
    keys = [sort_key(cell) for cell in cells[:51]] if rows.size else []
    return sum(keys[row] > keys[row + 1] for row in rows) > 0.75 * rows.size


def sort_key(label: object) -> list[int]:
    text = str(label).casefold()
    month = [_MONTHS.index(text[:3])] if text[:3] in _MONTHS else []
    return month + [int(digits) for digits in re.findall(r"\d{1,18}", text)]
