"""The rule "auto" as a method of the engine."""

import copy
import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from expert_env.array_types import FloatArray, IntArray
from expert_env.forecasts.auto.issuing import issue
from expert_env.forecasts.auto.learning import add_row, clear_round, end_round
from expert_env.forecasts.auto.tallies import (
    ISSUED,
    MOST_MIXED,
    N_NOTES,
    WORK,
    fresh_state,
    learner_in,
    viewed,
)
from expert_env.forecasts.engine.method import Method
from expert_env.forecasts.engine.schedule import Schedule
from expert_env.forecasts.engine.sheet import Sheet
from expert_env.forecasts.scoring import BRIER, LOG, OWN, Loss
from expert_env.memory import require_memory
from expert_env.numerics import assign, get_row, kernel
from expert_env.numerics.jit import BLOCK, INTEGER, MATRIX, VECTOR, compile_entry_point

# From this many forecasts on, several series are shared among threads. No number depends on that.
MANY_FORECASTS, MOST_THREADS = 500_000, 4


class Auto(Method):
    def __init__(self, loss: Loss, poly: Any, prior: FloatArray) -> None:
        """`poly` is an ML-Poly agent that has been reset."""
        self._loss, self._poly, n = loss, poly, len(prior)
        self._shape = loss.n_levels, n
        self.n_memos = loss.n_levels * N_NOTES
        self._work, self._products = (
            WORK.allocate_buffers(1, n)[0].copy(),
            np.zeros((n * (n <= MOST_MIXED), n)),
        )
        work = viewed(WORK, self._work, n)
        work.kind, work.are_classes, work.is_bounded = (
            loss.kind,
            loss.n_classes > 0,
            loss.kind in (LOG, BRIER),
        )
        taus = np.array(loss.quantiles or [loss.level] * loss.n_levels)
        self._fresh, self._ends = fresh_state(work, taus, prior / prior.sum(), poly.compiled_state.buffer)

    def start(self, n_series: int) -> FloatArray:
        require_memory(f"{n_series:,} series", 3 * n_series * self._fresh.nbytes)
        return np.tile(self._fresh, (n_series, 1))

    def issue(self, state: FloatArray, rows: Sheet, t: int) -> None:
        self._follow(
            state[None], rows, _NO_SLOPES, _NONE, _NONE, _ZERO, _ONE_TURN, np.array([t]), _ZERO, _ZERO
        )

    def learn(self, state: FloatArray, rows: Sheet, members: IntArray) -> None:
        slopes = _NO_SLOPES
        if self._loss.kind == OWN:
            known = rows.memo[members, ISSUED], rows.outcomes[members], rows.forecasts[members]
            slopes = self._loss.tangents(*known)
        bounds = np.array([0, len(members)])
        self._follow(state[None], rows, slopes, members, bounds, _ZERO, _NO_TURN, _NONE, _NONE, _ONE)

    def run(self, states: FloatArray, rows: Sheet, schedule: Schedule) -> None:
        if self._loss.kind == OWN:
            return super().run(states, rows, schedule)
        n_threads = min(len(states), os.cpu_count() or 1, MOST_THREADS)
        if n_threads < 2 or rows.forecasts.size < MANY_FORECASTS:
            return self._follow(states, rows, _NO_SLOPES, *vars(schedule).values())

        def follow(first: int, stop: int) -> None:
            own = copy.copy(self)
            own._work, own._products = self._work.copy(), self._products.copy()
            part = {name: vars(schedule)[name][first:] for name in ("rounds", "starts", "last")}
            own._follow(states[first:stop], rows, _NO_SLOPES, *(vars(schedule) | part).values())

        self.weights(states[:1])  # So that the threads find the code compiled.
        edges = np.linspace(0, len(states), n_threads + 1).astype(int)
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(follow, edges[:-1], edges[1:]))

    def weights(self, states: FloatArray) -> FloatArray:
        """Those of a row in which the experts agree, so that nothing tilts them."""
        n_series, shape = len(states), self._shape[not self._loss.is_vector :]
        rows = Sheet.of(np.zeros((n_series, *shape)), np.zeros(n_series), self.n_memos)
        turns, zeros = np.arange(n_series + 1), np.zeros(n_series, np.int64)
        self._follow(states, rows, _NO_SLOPES, _NONE, _NONE, zeros, turns, turns, zeros, zeros)
        return rows.weights

    def _follow(self, states: FloatArray, rows: Sheet, slopes: FloatArray, *schedule: IntArray) -> None:
        n_levels, n = self._shape
        _compiled_run()(
            *(
                self._poly.compiled_state.step_address,
                self._fresh,
                *self._ends,
                self._work,
                self._products,
                states,
            ),
            *(rows.forecasts.reshape(-1, n_levels, n), rows.awake, rows.outcomes, slopes),
            *(rows.memo.reshape(-1, n_levels, N_NOTES), rows.predictions.reshape(-1, n_levels)),
            *(rows.weights.reshape(-1, n_levels, n), *schedule),
        )


_NO_SLOPES = np.empty(0)
_NONE, _ZERO, _ONE, _NO_TURN, _ONE_TURN = (
    np.array(each, np.int64) for each in ([], [0], [1], [0, 0], [0, 1])
)


@kernel
def _run(
    poly_rule: Any,
    fresh: FloatArray,
    totals_end: int,
    lines_end: int,
    levels_end: int,
    work: FloatArray,
    products: FloatArray,
    states: FloatArray,
    forecasts: FloatArray,
    awake: FloatArray,
    outcomes: FloatArray,
    slopes: FloatArray,
    notes: FloatArray,
    predictions: FloatArray,
    played: FloatArray,
    order: IntArray,
    bounds: IntArray,
    rounds: IntArray,
    starts: IntArray,
    issues: IntArray,
    due: IntArray,
    last: IntArray,
) -> None:
    """`Method.run`. For a user's loss, `slopes` has an entry for each of `order`."""
    n, flat_products = forecasts.shape[2], products.reshape(products.size)
    n_awake = n if len(awake) else 0
    for series in range(len(states)):
        state, at, stop = states[series], rounds[series], starts[series + 1]
        learner = learner_in(state, (totals_end, lines_end, levels_end), work, n)
        flat = state[totals_end:lines_end], flat_products
        for turn in range(starts[series], stop + 1):
            while at < (due[turn] if turn < stop else last[series]):
                for member in range(bounds[at], bounds[at + 1]):
                    t, slope = order[member], slopes[member] if len(slopes) else 0.0
                    if math.isnan(outcomes[t]):
                        continue
                    sure = get_row(awake, t, n_awake) if n_awake else work[:0]
                    if not add_row(learner, products, forecasts[t], sure, outcomes[t], notes[t], slope):
                        assign(state, fresh)
                        clear_round(learner[1], flat_products)
                if learner[1].n_added:
                    end_round(learner, flat, poly_rule, state[levels_end:])
                    clear_round(learner[1], flat_products)
                at += 1
            if turn < stop:
                t = issues[turn]
                sure = get_row(awake, t, n_awake) if n_awake else work[:0]
                issue(learner, forecasts[t], sure, notes[t], predictions[t], played[t])


@cache
def _compiled_run() -> Any:
    own = INTEGER, VECTOR, INTEGER, INTEGER, INTEGER, VECTOR, MATRIX, MATRIX
    return compile_entry_point(
        _run, (*own, BLOCK, MATRIX, VECTOR, VECTOR, BLOCK, MATRIX, BLOCK, *[INTEGER[::1]] * 7)
    )
