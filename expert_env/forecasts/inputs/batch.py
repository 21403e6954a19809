"""Forecasts, outcomes and confidences in any of the forms that users have, as one checked `Batch`."""

import datetime
import math
import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray
from expert_env.files.cells import kind_of
from expert_env.files.dates import holds_dates
from expert_env.files.forecast_table import ForecastTable, forecast_table, key_index
from expert_env.files.grid import Grid, name_key
from expert_env.files.keys import Columns, Keys
from expert_env.files.levels import INTERVALS, listed_levels
from expert_env.files.options import DEFAULTS, ReadOptions
from expert_env.files.outcomes import OutcomeTable
from expert_env.files.tables import Source, find_outcome, open_forecasts
from expert_env.files.times import Times
from expert_env.forecasts.inputs.keywords import SPELLING, Earlier, applied, column_names, outcome_column
from expert_env.forecasts.inputs.stacks import Stack
from expert_env.forecasts.scoring import Loss
from expert_env.memory import require_memory
from expert_env.validation import to_real_array

_KEYS = ("time", "issued", "by")


@dataclass
class Batch:
    """The rows of one call."""

    forecasts: FloatArray
    """Rows first and experts last. NaN is asleep."""
    outcomes: FloatArray
    awake: FloatArray | None = None
    names: list[Hashable] | None = None
    keys: Keys | None = None
    index: pd.Index | None = None
    """The labels that the results get. Arrays have none."""
    is_single: bool = False
    """Whether one row was given without a table around it."""
    settled: Earlier = field(default_factory=Earlier)
    """What its columns were found to be."""
    notes: tuple[str, ...] = ()
    levels: tuple[float, ...] = ()
    """If the forecasts are quantiles, their levels, which are the second axis."""
    stack: Stack | None = None
    """If the table had a row for each quantile, where those rows are."""
    outcome_table: OutcomeTable | None = None
    """See `ForecastTable`."""

    def __len__(self) -> int:
        return len(self.outcomes)

    def forecasts_for(self, loss: Loss) -> FloatArray:
        """The forecasts with the levels or the classes of earlier rows, which this loss was made for."""
        forecasts, each = self.forecasts, (loss.n_levels,) * loss.is_vector
        shape = len(self), *each, forecasts.shape[-1]
        if not forecasts.size:
            return np.empty(shape)
        if self.levels and loss.quantiles and self.levels != loss.quantiles:
            for level in sorted(set(self.levels) - set(loss.quantiles)):
                raise ValueError(
                    f"the earlier rows had no quantile {level}; leave it out, or start a new state"
                )
            wider = np.full(shape, np.nan)
            wider[:, np.searchsorted(loss.quantiles, self.levels)] = forecasts
            return wider
        if forecasts.shape != shape or self.levels != loss.quantiles:
            kind = "quantiles" if loss.quantiles else "class probabilities" if each else "number"
            raise ValueError(
                f"the earlier rows had {loss.n_levels} {kind} from each expert, and these do not"
            )
        if loss.n_classes:  # Probabilities that were rounded are scaled to sum to 1 again.
            totals = forecasts.sum(axis=1, keepdims=True)
            return forecasts / np.where(abs(totals - 1) <= 0.02 + 1e-9, totals, 1.0)
        return forecasts

    def place(self, row: int) -> str:
        if self.keys and self.keys.times:
            series = "".join(f", {name} {self.keys.shown[name].iloc[row]}" for name in self.keys.by)
            return f"row {self.keys.times.labels[row]}{series}"
        if self.index is None or self.index.equals(pd.RangeIndex(len(self))):
            return f"row {row} (counting from 0)"
        return f"row {self.index[row]}"


def as_batch(forecasts: Any, outcomes: Any, awake: Any, keywords: dict[str, Any], earlier: Earlier) -> Batch:
    """`keywords` name columns or, for the keys, may hold a value for each row."""
    keywords = {keyword: given for keyword, given in keywords.items() if given is not None}
    if isinstance(forecasts, str | os.PathLike):
        raise ValueError(
            f"forecasts must be a table, not a name; read {forecasts} with pandas or read_forecasts"
        )
    if isinstance(forecasts, ForecastTable):
        if outcomes is not None or keywords:
            raise ValueError("a table from read_forecasts has its own outcomes and keys; name them there")
        batch = _from_table(forecasts, {})
    elif isinstance(forecasts := as_pandas(forecasts), pd.DataFrame):
        batch = _from_frame(forecasts, outcomes, keywords, earlier)
    elif isinstance(forecasts, pd.Series | Mapping):
        batch = _from_named_row(forecasts, outcomes, keywords, earlier)
    else:
        named = column_names({"quantiles": keywords.pop("quantiles", None)})
        words = (earlier.named | named).get("quantiles")
        if words and not listed_levels(words):
            raise ValueError("for an array, quantiles= must list the levels, such as [0.1, 0.5, 0.9]")
        batch = _with_keys(_from_array(forecasts, outcomes, listed_levels(words) if words else ()), keywords)
        batch.settled = Earlier(named)
    if awake is not None:
        batch.awake = _confidences(as_pandas(awake), batch, getattr(forecasts, "index", None))
    return batch


