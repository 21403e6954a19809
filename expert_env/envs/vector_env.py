"""The native vector environments."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from expert_env.array_types import BoolArray, FloatArray, IntArray
from expert_env.core.game_batch import EpisodeNotRunningError, GameBatch, GameSpec
from expert_env.core.observations import make_observation_space
from expert_env.core.protocols import Setting
from expert_env.core.round_kernels import StepResult, to_action_array
from expert_env.core.seeding import ENTROPY_WORDS
from expert_env.envs.overfitting import OverfittingMonitor
from expert_env.envs.registration import build_docstring, get_adversary_factory
from expert_env.envs.rendering import METADATA, Frame, Renderer
from expert_env.envs.single_env import ExpertEnv
from expert_env.envs.spaces import encode_one_hot, make_action_space
from expert_env.numerics.random_streams import RandomStreams
from expert_env.validation import validate_integer

type Info = dict[str, Any]
type Seeds = int | Sequence[int | None] | None


class NativeVectorEnv(VectorEnv[Any, Any, Any]):
    """Sub-environments of the game below, stepped by one compiled loop, with the results of `SyncVectorEnv`.

    `reset(seed=7)` seeds sub-environment i with 7 + i, and a list gives each its own seed. Reset only some
    with `options={"reset_mask": mask}`. `gym.make_vec` also takes `max_episode_steps`, and any of Gymnasium's
    three values for `autoreset_mode`.
    """

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        games: GameBatch,
        observation_space: Box,
        actions: str,
        render_mode: str | None,
        autoreset_mode: AutoresetMode | str,
        max_episode_steps: int | None,
    ) -> None:
        self.games = games
        self.game_spec = games.spec
        self.num_envs = games.n_games
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}
        self.single_action_space = make_action_space(actions, games.spec.n_experts)
        self.single_observation_space = observation_space
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(observation_space, self.num_envs)
        self.render_mode = render_mode
        self.renderers = (
            [Renderer(render_mode, self.setting) for _ in range(self.num_envs)] if render_mode else []
        )
        self.max_episode_steps = None
        if max_episode_steps not in (None, -1):
            self.max_episode_steps = validate_integer("max_episode_steps", max_episode_steps)
            games.episode_length = min(games.spec.horizon, self.max_episode_steps)
        self.seeds: list[int | None] = [None] * self.num_envs
        """The last seed that each sub-environment was reset with."""
        self._is_discrete = actions == "discrete"
        self._action_shape = self.num_envs, games.spec.n_experts
        self._full_mask = np.ones(self.num_envs, bool)
        self._entropy_streams: RandomStreams | None = None
        # No episode ends before this step count, so most steps need not check. 0 means not yet reset.
        self._next_end_step = 0

    @property
    def setting(self) -> Setting:
        """The first sub-environment's setting."""
        return self.get_setting(0)

    @property
    def settings(self) -> list[Setting]:
        """The argument for the `reset` of each sub-environment's learner."""
        return [self.get_setting(env_index) for env_index in range(self.num_envs)]

    def get_setting(self, env_index: int) -> Setting:
        return self.games.get_setting(env_index)

    def reset(self, *, seed: Seeds = None, options: Info | None = None) -> tuple[FloatArray, Info]:
        mask = self._validate_mask((options or {}).get("reset_mask", self._full_mask))
        self._seed_streams(seed, mask)
        self._reset_games(np.flatnonzero(mask))
        n_experts = self.game_spec.n_experts
        weights = np.outer(mask, np.full(n_experts, 1 / n_experts))
        info = _make_info(np.zeros(self._action_shape), weights, np.zeros(self.num_envs), mask)
        return self.games.get_observations(), info

    def step(self, actions: ArrayLike) -> tuple[FloatArray, FloatArray, BoolArray, BoolArray, Info]:
        games, num_envs = self.games, self.num_envs
        autoreset_mask = self._get_autoreset_mask() if games.step_count >= self._next_end_step else None
        if autoreset_mask is not None and autoreset_mask.all():
            observations, info = self.reset()
            return observations, np.zeros(num_envs), np.zeros(num_envs, bool), np.zeros(num_envs, bool), info

        if self._is_discrete:
            actions = self._decode_discrete(actions)
        action_array = to_action_array(actions, self._action_shape)
        if autoreset_mask is not None:
            action_array = action_array.copy()
            action_array[autoreset_mask] = 0  # These actions are ignored, even invalid ones.
        result = observations, rewards, losses, weights, regrets = games.step(action_array)
        for env_index, renderer in enumerate(self.renderers):
            renderer.record_round(losses[env_index], weights[env_index], regrets[env_index])
        if autoreset_mask is not None:
            rewards[autoreset_mask] = 0.0
            self._autoreset_games(autoreset_mask, result)
        info = _make_info(losses, weights, regrets, self._full_mask)
        if games.step_count < self._next_end_step:
            return observations, rewards, np.zeros(num_envs, bool), np.zeros(num_envs, bool), info

        rounds = games.regret_state.rounds
        terminated = rounds == games.spec.horizon
        truncated = rounds == (self.max_episode_steps or -1)
        is_done = terminated | truncated
        self._on_episodes_end(regrets[is_done])
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            info |= _make_final_info(result, is_done)
            self._autoreset_games(is_done, result)
        return observations, rewards, terminated, truncated, info

    def render(self) -> tuple[Frame, ...] | None:
        return tuple(renderer.render() for renderer in self.renderers) or None

    def _decode_discrete(self, actions: ArrayLike) -> FloatArray:
        """Return the continuous actions that are equivalent to discrete `actions`."""
        return encode_one_hot(actions, (self.num_envs,), self.game_spec.n_experts)

    def _on_episodes_end(self, regrets: FloatArray) -> None:
        """Called with the final regrets of the episodes that have just ended."""

    def _get_autoreset_mask(self) -> BoolArray:
        """Return which episodes ended in the previous step, and so are reset by this one."""
        if not self._next_end_step:
            raise EpisodeNotRunningError("call reset() before step()")
        is_done = self.games.regret_state.rounds >= self.games.episode_length
        if self.autoreset_mode is not AutoresetMode.NEXT_STEP:
            raise EpisodeNotRunningError(
                f"the game of sub-environment {is_done.argmax()} has ended; "
                'call reset(options={"reset_mask": terminated | truncated}) to start another'
            )
        return is_done

    def _validate_mask(self, mask: object) -> BoolArray:
        if not isinstance(mask, np.ndarray) or mask.dtype != bool:
            raise TypeError(f"reset_mask must be a NumPy array of booleans, got {mask!r}")
        if mask.shape != (self.num_envs,) or not mask.any():
            raise ValueError(f"reset_mask must have shape ({self.num_envs},) and a True entry, got {mask!r}")
        if not self._next_end_step and not mask.all():
            raise EpisodeNotRunningError("the first reset() must include every sub-environment")
        return mask

    def _seed_streams(self, seed: Seeds, mask: BoolArray) -> None:
        """Give each selected sub-environment that has a seed the stream that a single environment has."""
        seeds: Sequence[object] = ()
        if seed is not None and not np.iterable(seed):
            first_seed = validate_integer("seed", seed, minimum=0)
            super().reset(seed=first_seed)
            seeds = range(first_seed, first_seed + self.num_envs)
        elif seed is not None:
            seeds = list(seed)
            if len(seeds) != self.num_envs:
                raise ValueError(
                    f"seed must be an integer or a list of {self.num_envs}, got {len(seeds)} seeds"
                )
        new_seeds = {
            env_index: validate_integer("a seed", value, minimum=0)
            for env_index, value in enumerate(seeds)
            if value is not None and mask[env_index]
        }
        if self._entropy_streams is None:
            entropy = self.np_random.bit_generator.random_raw((self.num_envs, ENTROPY_WORDS))
            self._entropy_streams = RandomStreams(entropy)
        if new_seeds:
            self._entropy_streams.states[list(new_seeds)] = RandomStreams.make_states(
                list(new_seeds.values())
            )
            self.seeds = [new_seeds.get(env_index, old_seed) for env_index, old_seed in enumerate(self.seeds)]

    def _reset_games(self, env_indices: IntArray) -> None:
        assert self._entropy_streams is not None
        games = self.games
        games.reset(self._entropy_streams.draw_raw_for(env_indices, ENTROPY_WORDS), env_indices)
        self._next_end_step = games.step_count + games.episode_length - int(games.regret_state.rounds.max())
        if self.renderers:
            for env_index in env_indices:
                self.renderers[env_index].reset()

    def _autoreset_games(self, mask: BoolArray, result: StepResult) -> None:
        """Reset the selected sub-environments, and write their initial observations and infos to `result`."""
        env_indices = np.flatnonzero(mask)
        self._reset_games(env_indices)
        result.observations[env_indices] = self.games.get_observations()[env_indices]
        result.losses[env_indices] = 0.0
        result.weights[env_indices] = 1 / self.game_spec.n_experts
        result.regrets[env_indices] = 0.0


