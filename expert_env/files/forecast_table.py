"""A grid as forecasts, outcomes and keys. Files and frames both come through here."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray
from expert_env.files import experts as rule
from expert_env.files import rows
from expert_env.files.dates import holds_dates
from expert_env.files.grid import Grid, name_key
from expert_env.files.keys import Columns, Keys, find_keys, key_column
from expert_env.files.labels import plain_labels
from expert_env.files.levels import INTERVAL, interval_columns, names_a_column, quantile_rows, row_levels
from expert_env.files.long import widen
from expert_env.files.lookalikes import OUR_NAME
from expert_env.files.options import ReadOptions
from expert_env.files.order import is_newest_first
from expert_env.files.outcomes import OutcomeTable, outcomes_from
from expert_env.files.roles import expert_names, note_aside, sure_total
from expert_env.files.values import checked_values


@dataclass(frozen=True)
class ForecastTable:
    forecasts: pd.DataFrame
    """float64, a column for each expert. NaN means asleep. A file that runs newest first is reversed.

    For intervals, the columns are pairs of a level and an expert.
    """
    outcomes: pd.Series
    """float64, on the same index. NaN means not known yet."""
    notes: tuple[str, ...]
    """What was taken and what was set aside, a line each, for the user to see."""
    keys: Keys
    """Each row's time, time of issue and series."""
    aside: tuple[str, ...] = ()
    """The columns of numbers that later tables need not ask about again."""
    levels: pd.Series | None = None
    """If a column holds them, the level of each row's quantile."""
    outcome_table: OutcomeTable | None = None
    """If the outcomes were matched by time from a second table, all that it holds."""


