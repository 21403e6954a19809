"""Play the scenarios of the source texts."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.benchmarking.suites import load_scenarios
from expert_env.core.protocols import Agent
from expert_env.core.registry import make_agent
from expert_env.envs.scenarios import Scenario, resolve_scenario
from expert_env.evaluation.episode import compute_regrets, play

type RegretCurves = dict[str, FloatArray]
"""Each agent's regret after each round, shaped (seeds, T)."""

HORIZON = 1000
N_SEEDS = 20
TOLERANCE = 1e-9


def load_scenario(name: str, **overrides: object) -> Scenario:
    scenario = load_scenarios()[name]
    return replace(scenario, keywords=scenario.keywords | overrides)


def compute_regret_curves(agents: Mapping[str, Agent], scenario: Scenario, n_seeds: int = 1) -> RegretCurves:
    game = resolve_scenario(scenario)
    rounds = np.arange(1, game.spec.horizon + 1)
    return {name: compute_regrets(agent, game, range(n_seeds), rounds) for name, agent in agents.items()}


def generate_losses(scenario: Scenario) -> FloatArray:
    """Return the T×K losses of an oblivious scenario for seed 0."""
    return np.asarray(play(make_agent("uniform"), scenario, seed=0, keep_losses=True).losses)


def format_mean_regrets(curves: RegretCurves, agent_names: Iterable[str]) -> str:
    return "means " + ", ".join(f"{name} {curves[name][:, -1].mean():.1f}" for name in agent_names)
