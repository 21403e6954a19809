"""A table as it was found, before any column has a role. Every format is read into this."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from expert_env.array_types import FloatArray
from expert_env.files.cells import MISSING, NUMBER_WITH_UNIT, decimal_mark, kind_of, tidy, to_number
from expert_env.validation import make_unknown_name_error


def name_key(name: object) -> str:
    return " ".join(tidy(name).casefold().split())


@dataclass
class Grid:
    source: str
    names: list[str]
    """Empty strings where a column has no name."""
    numbers: FloatArray
    """Rows by columns; NaN in empty cells, and throughout the columns that are in `others`."""
    others: dict[int, pd.Series]
    """The columns not known to be numbers, by position."""
    lines: NDArray[np.int64]
    has_header: bool = True
    decimal: str | None = None
    line_word: str = "row"
    has_spacing: bool = False
    """Whether it is text or a sheet, where blank rows are only spacing."""
    index: pd.Index | None = None
    """The row labels that a DataFrame came with."""
    empty_numbers: list[float] = field(default_factory=list)
    """Numbers that stand for an empty cell among forecasts, outcomes and losses."""
    from_index: list[int] = field(default_factory=list)
    """The columns that `take_in_index` made of them."""
    is_argument: bool = False
    """Whether it was passed to `combine`, whose caller has keywords in place of flags."""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, frame: pd.DataFrame, source: str, names: list[str], first_line: int, **details: Any) -> Grid:
        others = {
            column: frame.iloc[:, column]
            for column, dtype in enumerate(frame.dtypes)
            # Long whole numbers are identifiers, which float64 would run together.
            if dtype.kind not in "iuf"
            or (dtype == np.int64 and len(frame) and abs(int(frame.iat[0, column])) > 2**53)
        }
        frame, blank = frame.copy(deep=False) if others else frame, np.full(len(frame), np.nan)
        for column in others:
            frame.isetitem(column, blank)
        lines = np.arange(first_line, first_line + len(frame))
        return cls(source, names, frame.to_numpy(np.float64), others, lines, **details)

    def __len__(self) -> int:
        return len(self.lines)

    def keep_rows(self, rows: slice | NDArray[np.bool_]) -> None:
        self.numbers, self.lines = self.numbers[rows], self.lines[rows]
        self.others = {column: cells.iloc[rows] for column, cells in self.others.items()}
        if self.index is not None:
            self.index = self.index[rows]

    def mark_empty(self, markers: list[str]) -> None:
        """Take these texts for empty cells. Numbers are left to `checked_values`, which spares the keys."""
        numbers = {text: to_number(tidy(text), self.decimal or ".") for text in markers}
        self.empty_numbers = [number for number in numbers.values() if number is not None]
        texts = {tidy(text) for text, number in numbers.items() if number is None}
        for column, cells in self.others.items() if texts else ():
            self.others[column] = cells.mask(
                cells.isin([cell for cell in cells.unique() if tidy(cell) in texts])
            )

    def take_in_index(self) -> None:
        """Add the levels of a frame's index as columns, unless they only number the rows."""
        index = self.index
        if index is None or (index.nlevels == 1 and index.name is None and index.dtype.kind in "iuf"):
            return
        for level, name in enumerate(index.names):
            if name is None or not self.has(str(name)):
                self.from_index.append(len(self.names))
                self.others[len(self.names)] = pd.Series(index.get_level_values(level))
                self.names.append("" if name is None else str(name))

    def values(self, column: int) -> FloatArray:
        """A column as numbers, or an error that names its first bad cell."""
        if column in self.from_index:
            return self._parsed(column)
        self.convert(column)
        return self.numbers[:, column]

    def columns(self, columns: list[int]) -> FloatArray:
        adjacent = columns == list(range(columns[0], columns[0] + len(columns)))
        return self.numbers[:, columns[0] : columns[-1] + 1] if adjacent else self.numbers[:, columns]

    def option(self, name: str) -> str:
        """How this table's user sets an option."""
        return f"{name}=" if self.is_argument else f"--{name}"

    @property
    def leaving_out(self) -> str:
        return "drop the column" if self.is_argument else "leave the column out with --ignore"

    @staticmethod
    def listed(names: list[str]) -> str:
        return ", ".join(names if len(names) <= 20 else [*names[:10], "...", *names[-2:]])

    def title(self, column: int) -> str:
        return self.names[column] or ("index" if column in self.from_index else f"column {column + 1}")

    def column(self, column: int) -> str:
        return f"column {self.names[column]!r}" if self.names[column] else f"column {column + 1}"

    def line(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row]}"

    def error(self, problem: str, row: int | None = None, column: int | None = None) -> ValueError:
        place = [self.source]
        if row is not None:
            place.append(self.line(row))
        if column is not None:
            place.append(self.column(column))
        return ValueError(f"{', '.join(place)}: {problem}")

    def has(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.names)

    def split(self, wanted: Sequence[str] | str) -> list[str]:
        """Names, from a list or from one string with commas between them."""
        if not isinstance(wanted, str):
            return list(wanted)
        return [wanted] if self.has(wanted) else [name.strip() for name in wanted.strip(", ").split(",")]

    def refuse_repeats(self, columns: list[int]) -> None:
        for column in (column for column, count in Counter(columns).items() if count > 1):
            raise self.error("it is given twice, and a column can have only one role", column=column)

    def find(self, wanted: Sequence[str] | str | None) -> list[int]:
        """The positions of columns that the user gave by name or by number."""
        if wanted is None:
            return []
        by_key: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            by_key.setdefault(name_key(name), []).append(column)
        by_key.pop("", None)
        found = []
        for name in self.split(wanted):
            key = name_key(name)
            matches = by_key.get(key, [])
            matches = [column for column in matches if self.names[column] == name] or matches
            if len(matches) > 1:
                raise self.error(
                    f"columns {matches[0] + 1} and {matches[1] + 1} are both named {name!r}; rename one"
                )
            if not matches and key.isdecimal() and 1 <= int(key) <= len(self.names):
                matches = [int(key) - 1]
            if not matches and not self.has_header:
                raise self.error(f"no header names a column {name!r}; give its number, or --header-line N")
            if not matches:
                raise self.error(str(make_unknown_name_error("column", name, filter(None, self.names))))
            found += matches
        return found

    def find_one(self, name: str) -> int:
        return self.find([name])[0]

    def sample(self, column: int) -> list[str]:
        """The first few filled cells of a column in `others`, as text."""
        cells = self.others[column]
        texts = [text for cell in cells.array[:9] if (text := tidy(cell)) not in MISSING]
        return texts or [text for cell in cells.dropna() if (text := tidy(cell)) not in MISSING][:9]

    def holds_numbers(self, column: int) -> bool:
        """Whether any cell is a number, so that one bad cell cannot turn a column into a label."""
        if column not in self.others:
            return True
        if self.others[column].dtype.kind == "m":
            return False
        cells = self.others[column].dropna().drop_duplicates().astype(str)
        if self.is_argument and self.others[column].dtype.kind == "b":
            return True
        texts = map(tidy, cells[~cells.str.match("[A-Za-z]")].tolist())
        return any(kind_of(text) == "number" or NUMBER_WITH_UNIT.fullmatch(text) for text in texts)

    def convert(self, column: int) -> None:
        """Move a column from `others` to `numbers`, or name its first bad cell."""
        if column not in self.others:
            return
        if column in self.from_index:
            raise self.error("it is the index; make it a column with reset_index()", column=column)
        self.numbers = np.require(self.numbers, requirements="W")
        self.numbers[:, column] = self._parsed(column)
        del self.others[column]

    def convert_numbers(self, but: Sequence[str]) -> None:
        """Convert the columns that were text only for their spelling, a marker or a footnote."""
        for column in list(self.others):
            is_key = name_key(self.names[column]) in map(name_key, but)
            if not is_key and all(
                kind_of(text) == "number" and len(text) < 16 for text in self.sample(column)
            ):
                with suppress(ValueError):
                    self.convert(column)

    def _parsed(self, column: int) -> FloatArray:
        if self.others[column].dtype.kind in "biuf":
            return self.others[column].to_numpy(np.float64, na_value=np.nan)
        codes, cells = pd.factorize(self.others[column])
        cells = cells.tolist()
        texts = [tidy(cell) for cell in cells]
        decimal, doubtful = self.decimal, None
        if decimal is None:
            decimal, doubtful = decimal_mark(
                t for c, t in zip(cells, texts, strict=True) if isinstance(c, str)
            )
        values = np.full(len(cells) + 1, np.nan)  # The code of an empty cell is -1.
        for code, (cell, text) in enumerate(zip(cells, texts, strict=True)):
            if text in MISSING:
                continue
            value = cell if isinstance(cell, int | float) else to_number(text, decimal or ".")
            if value is None or (decimal is None and text == doubtful and "," in text):
                row = int(np.argmax(codes == code))
                raise self.error(self._why_no_number(text, row), row, column)
            values[code] = value
        return values[codes]

    def _why_no_number(self, text: str, row: int) -> str:
        if kind_of(text) == "number":
            return f"the decimal mark of {text!r} is in doubt; use one throughout, and give it with --decimal"
        if row == 0 and not self.has_header:
            return f"{text[:40]!r} is not a number; if it is a name, give --header-line {self.lines[0]}"
        if not self.is_argument and not any(map(str.isdigit, text.removeprefix("#DIV/0"))):
            return (
                f"{text[:40]!r} is not a number; give --missing {text[:40]!r} if it marks an empty cell, "
                f"and otherwise correct it or {self.leaving_out}"
            )
        return f"{text[:40]!r} is not a number; correct it, or {self.leaving_out}"
