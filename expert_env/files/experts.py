"""Which columns of a forecast table are experts: every column of numbers that has no other role.

A column that might be a key or a copy of the outcome stops the reading, so a guess never changes a result.
"""

import re

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray
from expert_env.files.grid import Grid, name_key
from expert_env.files.keys import Keys, group_numbers
from expert_env.files.labels import is_named_label, is_whole
from expert_env.files.lookalikes import OUR_NAME
from expert_env.files.times import Times

_LEAD = re.compile(r"(?:.* )?(?:horizon|lead|leadtime|ahead)(?: .*)?|h|fh")
_KEY = re.compile(
    r"(?:.* )?(?:id|key|code|no|nr|nbr|number|index|period|quantile|level)|series|site|store|item|sku|zone"
    r"|station|location|region|fold|window|year|quarter|month|week|weekday|day|hour|minute|step|round"
)
_UNIT = re.compile(r"quarter|month|week|weekday|day|hour|minute|period|step|round|time|t")
_OUTCOME = re.compile(r"y|outcomes?|actuals?|observed|target")
_SPAN = re.compile(r"\d+ ?(?:days?|d|hours?|h|minutes?|min)(?: [\d:.]+)?|\d+:\d\d:\d\d")
_ROWS_SEEN = 2000


def is_counter(grid: Grid, column: int, outcomes: FloatArray) -> bool:
    """Whether both its name and its numbers say that a column counts rows or time."""
    if column in grid.others or not is_named_label(grid, column):
        return False
    values = _top(grid, column)
    if not values.size:
        return False
    if not grid.names[column] or _is_far(values, outcomes, least=1):
        return True
    if name_key(grid.names[column]) == "year" and 1900 <= values.min() == values.max() <= 2100:
        return True
    steps = np.diff(values)
    if len(values) < 3 and name_key(grid.names[column]) == "hour":  # No forecaster has that name.
        return bool(values.max() <= 25)
    is_near = _is_near(grid.numbers[:_ROWS_SEEN, column], outcomes[:_ROWS_SEEN])
    if len(values) < 3 or not is_whole(values):
        is_steady = (steps > 0).all() or (steps < 0).all()
        return bool(steps.size and is_steady and not is_near and (len(values) > 2 or abs(steps[0]) <= 1))
    return _cycles(values) or (abs(steps) == 1).mean() > 0.7 or _counts(values, 2)


def refuse_doubtful(grid: Grid, column: int, outcomes: FloatArray, outcome: str | None, keys: Keys) -> None:
    """Raise if this column of numbers may be something other than forecasts."""
    name, values = grid.names[column], _top(grid, column)
    if OUR_NAME.fullmatch(name) or not values.size:
        return
    if _is_copy(grid.numbers[:, column], outcomes, name, outcome):
        raise grid.error(
            f"{name!r} is the outcome itself, or a copy of it; {grid.leaving_out}, or if it really is "
            f"a forecast, name it in {grid.option('experts')}",
            column=column,
        )
    words = _words(name)
    if words in ("quantile", "output type id"):
        raise grid.error(
            f"{name!r} looks like the levels of quantiles; if so, name it in {grid.option('quantiles')}, and "
            f"if it is a forecast, in {grid.option('experts')}, or {grid.leaving_out}",
            column=column,
        )
    is_suspect = is_named_label(grid, column) and not _is_near(grid.numbers[:, column], outcomes)
    if is_suspect or (
        is_whole(values)
        and is_whole(np.nan_to_num(grid.numbers[:, column]))
        and (_KEY.fullmatch(words) or _LEAD.fullmatch(words) or _acts_as_key(grid, column, outcomes, keys))
    ):
        raise in_doubt(grid, column)


def is_lead(grid: Grid, column: int, outcomes: FloatArray) -> bool:
    """Whether both its name and its numbers say that a column holds how far ahead each row was forecast."""
    if column in grid.others or not _LEAD.fullmatch(_words(grid.names[column])):
        return False
    return is_whole(_top(grid, column)) and not _is_near(grid.numbers[:, column], outcomes)


def steps_ahead(grid: Grid, column: int, outcomes: FloatArray, times: Times | None) -> FloatArray | None:
    """How far ahead each row was forecast, if this column says so as numbers, spans or text such as "D+3"."""
    if column not in grid.others:
        return grid.numbers[:, column] if is_lead(grid, column, outcomes) else None
    if not _LEAD.fullmatch(_words(grid.names[column])):
        return None
    codes, found = pd.factorize(grid.others[column])
    texts = [str(each).strip().lower() for each in found]
    if texts and all(map(_SPAN.fullmatch, texts)):
        gaps = np.diff(np.unique(times.clock)) if times and times.kind.startswith("dates") else np.empty(0)
        if not gaps.size or (times and times.kind.endswith("periods")):
            return None
        spans = pd.to_timedelta([re.sub(r"d\b", "D", text) for text in texts], errors="coerce")
        steps = np.round(1e6 * spans.total_seconds().to_numpy() / np.median(gaps))
    else:
        numbers = [re.fullmatch(r"[^\d-]*(\d{1,9})\D*", text) for text in texts]
        steps = np.array([float(match[1]) if match else np.nan for match in numbers])
        if not all(numbers) or _is_near(np.append(steps, np.nan)[codes], outcomes):
            return None
    return np.append(steps, np.nan)[codes]


