"""Blending forecasts live, a row or a table at a time."""

import copy
import math
import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from expert_env.array_types import FloatArray
from expert_env.atomic_io import acquire_lock
from expert_env.files.forecast_table import ForecastTable
from expert_env.files.options import ReadOptions
from expert_env.forecasts.config import Config
from expert_env.forecasts.hindsight.blend import Blend, by_expert
from expert_env.forecasts.inputs.batch import Batch, as_batch, read_batch, refuse_renamed_outcome
from expert_env.forecasts.inputs.keywords import Earlier, column_names
from expert_env.forecasts.inputs.stacks import shown_predictions
from expert_env.forecasts.scoring import BRIER, LOG
from expert_env.forecasts.state import storage
from expert_env.forecasts.state.live_record import Record

_NUMBERS = (float, int, np.floating, np.integer)
SECONDS_TO_WAIT = 60


class Combiner:
    """`combine` for daily use: it keeps a record of what was issued, and can be saved and loaded.

    It takes the keywords of `combine`. `update` records rows and returns their predictions; a later `update`
    with the same keys brings their outcomes. Nothing changes a prediction whose outcome is known, and a call
    that is refused changes nothing.

    >>> live = Combiner("mlpoly")
    >>> live.update({"gam": 101.0, "ar": 97.0}, time="2025-01-01")
    99.0
    >>> live.update({"gam": 101.0, "ar": 97.0}, 100.0, time="2025-01-01")
    99.0
    >>> live.predict({"gam": 104.0, "ar": 99.0})
    104.0
    """

    def __init__(
        self,
        agent: Any = "auto",
        loss: Any = None,
        *,
        experts: Sequence[Hashable] | None = None,
        time: str | Sequence[str] | None = None,
        issued: str | None = None,
        by: str | Sequence[str] | None = None,
        model: str | None = None,
        value: str | None = None,
        quantiles: Any = None,
        level: float | None = None,
        gradient: Any = True,
        prior: Any = None,
        block: int | str = 1,
        delay: int = 0,
        horizon: int | None = None,
        loss_range: tuple[float, float] | None = None,
        seed: int = 0,
    ) -> None:
        keywords = {
            "experts": experts,
            "time": time,
            "issued": issued,
            "by": by,
            "model": model,
            "value": value,
            "quantiles": quantiles,
        }
        self._earlier = Earlier(column_names(keywords))
        learning = agent, loss, level, gradient, prior, block, delay, horizon, loss_range, seed
        self.config = Config(*learning, has_quantiles="quantiles" in self._earlier.named)
        self._record: Record | None = None
        self._stamps: dict[Path, bytes | None] = {}

    @property
    def experts(self) -> list[Hashable] | None:
        """The experts' names, if they have any."""
        return list(self._record.names) if self._record and self._record.names else None

    @property
    def n_rows(self) -> int:
        return self._record.n_rows if self._record else 0

    @property
    def notes(self) -> list[str]:
        """What the last table did to the record: rows that were new, experts that were absent, and so on."""
        return list(self._record.notes) if self._record else []

    @property
    def next_weights(self) -> Any:
        """The weights of the next row, if every expert is awake. With `by`, a row for each series."""
        record = self._started()
        return by_expert(record, record.learners.next_weights(record.rows), bool(record.names))

    def predict(self, forecasts: Any, *, awake: Any = None, **keywords: Any) -> Any:
        """The blend of one row (a float) or of a table's rows. It records nothing.

        Rows without a time are taken to come next. `keywords` are those of `update`.
        """
        if (
            awake is None
            and not keywords
            and (found := self._quickly(forecasts, math.nan, False)) is not None
        ):
            return found
        batch = self._batch(forecasts, None, awake, keywords)
        batch = replace(batch, outcomes=np.full(len(batch), np.nan))
        return _shaped_like(batch, *self._record_for(batch).take(batch, keep=False))

    def update(self, forecasts: Any, outcome: Any = ..., *, awake: Any = None, **keywords: Any) -> Any:
        """Record one row or a table, and return the predictions that stand for it.

        `outcome` is as in `combine`; None or NaN is not known yet. Rows with the keys of earlier ones are
        not learned twice, and may bring outcomes. Rows without a time are always new.

        `keywords` name columns, as in `combine`, and are remembered. For an array or one row, `time`,
        `issued` and `by` hold the values themselves.
        """
        if awake is None and not keywords and (found := self._quickly(forecasts, outcome, True)) is not None:
            return found
        batch = self._batch(forecasts, None if outcome is ... else outcome, awake, keywords)
        if outcome is ... and batch.index is None and not (batch.keys and batch.keys.times):
            raise ValueError("give the outcome; NaN if it will never come, or time= to bring it later")
        is_sought = outcome is ... or outcome is None or isinstance(outcome, str)
        is_in_row = isinstance(forecasts, Mapping | pd.Series) and self._earlier.outcome in forecasts
        if is_sought and not (batch.settled.outcome or is_in_row or isinstance(forecasts, ForecastTable)):
            refuse_renamed_outcome(batch, self._earlier, "outcome=", "experts=")
        is_lone = isinstance(outcome, _NUMBERS) and pd.RangeIndex(1).equals(batch.index)
        predictions = self.record_batch(replace(batch, is_single=True) if is_lone else batch)
        return _shaped_like(batch, self._started(), predictions)

    def result(self, oldest_first: bool = True) -> Blend:
        """Every row so far, with the prediction and the weights that were issued for it.

        Rows come as they were recorded, except that `oldest_first` sorts a single series by time.
        """
        return Blend.of(self._started(), self._earlier, oldest_first)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the settings and the record to a file, atomically.

        Without `overwrite`, it refuses to replace a state that another has saved since this Combiner loaded
        it, or another Combiner's state with predictions that this one lacks.
        """
        saved, place = storage.Saved(self.config, self._earlier, self._record), Path(path).resolve()
        if place not in self._stamps:
            if not overwrite and storage.would_lose(path, self._record):
                raise ValueError(
                    f"{path} holds predictions that this Combiner lacks; go on from it with Combiner.load, "
                    "or give overwrite=True to replace it"
                )
            storage.write(path, saved)
            self._stamps[place] = storage.stamp(path)
            return
        with acquire_lock(path, f"{path} is in use by another command; try again later", SECONDS_TO_WAIT):
            if not overwrite and storage.stamp(path) not in (None, self._stamps[place]):
                raise ValueError(
                    f"{path} has changed since it was loaded; load it again, and repeat the update"
                )
            storage.write(path, saved)
            self._stamps[place] = storage.stamp(path)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, agent: Any = None, loss: Any = None, gradient: Any = None
    ) -> Self:
        """Open a saved state. An agent, loss or gradient of your own is not in the file: pass it again."""
        saved, stamp = storage.read(path, {"agent": agent, "loss": loss, "gradient": gradient})
        combiner = cls()
        combiner.config, combiner._earlier, combiner._record = saved.config, saved.earlier, saved.record
        combiner._stamps[Path(path).resolve()] = stamp
        return combiner

    def _started(self) -> Record:
        if self._record is None:
            raise ValueError("the Combiner has seen no rows yet; call update first")
        return self._record

    def _record_for(self, batch: Batch) -> Record:
        return self._record or Record.like(batch, self.config)

    def _batch(self, forecasts: Any, outcome: Any, awake: Any, keywords: dict[str, Any]) -> Batch:
        """An array of two axes is one row of classes, if there are classes or it has just one outcome."""
        loss = self.config.loss
        is_first = self._record is None and loss.kind in (LOG, BRIER) and isinstance(outcome, _NUMBERS)
        is_array = (loss.n_classes or is_first) and isinstance(forecasts, np.ndarray | list)
        if is_array and np.ndim(forecasts) == 2 and len(forecasts) > 1:
            outcomes = None if outcome is None else [outcome]
            return replace(as_batch([forecasts], outcomes, awake, keywords, self._earlier), is_single=True)
        return as_batch(forecasts, outcome, awake, keywords, self._earlier)

    def read_batch(
        self, path: Path, outcome: str | None, options: ReadOptions, keywords: dict[str, Any]
    ) -> Batch:
        """Read a file for `record_batch`, with the column names and the formats of earlier updates."""
        return read_batch(path, outcome, options, keywords, self._earlier)

    def record_batch(self, batch: Batch) -> FloatArray:
        """Record rows that are already parsed, as `update` does, and return their predictions."""
        self._record, predictions = self._record_for(batch).take(batch)
        self.config, earlier, now = self._record.config, self._earlier, batch.settled
        experts = [str(name) for name in self._record.names or ()]
        aside = [name for name in dict.fromkeys([*earlier.aside, *now.aside]) if name not in experts]
        outcome, spelling = now.outcome or earlier.outcome, earlier.spelling | now.spelling
        self._earlier = Earlier(earlier.named | now.named, outcome, experts, aside, spelling)
        return predictions

    def _quickly(self, forecasts: Any, outcome: Any, keep: bool) -> float | None:
        """`Record.try_row` for plain numbers. All else, and anything wrong, is left to `as_batch`."""
        record = self._record
        if record is None or record.register.has_keys or record.n_rows >= (self.config.horizon or math.inf):
            return None
        if self.config.loss.is_vector:
            return None
        if type(forecasts) is pd.Series and forecasts.index.tolist() == record.names:
            forecasts = forecasts.values
        elif type(forecasts) is dict and list(forecasts) == record.names:
            forecasts = list(forecasts.values())
        if type(forecasts) is list and all(isinstance(each, _NUMBERS) for each in forecasts):
            forecasts = np.array(forecasts)
        is_plain = type(forecasts) is np.ndarray and forecasts.dtype.kind in "fiu"
        if is_plain and forecasts.shape == (record.n_experts,) and isinstance(outcome, _NUMBERS):
            return record.try_row(forecasts, float(outcome), keep)
        return None

    def __copy__(self) -> Self:
        return copy.deepcopy(self)  # A shallow copy would go on writing to the same rows.


def _shaped_like(batch: Batch, record: Record, predictions: FloatArray) -> Any:
    if batch.is_single:
        return predictions.item() if predictions.ndim == 1 else predictions[0]
    return shown_predictions(predictions, batch.index, record.config.loss.quantiles, batch.stack)