def whole_table(forecasts: Any, outcomes: Any, awake: Any, keywords: dict[str, Any]) -> Batch:
    """`as_batch` for a table that stands alone, and has its outcomes."""
    is_row = getattr(forecasts, "ndim", 2) == 1
    if is_row or (batch := as_batch(forecasts, outcomes, awake, keywords, Earlier())).is_single:
        raise ValueError("forecasts must be a table, with a row for each time and a column for each expert")
    if outcomes is None and batch.settled.outcome is None and not isinstance(forecasts, ForecastTable):
        raise ValueError("give the outcomes: a number for each row, or the name of their column")
    return batch


def read_batch(
    path: Source, outcome: str | None, options: ReadOptions, keywords: dict[str, Any], earlier: Earlier
) -> Batch:
    """`as_batch` for a file. `outcome` is a column or a second file."""
    named = column_names(keywords | {"experts": options.experts, "time": options.time})
    texts = [name for key in ("by", "model") for name in (earlier.named | named).get(key, [])]
    outcome = None if outcome == earlier.outcome else outcome
    kept = {name: each for name, each in earlier.spelling.items() if getattr(options, name) is None}
    options = replace(options, **kept)
    grid, outcomes = open_forecasts(path, outcome, options, Columns(by=",".join(texts)), earlier.outcome)
    outcomes = outcome_column(grid, earlier) if outcomes is None else outcomes
    if outcomes is None and not earlier.experts:
        raise ValueError(
            "give --outcome: the column of outcomes, or a second file; if no outcome is known yet, add an "
            "empty column for them"
        )
    if kept:
        flags = [f"--{name} {each}" for name, given in kept.items() for each in np.ravel(given)]
        grid.notes.append(f"Read as the state's earlier files were, with {' '.join(flags)}")
    options, columns, named = applied(grid, named, earlier, options)
    batch = _from_table(forecast_table(grid, outcomes, options, columns), named)
    spelling = {name: given for name in SPELLING if (given := getattr(options, name)) is not None}
    batch.settled = replace(batch.settled, spelling=spelling)
    if outcomes is None:
        refuse_renamed_outcome(batch, earlier, "--outcome", "--experts")
    return batch


def refuse_renamed_outcome(batch: Batch, earlier: Earlier, outcome: str, experts: str) -> None:
    """In a table without outcomes, a new column may be them. `outcome` and `experts` are what settles it."""
    named = batch.settled.named
    is_settled = "experts" in named or "model" in named or (batch.levels and batch.stack is None)
    if is_settled or not (earlier.outcome and earlier.experts):
        return
    known = set(map(name_key, earlier.experts))
    for place, name in enumerate(map(str, batch.names or ())):
        if name_key(name) not in known and not np.isnan(batch.forecasts[..., place]).all():
            raise ValueError(
                f"the column {name!r} is new, and the outcomes, {earlier.outcome!r}, are absent; if it holds "
                f"them, name it in {outcome}; if it is a forecast, add an empty column {earlier.outcome!r}, "
                f"or list all the experts in {experts}"
            )


def as_pandas(table: Any) -> Any:
    """A dict of columns, a list of dicts or a polars frame as a DataFrame."""
    if isinstance(table, Mapping) and any(map(np.ndim, table.values())):
        return pd.DataFrame(table)
    if isinstance(table, list) and table and isinstance(table[0], Mapping):
        return pd.DataFrame(table)
    if hasattr(table, "collect_schema") and not hasattr(table, "shape"):
        table = table.collect()
    if not hasattr(table, "get_columns"):
        return table
    return pd.DataFrame({column.name: _from_polars(column) for column in table.get_columns()})


def _from_polars(column: Any) -> Any:
    """Through NumPy, which needs no pyarrow but knows no time zones."""
    zone = getattr(getattr(column, "dtype", None), "time_zone", None)
    return pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(zone) if zone else column.to_numpy()


