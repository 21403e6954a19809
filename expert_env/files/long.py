"""Long tables, which have a row for each model, as a row for each target and a column for each model."""

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray, IntArray
from expert_env.files.grid import Grid, name_key
from expert_env.files.keys import Keys, group_numbers, key_column, key_text
from expert_env.files.values import checked_values
from expert_env.memory import require_memory
from expert_env.validation import make_unknown_name_error


def widen(
    grid: Grid,
    keys: Keys,
    model: int,
    value: int,
    outcomes: FloatArray,
    chosen: list[str] | None,
    known: set[str],
    levels: FloatArray | None,
) -> tuple[IntArray, list[str], FloatArray, FloatArray]:
    """The first row of each target, the models' names, their forecasts, and each target's outcome.

    Of the `chosen` models, those that are `known` from earlier tables may be absent. If the rows have
    `levels`, each quantile is a target of its own.
    """
    if keys.times is None:
        raise grid.error(f"a long table needs the time that each row is for; give {grid.option('time')}")
    grid.convert(value)
    values = checked_values(grid, [value], empty="asleep")[:, 0]
    models, found = pd.factorize(key_column(grid, model))
    names = [key_text(name) for name in found]
    for row in np.flatnonzero((models < 0) & ~np.isnan(values))[:1]:
        raise grid.error("the model's name is missing", row, model)
    targets, rows = group_numbers(len(grid), keys.targets(), levels), np.flatnonzero(models >= 0)
    first = np.unique(targets, return_index=True)[1]
    require_memory(f"{len(first):,} rows of {len(names):,} models", 24 * len(first) * len(names))
    for row in rows[pd.Index(targets[rows] * len(names) + models[rows]).duplicated()][:1]:
        raise grid.error(
            f"a second forecast by {names[models[row]]!r} for {keys.times.labels[row]}; name what tells "
            f"the two apart with {grid.option('by')}, {grid.option('issued')}, {grid.option('time')} "
            f"or {grid.option('quantiles')}",
            row,
        )
    forecasts = np.full((len(first), len(names)), np.nan)
    forecasts[targets[rows], models[rows]] = values[rows]

    told, agreed = ~np.isnan(outcomes), np.full(len(first), np.nan)
    agreed[targets[told]] = outcomes[told]
    for row in np.flatnonzero(told & (agreed[targets] != outcomes))[:1]:
        raise grid.error(
            f"the outcome for {keys.times.labels[row]} is {outcomes[row]} here and {agreed[targets[row]]} "
            f"for another model; correct it, or name the series with {grid.option('by')}",
            row,
        )
    chosen = chosen and [name for name in chosen if name in names or name_key(name) not in known]
    for name in chosen or ():
        if name not in names:
            raise grid.error(str(make_unknown_name_error("model", name, names)))
    # In order of name, so that the order of the rows changes nothing.
    chosen = sorted(names) if chosen is None else chosen
    return first, chosen, forecasts[:, pd.Index(names).get_indexer(chosen)], agreed
