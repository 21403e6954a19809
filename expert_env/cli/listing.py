"""The `list` command."""

import inspect
from collections.abc import Callable

lazy import pandas as pd

from expert_env.cli.console import print_table
from expert_env.envs.registration import ENVIRONMENTS, OPPONENT_ID, get_adversary_factory
lazy from expert_env.benchmarking.suites import load_suites
lazy from expert_env.core.registry import agent_names, get_agent_class


def list_components() -> None:
    """List the environments, suites and agents."""
    rows = [
        (env_id, info.summary, _format_parameters(get_adversary_factory(env_id)))
        for env_id, info in ENVIRONMENTS.items()
    ]
    rows.append((OPPONENT_ID, "You choose the losses, against an agent", "learner, n_experts"))
    print_table(pd.DataFrame(rows, columns=["id", "game", "keywords, besides horizon"]), "Environments")

    for suite_name, scenarios in load_suites().items():
        rows = [(name, scenario.env, scenario.question) for name, scenario in scenarios.items()]
        print_table(
            pd.DataFrame(rows, columns=["scenario", "environment", "question"]), f"Suite {suite_name}"
        )

    rows = []
    for name in agent_names():
        agent_class = get_agent_class(name)
        summary = (agent_class.__doc__ or "").strip().partition("\n")[0]
        rows.append((name, summary, _format_parameters(agent_class)))
    print_table(pd.DataFrame(rows, columns=["name", "rule", "parameters"]), "Agents")


def _format_parameters(factory: Callable[..., object]) -> str:
    return ", ".join(inspect.signature(factory).parameters)
