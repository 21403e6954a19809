"""The speed of blending and reading forecasts, against plain NumPy, SciPy and pandas."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linprog
from scipy.stats import norm

from expert_env import Combiner, combine
from expert_env.files.tables import read_forecasts
from timing import Comparison, time_best

# The NumPy loop's time is linear in the rows, so it is timed on at most this many and extrapolated.
MAX_LOOP_ROWS = 20_000
# The numbers of rows and of experts.
SIZES = [(1_000, 10), (100_000, 10), (100_000, 100), (1_000_000, 3), (1_000_000, 10)]


def run_numpy_loop(forecasts, outcomes):
    """Return the predictions of ML-Poly with the gradient trick. Like `combine`, it records the weights."""
    n_rows, n_experts = forecasts.shape
    regret = np.zeros(n_experts)
    variance = np.zeros(n_experts)
    max_square = 1e-300
    predictions = np.empty(n_rows)
    weight_history = np.empty((n_rows, n_experts))
    for t in range(n_rows):
        weights = np.maximum(regret, 0) / (variance + max_square)
        total = weights.sum()
        weight_history[t] = weights = weights / total if total > 0 else np.full(n_experts, 1 / n_experts)
        predictions[t] = prediction = weights @ forecasts[t]
        instant_regret = 2 * (prediction - outcomes[t]) * (prediction - forecasts[t])
        squares = instant_regret * instant_regret
        regret += instant_regret
        variance += squares
        max_square = max(max_square, squares.max())
    return predictions


def time_numpy_loop(forecasts, outcomes):
    n_rows = min(len(outcomes), MAX_LOOP_ROWS)
    seconds = time_best(partial(run_numpy_loop, forecasts[:n_rows], outcomes[:n_rows]), 3)
    return seconds * len(outcomes) / n_rows


def solve_linear_program(forecasts, outcomes):
    """Return the minimum absolute loss of a convex mix, from the primal linear program."""
    n_rows, n_experts = forecasts.shape
    slack_columns = np.vstack([np.hstack([np.eye(n_rows), -np.eye(n_rows)]), np.zeros(2 * n_rows)])
    constraints = np.hstack([np.vstack([forecasts, np.ones(n_experts)]), slack_columns])
    costs = np.append(np.zeros(n_experts), np.ones(2 * n_rows))
    return linprog(costs, A_eq=constraints, b_eq=np.append(outcomes, 1)).fun


def make_data(n_rows, n_experts):
    """Return forecasts and outcomes."""
    rng = np.random.default_rng(0)
    outcomes = 50 + 10 * np.sin(np.arange(n_rows) / 24) + rng.normal(size=n_rows)
    return outcomes[:, None] + rng.normal(size=(n_rows, n_experts)) * np.linspace(1, 3, n_experts), outcomes


def make_frame(forecasts, outcomes):
    index = pd.date_range("2000-01-01", periods=len(outcomes), freq="h", name="time")
    return pd.DataFrame(forecasts, index).add_prefix("model_").assign(load=outcomes)


def compare_arrays(n_rows, n_experts):
    forecasts, outcomes = make_data(n_rows, n_experts)
    baseline = "NumPy loop", time_numpy_loop(forecasts, outcomes)
    for agent in ("mlpoly", "auto"):
        seconds = time_best(partial(combine, forecasts, outcomes, agent=agent), 3)
        yield Comparison(f"combine, {n_rows:,} × {n_experts}, {agent}", seconds, *baseline)


def compare_other_inputs():
    forecasts, outcomes = make_data(1_000_000, 10)
    loop_seconds = time_numpy_loop(forecasts, outcomes)
    frame = make_frame(forecasts, outcomes)
    seconds = time_best(partial(combine, frame, "load"))
    yield Comparison("combine, 1,000,000 × 10, DataFrame", seconds, "NumPy loop", loop_seconds)

    series_ids, time_indices = np.divmod(np.arange(len(frame)), 100)
    panel = frame.reset_index(drop=True).assign(unique_id=series_ids, ds=frame.index[time_indices])
    seconds = time_best(partial(combine, panel, "load"))
    yield Comparison("combine, 10,000 series of 100 × 10", seconds, "NumPy loop", loop_seconds)

    is_asleep = np.random.default_rng(1).random(forecasts.shape) < 0.1
    seconds = time_best(partial(combine, np.where(is_asleep, np.nan, forecasts), outcomes))
    yield Comparison("combine, 1,000,000 × 10, 10% asleep", seconds, "NumPy loop, all awake", loop_seconds)


def compare_quantiles():
    forecasts, outcomes = make_data(10_000, 10)
    levels = np.arange(1, 100) / 100
    quantiles = forecasts[:, None] + np.outer(norm.ppf(levels), np.linspace(1, 3, 10))
    seconds = time_best(partial(combine, quantiles, outcomes, quantiles=levels), 3)
    baseline = "NumPy loop for each level", len(levels) * time_numpy_loop(forecasts, outcomes)
    return Comparison("combine, 10,000 × 99 quantiles × 10", seconds, *baseline)


def compare_best_mix():
    forecasts, outcomes = make_data(400, 400)
    make_blend = partial(combine, forecasts, outcomes, agent="mlpoly", loss="absolute")
    seconds = time_best(lambda: make_blend().yardsticks.best_convex, 2)
    baseline = "scipy.optimize.linprog", time_best(partial(solve_linear_program, forecasts, outcomes), 1)
    return Comparison("best convex mix, absolute loss, 400 × 400", seconds, *baseline)


def compare_online_updates():
    forecasts, outcomes = make_data(MAX_LOOP_ROWS, 10)

    def run_combiner():
        combiner = Combiner()
        for row, outcome in zip(forecasts, outcomes, strict=True):
            combiner.predict(row)
            combiner.update(row, outcome)

    seconds = time_best(run_combiner, 3) / len(outcomes)
    baseline = "NumPy loop's round", time_numpy_loop(forecasts, outcomes) / len(outcomes)
    return Comparison("Combiner.predict and update, 10 experts", seconds, *baseline)


def compare_reading():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "forecasts.csv")
        make_frame(*make_data(100_000, 10)).round(4).to_csv(path)
        seconds = time_best(partial(read_forecasts, path, "load"))
        baseline = "pandas.read_csv", time_best(partial(pd.read_csv, path))
    return Comparison("read_forecasts, 100,000 × 10 with dates", seconds, *baseline)


def run_comparisons():
    data = make_data(100, 3)
    np.testing.assert_allclose(combine(*data, agent="mlpoly").predictions, run_numpy_loop(*data))
    for n_rows, n_experts in SIZES:
        yield from compare_arrays(n_rows, n_experts)
    yield from compare_other_inputs()
    yield compare_quantiles()
    yield compare_best_mix()
    yield compare_online_updates()
    yield compare_reading()
