"""Loss matrices and forecast tables, from a file or a DataFrame. docs/files.md is the manual."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray
from expert_env.files import rows
from expert_env.files.forecast_table import ForecastTable, forecast_table
from expert_env.files.formats import frame_grid, read_grid
from expert_env.files.grid import Grid
from expert_env.files.keys import Columns, Names
from expert_env.files.lookalikes import OUR_NAME
from expert_env.files.options import DEFAULTS, ReadOptions
from expert_env.files.order import is_newest_first
from expert_env.files.outcomes import read_outcomes
from expert_env.files.roles import assign_roles, expert_names
from expert_env.files.values import checked_values

type Source = str | os.PathLike[str] | pd.DataFrame


@dataclass(frozen=True)
class LossTable:
    losses: pd.DataFrame
    """Finite float64, a column for each expert, oldest row first."""
    notes: tuple[str, ...]
    """What was taken and what was set aside, a line each, for the user to see."""


def read_losses(path: Source, options: ReadOptions = DEFAULTS) -> LossTable:
    """A T×K loss matrix, with or without a header. Raises ValueError where the table is bad or ambiguous."""
    grid = _load(path, options)
    experts, labels, clock = assign_roles(grid, options)
    if not experts:
        raise grid.error(f"no column of numbers is left for the experts. {' '.join(grid.notes)}".strip())
    is_ours = OUR_NAME.fullmatch(grid.names[experts[0]])
    if options.rows is None and not is_ours:
        rows.refuse_unlabelled_total(grid, experts)
    names = expert_names(grid, experts)
    grid.notes.insert(0, f"Experts ({len(names):,}): {grid.listed(names)}.")
    values = np.require(checked_values(grid, experts, empty=None), requirements="W")
    losses = pd.DataFrame(values, labels, names, copy=False)
    if is_newest_first(grid, labels, clock, options.order):
        losses = losses.iloc[::-1].reset_index(drop=True) if labels is None else losses.iloc[::-1]
    if options.cumulative:
        losses = losses.diff().fillna(losses)
        grid.notes.append("Took the differences of the running totals.")
    elif options.cumulative is None and not is_ours:
        _refuse_running_totals(grid, losses.to_numpy())
    return LossTable(losses, tuple(grid.notes))


def _refuse_running_totals(grid: Grid, losses: FloatArray) -> None:
    if any((np.diff(losses[:stop], axis=0) < 0).any() for stop in (20, None)):
        return
    n_rises = (np.diff(losses, axis=0) > 0).sum(axis=0)
    if n_rises.max() >= 3 and n_rises.sum() >= 6:  # Fewer could be chance, or a change of leader.
        raise grid.error(
            "no expert's loss ever falls, so these look cumulative; give --cumulative if they are running "
            "totals, or --no-cumulative if they are the losses of each round"
        )


def read_forecasts(
    path: Source,
    outcome: str | os.PathLike[str] | None,
    options: ReadOptions = DEFAULTS,
    keep: Sequence[str] = (),
    *,
    issued: str | None = None,
    by: Names = None,
    model: str | None = None,
    value: str | None = None,
    quantiles: str | None = None,
) -> ForecastTable:
    """Forecasts and their outcomes, for `combine`. Raises ValueError where the table is bad or ambiguous.

    `outcome` is a column of the table or, if there is none such, a file; None if no outcome is known yet.
    Columns named in `keep` are known to be experts, so they stay even if they are empty throughout.
    `issued`, `by`, `model`, `value` and `quantiles` name columns, as they do in `combine`.
    """
    columns = Columns(issued, by, model, value, keep, quantiles=None if quantiles is None else [quantiles])
    return forecast_table(*open_forecasts(path, outcome, options, columns), options, columns)


def open_forecasts(
    path: Source,
    outcome: str | os.PathLike[str] | None,
    options: ReadOptions,
    columns: Columns,
    usual: str | None = None,
) -> tuple[Grid, int | Grid | None]:
    """The table, and its column of outcomes or the second table that holds them.

    `usual` is the column of outcomes in earlier tables, which helps to find the header.
    """
    if options.cumulative:
        raise ValueError("--cumulative is for tables of losses, not of forecasts")
    name = outcome if isinstance(outcome, str) else None
    by = [*columns.by.split(","), columns.by] if isinstance(columns.by, str) else columns.by or ()
    texts = [name for name in (*by, "unique_id", columns.model) if name]
    grid = _load(path, options, name or usual, texts)
    if outcome is None:
        return grid, None
    if name is not None and (grid.has(name) or not (os.path.exists(name) or _looks_like_path(name))):
        return grid, find_outcome(grid, name)
    return grid, read_outcomes(Path(outcome), grid, options, texts)


def find_outcome(grid: Grid, name: str) -> int:
    try:
        return grid.find_one(name)
    except ValueError as error:
        if grid.has(name):
            raise
        text = str(error) + "." * (not str(error).endswith((".", "?")))
        raise ValueError(f"{text} If no outcome is known yet, add an empty column for them") from None


def _looks_like_path(name: str) -> bool:
    return Path(name).suffix.lower() in (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet", ".npy")


def _load(path: Source, options: ReadOptions, outcome: str | None = None, texts: Sequence[str] = ()) -> Grid:
    if isinstance(path, pd.DataFrame):
        grid = frame_grid(path.copy(), "the table", options, first_line=0)
    else:
        grid = read_grid(path, options, outcome, texts)
    grid.mark_empty(options.markers)
    # In an array or a frame, a row of NaN is a round, not spacing.
    if grid.has_spacing:
        rows.drop_blank_rows(grid)
    if options.rows is not None and options.rows < len(grid):
        grid.notes.append(f"Set aside {grid.line(options.rows)} and all below it: past --rows.")
        grid.keep_rows(slice(options.rows))
    rows.drop_labelled_totals(grid, texts)
    if not len(grid):
        raise ValueError(f"{grid.source} has no rows of data")
    if grid.has_spacing:
        grid.convert_numbers(but=texts)
    return grid
