"""CSV files that read back to the same numbers, and whose text stays text in a spreadsheet."""

import csv
import os
import re
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from expert_env.atomic_io import replace_atomically
from expert_env.files.cells import guarded, kind_of

_CELLS_PER_BLOCK = 2**18
# A spreadsheet that splits on semicolons or tabs would start a new, unguarded cell at one.
_NEEDS_QUOTES = re.compile(r"[;\t\r]|^#")


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str], index: bool = True) -> None:
    """Write `frame` atomically as UTF-8, with its index as the first column unless `index` is False."""
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels if index else 0)]
    names = ["" if level.name is None else str(level.name) for level in levels] + [*map(str, frame.columns)]
    texts: list[str] = []
    columns = [_guarded(column, texts) for column in [*levels, *(column for _, column in frame.items())]]
    table = pd.DataFrame(dict(enumerate(columns)))
    # Quotes tell the reader that names such as 0, 1, 2 are no data.
    quotes_names = any(kind_of(name) in ("number", "date") or _NEEDS_QUOTES.search(name) for name in names)
    quoting = csv.QUOTE_NONNUMERIC if any(map(_NEEDS_QUOTES.search, texts)) else csv.QUOTE_MINIMAL
    block, plain = max(_CELLS_PER_BLOCK // max(len(columns), 1), 64), {"index": False, "lineterminator": "\n"}
    with replace_atomically(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        header = pd.DataFrame(columns=list(map(guarded, names)))
        header.to_csv(file, quoting=csv.QUOTE_ALL if quotes_names else csv.QUOTE_MINIMAL, **plain)
        for start in range(0, len(table), block):  # pandas writes Python's floats faster than NumPy's.
            table[start : start + block].astype(object).to_csv(file, header=False, quoting=quoting, **plain)


def _guarded(column: pd.Series | pd.Index, texts: list[str]) -> Any:
    """The column's cells, with no text that a spreadsheet would run. Its texts are added to `texts`."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy()
    if column.dtype == object:  # It may mix 1, 1.0 and True, which `factorize` takes for one value.
        codes, cells = np.where(column.isna(), -1, np.arange(len(column))), column
    else:
        codes, cells = pd.factorize(column)
    if column.dtype.kind == "M":  # In one go, because pandas drops the time of day from a block of midnights.
        return pd.Series(np.append(cells.astype(str).to_numpy(object), [""])[codes], dtype=object)
    cells = [cell if isinstance(cell, Number) else str(cell) for cell in cells.tolist()]
    spelled = {cell: guarded(cell) for cell in set(cells) if isinstance(cell, str)}
    texts += spelled
    return pd.Series(
        np.array([*map(spelled.get, cells, cells, strict=True), None], object)[codes], dtype=object
    )
