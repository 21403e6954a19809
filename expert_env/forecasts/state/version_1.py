"""States of version 1, which were JSON throughout and held the rows of one long run."""

from typing import Any

import numpy as np
import pandas as pd

from expert_env.core.protocols import Setting
from expert_env.files.times import Times
from expert_env.forecasts.config import Config
from expert_env.forecasts.engine.sheet import Sheet
from expert_env.forecasts.inputs.keywords import Earlier
from expert_env.forecasts.state.live_record import Record
from expert_env.forecasts.state.register import Register


def settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Today's settings. An `eta` was per width of the range that the agent was fed, not per unit of loss."""
    agent = stored["agent"]
    eta = agent.get("parameters", {}).get("eta")
    if eta in (None, "inf") or stored["loss_range"] is None:
        return stored
    loss, gradient = (
        ("square", False) if isinstance(stored["loss"], dict) else (stored["loss"], stored["gradient"])
    )
    fed_range = Config(loss=loss, gradient=gradient, loss_range=stored["loss_range"]).fed_range
    eta /= Setting(1, loss_range=fed_range).loss_unit
    return stored | {"agent": agent | {"parameters": agent["parameters"] | {"eta": eta}}}


def rows(stored: dict[str, Any] | None, config: Config) -> tuple[Earlier, Record | None, Sheet | None]:
    """What its columns were, its record, and its rows as one run issues them now."""
    if stored is None:
        return Earlier(), None, None
    forecasts, outcomes = np.array(stored["forecasts"], np.float64), np.array(stored["outcomes"], np.float64)
    awake = None if stored["awake"] is None else np.array(stored["awake"], np.float64)
    names, labels = stored["experts"], _labels(stored["labels"], len(outcomes))
    if (
        forecasts.ndim != 2
        or outcomes.shape != forecasts.shape[:1]
        or len(labels) != len(outcomes)
        or (names is not None and len(set(names)) != forecasts.shape[1])
        or (awake is not None and (awake.shape != forecasts.shape or not ((awake >= 0) & (awake <= 1)).all()))
    ):
        raise ValueError("its tables do not fit together")
    times = Times.of(labels) if stored["labels"] and stored["labels"]["are_times"] else None
    # Rows that shared a time taught each other then, and must go on doing so to give the same weights.
    n_apart = len(labels) if times and not labels.is_unique else 0
    record = Record(config, forecasts.shape[1:], names, n_apart)
    keys = {"clock": times.clock, "wall": times.wall} if times else {}
    sheet = Sheet.of(forecasts, outcomes, record.room.memo.shape[1], awake=awake, **keys)
    sheet.predictions[:] = np.array(stored["predictions"], np.float64).reshape(outcomes.shape)
    replayed = record.restore(sheet)
    sheet.weights[:] = replayed.weights
    if times:
        name = str(labels.name or "time")
        roles = {"by": [], "time": [name], "issued": []}
        record.register = Register(times.kind, roles, pieces=[pd.DataFrame({name: labels})])
    else:
        record.register = Register(pieces=[pd.DataFrame()], index=[labels])
    outcome = None if stored["outcome"] is None else str(stored["outcome"])
    return Earlier(outcome=outcome, experts=[str(name) for name in names or ()]), record, replayed


def _labels(stored: dict[str, Any] | None, n_rows: int) -> pd.Index:
    if stored is None:
        return pd.RangeIndex(n_rows)
    values, name = stored["values"], stored["name"]
    if stored["kind"] == "periods":
        return pd.PeriodIndex.from_ordinals(values, freq=stored["frequency"], name=name)
    if stored["kind"] != "dates":
        return pd.Index(values, name=name)
    return in_zone(
        pd.DatetimeIndex(np.array(values, f"datetime64[{stored['unit']}]"), name=name), stored["zone"]
    )


def in_zone(dates: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    """Dates that were stored in UTC, if they have a zone."""
    if zone is None:
        return dates
    try:
        return dates.tz_localize("UTC").tz_convert(zone)
    except KeyError, ValueError:  # A zone that has no name here. The instants are right in UTC too.
        return dates.tz_localize("UTC")
