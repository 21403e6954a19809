"""The native vector environment, with stable-baselines3's conventions."""

import dataclasses
import warnings
from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from expert_env.array_types import FloatArray
from expert_env.core.protocols import Setting
from expert_env.envs.scenarios import validate_env_id
from expert_env.envs.vector_env import NativeVectorEnv


class ExpertVecEnv(VecEnv):
    """`n_envs` sub-environments as one `VecEnv`, such as `ExpertVecEnv("HedgeMixture-v0", 64)`.

    It returns the same results as a `DummyVecEnv`, many times faster. The keywords are those of `gym.make`.
    `get_attr`, `set_attr`, `env_method` and `envs` address individual sub-environments, which support
    everything except `step`.
    """

    def __init__(self, env_id: str, n_envs: int = 1, **keywords: Any) -> None:
        env_id = validate_env_id(env_id)
        env = gymnasium.make_vec(env_id, n_envs, autoreset_mode=AutoresetMode.DISABLED, **keywords)
        assert isinstance(env, NativeVectorEnv)
        spec = gymnasium.spec(env_id)
        max_episode_steps = keywords.pop("max_episode_steps", spec.max_episode_steps)
        spec = dataclasses.replace(spec, kwargs=spec.kwargs | keywords, max_episode_steps=max_episode_steps)
        self.env = env
        self.envs = [_SubEnv(env, index, spec) for index in range(n_envs)]
        super().__init__(n_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> FloatArray:
        observations, info = self.env.reset(seed=self._seeds)
        self.reset_infos = [_extract_info(info, index) for index in range(self.num_envs)]
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.env.step(self._actions)
        infos = [
            {"loss": loss, "weights": weights, "regret": regret, "TimeLimit.truncated": False}
            for loss, weights, regret in zip(
                info["loss"], info["weights"], info["regret"].tolist(), strict=True
            )
        ]
        dones = terminated | truncated
        if np.count_nonzero(dones):
            terminal_observations = observations
            observations, info = self.env.reset(options={"reset_mask": dones})
            for index in np.flatnonzero(dones).tolist():
                infos[index]["TimeLimit.truncated"] = not terminated[index]
                infos[index]["terminal_observation"] = terminal_observations[index]
                self.reset_infos[index] = _extract_info(info, index)
        return observations, rewards, dones, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> list[np.ndarray | None]:
        if self.render_mode != "rgb_array":
            warnings.warn(
                f'get_images requires render_mode="rgb_array", got {self.render_mode!r}', stacklevel=2
            )
            return [None] * self.num_envs
        return self.env_method("render")

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.envs[index], attr_name) for index in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        for index in self._get_indices(indices):
            setattr(self.envs[index], attr_name, value)

    def env_method(
        self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object
    ) -> list[Any]:
        return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


class _SubEnv(gymnasium.Env):
    """A view of one sub-environment, with a single environment's attributes and methods."""

    def __init__(self, parent: NativeVectorEnv, index: int, spec: EnvSpec) -> None:
        self._parent = parent
        self._index = index
        self.spec = spec
        self.metadata = {key: value for key, value in parent.metadata.items() if key != "autoreset_mode"}
        self.render_mode = parent.render_mode
        self.observation_space = parent.single_observation_space
        self.action_space = parent.single_action_space

    @property
    def setting(self) -> Setting:
        return self._parent.get_setting(self._index)

    @property
    def np_random_seed(self) -> int | None:  # type: ignore[override]
        return self._parent.seeds[self._index]

    def reset(
        self, *, seed: int | None = None, options: object = None
    ) -> tuple[FloatArray, dict[str, object]]:
        mask = np.arange(self._parent.num_envs) == self._index
        observations, info = self._parent.reset(seed=[seed] * len(mask), options={"reset_mask": mask})
        return observations[self._index], _extract_info(info, self._index)

    def step(self, action: object) -> NoReturn:
        raise RuntimeError(
            "the sub-environments of an ExpertVecEnv step together; use a DummyVecEnv to step one"
        )

    def render(self) -> Any:
        return self._parent.renderers[self._index].render() if self._parent.renderers else None


def _extract_info(info: dict[str, FloatArray], index: int) -> dict[str, object]:
    return {
        "loss": info["loss"][index],
        "weights": info["weights"][index],
        "regret": float(info["regret"][index]),
    }
