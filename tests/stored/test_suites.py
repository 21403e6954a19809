"""Released suites generate the same losses, and the built-in agents have the same regret on them.

`suites.json` and `6494aad/suites.json` were written by released code. Never regenerate them.
"""

import hashlib
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import expert_env

STORED_DIRECTORY = Path(__file__).parent
VERSION_1_SUITES = json.loads((STORED_DIRECTORY / "suites.json").read_text())
SUITES = VERSION_1_SUITES | json.loads((STORED_DIRECTORY / "6494aad" / "suites.json").read_text())
SCENARIOS = [(suite_name, name) for suite_name, scenarios in SUITES.items() for name in scenarios]


def make_environment(suite_name, scenario_name):
    scenario = expert_env.suite(suite_name)[scenario_name]
    return gym.make(scenario.env, **scenario.keywords)


def compute_loss_digest(env, seed):
    """Return a digest of the first 1000 loss vectors of `env` under a constant, non-uniform action."""
    action = np.linspace(0, 1, env.action_space.shape[0] + 1)[1:]
    env.reset(seed=seed)
    losses = np.array([env.step(action)[4]["loss"] for _ in range(1000)], "<f8")
    return hashlib.sha256(losses.tobytes()).hexdigest()[:16]


@pytest.mark.parametrize("suite_name", SUITES)
def test_suite_lists_the_stored_scenarios(suite_name):
    assert list(expert_env.suite(suite_name)) == list(SUITES[suite_name])


@pytest.mark.parametrize(("suite_name", "scenario_name"), SCENARIOS)
def test_seed_generates_the_stored_losses_and_agent_seed(suite_name, scenario_name):
    env = make_environment(suite_name, scenario_name)
    expected = SUITES[suite_name][scenario_name]
    for seed, digest in expected["losses"].items():
        assert compute_loss_digest(env, int(seed)) == digest
        assert env.unwrapped.setting.seed == expected["agent_seed"][seed]


@pytest.mark.parametrize("suite_name", VERSION_1_SUITES)
def test_agents_have_the_stored_regret_on_version_1_suites(suite_name):
    expected = {
        (agent_name, scenario_name): regret
        for scenario_name, scenario in SUITES[suite_name].items()
        for agent_name, regret in scenario["regret"].items()
    }
    agents = {agent_name: agent_name for agent_name, _ in expected}
    table = expert_env.benchmark(agents, suite_name, seeds=[0, 1]).table
    actual = table[table["seed"] == 1].set_index(["agent", "scenario"])["final_regret"].dropna()
    assert actual.to_dict() == pytest.approx(expected, abs=1e-6)


def test_agents_have_the_stored_regret_on_standard_v2():
    scenarios = SUITES["standard-v2"]
    agents = {name: name for scenario in scenarios.values() for name in scenario["final_regret"]}
    assert len(agents) == 25
    table = expert_env.benchmark(agents, "standard-v2", seeds=[0, 1], worst_case_seconds=None).table
    for column in ("final_regret", "expected_regret"):
        expected = {
            (agent_name, scenario_name, int(seed)): regret
            for scenario_name, scenario in scenarios.items()
            for agent_name, regret_by_seed in scenario[column].items()
            for seed, regret in regret_by_seed.items()
        }
        actual = table.set_index(["agent", "scenario", "seed"])[column].dropna()
        assert actual.to_dict() == pytest.approx(expected, abs=1e-6), column
