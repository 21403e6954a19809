"""What the rows of a record are called: their keys as the user wrote them, and the names of the series."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import IntArray
from expert_env.files.grid import name_key
from expert_env.files.keys import group_numbers, key_text
from expert_env.forecasts.inputs.batch import Batch

_ROLES = ("by", "time", "issued")
_NO_KEYS = pd.DataFrame()


@dataclass
class Register:
    kind: str | None = None
    """The kind of the rows' times, if they have any."""
    names: dict[str, list[str]] = field(default_factory=lambda: {role: [] for role in _ROLES})
    """Which columns are the "by", the "time" and the "issued"."""
    series: dict[tuple[str, ...], int] = field(default_factory=dict)
    """The number of each series, by the text of its keys."""
    pieces: list[pd.DataFrame] = field(default_factory=list)
    """The key columns of the rows, a table at a time, so that adding rows does not copy the rest."""
    index: list[pd.Index] = field(default_factory=list)
    """Likewise the labels of rows without times, for as long as every row has one."""

    @property
    def key_names(self) -> list[str]:
        return list(dict.fromkeys(name for role in _ROLES for name in self.names[role]))

    @property
    def has_keys(self) -> bool:
        return bool(self.kind or self.series)

    def shown(self) -> pd.DataFrame:
        """The key columns of every row, and any other columns that label them."""
        if len(self.pieces) > 1:
            self.pieces = [pd.concat(self.pieces, ignore_index=True)]
        return self.pieces[0] if self.pieces else pd.DataFrame()

    def labels(self, ids: IntArray) -> pd.DataFrame:
        """These rows' columns of text that are no keys."""
        if all(len(piece.columns) == len(self.key_names) for piece in self.pieces):
            return pd.DataFrame()
        return self.shown().drop(columns=self.key_names).iloc[ids]

    def row_labels(self, n_rows: int) -> pd.Index:
        """An index for all the rows: their keys, the labels that they came with, or their numbers."""
        if self.kind:
            keys = self.shown()[self.key_names]
            return pd.MultiIndex.from_frame(keys) if keys.shape[1] > 1 else pd.Index(keys.iloc[:, 0])
        if sum(map(len, self.index)) != n_rows:
            return pd.RangeIndex(n_rows)
        self.index = [self.index[0].append(self.index[1:]).set_names(self.index[0].names)]
        return self.index[0]

    def lacking(self, batch: Batch) -> list[str]:
        """The keys that the batch has no column for."""
        given = batch.keys.names if batch.keys else {}
        lacks = [name for name in self.names["by"] if self._column(batch, name) is None]
        return lacks + ([] if given.get("issued") else self.names["issued"])

    def after(self, batch: Batch) -> tuple[Register, IntArray | None]:
        """A register that knows the batch's series, and the number of each of its rows' series."""
        keys = batch.keys
        kind = keys.times.kind if keys and keys.times else None
        if self.pieces:
            self._require_like(batch, kind)
            register = replace(self)
        else:
            register = Register(kind, {role: keys.names[role] for role in _ROLES} if keys else self.names)
        if not (keys and register.names["by"]) or set(register.names["by"]) & set(register.lacking(batch)):
            return register, None
        codes, found = register._series_of(batch, register.names["by"])
        if any(name not in register.series for name in found):
            register.series = dict(register.series)
        numbers = [register.series.setdefault(name, len(register.series)) for name in found]
        return register, np.array(numbers)[codes]

    def partly(self, batch: Batch, series: IntArray) -> tuple[IntArray, IntArray]:
        """Numbers for these stored `series` and for the batch's, going by the keys that the batch has."""
        kept = [n for n, name in enumerate(self.names["by"]) if self._column(batch, name) is not None]
        codes, found = self._series_of(batch, [self.names["by"][n] for n in kept])
        numbers = {name: number for number, name in enumerate(found)}
        stored = [tuple(name[n] for n in kept) for name in self.series or [()]]
        return np.array([numbers.setdefault(name, len(numbers)) for name in stored])[series], codes

    def add(self, batch: Batch, rows: IntArray, n_earlier: int) -> None:
        """Enter these rows of the batch, after `n_earlier` others."""
        if not len(rows) or (self.pieces and not self.has_keys and batch.index is None):
            return
        piece = _NO_KEYS
        if batch.keys and self.has_keys:
            ours = {self._column(batch, name): name for name in self.names["by"]}
            for role in ("time", "issued"):
                ours |= dict(zip(batch.keys.names[role], self.names[role], strict=False))
            piece = batch.keys.shown
            piece = piece if all(old == new for old, new in ours.items()) else piece.rename(columns=ours)
            # A copy, since the caller may yet write to the table's arrays.
            piece = piece.copy() if len(rows) == len(piece) else piece.iloc[rows].reset_index(drop=True)
            piece = self._like_the_first(piece) if self.series or "zone" in str(self.kind) else piece
        if piece.size or not self.pieces:
            self.pieces.append(piece)
        labels = None if self.kind or batch.is_single else batch.index
        if labels is not None and sum(map(len, self.index)) == n_earlier and self._continues(labels):
            self.index.append(labels)

    def _like_the_first(self, piece: pd.DataFrame) -> pd.DataFrame:
        """Keys of one type throughout: the first table's time zone, and its spelling of a series."""
        for name in self.key_names if self.pieces else ():
            first, dtype = self.pieces[0][name].dtype, piece[name].dtype
            if getattr(first, "tz", None) and getattr(dtype, "tz", None):
                piece[name] = piece[name].dt.tz_convert(first.tz)
            elif name in self.names["by"] and (first.kind in "iuf") != (dtype.kind in "iuf"):
                piece[name] = piece[name].map(key_text).astype(object)
                self.pieces = [self.shown().assign(**{name: self.shown()[name].map(key_text).astype(object)})]
        return piece

    def _continues(self, labels: pd.Index) -> bool:
        """Numbers that start again in each table say less than counting on."""
        if not self.index or labels.dtype.kind not in "iuf":
            return True
        return self.index[-1].dtype.kind in "iuf" and bool(labels[0] > self.index[-1][-1])

    def _column(self, batch: Batch, name: str) -> str | None:
        given = batch.keys.by if batch.keys else []
        if given == ["by"] and len(self.names["by"]) == 1:  # The series was passed as a value.
            return "by"
        return next((each for each in given if name_key(each) == name_key(name)), None)

    def _series_of(self, batch: Batch, by: list[str]) -> tuple[IntArray, list[tuple[str, ...]]]:
        assert batch.keys
        columns = [batch.keys.shown[self._column(batch, name)] for name in by]
        codes = group_numbers(len(batch), *columns)
        first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
        texts: Any = [map(key_text, column.iloc[first].tolist()) for column in columns]
        return codes, list(zip(*texts, strict=True)) or [()]

    def _require_like(self, batch: Batch, kind: str | None) -> None:
        if self.kind and not kind:
            raise ValueError(
                f"the earlier rows have times, such as {self.pieces[-1][self.names['time'][0]].iloc[-1]}, "
                "and these have none; give them a date column, an index or time="
            )
        if kind != self.kind:
            raise ValueError(
                f"{batch.place(0)}: these times are {kind}, and not of the same kind as the earlier rows', "
                f"which {f'are {self.kind}' if self.kind else 'have none; leave the times out'}"
            )
        if batch.keys:
            known = {self._column(batch, name) for name in self.names["by"]}
            extra = [name for name in batch.keys.by if name not in known]
            for name in [*extra, *([] if self.names["issued"] else batch.keys.names["issued"])]:
                raise ValueError(f"the earlier rows had no key {name!r}; leave it out, or start a new state")