def _grid(frame: pd.DataFrame, source: str) -> Grid:
    if not len(frame):
        raise ValueError(f"{source} need at least one row, not shape {frame.shape}")
    names = [str(name).strip() for name in frame.columns]
    return Grid.of(frame, source, names, 0, index=frame.index, is_argument=True)


def _from_table(table: ForecastTable, named: dict[str, list[str]]) -> Batch:
    frame, keys = table.forecasts, table.keys
    named = named | {key: keys.names[key] for key in ("by", "issued") if keys.names[key] and key not in named}
    outcome = None if table.outcomes.name is None else str(table.outcomes.name)
    settled = Earlier(named, outcome, aside=list(table.aside))
    values, outcomes = frame.to_numpy(np.float64), table.outcomes.to_numpy(np.float64)
    batch = Batch(values, outcomes, None, list(frame), keys, frame.index, False, settled, table.notes)
    batch.outcome_table = table.outcome_table
    if table.levels is not None:
        named.setdefault("quantiles", [str(table.levels.name)])
        return _by_target(batch, table.levels.to_numpy())
    if frame.columns.nlevels > 1:
        named.setdefault("quantiles", [INTERVALS])
        levels, lines = np.unique(frame.columns.get_level_values(0), return_inverse=True)
        places, names = pd.factorize(frame.columns.get_level_values(1))
        batch.forecasts = np.full((len(batch), len(levels), len(names)), np.nan)
        batch.forecasts[:, lines, places] = values
        batch.names, batch.levels = list(names), tuple(levels.tolist())
    return batch


def _by_target(rows: Batch, row_levels: FloatArray) -> Batch:
    """From a row for each quantile, a row for each target."""
    assert rows.keys and rows.index is not None
    targets, (levels, lines) = rows.keys.targets(), np.unique(row_levels, return_inverse=True)
    for row in np.flatnonzero(pd.Index(targets * len(levels) + lines).duplicated())[:1]:
        raise ValueError(
            f"{rows.place(row)} has the quantile {row_levels[row]} twice; name what tells the two apart with "
            "by=, issued= or model= (--by, --issued, --model)"
        )
    first = np.unique(targets, return_index=True)[1]
    shape = len(first), len(levels), rows.forecasts.shape[1]
    require_memory(f"{shape[0]:,} rows of {shape[1]:,} quantiles", 24 * math.prod(shape))
    forecasts, outcomes, told = np.full(shape, np.nan), np.full(len(first), np.nan), ~np.isnan(rows.outcomes)
    forecasts[targets, lines], outcomes[targets[told]] = rows.forecasts, rows.outcomes[told]
    for row in np.flatnonzero(told & (outcomes[targets] != rows.outcomes))[:1]:
        raise ValueError(
            f"{rows.place(row)} has the outcome {rows.outcomes[row]} for one quantile and "
            f"{outcomes[targets[row]]} for another; correct it, or name the series with by= (--by)"
        )
    keys, stack = rows.keys[first], Stack(rows.index, targets, row_levels)
    found = {"forecasts": forecasts, "outcomes": outcomes, "levels": tuple(levels.tolist())}
    return replace(rows, keys=keys, index=key_index(keys), stack=stack, **found)  # type: ignore[arg-type]


def _from_frame(frame: pd.DataFrame, outcomes: Any, keywords: dict[str, Any], earlier: Earlier) -> Batch:
    values = {key: given for key, given in keywords.items() if key in _KEYS and _holds_values(given, frame)}
    if values:
        frame = frame.assign(**{key: _key_values(key, given, len(frame)) for key, given in values.items()})
    grid = _grid(frame, "the forecasts")
    named = column_names(keywords | {key: key for key in values})
    options, columns, named = applied(grid, named, earlier, DEFAULTS)
    table = forecast_table(grid, _outcome_source(outcomes, grid, frame, earlier), options, columns)
    batch = _from_table(table, named)
    if columns.model is None:
        given = {str(name).strip(): name for name in frame.columns}
        batch.names = [given.get(str(name), name) for name in batch.names or ()]
        # Results keep the frame's index, unless all that it has for keys is a column of dates found unasked.
        times = table.keys.times
        if batch.stack is not None:
            is_whole = len(batch.stack.index) == len(frame)
            batch.stack = replace(batch.stack, index=frame.index) if is_whole else batch.stack
        elif not (times and times.wall is not None and table.keys.shown.shape[1] == 1) or "time" in named:
            batch.index = frame.index
    return batch


def _holds_values(given: Any, frame: pd.DataFrame) -> bool:
    if isinstance(given, list | tuple):
        names = {*map(str, frame.columns), *map(str, frame.index.names), "lead", "hour"}
        return len(given) == len(frame) and not any(str(name) in names for name in given)
    return bool(np.ndim(given)) or isinstance(given, datetime.date | pd.Period)


