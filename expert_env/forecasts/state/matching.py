"""Which stored row each row of a new table is, going by their keys alone."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import IntArray
from expert_env.files.grid import name_key
from expert_env.files.keys import group_numbers
from expert_env.files.outcomes import OutcomeTable
from expert_env.forecasts.engine.sheet import Sheet
from expert_env.forecasts.inputs.batch import Batch
from expert_env.forecasts.state.register import Register


def joined_experts(
    earlier: Sequence[Hashable], names: Sequence[Hashable]
) -> tuple[list[Hashable], list[int], list[int]]:
    """All the experts, and the places among them of the earlier ones and of `names`.

    Names are matched in any letter case if need be. A table with new experts and all the old sets the order.
    """
    exact, given = {str(name): place for place, name in enumerate(earlier)}, set(map(str, names))
    loose = {name_key(name): place for name, place in exact.items() if name not in given}
    found = [exact[str(name)] if str(name) in exact else loose.pop(name_key(name), -1) for name in names]
    new = [name for name, place in zip(names, found, strict=True) if place < 0]
    if new and len(names) == len(earlier) + len(new):
        return list(names), [found.index(place) for place in range(len(earlier))], list(range(len(names)))
    more = iter(range(len(earlier), len(earlier) + len(new)))
    return [*earlier, *new], list(range(len(earlier))), [each if each >= 0 else next(more) for each in found]


def match_rows(batch: Batch, rows: Sheet, near: Sheet, labels: pd.DataFrame) -> IntArray:
    """For each of the batch's `rows`, the one of the stored rows `near` that it is, or −1.

    `labels` are the stored rows' columns of text. Rows that share all their keys are matched in order.
    """
    assert batch.keys
    n_stored = len(near)
    keys = [np.append(vars(near)[key], vars(rows)[key]) for key in ("series", "clock", "issued")]
    targets = group_numbers(n_stored + len(rows), *(key for key in keys if key.size))
    shared = [name for name in labels if name in batch.keys.shown]
    texts = [_told(pd.concat([labels[name], batch.keys.shown[name]]), targets) for name in shared]
    kinds = group_numbers(len(targets), targets, *texts)
    old, new = kinds[:n_stored], kinds[n_stored:]
    n_old, n_new = (np.bincount(each, minlength=len(kinds)) for each in (old, new))
    is_seen = targets[n_stored:] <= targets[:n_stored].max()
    for row in np.flatnonzero(is_seen & (n_old[new] != n_new[new]))[:1]:
        if shared and not n_old[new[row]]:
            raise ValueError(
                f"{batch.place(row)} was seen before with another {' or '.join(map(repr, shared))}; if that "
                "tells series apart, start a new state with by= (--by), and otherwise leave the column out"
            )
        raise ValueError(
            f"{batch.place(row)}: {n_old[new[row]]:,} earlier row(s) share its keys, and this table has "
            f"{n_new[new[row]]:,}; give them all, or start a new state in which time=, by= or issued= "
            "(--time, --by, --issued) tell them apart"
        )
    found = np.full(len(rows), -1)
    ours, theirs = np.flatnonzero(is_seen), np.flatnonzero(n_new[old])
    found[ours[np.argsort(new[ours], kind="stable")]] = theirs[np.argsort(old[theirs], kind="stable")]
    return found


def _told(texts: pd.Series, targets: IntArray) -> IntArray:
    """A number for each text. Where some row of a target has none, the column tells nothing about it."""
    codes = pd.factorize(texts)[0]
    return np.where(np.isin(targets, targets[codes < 0]), -1, codes)


def match_table(table: OutcomeTable, stored: Sheet, register: Register) -> IntArray:
    """For each stored row, the row of the table that has its outcome, or −1."""
    keys = table.keys
    assert keys.times
    for place, name in enumerate([] if keys.by else register.names["by"]):
        is_of_time = name in ("lead", "hour", *register.names["time"])
        if not is_of_time and len({series[place] for series in register.series}) > 1:
            if table.is_matched.all():  # They are for the one series that they came with.
                return np.full(len(stored), -1)
            raise ValueError(f"the outcomes have no column {name!r} to say which series they belong to")
    outcomes = Batch(np.empty((len(table.values), 0)), table.values, keys=keys)
    series = stored.series if len(stored.series) else np.zeros(len(stored), np.int64)
    theirs, ours = register.partly(outcomes, series)
    clock = np.append(stored.clock, keys.times.clock)
    targets = group_numbers(len(clock), np.append(theirs, ours), clock)
    source = np.full(len(targets), -1)
    source[targets[len(stored) :]] = np.arange(len(table.values))
    return source[targets[: len(stored)]]


def match_outcomes(batch: Batch, rows: Sheet, near: Sheet, theirs: Any, ours: Any) -> IntArray:
    """For each stored row `near`, the row of a table of outcomes that has its outcome, or −1.

    The table has no times of issue, so one outcome serves every forecast of it. `theirs` and `ours` number
    the series of the stored rows and of the table's, as far as the table's columns tell them apart.
    """
    for row in np.flatnonzero(
        pd.Index(group_numbers(len(near), theirs, near.clock, near.issued)).duplicated()
    ):
        if len(np.unique(near.series[theirs == theirs[row]])) > 1:
            raise ValueError("these outcomes lack a column that says which series they belong to")
    targets = group_numbers(len(near) + len(rows), np.append(theirs, ours), np.append(near.clock, rows.clock))
    given, known = targets[len(near) :], np.flatnonzero(~np.isnan(rows.outcomes))
    source = np.full(len(targets), -1)
    source[given[known]] = known
    for row in known[rows.outcomes[source[given[known]]] != rows.outcomes[known]][:1]:
        raise ValueError(f"{batch.place(row)} occurs twice, with different outcomes")
    return source[targets[: len(near)]]
