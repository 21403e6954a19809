"""Snapshots follow the values that a function references, and compiled code also runs as Python."""

import json
import os
import subprocess
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from numba.core.compiler_lock import global_compiler_lock

from expert_env import CompiledAgent, play
from expert_env.numerics.jit import read_execution_clock, snapshot_function

config = types.ModuleType("config")

REGRET_SCRIPT = """
import contextlib, itertools, json, gymnasium, numpy as np
from expert_env import UnsupportedSetting, agent_names, make_agent, play
def compute_regrets():
    regrets = {}
    for n_experts, seed in itertools.product((2, 5), range(8)):
        env = gymnasium.make("HedgeMixture-v0", n_experts=n_experts, horizon=12)
        losses = play(make_agent("uniform"), env, seed=seed, keep_losses=True).losses
        losses *= np.random.default_rng(seed).random(losses.shape)
        for name in agent_names():
            with contextlib.suppress(UnsupportedSetting):
                regrets[f"{name} {n_experts} {seed}"] = play(make_agent(name), losses, seed=0).final_regret
    return regrets
"""


def test_constant_that_changes_within_a_process_is_recompiled():
    class ConstantWeights(CompiledAgent):
        @staticmethod
        def step(state, experts, loss, weights):
            weights[0] = config.FIRST_WEIGHT
            weights[1] = 1 - config.FIRST_WEIGHT

    for weight in (0.25, 0.75, 0.25):
        config.FIRST_WEIGHT = weight
        assert play(ConstantWeights(), [[1, 0]] * 2).final_regret == 0.5 + weight


def test_snapshot_is_reused_until_a_closure_variable_changes():
    factor = 2.0

    def scale(x):
        return factor * x

    snapshot = snapshot_function(scale)
    assert snapshot_function(scale) is snapshot
    factor = 3.0
    assert snapshot(1.0) == 2.0
    assert snapshot_function(scale)(1.0) == 3.0


def test_builtin_agents_have_the_same_regret_in_python_where_indices_are_checked():
    script = REGRET_SCRIPT + "print(json.dumps(compute_regrets()))"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    python_regrets = json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))
    scope = {}
    exec(REGRET_SCRIPT, scope)
    assert python_regrets == pytest.approx(scope["compute_regrets"](), abs=1e-9)


def test_execution_clock_excludes_compilation_of_calling_thread_only():
    def time_compilation():
        start_time = read_execution_clock()
        with global_compiler_lock:
            time.sleep(0.3)
        return read_execution_clock() - start_time

    start_time = read_execution_clock()
    with ThreadPoolExecutor() as pool:
        assert 0 <= pool.submit(time_compilation).result() < 0.2
    assert read_execution_clock() - start_time >= 0.29
