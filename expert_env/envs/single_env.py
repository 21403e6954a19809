"""The single environments."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from expert_env.array_types import FloatArray
from expert_env.core.game_batch import GameBatch, GameSpec, SingleStep
from expert_env.core.observations import make_observation_space
from expert_env.core.protocols import Setting
from expert_env.core.round_kernels import to_action_array
from expert_env.core.seeding import draw_entropy
from expert_env.envs.overfitting import OverfittingMonitor
from expert_env.envs.registration import build_docstring, get_adversary_factory
from expert_env.envs.rendering import METADATA, Frame, Renderer
from expert_env.envs.spaces import encode_one_hot, make_action_space

type RoundListener = Callable[[FloatArray, FloatArray, float], None]
"""Called after each round with the keywords `loss`, `weights` and `regret`."""


class NativeEnv(gymnasium.Env[Any, Any]):
    """A `GameBatch` of one game as a Gymnasium environment. Subclasses implement `step`."""

    metadata = METADATA

    def __init__(
        self, games: GameBatch, observation_space: Box, actions: str, render_mode: str | None
    ) -> None:
        self.games = games
        self.game_spec = games.spec
        self.observation_space = observation_space
        self.action_space = make_action_space(actions, games.spec.n_experts)
        self.render_mode = render_mode
        self.renderer = None if render_mode is None else Renderer(render_mode, self.setting)
        self._listeners: list[Callable[..., None]] = [self.renderer.record_round] if self.renderer else []
        self._is_discrete = actions == "discrete"
        self._action_shape = (games.spec.n_experts,)

    @property
    def setting(self) -> Setting:
        """The argument for the learner's `reset`. Each episode has its own `seed`."""
        return self.games.get_setting(0)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[FloatArray, dict[str, object]]:
        super().reset(seed=seed)
        self.games.reset(draw_entropy(self.np_random))
        if self.renderer:
            self.renderer.reset()
        n_experts = self.game_spec.n_experts
        info = {"loss": np.zeros(n_experts), "weights": np.full(n_experts, 1 / n_experts), "regret": 0.0}
        return self.games.get_observations()[0], info

    def render(self) -> Frame | None:
        return self.renderer.render() if self.renderer else None


class ExpertEnv(NativeEnv):
    """In each of T rounds you choose weights w for K experts, and then observe their losses l. Your loss is
    w·l. Your regret is your cumulative loss minus that of the best single expert.

    ## Action
    `Box(-1, 1, (K,), float32)`. Negative entries count as 0, and the rest are normalized to sum to 1, so a
    weight vector is its own action. With no positive entry, the largest entries get equal weights.
    With `actions="discrete"` it is `Discrete(K)`, and the chosen expert gets all the weight.
    NaN, infinity or a wrong shape raises `ValueError`, and the round is not played.

    ## Observation
    3K + 2 numbers, after t rounds. An expert's gap is its cumulative loss minus the best expert's. Gaps and
    the regret are in units of the loss range, and are squashed by s(x) = x / (1 + |x|).

        [0 : K]     the last round's losses
        [K : 2K]    s(gap / 2)
        [2K : 3K]   s(gap / √(t + 1))
        [3K]        the fraction of rounds left, (T − t) / T
        [3K + 1]    s(regret / √T)

    ## Reward
    −w·l. `info` holds this round's `loss` and `weights`, and the `regret` so far.

    ## End
    `terminated` after T rounds. Only Gymnasium's `max_episode_steps` truncates an episode.

    ## Arguments
    Every id also takes these:

        horizon       T: 1000, or the length of a replayed matrix
        actions       "continuous" (the default) or "discrete"
        render_mode   "ansi" or "rgb_array", to draw the last weights and the regret so far
    """

    def __init__(
        self,
        family: str = "ExpertAdvice-v0",
        horizon: int | None = None,
        render_mode: str | None = None,
        actions: str = "continuous",
        **keywords: object,
    ) -> None:
        spec = GameSpec(get_adversary_factory(family)(**keywords), horizon)
        super().__init__(GameBatch(spec), make_observation_space(spec.setting), actions, render_mode)
        self.__doc__ = build_docstring(family, ExpertEnv.__doc__)
        self._monitor = OverfittingMonitor(family, spec)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[FloatArray, dict[str, object]]:
        if 0 < self.games.step_count < self.game_spec.horizon:  # A time limit may have ended the episode.
            self._monitor.record_episodes(self.games.regret_state.regret[0], self.games.step_count)
        return super().reset(seed=seed)

    def step(self, action: ArrayLike) -> SingleStep:
        if self._is_discrete:
            action = encode_one_hot(action, (), self.game_spec.n_experts)
        result = self.games.step_single(to_action_array(action, self._action_shape))
        for listener in self._listeners:
            listener(**result[4])
        if result[2]:
            self._monitor.record_episodes(self.games.regret_state.regret[0], self.game_spec.horizon)
        return result

    @contextmanager
    def attach_agent(self, listener: RoundListener) -> Iterator[None]:
        """Make `step` take an agent's weights, even if actions are discrete, and report each round."""
        was_discrete = self._is_discrete
        self._is_discrete = False
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)
            self._is_discrete = was_discrete