def forecast_table(
    grid: Grid, outcome: int | Grid | pd.Series | None, options: ReadOptions, columns: Columns
) -> ForecastTable:
    """`outcome` is a column, a second table, a value for each row, or None if none is known."""
    if (columns.model is None) != (columns.value is None):
        raise grid.error(f"a long table needs both {grid.option('model')} and {grid.option('value')}")
    grid.take_in_index()
    by_level = grid.find(columns.quantiles) if names_a_column(columns.quantiles) else []
    intervals = None if by_level else columns.quantiles
    if len(by_level) > 1 or (intervals and columns.model):
        raise grid.error(f"{grid.option('quantiles')} must name the one column that holds the levels")
    if by_level and (kept := quantile_rows(grid)) is not None:
        grid.keep_rows(kept)
        outcome = outcome[kept] if isinstance(outcome, pd.Series) else outcome
    levels = row_levels(grid, by_level[0]) if by_level else None
    outcomes, label = np.full(len(grid), np.nan), None
    if isinstance(outcome, int):
        grid.convert(outcome)
        outcomes, label = checked_values(grid, [outcome], empty="not known yet")[:, 0], grid.names[outcome]
    elif isinstance(outcome, pd.Series):
        outcomes, label = outcome.to_numpy(), outcome.name

    long = grid.find([name for name in (columns.model, columns.value) if name])
    take_all = options.experts == "all" and not grid.has("all")
    chosen = None if take_all or options.experts is None or long or intervals else grid.find(options.experts)
    ignored = grid.find(options.ignore)
    named = [*(chosen or []), *ignored, *long, *by_level, *([outcome] if isinstance(outcome, int) else [])]
    grid.refuse_repeats([*named, *grid.find(options.time), *grid.find(columns.issued)])
    known = set(map(name_key, columns.known))
    trusted = [c for c, name in enumerate(grid.names) if name_key(name) in known and c not in named]
    free = sorted(set(range(len(grid.names))) - {*named, *trusted})
    earlier = {*map(name_key, columns.aside), "unique_id"}
    counters = [
        column
        for column in free
        if column not in grid.others
        and (
            column in grid.from_index
            or name_key(grid.names[column]) in earlier
            or rule.is_counter(grid, column, outcomes)
        )
    ]
    keys, used = find_keys(grid, options, columns, free, counters)
    grid.refuse_repeats([*named, *set(used)])
    _note_keys(grid, keys, used)
    free = [column for column in free if column not in used]
    if keys.issued is not None:  # The lead then says nothing that the keys do not.
        counters += [column for column in free if rule.is_lead(grid, column, outcomes)]
    rows_named = _row_labels(grid, keys, free, counters, options)
    is_free = bool(options.time or keys.by or keys.issued is not None or long or by_level)
    keys, reverses = _in_order(grid, keys, rows_named, is_free, options.order)
    second = None
    if isinstance(outcome, Grid):
        outcomes, label, second = outcomes_from(outcome, grid, keys, used, options, reverses)
        if second and not (second.has_match or columns.known):
            raise second.mismatch
    for column in range(len(grid.names)) if keys.issued is None and not take_all else ():
        is_expert = column in (chosen or ()) or column in trusted
        if not is_expert and (steps := rule.steps_ahead(grid, column, outcomes, keys.times)) is not None:
            keys = replace(keys, lead=pd.Series(steps, name=grid.names[column]))

    if by_level and keys.times is None:
        raise grid.error(
            f"a table of quantiles needs the time that each row is for; give {grid.option('time')}"
        )
    wanted = None if take_all or options.experts is None else grid.split(options.experts)
    pairs = None
    if intervals:
        found = interval_columns(grid, [*trusted, *free], intervals, wanted, known)
        note_aside(
            grid, {c: "it has no intervals, or was not asked for" for c in free if c not in found.values()}
        )
        values = _expert_values(grid, list(found.values()), options, may_be_none=bool(known))[1]
        names, pairs = list(dict.fromkeys(model for _, model in found)), list(found)
    elif long:
        first, names, values, outcomes = widen(grid, keys, long[0], long[1], outcomes, wanted, known, levels)
        note_aside(grid, dict.fromkeys(free, "a long table has its forecasts in one column"))
        keys, levels = keys[first], None if levels is None else levels[first]
    else:
        aside = dict.fromkeys(ignored, "named in --ignore") | _not_experts(grid, free, counters, earlier)
        others = [column for column in free if column not in aside]
        if chosen is None:
            for column in others:
                grid.convert(column)
            experts = sorted([*trusted, *others])
            if not take_all:
                _refuse_doubts(
                    grid, others, [c for c in counters if c in free], outcomes, label, keys, earlier
                )
                total = sure_total(grid, experts, outcome if isinstance(outcome, int) else None, others)
                if total is not None:
                    experts.remove(total)
                    aside[total] = "the total of the others"
        else:
            experts = chosen
            aside |= dict.fromkeys([*trusted, *others], f"not in {grid.option('experts')}")
        note_aside(grid, aside)
        names, values = _expert_values(grid, experts, options, may_be_none=bool(known))
        texts = [c for c in free if aside.get(c) == "no numbers" or grid.names[c] == "unique_id"]
        if keys.times and texts:  # They may be what tells rows with one time apart.
            labels = {grid.title(column): key_column(grid, column) for column in texts}
            keys = replace(keys, shown=keys.shown.assign(**labels))
    listed = f"Experts ({len(names):,}): {grid.listed(names)}."
    grid.notes.insert(0, listed if names else "The table has no forecasts.")

    index = key_index(keys) if keys.times else rows_named
    told = None if levels is None else pd.Series(levels, name=grid.title(by_level[0]))
    if index is not None and told is not None:
        index = pd.MultiIndex.from_arrays([*map(index.get_level_values, range(index.nlevels)), told])
    frame = pd.DataFrame(values, index, pd.MultiIndex.from_tuples(pairs) if pairs else names, copy=False)
    series = pd.Series(outcomes, frame.index, name=label or (None if outcome is None else "outcome"))
    if reverses:
        frame, series, keys = frame.iloc[::-1], series.iloc[::-1], keys[::-1]
        told = None if told is None else told.iloc[::-1]
        if index is None:
            frame, series = frame.reset_index(drop=True), series.reset_index(drop=True)
    left_out = [grid.names[column] for column in (*ignored, *counters) if column not in used]
    return ForecastTable(frame, series, tuple(grid.notes), keys, tuple(filter(None, left_out)), told, second)


def key_index(keys: Keys) -> pd.Index:
    """The keys as an index: just the time, if there is no other."""
    names = list(dict.fromkeys(name for role in keys.names.values() for name in role))
    if keys.times and len(names) == 1:
        return keys.times.labels
    return pd.MultiIndex.from_frame(keys.shown[names])


