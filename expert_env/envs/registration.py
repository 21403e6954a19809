"""The environment ids and their docstrings. Numba is not imported until an environment is made."""

import inspect
import pkgutil
import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import gymnasium

lazy from expert_env.core.protocols import Adversary


class EnvironmentInfo(NamedTuple):
    factory_path: str
    """The adversary's constructor, as module:name within `expert_env.adversaries`."""
    summary: str


ENVIRONMENTS = frozendict({
    "HedgeAdversary-v0": EnvironmentInfo("steering:Steering", "Two experts whose gap is steered to f(t)"),
    "HedgeGoodBad-v0": EnvironmentInfo("good_bad:GoodBad", "One replicated good expert among bad ones"),
    "HedgeBinary-v0": EnvironmentInfo("binary:Binary", "Predict random or periodic bits"),
    "HedgeReplay-v0": EnvironmentInfo("replay:make_replay", "Your own T×K matrix of losses"),
    "HedgeStochastic-v0": EnvironmentInfo("stochastic:Stochastic", "Independent 0/1 losses, random means"),
    "HedgeShifting-v0": EnvironmentInfo("shifting:Shifting", "The best expert changes at random rounds"),
    "HedgeContinuous-v0": EnvironmentInfo("continuous:Continuous", "Independent real-valued losses"),
    "HedgeMarkov-v0": EnvironmentInfo("markov:Markov", "Autocorrelated 0/1 losses"),
    "HedgeCrowd-v0": EnvironmentInfo("crowd:Crowd", "One expert drifts ahead of many identical rivals"),
    "HedgeHadamard-v0": EnvironmentInfo("hadamard:Hadamard", "The experiment of the NormalHedge paper"),
    "HedgeGreedy-v0": EnvironmentInfo("greedy:Greedy", "Adaptive: the largest weights get loss 1"),
    "HedgeComb-v0": EnvironmentInfo("comb:Comb", "The odd or the even ranks get loss 1, at random"),
    "HedgeMixture-v0": EnvironmentInfo("mixture:Mixture", "A new family each episode: the one to train on"),
    "ExpertAdvice-v0": EnvironmentInfo("custom:make_custom_adversary", "Your own adversary"),
})  # fmt: skip
# The policy chooses the losses in this environment, so it has no adversary and cannot score an agent.
OPPONENT_ID = "HedgeOpponent-v0"


@cache
def get_adversary_factory(env_id: str) -> Callable[..., Adversary]:
    """Return the constructor of the id's adversary. Its parameters are the id's keywords."""
    factory: Callable[..., Adversary]
    factory = pkgutil.resolve_name(f"expert_env.adversaries.{ENVIRONMENTS[env_id].factory_path}")
    return factory


@cache
def build_docstring(env_id: str, interface_docstring: str | None) -> str:
    """Combine the id's keywords and losses with the `interface_docstring` that all ids share."""
    factory = get_adversary_factory(env_id)
    parameters = inspect.signature(factory).parameters.values()
    arguments = [f'"{env_id}"', *(f"{parameter.name}={parameter.default!r}" for parameter in parameters)]
    paragraphs = [
        f"{env_id}. {ENVIRONMENTS[env_id].summary}.",
        f"    gym.make({', '.join(arguments)})",
        inspect.cleandoc(interface_docstring or ""),
    ]
    losses_section = f"## Losses\n{inspect.getdoc(factory)}\n\n"
    return re.sub("^(?=## )", lambda _: losses_section, "\n\n".join(paragraphs), count=1, flags=re.MULTILINE)


def register_environments() -> None:
    for env_id in ENVIRONMENTS:
        _register_id(env_id, "single_env:ExpertEnv", "vector_env:ExpertVectorEnv", family=env_id)
    _register_id(OPPONENT_ID, "opponent:OpponentEnv", "opponent:OpponentVectorEnv")


def _register_id(env_id: str, single_path: str, vector_path: str, **keywords: str) -> None:
    if env_id not in gymnasium.registry:
        gymnasium.register(
            env_id,
            entry_point=f"expert_env.envs.{single_path}",
            vector_entry_point=f"expert_env.envs.{vector_path}",
            kwargs=keywords,
            # The environment checks the order of calls and every action itself, at a fraction of the cost.
            order_enforce=False,
            disable_env_checker=True,
        )