def _key_values(keyword: str, given: Any, n_rows: int) -> Any:
    if hasattr(given, "dtype") and hasattr(given, "to_arrow"):
        given = _from_polars(given)
    values = pd.Index(given if np.ndim(given) else [given])
    if len(values) != n_rows:
        raise ValueError(f"{keyword} has {len(values):,} labels for {n_rows:,} rows")
    return values.to_numpy(copy=True) if isinstance(values.dtype, np.dtype) else values.array.copy()


def _outcome_source(outcomes: Any, grid: Grid, frame: pd.DataFrame, earlier: Earlier) -> Any:
    """The outcomes as `forecast_table` takes them."""
    if outcomes is None or (isinstance(outcomes, str) and outcomes == earlier.outcome):
        return outcome_column(grid, earlier)
    if isinstance(outcomes, str):
        return find_outcome(grid, outcomes)
    if hasattr(outcomes, "get_columns") and outcomes.shape[1] == 1:  # polars has no index to match.
        outcomes = outcomes.to_series()
    if isinstance(outcomes := as_pandas(outcomes), pd.DataFrame):
        if outcomes.shape[1] > 1:
            return _grid(outcomes, "the outcomes")
        outcomes = outcomes.iloc[:, 0]
    values = _outcome_values(outcomes, len(frame))
    if isinstance(outcomes, pd.Series) and not outcomes.index.equals(frame.index):
        # Labels may differ only if one side has dates and the other plain positions.
        positions, theirs = pd.RangeIndex(len(frame)), _grid(outcomes.to_frame("outcome"), "the outcomes")
        theirs.take_in_index()
        if positions.equals(frame.index) and theirs.from_index and holds_dates(theirs, 1):
            return theirs
        if not (
            positions.equals(outcomes.index) and grid.from_index and holds_dates(grid, grid.from_index[0])
        ):
            raise _other_index("outcomes")
    return pd.Series(values, name=getattr(outcomes, "name", None), copy=False)


def _other_index(what: str) -> ValueError:
    return ValueError(
        f"{what} and forecasts have different indexes; use {what}.reindex(forecasts.index) to match them "
        f"by label, or {what}.to_numpy() to match them by position"
    )


def _from_array(forecasts: Any, outcomes: Any, levels: Any = ()) -> Batch:
    table = to_real_array("forecasts", forecasts).astype(np.float64, copy=False)
    if levels and (table.ndim not in (2, 3) or table.shape[-2] != len(levels)):
        raise ValueError(
            f"quantiles at {len(levels)} level(s) must be shaped (rows, {len(levels)}, experts), "
            f"not {table.shape}"
        )
    if table.ndim not in (1, 2, 3) or not table.size:
        raise ValueError(
            "forecasts need at least one row, with a row for each time and a column for each expert, "
            f"not shape {table.shape}"
        )
    is_single = table.ndim == 1 + bool(levels)
    matrix = table[None] if is_single else table
    if matrix.ndim == 3 and not levels and any(isinstance(each, str) for each in np.ravel(outcomes)[:1]):
        raise ValueError(
            "the outcomes must be the classes' numbers, from 0 and in the order of the probabilities; "
            "with scikit-learn, they are np.searchsorted(model.classes_, y)"
        )
    if matrix.ndim == 3 and not levels and np.shape(outcomes) == matrix.shape[:2] != (len(matrix), 1):
        outcomes = _class_numbers(to_real_array("outcomes", np.asarray(outcomes)).astype(np.float64))
    if isinstance(outcomes := as_pandas(outcomes), pd.DataFrame | pd.Series):
        # Their dates, if they have any, must rise, as the rows of an array are taken to.
        frame = outcomes.to_frame("outcome") if outcomes.ndim == 1 else outcomes
        found = forecast_table(
            _grid(frame, "the outcomes"), None, DEFAULTS, Columns(known=[str(frame.columns[-1])])
        )
        outcomes = found.forecasts.to_numpy()
    return Batch(matrix, _outcome_values(outcomes, len(matrix)), is_single=is_single, levels=levels)


def _class_numbers(flags: FloatArray) -> FloatArray:
    """From a 1 in the column of each row's class."""
    is_valid = np.isin(flags, (0, 1)).all(axis=1) & (flags.sum(axis=1) == 1)
    for row in np.flatnonzero(~is_valid & ~np.isnan(flags).all(axis=1))[:1]:
        raise ValueError(
            f"row {row} (counting from 0): the outcome must have one 1 among 0s, not {flags[row]}"
        )
    return np.where(is_valid, flags.argmax(axis=1), np.nan)


