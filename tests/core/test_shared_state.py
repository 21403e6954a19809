"""State that games would share is an error, and constants, logs and memoized functions are not."""

import argparse
import collections
import dataclasses
import functools
import itertools
import logging
import math
import threading
import types

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from agents import AdaHedge
from expert_env import benchmark, play
from helpers import PlainHedge

LOSSES = np.random.default_rng(0).random((20, 2))
GLOBAL_TOTAL = np.zeros(2)
GLOBAL_SETTINGS = {"nested": [{"round_count": 0}]}
GLOBAL_LOG = []
GLOBAL_LOCK = threading.Lock()
config = types.ModuleType("config")
config.total = np.zeros(2)
round_count = 0


class ClassArray(PlainHedge):
    total = np.zeros(2)

    def reset(self, setting):
        pass


class InheritsClassArray(ClassArray):
    pass


class NewClassAttribute(PlainHedge):
    def reset(self, setting):
        type(self).total = np.zeros(2)


class GlobalArray(PlainHedge):
    def reset(self, setting):
        self.total = GLOBAL_TOTAL


def increment_round_count():
    global round_count
    round_count += 1


class GlobalInHelper(PlainHedge):
    def update(self, loss):
        increment_round_count()


class NestedGlobal(PlainHedge):
    def update(self, loss):
        GLOBAL_SETTINGS["nested"][0]["round_count"] += 1


class ModuleAttribute(PlainHedge):
    def update(self, loss):
        config.total += loss


class MutableDefault(PlainHedge):
    def update(self, loss, history=[]):  # noqa: B006
        history.append(loss)


class HoldsSharingAgent(PlainHedge):
    def __init__(self):
        super().__init__()
        self.inner = ClassArray()

    def update(self, loss):
        self.inner.update(loss)


def make_closure_agent():
    history = []

    class ClosureAgent(PlainHedge):
        def update(self, loss):
            history.append(loss)
            self.total = sum(history)

    return ClosureAgent()


@pytest.mark.parametrize(
    ("agent", "variable"),
    [
        (ClassArray(), "ClassArray.total"),
        (InheritsClassArray(), "ClassArray.total"),
        (NewClassAttribute(), "NewClassAttribute.total"),
        (GlobalArray(), "GLOBAL_TOTAL"),
        (GlobalInHelper(), "round_count"),
        (NestedGlobal(), "GLOBAL_SETTINGS"),
        (ModuleAttribute(), "config.total"),
        (MutableDefault(), "MutableDefault.update.__defaults__"),
        (HoldsSharingAgent(), "ClassArray.total"),
        (make_closure_agent(), "history"),
    ],
)
def test_shared_agent_state_raises(agent, variable):
    with pytest.raises(RuntimeError, match=f"{variable} changed during the game"):
        play(agent, LOSSES)


@dataclasses.dataclass(slots=True)
class Counter:
    count: int = 0


@pytest.mark.parametrize(
    ("state", "mutate"),
    [
        (argparse.Namespace(count=-1), lambda state: setattr(state, "count", -2)),
        (Counter(), lambda state: setattr(state, "count", 1)),
        (pd.Series([0.0]), lambda state: state.update([1.0])),
        (itertools.cycle([0, 1]), next),
    ],
)
def test_change_inside_any_container_raises(state, mutate):
    class Mutator(PlainHedge):
        def update(self, loss):
            mutate(state)

    with pytest.raises(RuntimeError, match="state changed"):
        play(Mutator(), LOSSES)


def test_shared_adversary_state_raises():
    def respond(t, weights, rng):
        if t > 3:
            increment_round_count()
        return [0, round_count % 2]

    with pytest.raises(RuntimeError, match="round_count changed"):
        play(AdaHedge(), gym.make("ExpertAdvice-v0", adversary=respond, n_experts=2, horizon=9))


def test_benchmark_reports_shared_state_for_every_seed():
    with pytest.warns(RuntimeWarning, match="ClassArray.total changed"):
        results = benchmark({"agent": ClassArray()}, {"game": "HedgeStochastic-v0"}, seeds=3)
    assert results.table["status"].tolist() == ["error"] * 3


@functools.cache
def compute_learning_rate(n_experts):
    return 1 / n_experts


class Config:
    @functools.cached_property
    def scale(self):
        return 1.0


CONFIG = Config()
FACTORIALS = [math.factorial(2000), math.nan]
LOGS = collections.defaultdict(list)
total = []


class UsesSharedObjectsSafely(PlainHedge):
    eta: float
    initial_total = np.zeros(2)
    t = 0

    def reset(self, setting):
        self.total = self.initial_total.copy()
        self.eta = compute_learning_rate(setting.n_experts)

    def update(self, loss):
        with GLOBAL_LOCK:
            GLOBAL_LOG.append(loss)
        logging.getLogger("test").debug("round %d", self.t)
        LOGS["t"].append(self.t)
        total.append(self.total.sum())
        self.t += len(FACTORIALS)
        self.total += CONFIG.scale * loss


def test_constants_logs_and_caches_are_accepted():
    assert play(UsesSharedObjectsSafely(), LOSSES).final_regret == play(PlainHedge(0.5), LOSSES).final_regret
    np.testing.assert_array_equal(GLOBAL_LOG, LOSSES)
