"""Where a table keeps the levels of its quantiles: in a column, or in the names of its interval columns."""

import re
from collections.abc import Sequence

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.files.grid import Grid, name_key
from expert_env.validation import make_unknown_name_error

INTERVALS = "intervals"
INTERVAL = re.compile(r"(.+)-(lo|hi)-(\d+(?:\.\d+)?)")
# Levels that agree to this many decimals are the same, whatever precision they were stored in.
_DECIMALS = 7


def listed_levels(words: Sequence[str]) -> tuple[float, ...] | None:
    """The levels, if `quantiles` was given as numbers."""
    try:
        levels = tuple(round(float(word), _DECIMALS) for word in words)
    except ValueError:
        return None
    if not levels or not (np.diff([0, *levels, 1]) > 0).all():
        raise ValueError(f"the quantiles' levels must rise, and lie strictly between 0 and 1: {list(levels)}")
    return levels


def names_a_column(words: Sequence[str] | None) -> bool:
    return words is not None and list(words) != [INTERVALS] and listed_levels(words) is None


def quantile_rows(grid: Grid) -> np.ndarray | None:
    """Which rows to keep of a forecast hub's table, if some hold means, samples or probabilities."""
    if not grid.has("output_type") or (cells := grid.others.get(grid.find_one("output_type"))) is None:
        return None
    kept = (cells.astype(str).str.strip().str.lower() == "quantile").to_numpy(bool)
    if kept.all() or not kept.any():
        return None
    grid.notes.append(f"Set aside {(~kept).sum():,} row(s) whose output_type is not 'quantile'.")
    return kept


def row_levels(grid: Grid, column: int) -> FloatArray:
    levels = grid.values(column).round(_DECIMALS)
    for row in np.flatnonzero(~((levels > 0) & (levels < 1)))[:1]:
        found = "missing" if np.isnan(levels[row]) else f"{levels[row]:g}"
        raise grid.error(f"the level is {found}, but must lie strictly between 0 and 1", row, column)
    return levels


def interval_columns(
    grid: Grid, free: list[int], words: Sequence[str], chosen: list[str] | None, known: set[str]
) -> dict[tuple[float, str], int]:
    """The column of each level and model. `A-lo-80` is A's level 0.1, and `A` or `A-median` its level 0.5."""
    found: dict[tuple[float, str], int] = {}
    for column in free:
        if match := INTERVAL.fullmatch(grid.names[column]):
            if not 0 < float(match[3]) < 100:
                raise grid.error("an interval must cover more than 0% and less than 100%", column=column)
            level = 0.5 + float(match[3]) / (200 if match[2] == "hi" else -200)
            found[round(level, _DECIMALS), match[1]] = column
    if not found and not known:
        raise grid.error(
            "no column is the end of an interval, such as 'ETS-lo-80'; for a table with a row for each "
            f"quantile, give {grid.option('quantiles')} the column of levels"
        )
    models = list(dict.fromkeys(model for _, model in found))
    for name in chosen or ():
        if name not in models and name_key(name) not in known:
            raise grid.error(str(make_unknown_name_error("model with intervals", name, models)))
    places = {grid.names[column]: column for column in free}
    for model in models:
        if (column := places.get(f"{model}-median", places.get(model, -1))) >= 0:
            found[0.5, model] = column
    wanted, present = listed_levels(words), sorted({level for level, _ in found})
    for level in wanted or ():
        if level not in present and not known:
            raise grid.error(f"no column holds the level {level}; the intervals give {present}")
    return {
        (level, model): found[level, model]
        for model in chosen or models
        for level in wanted or present
        if (level, model) in found
    }
