"""Agents through `play` and through `act` and `update`, against NumPy loops and other PyPI packages."""

import importlib.util
from functools import partial

import numpy as np
import pandas as pd
lazy from poold.learners import AdaHedgeD
lazy from river import base, ensemble, optim
lazy from sktime.forecasting.online_learning import NormalHedgeEnsemble

import numpy_loops
from expert_env import Setting, UnsupportedSetting, agent_names, make_agent, play
from expert_env.core.array_checks import validate_loss_matrix
from expert_env.numerics import fast_exp, kernel
from timing import Comparison, time_best

# K and T. Every agent is timed on `SIZES`, and `MAIN_AGENTS` also on `EXTRA_SIZES`.
SIZES = [(2, 100_000), (10, 100_000), (1998, 1000)]
EXTRA_SIZES = [(47, 20_000), (300, 5000), (100_000, 100)]
MAIN_AGENTS = ["hedge", "adahedge", "flipflop", "normalhedge"]
# A Python loop's time is linear in the rounds, so it is timed on at most this many.
MAX_LOOP_ROUNDS = 5000
N_EXP_REPEATS = 1000


def make_losses(n_experts, horizon):
    return np.random.default_rng(n_experts).random((horizon, n_experts))


def time_numpy_loop(agent_name, losses):
    """Return the baseline's name and its seconds per round. Hedge's loop serves an agent that has none."""
    losses = losses[:MAX_LOOP_ROUNDS]
    has_loop = agent_name in numpy_loops.ALGORITHMS
    run_loop = partial(numpy_loops.compute_regrets, agent_name if has_loop else "hedge", losses)
    if has_loop:  # The comparison is valid only if both compute the same regret.
        np.testing.assert_allclose(run_loop(), play(make_agent(agent_name), losses).regret, atol=1e-3)
    return "NumPy loop" if has_loop else "Hedge's NumPy loop", time_best(run_loop, 3) / len(losses)


def time_play(agent_name, losses):
    """Return the seconds per round."""
    return time_best(partial(play, make_agent(agent_name), losses), 7) / len(losses)


def time_act_and_update(agent_name, losses):
    """Return the seconds per round."""
    agent = make_agent(agent_name)
    losses = losses[:MAX_LOOP_ROUNDS]

    def run_rounds():
        agent.reset(Setting(losses.shape[1], len(losses)))
        for loss in losses:
            agent.act()
            agent.update(loss)

    return time_best(run_rounds) / len(losses)


def compare_agents(n_experts, horizon):
    losses = make_losses(n_experts, horizon)
    for name in agent_names() if (n_experts, horizon) in SIZES else MAIN_AGENTS:
        try:
            seconds = time_play(name, losses)
        except UnsupportedSetting:
            continue
        baseline = time_numpy_loop(name, losses)
        yield Comparison(f"play, {name}, K={n_experts}", seconds, *baseline)
        if name in MAIN_AGENTS:
            seconds = time_act_and_update(name, losses)
            yield Comparison(f"act + update, {name}, K={n_experts}", seconds, *baseline)


def compare_input_formats(n_experts, horizon):
    losses = make_losses(n_experts, horizon)
    inputs = {
        "float32": losses.astype(np.float32),
        "Fortran": np.asfortranarray(losses),
        "DataFrame": pd.DataFrame(losses),
    }
    for format_name, values in inputs.items():
        label = f"play, adahedge, K={n_experts}, {format_name}"
        yield Comparison(label, time_play("adahedge", values), *time_numpy_loop("adahedge", losses))


@kernel
def compute_exponentials(values, out):
    for k in range(values.size):
        out[k] = fast_exp(-values[k])


@kernel
def repeat_exponentials(values, out):
    for _ in range(N_EXP_REPEATS):
        compute_exponentials(values, out)


def repeat_numpy_exponentials(values):
    for _ in range(N_EXP_REPEATS):
        np.exp(values)


def profile_round(n_experts, horizon):
    """Time parts of a round, each against its NumPy equivalent."""
    losses = make_losses(n_experts, horizon)
    seconds = time_best(partial(validate_loss_matrix, losses)) / horizon
    baseline = "min and max", time_best(lambda: (losses.min(), losses.max())) / horizon
    yield Comparison(f"validation and range of the matrix, K={n_experts}", seconds, *baseline)
    seconds = time_best(partial(repeat_exponentials, losses[0], np.empty(n_experts))) / N_EXP_REPEATS
    baseline = "np.exp", time_best(partial(repeat_numpy_exponentials, losses[0])) / N_EXP_REPEATS
    yield Comparison(f"one pass of exp, K={n_experts}", seconds, *baseline)


def run_river(losses):
    class ColumnRegressor(base.Regressor):
        def __init__(self, index):
            self.index = index

        def learn_one(self, x, y):
            pass

        def predict_one(self, x):
            return x[self.index]

    experts = [ColumnRegressor(index) for index in range(losses.shape[1])]
    model = ensemble.EWARegressor(experts, optim.losses.Absolute(), 1.0)
    for loss in losses.tolist():
        model.learn_one(loss, 0.0)


def run_poold(losses):
    learner = AdaHedgeD(list(range(losses.shape[1])), T=len(losses))
    zero_hint = {"fun": lambda weights: 0.0, "grad": lambda weights: 0 * weights}
    for t, loss in enumerate(losses):
        feedback = {"fun": lambda weights, loss=loss: weights @ loss, "grad": lambda weights, loss=loss: loss}
        learner.update_and_play([(t - 1, feedback)] if t else [], zero_hint)


def run_sktime(losses):
    learner = NormalHedgeEnsemble(
        losses.shape[1], loss_func=lambda outcome, forecast: abs(forecast[0] - outcome[0])
    )
    learner.update(losses.T, np.zeros(len(losses)))


def compare_package(package, run_package, agent_name):
    if not importlib.util.find_spec(package):  # None of these packages is a dependency.
        return
    for n_experts, horizon in SIZES:
        losses = make_losses(n_experts, horizon)
        n_rounds = 100 if n_experts > 100 else 1000
        baseline = package, time_best(partial(run_package, losses[:n_rounds]), 2) / n_rounds
        yield Comparison(f"play, {agent_name}, K={n_experts}", time_play(agent_name, losses), *baseline)


def run_comparisons():
    for n_experts, horizon in sorted(SIZES + EXTRA_SIZES):
        yield from compare_agents(n_experts, horizon)
    for n_experts, horizon in SIZES[1:]:
        yield from compare_input_formats(n_experts, horizon)
    yield from profile_round(*SIZES[-1])
    yield from compare_package("river", run_river, "hedge")
    yield from compare_package("poold", run_poold, "adahedge")
    yield from compare_package("sktime", run_sktime, "normalhedge")
