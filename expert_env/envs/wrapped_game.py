"""Step an agent's weights through an environment's wrappers, and reject wrappers that falsify its regret."""

from collections.abc import Mapping
from typing import cast

import gymnasium
import numpy as np

from expert_env.array_types import FloatArray
from expert_env.core.array_checks import validate_losses
from expert_env.core.protocols import Agent
from expert_env.core.recorder import Recorder, RecordingOptions
from expert_env.core.rollout import Transition, play_games
from expert_env.core.round_kernels import compute_observations
from expert_env.envs.scenarios import Env
from expert_env.envs.single_env import ExpertEnv
from expert_env.validation import to_float_array

# A wrapper may round the weights to float32.
_WEIGHT_TOLERANCE = 1e-6


def play_wrapped_env(agent: Agent, env: Env, seed: int, options: RecordingOptions) -> Recorder:
    """Reset `env` with `seed`, and play one episode through its wrappers."""
    base_env = cast(ExpertEnv, env.unwrapped)
    base_env.np_random = np.random.default_rng(seed)  # In case a wrapper does not pass the seed on.
    game = _WrappedGame(env, base_env, env.reset(seed=seed)[0])
    game.require_round_count(0, "in reset()")
    with base_env.attach_agent(game.record_round):
        return play_games(agent, base_env.games, options, game)


def list_wrapper_state(env: Env) -> list[object]:
    """Return the class and the attributes of each wrapper, and the spaces, without the game itself."""
    state: list[object] = []
    while isinstance(env, gymnasium.Wrapper):
        state += [type(env), {name: value for name, value in vars(env).items() if value is not env.env}]
        env = env.env
    return [*state, type(env), env.action_space, env.observation_space]


def _is_same_distribution(requested: FloatArray, played: FloatArray) -> bool:
    if requested.tobytes() == played.tobytes():
        return True
    return bool(np.abs(requested / requested.sum() - played).max() <= _WEIGHT_TOLERANCE)


class _WrappedGame:
    def __init__(self, env: Env, base_env: ExpertEnv, observation: object) -> None:
        self.observation = observation
        self._env = env
        self._games = base_env.games
        self._t = 0
        self._loss = np.zeros(base_env.game_spec.n_experts)

    def is_observation_changed(self) -> bool:
        [raw] = compute_observations(self._games.regret_state, self._loss[None], self._games.spec.setting)
        return not np.array_equal(np.asarray(self.observation), raw)

    def record_round(self, loss: FloatArray, weights: FloatArray, regret: float) -> None:
        """Keep the round as the base environment played it, before a wrapper can modify the arrays."""
        self._loss = loss.copy()
        self._weights = weights.copy()

    def require_round_count(self, expected: int, context: str) -> None:
        if self._games.step_count != expected:
            raise ValueError(
                f"a wrapper of {self._env} moved the game to round {self._games.step_count} {context}, "
                f"expected round {expected}; an agent must play every round exactly once, so remove the "
                "wrapper that skips, repeats or resets rounds"
            )

    def step(self, weights: FloatArray) -> Transition:
        requested_weights = weights[0].copy()
        self.observation, _, terminated, truncated, info = self._env.step(weights[0])
        self.require_round_count(self._t + 1, "in one step()")
        if not _is_same_distribution(requested_weights, self._weights):
            raise ValueError(
                f"a wrapper changed the agent's weights from {requested_weights} to {self._weights}, so the "
                f"regret would not be the agent's; remove the wrappers that change actions from {self._env}"
            )
        if not isinstance(info, Mapping) or "loss" not in info:
            raise ValueError(f'a wrapper of {self._env} removed info["loss"], from which an agent learns')
        visible_loss = to_float_array('the wrapper\'s info["loss"]', info["loss"], self._loss.shape)
        visible_loss = validate_losses(visible_loss, self._games.spec.setting.limits, self._t)
        self._t += 1
        is_done = bool(terminated or truncated) or self._t == self._games.spec.horizon
        return Transition(self._weights[None], self._loss[None], visible_loss[None], is_done)
