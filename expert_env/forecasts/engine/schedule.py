"""Which outcomes each row may use. No method sees more than a schedule hands it, so none can look ahead.

The rows of a series that share a time are a step. Steps are learned in rounds: a block is a round, and with
times of issue, so is all that becomes known between one issue and the next.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from expert_env.array_types import FloatArray, IntArray
from expert_env.files.times import DAY, HOUR
from expert_env.forecasts.engine.sheet import Sheet


@dataclass(frozen=True)
class Schedule:
    """Series s starts at round `rounds[s]`. For each turn from `starts[s]` to `starts[s + 1]`, it learns the
    rounds before `due[turn]` and then issues the row `issues[turn]`. It ends by learning those before
    `last[s]`.
    """

    order: IntArray
    """The rows, by series and then by time."""
    bounds: IntArray
    """Round r consists of the rows `order[bounds[r] : bounds[r + 1]]`."""
    rounds: IntArray
    starts: IntArray
    issues: IntArray
    due: IntArray
    last: IntArray


def make_schedule(
    rows: Sheet, block: int | str, delay: int, learned: FloatArray, apart: Any = False, ahead: bool = False
) -> Schedule:
    """The schedule of rows whose series are numbered from 0, with none left out.

    Each series has `learned` up to some clock already, and these are its later rows. Those that may not use
    all that it has learned are not issued. Rows marked `apart` are steps of their own, whatever their time.
    With `ahead`, a series ends by learning all that a row after its last may use.
    """
    n_rows, has_issued = len(rows), bool(len(rows.issued))
    order = _in_order(rows)
    series, clock = rows.series[order], rows.clock[order]
    new_series = _changes(series)
    new_step = new_series | _changes(clock) | (apart[order] if np.ndim(apart) else apart)
    step_rows = np.flatnonzero(new_step)
    n_steps = len(step_rows)
    own = np.cumsum(new_step) - 1
    first = own[new_series]
    ends, base = np.append(first[1:], n_steps), first[series]

    # How many steps, counted over all series, come before the first whose outcome a row may not use.
    if isinstance(block, str):
        new_block = new_series | _changes(calendar(rows.wall[order], block))
        usable, usable_next = np.maximum.accumulate(own * new_block), ends
    else:
        usable = own if block == 1 else own - (own - base) % block
        usable_next = ends - (ends - first) % block
    opens = np.zeros(n_steps + 1, bool)
    opens[first] = opens[-1] = True
    if block != 1 or not has_issued:
        opens[usable] = opens[usable_next] = True
    if has_issued:
        issued = rows.latest_usable[order]
        known = np.searchsorted(_pairs(series[step_rows], clock[step_rows]), _pairs(series, issued), "right")
        usable = np.where(issued < learned[series], -1, np.minimum(usable, known))
    usable, usable_next = usable - delay, np.maximum(usable_next - delay, first)

    # Before it has learned anything, a series can issue even the rows that may use nothing.
    usable = np.where((learned == -np.inf)[series], np.maximum(usable, base), usable)
    turns: Any = np.flatnonzero(usable >= base)
    if has_issued:
        turns = turns[np.argsort(usable[turns], kind="stable")]
    elif len(turns) == n_rows:
        turns = slice(None)
    if has_issued and block == 1:
        opens[usable[turns]] = True
        opens[usable_next] |= ahead
    round_of = np.cumsum(opens) - 1
    rounds, starts = round_of[first], np.searchsorted(series[turns], np.arange(len(first) + 1))

    # A series waits at its last known outcome, because the rows after it may yet get theirs.
    told = np.maximum.reduceat(np.where(np.isnan(rows.outcomes[order]), -1, own), step_rows[first])
    waits = np.where(told < 0, rounds, round_of[told] + 1)
    due = np.minimum(round_of[usable[turns]], waits[series[turns]])
    last = np.minimum(round_of[usable_next], waits) if ahead else rounds.copy()
    busy = starts[1:] > starts[:-1]
    last[busy] = np.maximum(last[busy], due[starts[1:][busy] - 1])
    bounds = np.append(step_rows, n_rows)[opens]
    return Schedule(order, bounds, rounds, starts, order[turns], due, last)


def _in_order(rows: Sheet) -> IntArray:
    series, clock = rows.series, rows.clock
    if ((series[1:] > series[:-1]) | ((series[1:] == series[:-1]) & (clock[1:] > clock[:-1]))).all():
        return np.arange(len(rows))
    return np.lexsort([rows.issued, clock, series] if len(rows.issued) else [clock, series])


def _changes(values: Any) -> Any:
    return np.append(True, values[1:] != values[:-1])


def _pairs(series: IntArray, clock: FloatArray) -> Any:
    """Complex numbers, because NumPy sorts them by their first part and then by their second."""
    return np.column_stack([series, clock]).view(np.complex128)[:, 0]


def calendar(wall: FloatArray, block: str) -> Any:
    """A number that the rows of one hour, day, week, month, quarter or year share."""
    if block in "HDW":
        # Weeks start on Monday, and 1970 started on a Thursday.
        return (wall + 3 * DAY) // {"H": HOUR, "D": DAY, "W": 7 * DAY}[block]
    months = wall.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
    return months // {"M": 1, "Q": 3, "Y": 12}[block]
