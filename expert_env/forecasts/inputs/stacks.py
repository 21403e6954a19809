"""Tables that have a row for each quantile, as arrays with a row for each target, and back."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray, IntArray


@dataclass(frozen=True)
class Stack:
    """Which target and which level each row of such a table stands for."""

    index: pd.Index
    targets: IntArray
    levels: FloatArray

    @classmethod
    def of(cls, index: pd.Index, levels: Any, name: str = "quantile") -> Stack:
        """Every level of every target in `index`."""
        targets, each = np.repeat(np.arange(len(index)), len(levels)), np.tile(levels, len(index))
        parts = [index.get_level_values(level)[targets] for level in range(index.nlevels)]
        return cls(pd.MultiIndex.from_arrays([*parts, each], names=[*index.names, name]), targets, each)

    def picked(self, values: FloatArray, levels: Any) -> FloatArray:
        """From values for each target and each of `levels`, those of the table's rows."""
        return values[self.targets, np.searchsorted(levels, self.levels)]


def shown_predictions(
    predictions: FloatArray, index: pd.Index | None, levels: Any, stack: Stack | None
) -> Any:
    """Predictions as users get them: an array, or labelled like the table that they were made for."""
    if stack is not None and len(stack.index):
        return pd.Series(stack.picked(predictions, levels), stack.index, name="prediction")
    if index is None:
        return predictions
    if predictions.ndim == 1:
        return pd.Series(predictions, index, name="prediction", copy=False)
    return pd.DataFrame(predictions, index, pd.Index(levels, name="quantile") if levels else None)
