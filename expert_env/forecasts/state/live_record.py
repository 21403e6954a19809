"""The record: every row so far, with the prediction and the weights that were issued for it."""

import copy
import warnings
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray, IntArray
from expert_env.files.keys import Keys
from expert_env.files.times import DAY, Times
from expert_env.forecasts.config import CALENDAR, Config
from expert_env.forecasts.engine.choice import method_for
from expert_env.forecasts.engine.learners import Change, Learners, Trial
from expert_env.forecasts.engine.sheet import Sheet, spread
from expert_env.forecasts.inputs.batch import Batch
from expert_env.forecasts.inputs.faults import first_fault
from expert_env.forecasts.inputs.timing import known_at_issue, steps_into_block
from expert_env.forecasts.state.matching import joined_experts, match_outcomes, match_rows, match_table
from expert_env.forecasts.state.register import Register


class Record:
    """A call that fails leaves it as it was."""

    def __init__(
        self, config: Config, shape: tuple[int, ...], names: list[Hashable] | None, n_apart: int = 0
    ) -> None:
        """`shape` is that of one row's forecasts."""
        self.config, self.names, self.n_experts, self.n_rows = config, names, shape[-1], 0
        self.learners = Learners(config, method_for(config, shape[-1], names), n_apart)
        self.register = Register()
        self.notes: list[str] = []
        """What the last table did to the record."""
        self.room = self._sheet(np.empty((0, *shape)), np.empty(0))
        """The rows, and after them space for more."""

    @classmethod
    def like(cls, batch: Batch, config: Config) -> Record:
        """An empty record for rows like the batch's."""
        shape = batch.forecasts.shape[1:]
        return cls(config.for_rows(shape, batch.levels), shape, batch.names)

    @property
    def rows(self) -> Sheet:
        return self.room[: self.n_rows]

    def restore(self, rows: Sheet) -> Sheet:
        """Start from rows that were issued before. Returns them as one run would issue them now."""
        self._check(rows, lambda row: f"row {row} (counting from 0)")
        trial = replace(
            rows, predictions=np.empty_like(rows.predictions), weights=np.empty_like(rows.weights)
        )
        tried = self.learners.attempt(
            self.rows, Change(trial, np.arange(len(rows)), np.ones(len(rows), bool))
        )
        self.room, self.n_rows = rows, len(rows)
        self.learners.keep(rows, tried)
        return trial

    def take(self, batch: Batch, keep: bool = True) -> tuple[Record, FloatArray]:
        """The record with the batch in it, which is a new one if experts join, and the batch's predictions.

        Without `keep`, the predictions are those that the batch would get now, and nothing changes.
        """
        record, places = self._with_experts_of(batch)
        batch = self._timed_alike(batch, keep)
        register, series = record.register.after(batch)
        forecasts, awake = batch.forecasts_for(self.config.loss), batch.awake
        if places != list(range(record.n_experts)):
            forecasts = spread(forecasts, places, record.n_experts, np.nan)
            awake = None if awake is None else spread(awake, places, record.n_experts, 1.0)
        times = _times(batch) | {"known": known_at_issue(batch, self.rows)}
        rows = record._sheet(forecasts, batch.outcomes, awake=awake, series=series, **times)
        self._warn_of_lead(batch, rows)
        notes = [] if record is self else [f"New experts, asleep in earlier rows: {self._others(record)}."]

        change, sources, targets = record._change(batch, rows, register, keep, notes)
        if len(places) < record.n_experts and not np.isnan(forecasts).all():
            absent = ", ".join(str(name) for k, name in enumerate(record.names or ()) if k not in places)
            if (targets >= self.n_rows).all():
                notes.append(f"Absent from this table, and so asleep: {absent}.")
            else:
                notes.append(
                    f"Absent from this table: {absent}. Rows that were seen before keep those forecasts"
                    + ", and in new rows they are asleep" * bool((targets >= self.n_rows).any())
                    + "."
                )
        if len(change.rows.awake):
            np.moveaxis(change.rows.forecasts, -1, 1)[change.rows.awake == 0] = np.nan
        first = self.n_rows if batch.is_single and batch.keys is None else 0
        record._check(change.rows, lambda row: batch.place(first + int(sources[row])))
        fresh = sources[change.ids >= record.n_rows]
        if keep:
            change = record._with_spare_outcomes(change, targets, batch, register, notes)
        record._check_horizon(change)
        trial = record.learners.attempt(record.rows, change) if len(change.ids) else None
        if not keep:
            return self, _predictions(record.room, change, trial, targets)
        register.add(batch, fresh, self.n_rows)
        if trial:
            record._keep(change, trial)
        record.register, record.notes = register, notes
        predictions = record.room.predictions[targets]
        predictions[targets < 0] = np.nan
        return record, predictions

    def try_row(self, forecasts: FloatArray, outcome: float, keep: bool) -> float | None:
        """`take` for one plain row of a record without keys. None if anything about it is wrong."""
        t, config = self.n_rows, self.config
        if t == len(self.room.outcomes):
            self.room = self.room.with_room(t, 2 * t + 16)
        room = self.room
        room.forecasts[t], room.outcomes[t] = forecasts, outcome
        if len(room.awake):
            room.awake[t] = 1.0
        if first_fault(config.loss, config.loss_range, room.forecasts, room.outcomes, t, t + 1):
            return None
        self.learners.issue_next(room, t)
        if keep:
            self.learners.catch_up(room, t + 1)
            self.n_rows = t + 1
        return room.predictions.item(t)

    def _sheet(self, forecasts: FloatArray, outcomes: FloatArray, **unusual: Any) -> Sheet:
        return Sheet.of(forecasts, outcomes, self.learners.method.n_memos, **unusual)

    def _warn_of_lead(self, batch: Batch, rows: Sheet) -> None:
        if not batch.keys or (lead := batch.keys.lead) is None:
            return
        block, steps = self.config.block, lead.to_numpy()
        needed = np.fmax.reduce(steps - 1 - steps_into_block(rows, self.rows, block), initial=0)
        if needed > self.config.delay:
            warnings.warn(
                f"{lead.name!r} says that rows were forecast up to {np.nanmax(steps):,.0f} steps ahead, but "
                f"they learn from the time just before their {'own' if block == 1 else 'block'}, so the "
                "scores may be too good; say when they were forecast with issued= (--issued), or give "
                f"delay={needed:.0f} (--delay)",
                stacklevel=4,
            )

    def _with_spare_outcomes(
        self, change: Change, targets: IntArray, batch: Batch, register: Register, notes: list[str]
    ) -> Change:
        """The change, and before it the stored rows that only the batch's table of outcomes has."""
        table, stored = batch.outcome_table, self.rows
        if table is None:
            return change
        found = match_table(table, stored, register) if self.n_rows else np.empty(0, np.int64)
        if not (table.has_match or (found >= 0).any()):
            raise table.mismatch
        is_left = ~table.is_matched & ~np.isnan(table.values)
        is_left[found[found >= 0]] = False
        if self.n_rows and is_left.any():
            notes.append(
                f"{is_left.sum():,} outcome(s) are for rows that nothing forecast, and were left out."
            )
        outcomes = np.where(found >= 0, table.values[found], np.nan)
        ids = np.flatnonzero(~np.isnan(outcomes) & (outcomes != stored.outcomes))
        ids = np.setdiff1d(ids, np.append(targets, change.ids))
        if not ids.size:
            return change
        rows = stored[ids]
        notes.append(f"{len(ids):,} earlier row(s) got their outcome from the table of outcomes.")
        if n_revised := int((~np.isnan(rows.outcomes)).sum()):
            notes.append(f"{n_revised:,} of those were revised, which changes later weights only.")
        rows.outcomes[:] = outcomes[ids]
        self._check(rows, lambda row: f"row {table.keys.times and table.keys.times.labels[found[ids[row]]]}")
        rows = rows.with_room(len(ids), len(ids) + len(change.ids))
        rows[len(ids) :] = change.rows
        return Change(rows, np.append(ids, change.ids), np.append(np.zeros(len(ids), bool), change.to_issue))

    def _timed_alike(self, batch: Batch, keep: bool) -> Batch:
        """Rows to predict need not be timed as the record's are: they then come after all the others."""
        if keep or not self.n_rows or bool(batch.keys and batch.keys.times) == bool(self.register.kind):
            return batch
        keys = batch.keys or Keys(pd.DataFrame(index=range(len(batch))), names=Register().names)
        times, rows = None, self.rows
        if kind := self.register.kind:
            clock = 2 * abs(rows.clock).max() + np.arange(1, len(batch) + 1)
            wall = np.full(len(batch), rows.wall.max() + 367 * DAY) if len(rows.wall) else None
            times = Times(pd.RangeIndex(len(batch)), clock, kind, wall)
        return replace(batch, keys=replace(keys, times=times))

    def _others(self, record: Record) -> str:
        places = joined_experts(self.names or (), record.names or ())[1]
        return ", ".join(str(name) for k, name in enumerate(record.names or ()) if k not in places)

    def _with_experts_of(self, batch: Batch) -> tuple[Record, list[int]]:
        """A record that has the batch's experts, and their places in it."""
        width = batch.forecasts.shape[-1]
        if not (self.names and batch.names is not None):
            if width != self.n_experts and batch.names != []:
                raise ValueError(
                    f"forecasts must have an entry for each of {self.n_experts} experts, not {width}"
                )
            if batch.names and batch.names != list(range(width)):
                raise ValueError("the earlier rows had no names to match these columns with; pass an array")
            return self, list(range(width))
        names, old, new = joined_experts(self.names, batch.names)
        if len(names) == self.n_experts:
            return self, new
        wider = Record(
            self.config, (*self.room.forecasts.shape[1:-1], len(names)), names, self.learners.n_apart
        )
        wider.register = copy.copy(self.register)
        wider.restore(self.rows.with_experts(old, len(names), wider.learners.method.n_memos))
        return wider, new

    def _change(
        self, batch: Batch, rows: Sheet, register: Register, keep: bool, notes: list[str]
    ) -> tuple[Change, IntArray, IntArray]:
        """What the batch changes, its row behind each changed one, and where each of its rows goes."""
        n_rows, stored = self.n_rows, self.rows
        if isinstance(self.config.block, str) and not len(rows.wall):
            unit = CALENDAR[self.config.block]
            raise ValueError(f"blocks of a calendar {unit} need dates; name their column with time= (--time)")
        targets, sources = np.full(len(rows), -1), np.empty(0, np.int64)
        ids, is_new = sources, np.ones(len(rows), bool)
        lacks_keys = register.lacking(batch)
        if lacks_keys and (keep or lacks_keys != register.names["issued"]):
            if not (register.names["issued"] and np.isnan(rows.forecasts).all()):
                raise ValueError(f"the earlier rows had the key {lacks_keys[0]!r}, and these lack it")
            near = self._near(rows)
            theirs, ours = register.partly(batch, stored.series[near] if len(stored.series) else near * 0)
            found = match_outcomes(batch, rows, stored[near], theirs, ours)
            ids, sources, is_new = near[found >= 0], found[found >= 0], ~is_new
            rows.series = rows.series[:0]
        elif n_rows and len(rows.clock):
            if lacks_keys:  # A prediction that is made now may use all that is known.
                rows.issued = np.full(len(rows), np.inf)
            if (near := self._near(rows)).size:
                found = match_rows(batch, rows, stored[near], self.register.labels(near))
                is_new = found < 0
                ids, sources = near[found[~is_new]], np.flatnonzero(~is_new)

        fresh = np.flatnonzero(is_new)
        new_ids = targets[fresh] = np.arange(n_rows, n_rows + len(fresh))
        targets[sources] = ids
        if n_rows:
            notes.insert(
                0, f"The state had {n_rows:,} rows. New here: {len(fresh):,}; seen before: {len(ids):,}."
            )
        if (n_unmatched := int((targets < 0).sum())) and keep:
            notes.append(f"{n_unmatched:,} row(s) have an outcome that nothing forecast, and were left out.")
        if len(fresh) == len(rows):
            return Change(rows, new_ids, is_new), fresh, targets
        merged, reissued, differs = _merged(stored[ids], rows[sources], batch, sources, keep, notes)
        n_changed = int(differs.sum())
        changed = merged[differs].with_room(n_changed, n_changed + len(fresh))
        changed[n_changed:] = rows[fresh]
        change = Change(
            changed, np.append(ids[differs], new_ids), np.append(reissued[differs], is_new[fresh])
        )
        return change, np.append(sources[differs], fresh), targets

    def _near(self, rows: Sheet) -> IntArray:
        clock = self.rows.clock
        return np.flatnonzero((clock >= rows.clock.min()) & (clock <= rows.clock.max()))

    def _check(self, rows: Sheet, place: Any) -> None:
        loss, limits, n_rows = self.config.loss, self.config.loss_range, len(rows)
        if fault := first_fault(loss, limits, rows.forecasts, rows.outcomes, 0, n_rows):
            row, cell, problem = fault
            names = self.names or range(self.n_experts)
            expert = "" if cell is None else f", expert {names[cell]!r}"
            raise ValueError(f"{place(row)}{expert}: {problem}")

    def _check_horizon(self, change: Change) -> None:
        """No series may have an outcome after its row number `horizon`."""
        if not (horizon := self.config.horizon) or self.n_rows + len(change.ids) <= horizon:
            return
        n_rows = max(self.n_rows, int(change.ids.max(initial=0)) + 1)
        rows = self.rows.with_room(self.n_rows, n_rows)
        rows[change.ids] = change.rows
        series = rows.series if len(rows.series) else np.zeros(n_rows)
        clock = pd.Series(rows.clock if len(rows.clock) else np.arange(n_rows))
        most = clock.groupby(series).rank(method="max")[~np.isnan(rows.outcomes)].max()
        if most > horizon:
            raise ValueError(f"{most:,.0f} rows are more than the horizon of {horizon:,}")

    def _keep(self, change: Change, trial: Trial) -> None:
        n_rows = max(self.n_rows, int(trial.ids[-1]) + 1)
        if self.n_rows:
            as_issued = np.ones(len(trial.ids), bool)
            as_issued[trial.changed] = ~change.to_issue
            for name in ("predictions", "weights"):
                vars(trial.rows)[name][as_issued] = vars(self.room)[name][trial.ids[as_issued]]
            if n_rows > len(self.room):
                self.room = self.room.with_room(self.n_rows, n_rows + n_rows // 4 + 16)
            self.room[trial.ids] = trial.rows
        else:
            self.room = trial.rows
        self.n_rows = n_rows
        self.learners.keep(self.rows, trial)


def _times(batch: Batch) -> dict[str, Any]:
    if not (batch.keys and batch.keys.times):
        return {}
    return {"clock": batch.keys.times.clock, "wall": batch.keys.times.wall, "issued": batch.keys.issued}


def _predictions(stored: Sheet, change: Change, trial: Trial | None, targets: IntArray) -> FloatArray:
    predictions = np.full((len(targets), *stored.predictions.shape[1:]), np.nan)
    if trial:
        places = pd.Index(change.ids).get_indexer(targets)
        predictions[places >= 0] = trial.rows.predictions[trial.changed][places[places >= 0]]
    return predictions


def _merged(
    stored: Sheet, given: Sheet, batch: Batch, sources: IntArray, keep: bool, notes: list[str]
) -> tuple[Sheet, Any, Any]:
    """The stored rows after a table has repeated them, which get a new prediction, and which changed at all.

    An empty cell erases nothing. Forecasts count only if the outcome is unknown both before and after.
    """
    axes = tuple(range(1, stored.forecasts.ndim))
    filled = ~np.isnan(given.forecasts)
    revised = filled & (given.forecasts != stored.forecasts)
    if len(given.awake):
        confidence = np.expand_dims(given.awake, axes[:-1])
        before = np.expand_dims(stored.awake, axes[:-1]) if len(stored.awake) else 1.0
        revised = (revised & (confidence > 0)) | (filled & (confidence != before))
    told = ~np.isnan(given.outcomes) & (given.outcomes != stored.outcomes)
    is_open = (np.isnan(stored.outcomes) & ~told) | np.isnan(stored.forecasts).all(axis=axes)
    reissued = (revised.any(axis=axes) & is_open) if keep else filled.any(axis=axes)

    if n_revised := int((told & ~np.isnan(stored.outcomes)).sum()):
        notes.append(f"{n_revised:,} outcome(s) were revised, which changes later weights only.")
    if reissued.any():
        notes.append(f"{reissued.sum():,} row(s) had new forecasts, and got a new prediction.")
    if (late := np.flatnonzero(revised.any(axis=axes) & ~reissued)).size:
        warnings.warn(
            f"{len(late):,} row(s) have other forecasts than were issued, the first being "
            f"{batch.place(sources[late[0]])}; their outcomes are known, so the issued ones stay",
            stacklevel=6,
        )
    stored.outcomes[told] = given.outcomes[told]
    replaced = np.expand_dims(reissued, axes) & (filled | (not keep))
    stored.forecasts[replaced] = given.forecasts[replaced]
    if len(given.awake):
        stored.awake = stored.awake if len(stored.awake) else np.ones_like(given.awake)
        stored.awake[reissued] = given.awake[reissued]
    return stored, reissued, told | reissued
