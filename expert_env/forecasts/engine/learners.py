"""A method's state for each series, kept level with a record whose rows grow and change.

What a series has learned is always what one run over its rows, as they now stand, would have learned. A row
is closed once it is learned. A change to the open rows costs only their number; a change that reaches
further back makes that series start again.
"""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from expert_env.array_types import FloatArray, IntArray
from expert_env.forecasts.config import Config
from expert_env.forecasts.engine.method import Method
from expert_env.forecasts.engine.schedule import Schedule, make_schedule
from expert_env.forecasts.engine.sheet import Sheet

_MANY_ROWS = 100


@dataclass(frozen=True)
class Change:
    """Rows that join a record, or take the place of some of its own."""

    rows: Sheet
    ids: IntArray
    """Their places in the record. New rows come last, in order."""
    to_issue: Any
    """Which of them get a new prediction."""


@dataclass(frozen=True)
class Trial:
    """What a change leads to. Nothing has been kept of it yet."""

    rows: Sheet
    """The rows that were run, which include the changed ones."""
    ids: IntArray
    changed: Any
    """Where the change's rows are among them."""
    series: IntArray
    states: Any
    closed: FloatArray


class Learners:
    def __init__(self, config: Config, method: Method, n_apart: int = 0) -> None:
        """The first `n_apart` rows each count as a time of their own."""
        self.config, self.method, self.n_apart = config, method, n_apart
        self._states = method.start(1)
        self._closed = np.full(1, -np.inf)
        """For each series, the clock of the last row that it has learned."""
        self._first_open = 0

    def attempt(self, stored: Sheet, change: Change) -> Trial:
        """Run the series that the change touches, on copies."""
        rows, is_new = _keyed(change.rows, change.ids), change.ids >= len(stored)
        self._make_room(int(rows.series.max()) + 1)
        touched = np.bincount(rows.series, minlength=len(self._closed)) > 0
        restarts = self._closed == -np.inf
        if len(stored):
            restarts[rows.series[rows.clock <= self._closed[rows.series]]] = True
            if len(stored.clock):
                restarts[rows.series[is_new & (rows.clock <= self._reach(stored)[rows.series])]] = True
        while True:
            trial, missed = self._run(stored, change, touched, restarts)
            if trial:
                return trial
            restarts[missed] = True

    def keep(self, stored: Sheet, trial: Trial) -> None:
        """Go on from a trial, whose rows are now among the `stored`."""
        self._states[trial.series], self._closed[trial.series] = trial.states, trial.closed
        self._first_open = min(self._first_open, int(trial.ids[0]))
        still_open = self._open(stored)
        self._first_open = int(still_open[0]) if still_open.size else len(stored)

    def next_weights(self, stored: Sheet) -> FloatArray:
        """For each series, the weights of a row after its last."""
        states, ids = copy.deepcopy(self._states), self._open(stored)
        if ids.size:
            rows = _keyed(stored[ids], ids)
            series, numbers = np.unique(rows.series, return_inverse=True)
            rows.series, waiting = numbers, states[series]
            self.method.run(waiting, rows, self._schedule(rows, ids, self._closed[series], ahead=True))
            states[series] = waiting
        return self.method.weights(states)

    def issue_next(self, rows: Sheet, t: int) -> None:
        """Issue row t of a record without keys. It spares one row the cost of a schedule."""
        self.catch_up(rows, t)
        self.method.issue(self._states[0], rows, t)

    def catch_up(self, rows: Sheet, t: int) -> None:
        """Learn all that row t of a record without keys may use."""
        block: Any = self.config.block
        usable = t - t % block - self.config.delay
        while (start := self._first_open) + block <= usable:
            try:
                self.method.learn(self._states[0], rows, np.arange(start, start + block))
            except BaseException:  # The state may be anywhere now, so the next call starts again.
                self._states, self._closed[0], self._first_open = self.method.start(1), -np.inf, 0
                raise
            self._first_open = start + block
            self._closed[0] = start + block - 1

    def _make_room(self, n_series: int) -> None:
        if (n_more := n_series - len(self._closed)) > 0:
            self._states = np.concatenate([self._states, self.method.start(n_more)])
            self._closed = np.append(self._closed, np.full(n_more, -np.inf))

    def _open(self, stored: Sheet) -> IntArray:
        ids = np.arange(self._first_open, len(stored))
        rows = _keyed(stored[self._first_open :], ids)
        return ids[rows.clock > self._closed[rows.series]]

    def _reach(self, stored: Sheet) -> FloatArray:
        """For each series, the latest clock at which a new row would move the rounds that it has learned."""
        rows, reach = _keyed(stored[ids := self._open(stored)], ids), self._closed.copy()
        before = np.nextafter(rows.clock, -np.inf)
        by_issue = len(rows.issued) and self.config.block == 1 and not self.config.delay
        np.maximum.at(reach, rows.series, np.minimum(before, rows.latest_usable) if by_issue else before)
        return reach

    def _schedule(self, rows: Sheet, ids: IntArray, closed: FloatArray, ahead: bool) -> Schedule:
        apart = ids < self.n_apart if ids[0] < self.n_apart else False
        return make_schedule(rows, self.config.block, self.config.delay, closed, apart, ahead)

    def _follow(self, schedule: Schedule, states: Any, rows: Sheet) -> None:
        order = schedule.order
        if len(order) < _MANY_ROWS or (order[1:] > order[:-1]).all():
            return self.method.run(states, rows, schedule)
        # Sorting a large table and putting it back is quicker than jumping about in its memory.
        places, in_order = np.empty_like(order), rows[order]
        places[order] = positions = np.arange(len(order))
        self.method.run(states, in_order, replace(schedule, order=positions, issues=places[schedule.issues]))
        for name in ("predictions", "weights", "memo"):
            np.take(vars(in_order)[name], places, axis=0, out=vars(rows)[name], mode="clip")

    def _run(self, stored: Sheet, change: Change, touched: Any, restarts: Any) -> tuple[Trial | None, Any]:
        """The trial, or else the series that have learned too much to issue their rows."""
        closed = np.where(restarts, -np.inf, self._closed)
        rows, ids = _keyed(change.rows, change.ids), change.ids
        changed: Any = slice(None)
        if len(stored):
            start = 0 if (touched & (closed < self._closed)).any() else self._first_open
            kept = np.arange(start, len(stored))
            earlier = _keyed(stored[start:], kept)
            is_needed = touched[earlier.series] & (earlier.clock > closed[earlier.series])
            ids = np.append(kept[is_needed], change.ids[change.ids >= len(stored)])
            given, rows = rows, earlier[is_needed].with_room(int(is_needed.sum()), len(ids))
            rows[changed := np.searchsorted(ids, change.ids)] = given
        series = np.flatnonzero(touched)
        numbered = rows if touched.all() else replace(rows, series=(np.cumsum(touched) - 1)[rows.series])
        # Rows without times can never change, so their series need not wait for anything.
        schedule = self._schedule(numbered, ids, closed[series], ahead=not len(change.rows.clock))
        if len(schedule.issues) < len(ids):
            is_missed = np.zeros(len(ids), bool)
            is_missed[changed] = change.to_issue
            is_missed[schedule.issues] = False
            if is_missed.any():
                return None, rows.series[is_missed]

        states = copy.deepcopy(self._states[series])
        if (again := (closed < self._closed)[series]).any():
            states[again] = self.method.start(int(again.sum()))
        self._follow(schedule, states, numbered)
        last_rows = schedule.order[schedule.bounds[schedule.last] - 1]
        closed = np.where(schedule.last > schedule.rounds, rows.clock[last_rows], closed[series])
        rows = replace(
            rows,
            **{key: vars(rows)[key][:0] for key in ("series", "clock") if not len(vars(change.rows)[key])},
        )
        return Trial(rows, ids, changed, series, states, closed), None


def _keyed(rows: Sheet, ids: IntArray) -> Sheet:
    """Rows without keys are one series, and their places in the record are their times."""
    return replace(
        rows,
        series=rows.series if len(rows.series) else np.zeros(len(ids), np.int64),
        clock=rows.clock if len(rows.clock) else ids.astype(np.float64),
    )
