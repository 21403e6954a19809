"""Blending quantiles or class probabilities with an agent that knows only one list of weights."""

from dataclasses import replace
from typing import Any

import numpy as np

from expert_env.array_types import FloatArray, IntArray
from expert_env.forecasts.engine.method import Method
from expert_env.forecasts.engine.schedule import Schedule
from expert_env.forecasts.engine.sheet import Sheet
from expert_env.forecasts.scoring import Loss


class EachLevel(Method):
    """An agent for each quantile. Their predictions are sorted, and each learns from its own unsorted one."""

    def __init__(self, methods: list[Method]) -> None:
        self._methods, self.n_memos = methods, len(methods)

    def start(self, n_series: int) -> Any:
        return np.stack([method.start(n_series) for method in self._methods], axis=1)

    def issue(self, state: Any, rows: Sheet, t: int) -> None:
        self._each(rows[t : t + 1], lambda method, level, part: method.issue(state[level], part, 0))

    def learn(self, state: Any, rows: Sheet, members: IntArray) -> None:
        places = np.arange(len(members))
        self._each(rows[members], lambda method, level, part: method.learn(state[level], part, places))

    def weights(self, states: Any) -> FloatArray:
        return np.stack([method.weights(states[:, level]) for level, method in enumerate(self._methods)], 1)

    def run(self, states: Any, rows: Sheet, schedule: Schedule) -> None:
        def run(method: Method, level: int, part: Sheet) -> None:
            method.run(own := states[:, level].copy(), part, schedule)
            states[:, level] = own

        self._each(rows, run)

    def _each(self, rows: Sheet, act: Any) -> None:
        for level, method in enumerate(self._methods):
            names = "forecasts", "predictions", "weights"
            part = replace(
                rows, memo=rows.memo[:, [level]], **{n: vars(rows)[n][:, level].copy() for n in names}
            )
            act(method, level, part)
            rows.predictions[:, level], rows.weights[:, level] = part.predictions, part.weights
            rows.memo[:, level] = part.memo[:, 0]
        ordered = np.sort(rows.predictions, axis=1)
        rows.predictions[~np.isnan(rows.predictions)] = ordered[~np.isnan(ordered)]


class AllClasses(Method):
    """One agent for all the classes. `method` takes each expert's loss as its forecast, and as its loss."""

    def __init__(self, method: Method, loss: Loss, gradient: bool) -> None:
        self._method, self._loss, self._gradient, self.n_memos = method, loss, gradient, loss.n_classes

    def start(self, n_series: int) -> Any:
        return self._method.start(n_series)

    def issue(self, state: Any, rows: Sheet, t: int) -> None:
        part = _with_forecasts(rows[t : t + 1], rows.forecasts[t : t + 1, 0])
        self._method.issue(state, part, 0)
        rows.weights[t] = part.weights[0]
        mixed = np.nan_to_num(rows.forecasts[t]) @ part.weights[0]
        rows.predictions[t] = rows.memo[t] = mixed if part.weights.any() else np.nan

    def learn(self, state: Any, rows: Sheet, members: IntArray) -> None:
        known = rows[members]
        if self._gradient:
            losses = np.einsum(
                "tc,tck->tk", self._loss.class_slopes(known.memo, known.outcomes), known.forecasts
            )
        else:
            losses = self._loss.values(known.forecasts, known.outcomes)
        self._method.learn(state, _with_forecasts(known, losses), np.arange(len(members)))

    def weights(self, states: Any) -> FloatArray:
        return np.repeat(self._method.weights(states)[:, None], self.n_memos, axis=1)


def _with_forecasts(rows: Sheet, forecasts: FloatArray) -> Sheet:
    return Sheet.of(forecasts, rows.outcomes, 1, awake=rows.awake)
