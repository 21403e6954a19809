"""Agents by name. Built-in agents and plug-ins alike come from the entry-point group `expert_env.agents`."""

import importlib.util
from collections.abc import Callable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from expert_env.core.protocols import Agent
from expert_env.validation import make_unknown_name_error


def agent_names() -> list[str]:
    """Return the names that `make_agent` accepts."""
    return sorted(_load_entry_points())


def make_agent(name: str, /, **parameters: object) -> Agent:
    """Construct the registered agent called `name`, as in `make_agent("hedge", eta=0.5)`."""
    return get_agent_class(name)(**parameters)


def get_agent_class(name: str) -> Callable[..., Agent]:
    """Look up an agent by its registered name or its class name, ignoring case."""
    by_name = _load_entry_points()
    by_class_name = {entry_point.attr.lower(): entry_point for entry_point in by_name.values()}
    entry_point = (by_class_name | by_name).get(str(name).lower())
    if entry_point is None:
        raise make_unknown_name_error("agent", name, agent_names())
    if entry_point.module.startswith("agents."):
        require_builtin_agents_package()
    agent_class: Callable[..., Agent] = entry_point.load()
    return agent_class


def require_builtin_agents_package() -> None:
    """Raise `ImportError` if `import agents` would find another module than this project's package."""
    spec = importlib.util.find_spec("agents")
    if spec and spec.origin and not Path(spec.origin).with_name("adahedge.py").exists():
        raise ImportError(
            f"{spec.origin} hides expert-env's package `agents`; rename it, or if it belongs to "
            "another package, such as openai-agents, give each its own virtual environment"
        )


@cache
def _load_entry_points() -> dict[str, EntryPoint]:
    return {entry_point.name.lower(): entry_point for entry_point in entry_points(group="expert_env.agents")}