def in_doubt(grid: Grid, column: int) -> ValueError:
    name = grid.names[column] or str(column + 1)
    first = ", ".join(f"{value:g}" for value in _top(grid, column)[:3])
    if _LEAD.fullmatch(_words(name)):
        advice = f"say when each row was forecast with {grid.option('issued')}"
    else:
        advice = f"name it in {grid.option('time')} if it is part of the time"
    return grid.error(
        f"{name!r} looks like row numbers or a key ({first}), not forecasts; {advice}, name it in "
        f"{grid.option('by')} if it tells series apart or in {grid.option('experts')} if it is a forecast, "
        f"or {grid.leaving_out}",
        column=column,
    )


def tells_rows_apart(grid: Grid, column: int, keys: Keys) -> bool:
    """Whether rows share their keys, and this column has just enough values to give each its own."""
    if keys.times is None:
        return False
    targets, values = keys.targets(), grid.numbers[:, column]
    most, n_values = int(np.bincount(targets).max()), len(pd.unique(values))
    if most == 1 or not 1 < n_values <= min(2 * most, len(values) / 2):
        return False
    # Forecasts from a few values would often coincide; of several keys, each splits the rows evenly.
    sizes = np.bincount(group_numbers(len(values), targets, values))
    return bool(np.bincount(sizes).max() >= 0.98 * len(sizes) and np.median(sizes) <= most / 2)


def divides_time(grid: Grid, column: int, keys: Keys) -> bool:
    """Whether a column is named for a unit of time, and differs among rows that share their keys."""
    if keys.times is None or not _UNIT.fullmatch(_words(grid.names[column])):
        return False
    targets = keys.targets()
    return bool(group_numbers(len(targets), targets, grid.numbers[:, column]).max() > targets.max())


def _words(name: str) -> str:
    return name_key(re.sub(r"[_.\-]|(?<=[a-z])(?=[A-Z])", " ", name))


def _top(grid: Grid, column: int) -> FloatArray:
    values = grid.numbers[:_ROWS_SEEN, column]
    return values[np.isfinite(values)]


def _acts_as_key(grid: Grid, column: int, outcomes: FloatArray, keys: Keys) -> bool:
    values = _top(grid, column)
    if np.isin(values, (0, 1)).all() and np.isin(outcomes[~np.isnan(outcomes)], (0, 1)).all():
        return False  # Yes-or-no forecasts.
    has_pattern = _counts(values, 2 if column == 0 and not is_whole(grid.numbers[:3, 1:2]) else 5) or _cycles(
        values
    )
    return (
        (has_pattern and not _is_near(grid.numbers[:_ROWS_SEEN, column], outcomes[:_ROWS_SEEN]))
        or (values.min() < values.max() and _is_far(values, outcomes, least=8))
        or tells_rows_apart(grid, column, keys)
    )


def _changes(values: FloatArray) -> FloatArray:
    return values[np.append(True, np.diff(values) != 0)]


def _counts(values: FloatArray, least: int) -> bool:
    """Whether it moves by one fixed step, at least this many times and nearly always."""
    steps = np.diff(_changes(values))
    return len(steps) >= least and (steps == np.median(steps)).mean() > 0.8


def _cycles(values: FloatArray) -> bool:
    """Whether it goes round and round the same values."""
    changes = _changes(values)
    n_values = len(np.unique(changes))
    changes = values if n_values == 2 else changes  # Any two values take turns, once repeats are left out.
    return n_values > 1 and len(changes) >= n_values + 6 and (changes[n_values:] == changes[:-n_values]).all()


def _is_near(values: FloatArray, outcomes: FloatArray) -> bool:
    """Whether it is mostly within a fifth of the outcome, as a forecast of a steady trend would be."""
    return bool(
        2 * (abs(values - outcomes) <= abs(outcomes) / 5).sum() > (~np.isnan(values + outcomes)).sum()
    )


def _is_far(values: FloatArray, outcomes: FloatArray, least: int) -> bool:
    """Whether it stays below half of the smallest outcome, or above twice the largest."""
    known = abs(outcomes[:_ROWS_SEEN][~np.isnan(outcomes[:_ROWS_SEEN])])
    sizes = abs(values)
    return len(known) >= least and bool(sizes.max() < known.min() / 2 or sizes.min() > 2 * known.max() > 0)


def _is_copy(values: FloatArray, outcomes: FloatArray, name: str, outcome: str | None) -> bool:
    """Whether they agree, to single precision, wherever both are filled in; and not by chance."""
    for rows in (slice(20), slice(None)):
        both = ~np.isnan(values[rows] + outcomes[rows])
        if not np.allclose(values[rows][both], outcomes[rows][both], rtol=1e-6, atol=0):
            return False
    is_named = name_key(name) == name_key(outcome or "y") or _OUTCOME.fullmatch(name_key(name))
    return bool(both.any() and is_named) or len(np.unique(outcomes[both])) > 3 or both.sum() >= 50
