"""The ways to name a game: an id, a suite's scenario, an environment or a matrix of losses."""

from dataclasses import dataclass, field
from typing import Any, cast

import gymnasium
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker
from numpy.typing import ArrayLike

from expert_env.adversaries.replay import Replay
from expert_env.core.game_batch import GameSpec
from expert_env.envs.registration import ENVIRONMENTS, OPPONENT_ID, get_adversary_factory
from expert_env.envs.single_env import ExpertEnv, NativeEnv
from expert_env.validation import make_unknown_name_error

type Env = gymnasium.Env[Any, Any]


@dataclass(frozen=True)
class Scenario:
    """An environment's id, its keywords, and the question that it answers about an agent."""

    env: str
    keywords: dict[str, Any] = field(default_factory=dict)
    question: str = ""


@dataclass(frozen=True)
class ResolvedScenario:
    """A game that is ready to play."""

    spec: GameSpec
    env: Env | None = None
    """None for a matrix or a plain id, where making an environment would take longer than the game."""
    needs_stepping: bool = False
    """Whether a wrapper or a renderer of `env` must see each round."""


type GameLike = str | Scenario | Env | ResolvedScenario | ArrayLike


def validate_env_id(env_id: str) -> str:
    """Return `env_id` without the optional prefix "expert_env:", if it is a registered expert-env id."""
    env_id = str(env_id).removeprefix("expert_env:")
    spec = gymnasium.registry.get(env_id)
    if spec is None or (env_id not in ENVIRONMENTS and str(spec.entry_point).startswith("gymnasium.")):
        raise make_unknown_name_error("environment", env_id, [*ENVIRONMENTS, OPPONENT_ID])
    return env_id


def make_env(env_id: str, **keywords: Any) -> Env:
    return gymnasium.make(validate_env_id(env_id), **keywords)


def is_loss_matrix(game: object) -> bool:
    return not isinstance(game, (str, Scenario, ResolvedScenario, gymnasium.Env, VectorEnv))


def is_unwrapped(env: Env) -> bool:
    """Whether no wrapper or renderer of `env` can change or observe a round."""
    while isinstance(env, gymnasium.Wrapper) and type(env) in (OrderEnforcing, PassiveEnvChecker):
        env = env.env
    return type(env) is ExpertEnv and env.renderer is None


def resolve_scenario(game: GameLike, loss_range: tuple[float, float] | None = None) -> ResolvedScenario:
    """Validate `game`. A matrix is not copied."""
    if is_loss_matrix(game):
        return ResolvedScenario(GameSpec(Replay(cast(ArrayLike, game), loss_range)))
    if loss_range is not None:
        raise ValueError("loss_range is for a matrix of losses; an environment has its own")
    match game:
        case ResolvedScenario():
            return game
        case str() if game in ENVIRONMENTS:
            return ResolvedScenario(GameSpec(get_adversary_factory(game)()))
        case str():
            return _resolve_env(make_env(game))
        case Scenario():
            return _resolve_env(make_env(game.env, **game.keywords))
        case gymnasium.Env():
            return _resolve_env(game)
    raise TypeError("a game is one environment, not a vector environment; use gym.make")


def _resolve_env(env: Env) -> ResolvedScenario:
    if isinstance(env.unwrapped, ExpertEnv):
        return ResolvedScenario(env.unwrapped.game_spec, env, not is_unwrapped(env))
    if isinstance(env.unwrapped, NativeEnv):
        raise ValueError(
            f"in {OPPONENT_ID} the policy chooses the losses, so an agent cannot be scored on it"
        )
    raise TypeError(f"{env.unwrapped} is not an expert-env environment")
