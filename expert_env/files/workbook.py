"""Spreadsheets, through python-calamine."""

import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from expert_env.files import limits
from expert_env.files.cells import decimal_mark, tidy
from expert_env.files.extents import Extent, extents
from expert_env.files.grid import Grid, name_key
from expert_env.files.header import HEAD_ROWS, find_layout
from expert_env.files.options import ReadOptions
from expert_env.validation import make_unknown_name_error


def read_workbook(path: Path, options: ReadOptions, outcome: str | None) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    reach: dict[str, Extent] = {}
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            limits.check_bytes(str(path), sum(member.file_size for member in archive.infolist()))
            reach = extents(archive)
            if "content.xml" in archive.namelist():  # Opening an .ods file loads all of its sheets.
                _check_extents(path, reach, list(reach))
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            if options.sheet is not None:
                names = [name for name in names if name_key(name) == name_key(options.sheet)]
                if not names:
                    raise ValueError(
                        f"{path}: {make_unknown_name_error('sheet', options.sheet, book.sheet_names)}"
                    )
            _check_extents(path, reach, names)
            sheets = {name: _rows(book.get_sheet_by_name(name, load_merged_cells=False)) for name in names}
    except CalamineError as error:
        raise OSError(error) from None
    name = _choose(sheets, str(path))
    rows = sheets[name]
    source = f"{path}, sheet {name!r}" if len(names) > 1 or options.sheet else str(path)
    n_head = min((options.header_line or 0) + HEAD_ROWS, max(rows, default=-1) + 1)
    head = [[_text(cell) for cell in rows.get(number, ())] for number in range(n_head)]
    layout = find_layout(head, source, "row", options.header_line, outcome)
    body = {number: row for number, row in rows.items() if number >= layout.start}
    if body and len(head[min(rows)]) == 1:  # In a lone column, a blank row may be an unknown outcome.
        body = {number: body.get(number, [None]) for number in range(layout.start, max(body) + 1)}
    texts = (tidy(cell) for row in body.values() for cell in row if isinstance(cell, str))
    grid = layout.grid(pd.DataFrame(list(body.values())), options.decimal or decimal_mark(texts)[0])
    if len(names) > 1:
        grid.notes.insert(0, f"Read sheet {name!r}; --sheet chooses another.")
    grid.lines = np.array(list(body), np.int64) + 1
    return grid


def _check_extents(path: Path, reach: dict[str, Extent], names: list[str]) -> None:
    for name in names:
        n_rows, n_columns, n_filled = reach.get(name, Extent())
        if n_rows * n_columns > max(limits.MAX_STRAY_CELLS, 10 * n_filled):
            raise ValueError(
                f"{path}, sheet {name!r} reaches row {n_rows:,} and column {n_columns:,}, which is over the "
                f"limit for {n_filled:,} filled cells; delete the stray cells, or choose another with --sheet"
            )
        limits.check_shape(f"{path}, sheet {name!r}", n_rows, n_columns)


def _rows(sheet: Any) -> dict[int, list[Any]]:
    """The rows that are not blank, by their number from 0."""
    from python_calamine import CellError

    if sheet.start is None:
        return {}
    # By default #DIV/0! would come back empty, and pass for an expert that is asleep.
    rows = enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True))
    width, kept = sheet.end[1] + 1, {}
    for number, row in rows:
        if row.count(None) < len(row):
            cells = [cell.value if type(cell) is CellError else None if cell == "" else cell for cell in row]
            kept[number] = [None] * (width - len(row)) + cells
    return kept


def _text(cell: object) -> str:
    if cell is None:
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def _choose(sheets: dict[str, dict[int, list[Any]]], source: str) -> str:
    """The one sheet with a table of numbers; the others are taken for notes."""

    def n_numeric_rows(rows: dict[int, list[Any]]) -> int:
        return sum(
            any(type(cell) in (int, float) for cell in row) for row in islice(rows.values(), HEAD_ROWS)
        )

    tables = [name for name, rows in sheets.items() if n_numeric_rows(rows) > 1]
    if len(sheets) > 1 and len(tables) != 1:
        tables = tables or [name for name, rows in sheets.items() if rows]
    if len(tables) > 1:
        raise ValueError(
            f"{source} has several tables; choose with --sheet from {', '.join(map(repr, tables))}"
        )
    return tables[0] if tables else next(iter(sheets))
