"""An agent as a stable-baselines3 policy."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv
from stable_baselines3.common.vec_env import VecEnv

from expert_env.array_types import FloatArray
from expert_env.cloning import clone
from expert_env.core.agent_batch import clone_agent, make_agent_batch
from expert_env.core.isolation import Sandbox
from expert_env.core.observations import get_observation_size
from expert_env.core.protocols import Agent, Setting, validate_agent

type AnyEnv = gymnasium.Env | VectorEnv | VecEnv


def as_policy(agent: Agent, env: AnyEnv) -> AgentPolicy:
    """Adapt `agent` to stable-baselines3's `predict`, for `evaluate_policy(as_policy(agent, env), env)`.

    Each episode of each sub-environment is played by a clone of `agent`, seeded from that episode's setting.
    """
    validate_agent(agent)
    if not isinstance(getattr(env, "single_action_space", env.action_space), Box):
        raise ValueError('an agent returns weights, so env must not have actions="discrete"')
    return AgentPolicy(clone(agent), env)


class AgentPolicy:
    """Reads the round and the last losses from the observations, so it requires all of them, unmodified."""

    def __init__(self, agent: Agent, env: AnyEnv) -> None:
        self._agent = agent
        self._env = env
        self._settings = self._get_settings()
        self._episodes: dict[int, _Episode] = {}

    def predict(
        self,
        observation: FloatArray,
        state: object = None,
        episode_start: object = None,
        deterministic: bool = True,
    ) -> tuple[FloatArray, None]:
        rows = np.atleast_2d(observation)
        expected_shape = len(self._settings), get_observation_size(self._settings[0].n_experts)
        if rows.shape != expected_shape:
            raise ValueError(f"the observations must have shape {expected_shape}, got {rows.shape}")
        if (rows[:, -2] == 1).any():
            self._settings = self._get_settings()  # A new episode has a new seed.
        weights = np.array([self._compute_weights(index, row) for index, row in enumerate(rows)])
        return weights if np.ndim(observation) == 2 else weights[0], None

    def _compute_weights(self, env_index: int, observation: FloatArray) -> FloatArray:
        setting = self._settings[env_index]
        t = round((1 - observation[-2]) * setting.known_horizon)
        if t == 0:
            self._episodes[env_index] = _Episode(self._agent, setting)
        episode = self._episodes.get(env_index)
        if episode is None or t not in (episode.t, episode.t + 1):
            expected_round = 0 if episode is None else episode.t + 1
            raise ValueError(
                f"as_policy requires every observation: expected round {expected_round}, got {t}"
            )
        if t > episode.t:
            episode.play_round(np.array([observation[: setting.n_experts]], np.float64))
        return episode.weights

    def _get_settings(self) -> list[Setting]:
        env = self._env if isinstance(self._env, VecEnv) else self._env.unwrapped
        if hasattr(env, "get_attr"):
            return list(env.get_attr("setting"))
        return env.settings if hasattr(env, "settings") else [env.setting]  # type: ignore[union-attr]


class _Episode:
    """A clone of an agent in one game, and its `weights` for round `t`."""

    def __init__(self, agent: Agent, setting: Setting) -> None:
        self.t = 0
        seed = setting.seed or 0
        agent = clone_agent(agent, seed)
        self._sandbox = Sandbox(agent, seed, seed_held=False)
        self.weights = self._sandbox.run(self._start_game, agent, setting, seed)

    def play_round(self, losses: FloatArray) -> None:
        self.weights = self._sandbox.run_round(self.t, self._update_agent, losses)
        self.t += 1

    def _start_game(self, agent: Agent, setting: Setting, seed: int) -> FloatArray:
        self._batch = make_agent_batch(agent, setting, [seed], in_place=True)
        return self._batch.act()[0]

    def _update_agent(self, losses: FloatArray) -> FloatArray:
        self._batch.update(losses)
        return self._batch.act()[0]