def _is_filled(grid: Grid, column: int) -> bool:
    if column in grid.others:
        return bool(grid.others[column].notna().any())
    return not np.isnan(grid.numbers[0, column]) or not np.isnan(grid.numbers[:, column]).all()


def _note_keys(grid: Grid, keys: Keys, used: list[int]) -> None:
    texts = {"time": "The time is in", "issued": "The time of issue is in", "by": "The series are in"}
    for role, text in texts.items():
        if names := keys.names[role]:
            if role == "time":
                others = {*keys.by, *keys.names["issued"]}
                names = [grid.title(c) for c in used if grid.title(c) not in others] or names
            grid.notes.append(f"{text} {' and '.join(map(repr, names))}.")


def _row_labels(
    grid: Grid, keys: Keys, free: list[int], counters: list[int], options: ReadOptions
) -> pd.Index | None:
    """What to call rows that have no time."""
    if keys.times:
        return None
    labels = [c for c in free if c in counters or (c in grid.others and not grid.holds_numbers(c))]
    return plain_labels(grid, labels, grid.find(options.time))[1]


def _in_order(
    grid: Grid, keys: Keys, labels: pd.Index | None, is_free: bool, order: str | None
) -> tuple[Keys, bool]:
    """The keys, and whether to reverse the rows. With `is_free`, times may come in any order."""
    if keys.times is None:
        return keys, is_newest_first(grid, labels, None, order)
    steps = np.diff(keys.times.clock)
    if is_free and order is None:
        return keys, not grid.is_argument and bool(steps.size and (steps < 0).all())
    reverses = is_newest_first(grid, keys.times.labels, keys.times.clock, order)
    if order and not keys.by and keys.issued is None and (steps > 0 if reverses else steps < 0).any():
        # The user vouches for the order of the rows, so their times only label them.
        return Keys(keys.shown, names=keys.names), reverses
    return keys, reverses


def _not_experts(grid: Grid, free: list[int], counters: list[int], earlier: set[str]) -> dict[int, str]:
    """The columns that surely hold no forecasts, each with the reason."""
    aside = {}
    for column in free:
        name = grid.names[column]
        if column in grid.from_index:
            aside[column] = "the index"
        elif INTERVAL.fullmatch(name):
            aside[column] = "the end of an interval"
        elif not _is_filled(grid, column):
            if not (grid.is_argument and name):  # In a frame, it is an expert that is asleep throughout.
                aside[column] = "empty" if name else ""
        elif holds_dates(grid, column):
            aside[column] = "dates"
        elif not grid.holds_numbers(column):
            aside[column] = "no numbers"
        elif name_key(name) in earlier:
            aside[column] = "it is a key"
        elif column in counters:
            aside[column] = "it counts rows or time"
    return aside


def _refuse_doubts(
    grid: Grid,
    experts: list[int],
    counters: list[int],
    outcomes: FloatArray,
    label: object,
    keys: Keys,
    earlier: set[str],
) -> None:
    for column in counters:
        is_new = name_key(grid.names[column]) not in earlier and column not in grid.from_index
        if (
            is_new
            and keys.issued is None
            and (rule.tells_rows_apart(grid, column, keys) or rule.divides_time(grid, column, keys))
        ):
            raise rule.in_doubt(grid, column)
    for column in experts:
        rule.refuse_doubtful(grid, column, outcomes, None if label is None else str(label), keys)


def _expert_values(
    grid: Grid, experts: list[int], options: ReadOptions, may_be_none: bool
) -> tuple[list[str], FloatArray]:
    if not experts:
        if may_be_none:
            return [], np.empty((len(grid), 0))
        raise grid.error(f"no column of numbers is left for the experts. {' '.join(grid.notes)}".strip())
    for column in experts:
        grid.convert(column)
    if grid.is_argument:  # The loss has limits of its own, and its check names the row by its label.
        return expert_names(grid, experts), grid.columns(experts)
    if options.rows is None and not OUR_NAME.fullmatch(grid.names[experts[0]]):
        rows.refuse_unlabelled_total(grid, experts)
    return expert_names(grid, experts), checked_values(grid, experts, empty="asleep")
