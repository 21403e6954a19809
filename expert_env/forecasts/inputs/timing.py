"""What a table shows about the outcomes that were unknown when its rows were forecast."""

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray
from expert_env.files.grid import name_key
from expert_env.files.times import DAY
from expert_env.forecasts.engine.schedule import calendar
from expert_env.forecasts.engine.sheet import Sheet
from expert_env.forecasts.inputs.batch import Batch


def known_at_issue(batch: Batch, stored: Sheet | None = None) -> FloatArray | None:
    """The latest clock whose outcome each row may use. None if that is always its time of issue."""
    keys = batch.keys
    if not (keys and keys.times) or keys.issued is None:
        return None
    times, known = keys.times, keys.issued
    stored = stored if stored is not None and len(stored.issued) else None

    # A date's outcome is not known at any hour of that date. A cutoff is itself the last time that is known.
    is_exact = times.kind.endswith("periods") or "cutoff" in map(name_key, keys.names["issued"])
    if times.wall is not None and not is_exact and not (times.wall % DAY).any():
        has_hours = keys.is_issued_by_the_hour
        if stored is not None:
            has_hours = has_hours or (times.kind == "dates" and bool((stored.issued % DAY).any()))
            has_hours = has_hours and not (stored.wall % DAY).any()
        known = known - DAY * has_hours

    # An outcome that an issue still forecasts is unknown to all of that issue, in every series.
    sources = [(batch.forecasts, times.clock, keys.issued)]
    sources += [] if stored is None else [(stored.forecasts, stored.clock, stored.issued)]
    for forecasts, clock, issued in sources:
        rows = np.flatnonzero(clock <= issued)
        rows = rows[~np.isnan(forecasts[rows]).all(axis=tuple(range(1, forecasts.ndim)))]
        if rows.size:
            first = pd.Series(clock[rows]).groupby(issued[rows]).min().reindex(keys.issued).to_numpy()
            known = np.fmin(known, np.nextafter(first, -np.inf))
    return known if (known < keys.issued).any() else None


def steps_into_block(rows: Sheet, stored: Sheet, block: int | str) -> FloatArray:
    """For each of the `rows`, how many times of its block come before its own."""
    if block == 1 or (isinstance(block, str) and not len(rows.wall)):
        return np.zeros(len(rows))
    n_rows = len(stored) + len(rows)
    series, clock, wall = (
        np.append(vars(stored)[key], vars(rows)[key]) for key in ("series", "clock", "wall")
    )
    groups = calendar(wall, block) if isinstance(block, str) else series
    order = pd.Series(clock if len(clock) == n_rows else np.arange(n_rows))
    ranks = order.groupby(groups if len(groups) == n_rows else np.zeros(n_rows)).rank(method="dense")
    steps = ranks.to_numpy()[len(stored) :] - 1
    return steps if isinstance(block, str) else steps % block
