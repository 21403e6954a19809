"""Which columns of a table of losses are experts, which one labels the rows, and which are set aside."""

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray
from expert_env.files.dates import holds_dates
from expert_env.files.grid import Grid
from expert_env.files.labels import ROWS_SEEN, find_times, is_named_label, plain_labels
from expert_env.files.lookalikes import OUR_NAME, refuse_counter
from expert_env.files.options import ReadOptions
from expert_env.files.rows import TOTAL


def assign_roles(grid: Grid, options: ReadOptions) -> tuple[list[int], pd.Index | None, FloatArray | None]:
    """The experts, the rows' labels, and their clock if they are times. Other columns get a note."""
    grid.take_in_index()
    take_all = options.experts == "all" and not grid.has("all")
    chosen = None if take_all or options.experts is None else grid.find(options.experts)
    ignored, time = grid.find(options.ignore), grid.find(options.time)
    grid.refuse_repeats([*(chosen or []), *ignored, *time])
    given = {*(chosen or []), *ignored, *time}

    aside = dict.fromkeys(ignored, "named in --ignore")
    dated: list[int] = []
    labels: list[int] = []
    experts: list[int] = []
    first_row_empty = np.isnan(grid.numbers[0]).tolist()
    for column, name in enumerate(grid.names):
        if column in given:
            continue
        if holds_dates(grid, column):
            dated.append(column)
            aside[column] = "dates"
        elif column in grid.from_index:
            labels.append(column)
        elif not grid.holds_numbers(column):
            labels.append(column)
            aside[column] = "no numbers"
        elif (
            column not in grid.others and first_row_empty[column] and np.isnan(grid.numbers[:, column]).all()
        ):
            # Unnamed empty columns at the sides are margins.
            if name or (experts and not all(first_row_empty[column:])):
                aside[column] = "empty"
        elif is_named_label(grid, column):
            labels.append(column)
            aside[column] = "it counts rows or time"
        elif chosen is None:
            experts.append(column)
        else:
            aside[column] = "not in --experts"

    experts = experts if chosen is None else chosen
    for column in experts:
        grid.convert(column)
    if chosen is None and not take_all and experts:
        if not options.cumulative:
            refuse_counter(grid, experts)
        if (total := sure_total(grid, experts, None, experts)) is not None:
            experts.remove(total)
            aside[total] = "the total of the others"

    used, times = find_times(grid, time, dated, labels, options.dates)
    used, index = (used, times.labels) if times else plain_labels(grid, labels, time)
    if named := [column for column in used if column not in grid.from_index]:
        grid.notes.append(f"Rows are labelled by {' and '.join(map(grid.column, named))}.")
    note_aside(grid, {column: why for column, why in aside.items() if column not in used})
    return experts, index, times.unfolded().clock if times else None


def note_aside(grid: Grid, aside: dict[int, str]) -> None:
    """Say why these columns were set aside; margins and the index need no word."""
    aside = {column: why for column, why in aside.items() if why and column not in grid.from_index}
    for why in dict.fromkeys(aside.values()):
        columns = [grid.column(column).removeprefix("column ") for column in aside if aside[column] == why]
        grid.notes.append(f"Set aside column{'s' * (len(columns) > 1)} {grid.listed(columns)}: {why}.")


def expert_names(grid: Grid, experts: list[int]) -> list[str]:
    names = [grid.names[column] or f"expert_{number}" for number, column in enumerate(experts)]
    seen: dict[str, int] = {}
    for name, column in zip(names, experts, strict=True):
        if seen.setdefault(name, column) != column:
            raise grid.error(f"columns {seen[name] + 1} and {column + 1} are both named {name!r}; rename one")
    return names


def sure_total(grid: Grid, experts: list[int], outcome: int | None, suspects: list[int]) -> int | None:
    """The one of `suspects` that is named a total and is one. If it is only either, the user must say."""
    if not suspects:
        return None
    top = np.nan_to_num(grid.numbers[:ROWS_SEEN], posinf=0, neginf=0) / len(grid.names)
    whole = top[:, experts].sum(axis=1)
    named = [column for column in experts if TOTAL.fullmatch(grid.names[column])]
    for column in named or [experts[-1], experts[0]]:
        if column not in suspects or OUR_NAME.fullmatch(grid.names[column]):
            continue
        values = top[:, column]
        # Wide enough for totals that were rounded after summing.
        slack = (0.01 if named else 0.002) * abs(values).max()
        sums = [whole, whole + top[:, outcome]] if named and outcome is not None else [whole]
        adds_up = any((abs(total - values - values) <= slack).all() for total in sums)
        if named and adds_up:
            return column
        if named:
            raise _in_doubt(grid, column, "this is named like a total, but is not the sum of the others")
        if adds_up and len(top) >= 4 and len(set(values)) > 2 and not _has_twin(top, experts, column, slack):
            raise _in_doubt(grid, column, "this is the sum of the other columns")
    return None


def _in_doubt(grid: Grid, column: int, doubt: str) -> ValueError:
    name = grid.names[column] or column + 1
    advice = f"give --ignore {name!r} to leave it out, or --experts all to keep it"
    advice = "drop the column, or name it in experts= to keep it" if grid.is_argument else advice
    return grid.error(f"{doubt}; {advice}", column=column)


def _has_twin(top: FloatArray, experts: list[int], column: int, slack: float) -> bool:
    """Two like columns beside columns of zeros are each the sum of the rest, and are no total."""
    distance = abs(top[:, experts] - top[:, [column]]).max(axis=0)
    return int((distance <= 2 * slack).sum()) > 1
