"""Training and validation environments from the `env` argument of `train`."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import cast

import gymnasium
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnv,
    VecEnvWrapper,
    VecFrameStack,
    VecNormalize,
    unwrap_vec_normalize,
)

from agents.rl.config import TRAINING_HORIZON, Keywords
from agents.rl.vec_env import ExpertVecEnv
from expert_env.cloning import clone
from expert_env.envs.scenarios import is_unwrapped, make_env, validate_env_id
from expert_env.envs.single_env import ExpertEnv

type EnvLike = str | gymnasium.Env | VecEnv | Callable[[], gymnasium.Env | VecEnv]

# The horizon of these ids comes from the user's data or adversary, so training does not shorten it.
_FULL_HORIZON_IDS = ("HedgeReplay-v0", "ExpertAdvice-v0")


@dataclasses.dataclass(frozen=True, eq=False)
class EnvFactory:
    """Builds vector environments. Both functions take the number of sub-environments."""

    make_training_env: Callable[[int], VecEnv]
    make_validation_env: Callable[[int], VecEnv]
    base_env: ExpertEnv
    """One validation environment, without its wrappers."""
    training_horizon: int
    has_raw_observations: bool = True
    is_native: bool = False
    """Whether both functions return an `ExpertVecEnv` without wrappers."""


def make_env_factory(env: EnvLike, keywords: Keywords) -> EnvFactory:
    if isinstance(env, str):
        env_id = validate_env_id(env)
        if env_id == "HedgeAdversary-v0":
            keywords = {"target": "random", **keywords}  # A model would memorize the default sequence.
        return _make_id_factory(env_id, keywords)
    if keywords:
        raise ValueError(
            f"{next(iter(keywords))}= is not a hyperparameter, and environment keywords require an id as env"
        )
    if isinstance(env, VecEnv):
        return _make_vec_env_factory(env)
    if isinstance(env, gymnasium.Env):
        horizon = _get_base_env(env).setting.horizon
        if is_unwrapped(env) and env.spec:
            return _make_id_factory(env.spec.id, env.spec.kwargs | {"horizon": horizon})
        env = partial(clone, clone(env))
    if not callable(env):
        raise TypeError(
            f"env must be an id, an environment, a VecEnv or a function that makes one, got {env!r}"
        )
    instance = env()
    if isinstance(instance, VecEnv):
        return _make_vec_env_factory(instance)
    base_env = _get_base_env(instance)
    make_vec_env = partial(_make_dummy_vec_env, cast(Callable[[], gymnasium.Env], env))
    has_raw_observations = instance.observation_space == base_env.observation_space
    return EnvFactory(
        make_vec_env, make_vec_env, base_env, base_env.setting.known_horizon, has_raw_observations
    )


def _make_id_factory(env_id: str, keywords: Keywords) -> EnvFactory:
    base_env = _get_base_env(make_env(env_id, **keywords))
    horizon = base_env.setting.known_horizon
    if env_id not in _FULL_HORIZON_IDS and keywords.get("horizon") is None:
        horizon = TRAINING_HORIZON
    make_vec_env = partial(ExpertVecEnv, env_id, **keywords)
    return EnvFactory(partial(make_vec_env, horizon=horizon), make_vec_env, base_env, horizon, is_native=True)


def _make_vec_env_factory(env: VecEnv) -> EnvFactory:
    """Train on `env` itself, and rebuild it from its `spec` for validation."""
    error = ValueError(
        "cannot rebuild this VecEnv for validation; pass a function that makes one environment"
    )
    [spec] = env.get_attr("spec", 0)
    if spec is None:
        raise error
    wrappers = tuple(wrapper for wrapper in spec.additional_wrappers if wrapper.name != "Monitor")
    if any(wrapper.kwargs is None for wrapper in wrappers):
        raise error
    inner = make_env_factory(gymnasium.make(dataclasses.replace(spec, additional_wrappers=wrappers)), {})
    make_validation_env = partial(_rebuild_vec_env, env, inner)
    if make_validation_env(1).observation_space != env.observation_space:
        raise error
    normalizer = unwrap_vec_normalize(env)
    is_normalized = normalizer is not None and normalizer.norm_obs
    is_raw = env.observation_space == inner.base_env.observation_space and not is_normalized
    return EnvFactory(lambda _: env, make_validation_env, inner.base_env, inner.training_horizon, is_raw)


def _rebuild_vec_env(original: VecEnv, inner: EnvFactory, n_envs: int) -> VecEnv:
    """Apply the observation wrappers of `original` to a new environment. They share their statistics."""
    if not isinstance(original, VecEnvWrapper):
        return inner.make_validation_env(n_envs)
    env = _rebuild_vec_env(original.venv, inner, n_envs)
    if isinstance(original, VecFrameStack):
        return VecFrameStack(env, original.stacked_obs.n_stack)
    if isinstance(original, VecNormalize) and original.norm_obs:
        env = VecNormalize(env, training=False, clip_obs=original.clip_obs, epsilon=original.epsilon)
        env.obs_rms = original.obs_rms
    return env


def _make_dummy_vec_env(make_single_env: Callable[[], gymnasium.Env], n_envs: int) -> VecEnv:
    envs = [make_single_env() for _ in range(n_envs)]
    if len({id(env.unwrapped) for env in envs}) < n_envs:
        raise ValueError("the function passed as env must return a new environment on every call")
    return DummyVecEnv([lambda env=env: env for env in envs])  # type: ignore[misc]


def _get_base_env(env: object) -> ExpertEnv:
    base_env = getattr(env, "unwrapped", env)
    if not isinstance(base_env, ExpertEnv):
        raise ValueError(
            f"train requires an environment whose action weights the experts, got {base_env}. "
            "For any other, including HedgeOpponent-v0, use the algorithm's own class"
        )
    return base_env
