"""The warning that a policy is overfitting to one fixed sequence of losses."""

import math
import warnings

from expert_env.core.game_batch import GameSpec

# A random policy's regret has a standard deviation of at most √T / 2, so it is rarely this far below 0.
_THRESHOLD_PER_SQRT_ROUND = 2.0
_THRESHOLD_PER_ROUND = 0.4
_MIN_EPISODES = 5


class OverfittingMonitor:
    """Warns once, if every episode has the same losses and the regret has fallen far below 0."""

    def __init__(self, env_id: str, spec: GameSpec, num_envs: int = 1) -> None:
        self._env_id = env_id
        self._loss_scale = spec.setting.loss_unit
        self._is_enabled = not spec.adversary.is_stochastic and not spec.is_adaptive
        self._episodes_until_check = max(_MIN_EPISODES, 2 * num_envs)

    def record_episodes(self, mean_regret: float, n_rounds: int, n_episodes: int = 1) -> None:
        self._episodes_until_check -= n_episodes
        threshold = min(_THRESHOLD_PER_SQRT_ROUND * math.sqrt(n_rounds), _THRESHOLD_PER_ROUND * n_rounds)
        if (
            self._is_enabled
            and self._episodes_until_check <= 0
            and mean_regret < -threshold * self._loss_scale
        ):
            self._is_enabled = False
            warnings.warn(
                f"{self._env_id} replays one fixed sequence of losses, and the regret is far below 0, so the "
                "policy is probably memorising it. That score says nothing about other losses. Train on new "
                'losses in every episode, with gym.make("HedgeMixture-v0") or agents.rl.train("ppo"), and '
                "compare agents with expert_env.benchmark.",
                stacklevel=3,
            )
