"""The last check on the numbers: none infinite, and none missing unless that has a meaning."""

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.files.grid import Grid
from expert_env.validation import MAX_LOSS


def checked_values(grid: Grid, columns: list[int], empty: str | None) -> FloatArray:
    """These columns, checked. `empty` is what an empty cell means, or None if it is an error."""
    values = grid.columns(columns)
    if grid.empty_numbers:
        values = np.where(np.isin(values, grid.empty_numbers), np.nan, values)
    if values.min() >= -MAX_LOSS and values.max() <= MAX_LOSS:
        return values
    too_large, missing = abs(values) > MAX_LOSS, np.isnan(values)
    row, place = divmod(int((too_large if too_large.any() else missing).argmax()), len(columns))
    column = columns[place]
    if too_large[row, place]:
        raise grid.error(f"{values[row, place]} is beyond ±{MAX_LOSS:g}; correct it", row, column)
    if empty is None:
        raise grid.error(f"the loss is missing; fill it in, or {grid.leaving_out}", row, column)
    first = f"the first is at {grid.line(row)}, {grid.column(column)}"
    grid.notes.append(f"Empty cells, taken as {empty}: {missing.sum():,}; {first}.")
    return values