def _with_keys(batch: Batch, keywords: dict[str, Any]) -> Batch:
    """For rows without columns to name, the keywords hold the keys themselves."""
    for keyword in keywords.keys() - {*_KEYS}:
        raise ValueError(f"{keyword}= names columns, so the forecasts must be a DataFrame")
    if not keywords:
        return batch
    values = {key: _key_values(key, given, len(batch)) for key, given in keywords.items()}
    frame = pd.DataFrame(values, copy=False)
    if list(values) == ["time"] and (labels := pd.Index(values["time"], name="time")).dtype.kind in "iM":
        times = None if labels.hasnans else Times.of(labels).unfolded()
        if times:  # They need no reading, which would take most of a live row's time.
            return replace(batch, keys=Keys(frame, times, names={"by": [], "time": ["time"], "issued": []}))
    issued, by, time = (key if key in keywords else None for key in ("issued", "by", "time"))
    columns = Columns(issued, by, known=["the array"])
    keys = forecast_table(_grid(frame, "the keys"), None, ReadOptions(time=time), columns).keys
    return replace(batch, keys=keys)


def _from_named_row(row: Any, outcome: Any, keywords: dict[str, Any], earlier: Earlier) -> Batch:
    cells, label = dict(row.items()), getattr(row, "name", None)
    if isinstance(outcome, str) or any(name in cells for names in earlier.named.values() for name in names):
        index = pd.Index([label]) if isinstance(label, str | datetime.date | pd.Period) else None
        named = {key: each if np.ndim(each) or each in cells else [each] for key, each in keywords.items()}
        frame = pd.DataFrame([cells], index)
        return replace(_from_frame(frame, outcome, named, earlier), is_single=True)
    if earlier.outcome in cells and earlier.outcome not in earlier.experts:
        own = cells.pop(earlier.outcome)
        outcome = own if outcome is None else outcome
    batch = _from_array([None if each is pd.NA else each for each in cells.values()], outcome)
    batch.names = None if list(cells) == list(range(len(cells))) else list(cells)
    is_dated = isinstance(label, datetime.date | pd.Period) or kind_of(str(label)) == "date"
    return _with_keys(batch, {"time": label} | keywords if is_dated else keywords)


def _outcome_values(outcomes: Any, n_rows: int) -> FloatArray:
    if outcomes is None or outcomes is pd.NA:
        return np.full(n_rows, np.nan)
    if isinstance(outcomes, str):
        raise ValueError(f"the outcome {outcomes!r} can name a column only if the forecasts are a DataFrame")
    values = (
        _grid(outcomes.to_frame(), "the outcomes").values(0)
        if isinstance(outcomes, pd.Series)
        else to_real_array("outcomes", outcomes)
    )
    if values.shape not in ((n_rows,), (n_rows, 1)) and (values.ndim or n_rows != 1):
        raise ValueError(f"{n_rows:,} row(s) of forecasts need as many outcomes, not shape {values.shape}")
    return values.astype(np.float64, copy=False).reshape(n_rows)


def _confidences(awake: Any, batch: Batch, given: Any) -> FloatArray:
    awake = pd.Series(awake) if isinstance(awake, Mapping) else awake
    if isinstance(awake, pd.DataFrame | pd.Series) and batch.names:
        labels = awake.columns if awake.ndim == 2 else awake.index
        if set(labels) != set(batch.names):
            odd = next(name for name in [*batch.names, *labels] if (name in labels) != (name in batch.names))
            raise ValueError(f"awake and forecasts must name the same experts, but only one has {odd!r}")
        indexes = given, batch.index, *[pd.RangeIndex(len(batch))] * isinstance(given, pd.DatetimeIndex)
        if awake.ndim == 2 and not any(map(awake.index.equals, indexes)):
            raise _other_index("awake")
        awake = awake[batch.names]
    values = to_real_array("awake", awake).astype(np.float64, copy=False)
    shape = len(batch), batch.forecasts.shape[-1]
    if values.shape not in (shape, shape[1:]):
        raise ValueError(
            f"awake must have the shape {shape}, of rows and experts, or one row's, not {values.shape}"
        )
    values = np.broadcast_to(values, shape)
    for row, expert in np.argwhere(~((values >= 0) & (values <= 1)))[:1]:
        name = batch.names[expert] if batch.names else int(expert)
        raise ValueError(
            f"{batch.place(row)}, expert {name!r}: awake is {values[row, expert]}, but must be from 0 to 1"
        )
    return values