class ExpertVectorEnv(NativeVectorEnv):
    """The result of `gym.make_vec` for the ids of `ExpertEnv`."""

    def __init__(
        self,
        num_envs: int = 1,
        family: str = "ExpertAdvice-v0",
        horizon: int | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        actions: str = "continuous",
        max_episode_steps: int | None = None,
        **keywords: object,
    ) -> None:
        spec = GameSpec(get_adversary_factory(family)(**keywords), horizon)
        games = GameBatch(spec, num_envs)
        observation_space = make_observation_space(spec.setting)
        super().__init__(games, observation_space, actions, render_mode, autoreset_mode, max_episode_steps)
        self.__doc__ = build_vector_docstring(build_docstring(family, ExpertEnv.__doc__))
        self._monitor = OverfittingMonitor(family, spec, self.num_envs)

    def _on_episodes_end(self, regrets: FloatArray) -> None:
        self._monitor.record_episodes(regrets.sum() / len(regrets), self.games.episode_length, len(regrets))


def build_vector_docstring(single_docstring: str | None) -> str:
    return "\n\n".join(inspect.cleandoc(text or "") for text in (NativeVectorEnv.__doc__, single_docstring))


def _make_info(losses: FloatArray, weights: FloatArray, regrets: FloatArray, mask: BoolArray) -> Info:
    """Build a batched info. Gymnasium's keys with an underscore say which sub-environments have a value."""
    return {
        "loss": losses,
        "weights": weights,
        "regret": regrets,
        "_loss": mask.copy(),
        "_weights": mask.copy(),
        "_regret": mask.copy(),
    }


def _make_final_info(result: StepResult, is_done: BoolArray) -> Info:
    """Build the entries for the last observations and infos that `AutoresetMode.SAME_STEP` reports."""
    final_observations = np.full(len(is_done), None)
    final_observations[is_done] = np.fromiter(result.observations[is_done], object)
    losses = np.where(is_done[:, None], result.losses, 0.0)
    weights = np.where(is_done[:, None], result.weights, 0.0)
    return {
        "final_obs": final_observations,
        "_final_obs": is_done.copy(),
        "final_info": _make_info(losses, weights, np.where(is_done, result.regrets, 0.0), is_done),
        "_final_info": is_done.copy(),
    }
