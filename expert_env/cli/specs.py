"""Parse the command-line specs of agents and environments: `name:key=value,other=1,2,3`."""

import ast
import inspect
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from expert_env.benchmarking.grids import grid, list_env_keywords
from expert_env.benchmarking.suites import load_scenarios
from expert_env.cli.agent_files import import_agent_file
from expert_env.core.protocols import Agent, validate_agent
from expert_env.core.registry import get_agent_class, require_builtin_agents_package
from expert_env.envs.registration import OPPONENT_ID
from expert_env.envs.scenarios import Scenario, validate_env_id
from expert_env.validation import make_unknown_name_error
lazy from agents.rl import PolicyAgent, Training
lazy from agents.rl.config import resolve_algorithm
lazy from agents.rl.training import DEFAULT_ENV

type ParameterGrid = dict[str, list[object]]

# Listed here because importing `agents.rl` requires the rl extra, and loads PyTorch.
_RL_ALGORITHMS = ("ppo", "a2c", "sac", "td3", "dqn")
_CONSTANTS = frozendict(true=True, false=False, inf=math.inf, infinity=math.inf)
_MODEL_PARAMETER_EXAMPLES = frozendict(normalize="statistics.pkl", padding="reset")


def parse_parameters(text: str) -> ParameterGrid:
    """Return the values that `text` lists for each key. Commas inside brackets belong to one value."""
    parameters: ParameterGrid = {}
    key = ""
    item = ""
    for token in text.split(",") if text else ():
        item += token
        if sum(map(item.count, "[(")) > sum(map(item.count, "])")):
            item += ","
            continue
        name, equals_sign, value = map(str.strip, item.rpartition("="))
        if equals_sign:
            key = name
        if not key or not value:
            raise ValueError(f"parameters must be comma-separated key=value pairs, got {text!r}")
        parameters.setdefault(key, []).append(_parse_value(value))
        item = ""
    if item:
        raise ValueError(f"unclosed bracket in {text!r}")
    return parameters


def _parse_value(text: str) -> object:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text


def get_single_item[T](items: Mapping[str, T], spec: str) -> tuple[str, T]:
    if len(items) > 1:
        raise ValueError(f"{spec!r} is a grid of {len(items)}; this command takes one")
    return next(iter(items.items()))


def parse_scenarios(spec: str, **overrides: list[object]) -> dict[str, Scenario]:
    """Return the scenarios that `spec` describes, by name. `overrides` replace its parameters."""
    name, _, text = spec.removeprefix("expert_env:").partition(":")
    if name not in load_scenarios():
        name = _validate_learner_env_id(name)
    return grid(name, **parse_parameters(text) | overrides)


def _validate_learner_env_id(env_id: str) -> str:
    env_id = validate_env_id(env_id)
    if env_id == OPPONENT_ID:
        raise ValueError(f"in {env_id} the policy chooses the losses, so no command can use it")
    return env_id


def parse_agent(spec: str) -> tuple[str, Agent]:
    """Return the name and the agent of a `spec` that describes exactly one."""
    name, agent = get_single_item(parse_agents(spec), spec)
    return name, agent  # type: ignore[return-value]


def parse_agents(spec: str, training_seed_count: int | None = None) -> Mapping[str, Agent | Training]:
    """Return the agents that `spec` describes, by name. An RL algorithm requires `training_seed_count`."""
    if match := re.fullmatch(r"(.+\.zip)(?::(.*))?", spec, re.IGNORECASE):
        return {Path(match[1]).stem: _load_model(match[1], parse_parameters(match[2] or ""))}
    if match := re.fullmatch(r"(.+\.py)(?::([^:]*))?(?::(.*))?", spec):
        return _load_custom_agents(Path(match[1]), match[2], parse_parameters(match[3] or ""))
    name, _, text = spec.partition(":")
    if name.lower() not in _RL_ALGORITHMS:
        return grid(get_agent_class(name), **parse_parameters(text))
    if training_seed_count is None:
        raise ValueError(f"train a model first, with 'expert-env train --algo {name}', and pass its .zip")
    return grid(_make_training_factory(name.lower(), training_seed_count), **parse_parameters(text))


def _make_training_factory(algorithm: str, seed_count: int) -> Callable[..., Training]:
    require_builtin_agents_package()

    def make_training(**keywords: object) -> Training:
        env_id = _validate_learner_env_id(str(keywords.get("env", DEFAULT_ENV)))
        valid_names = {"env", *inspect.getfullargspec(Training).kwonlyargs, *list_env_keywords(env_id)}
        valid_names.update(resolve_algorithm(algorithm).hyperparameter_names)
        for name in keywords:
            if name not in valid_names:
                category = f"{algorithm.upper()} or {env_id} parameter"
                raise make_unknown_name_error(category, name, sorted(valid_names))
        return Training(algorithm, **{"seeds": seed_count} | keywords)  # type: ignore[arg-type]

    make_training.__name__ = algorithm.upper()  # `grid` names its results after the factory.
    return make_training


def _load_model(path: str, parameters: ParameterGrid) -> PolicyAgent:
    examples = {key: f"{path}:{key}={value}" for key, value in _MODEL_PARAMETER_EXAMPLES.items()}
    for key, values in parameters.items():
        if key not in examples:
            raise make_unknown_name_error("parameter of a saved model", key, examples)
        if len(values) > 1 or not (isinstance(values[0], str) or values[0] is False):
            raise ValueError(f"{key} takes one value, as in {examples[key]}")
    require_builtin_agents_package()
    try:
        return PolicyAgent.load(path, **{key: value for key, [value] in parameters.items()})  # type: ignore[arg-type]
    except ValueError as error:
        for key, example in examples.items():
            if key not in parameters and f"pass {key}=" in str(error):
                raise ValueError(f"{error}. In a command, write {example}") from None
        raise


def _load_custom_agents(path: Path, class_name: str | None, parameters: ParameterGrid) -> dict[str, Agent]:
    module = import_agent_file(path.resolve())
    defined_names = [
        name for name, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__
    ]
    if not class_name:
        example = defined_names[-1] if defined_names else "MyAgent"
        raise ValueError(f"name the agent's class too, as in {path}:{example}")
    factory = getattr(module, class_name, None)
    if not callable(factory):
        raise make_unknown_name_error(f"class in {path}", class_name, defined_names)
    agents = grid(factory, **parameters)
    try:
        for agent in agents.values():
            validate_agent(agent)
    except TypeError as error:
        raise ValueError(f"{path}: {error}") from None
    return agents
