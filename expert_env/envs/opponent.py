"""HedgeOpponent-v0, in which the policy is the adversary."""

from typing import override

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from expert_env.array_types import FloatArray
from expert_env.core.game_batch import SingleStep
from expert_env.core.observations import make_observation_space
from expert_env.core.opponent_batch import OpponentBatch
from expert_env.core.protocols import Agent
from expert_env.core.registry import make_agent
from expert_env.core.round_kernels import to_action_array
from expert_env.envs.single_env import NativeEnv
from expert_env.envs.spaces import encode_one_hot
from expert_env.envs.vector_env import NativeVectorEnv, build_vector_docstring


class OpponentEnv(NativeEnv):
    """HedgeOpponent-v0. The roles are swapped: you choose the experts' losses, and an agent weights them.

        gym.make("HedgeOpponent-v0", learner="adahedge", n_experts=2)

    You maximize the learner's regret: its cumulative loss minus that of the best expert.

    ## Action
    `Box(-1, 1, (K,), float32)`. Expert k loses (a[k] + 1) / 2, so −1 is a loss of 0 and 1 is a loss of 1.
    Entries outside the box are clipped. With `actions="discrete"` it is `Discrete(K)`: the chosen
    expert loses 1, and the others 0. NaN, infinity or a wrong shape raises `ValueError`, and the round is not
    played.

    ## Observation
    4K + 2 numbers. The first 3K + 2 are what a learner observes in the other environments: the last losses,
    two measures of each expert's gap to the best, the fraction of rounds left, and the squashed regret. The
    last K are the weights that the learner plays next. If it is stochastic, they are another draw.

    ## Reward
    The increase in the learner's regret, so an episode's rewards sum to its final regret. `info` holds this
    round's `loss`, the `weights` that the learner played, and its `regret` so far.

    ## End
    `terminated` after `horizon` rounds.

    ## Arguments
        learner       the name of an agent, or any agent; the environment plays a clone
        n_experts     K, by default 2
        horizon       the number of rounds, by default 1000
        actions       "continuous" (the default) or "discrete"
        render_mode   "ansi" or "rgb_array", to draw the learner's last weights and its regret so far
    """

    def __init__(
        self,
        learner: Agent | str = "adahedge",
        n_experts: int = 2,
        horizon: int | None = None,
        actions: str = "continuous",
        render_mode: str | None = None,
    ) -> None:
        super().__init__(*_make_games(learner, n_experts, horizon, 1), actions, render_mode)

    def step(self, action: ArrayLike) -> SingleStep:
        games = self.games
        games.require_running()
        if self._is_discrete:
            action = 2 * encode_one_hot(action, (), games.spec.n_experts) - 1
        observations, rewards, losses, weights, regrets = games.step(
            to_action_array(action, self._action_shape)[None]
        )
        info: dict[str, object] = {"loss": losses[0], "weights": weights[0], "regret": regrets.item()}
        for listener in self._listeners:
            listener(**info)
        return observations[0], rewards.item(), games.step_count == games.spec.horizon, False, info


class OpponentVectorEnv(NativeVectorEnv):
    """The result of `gym.make_vec("HedgeOpponent-v0")`."""

    def __init__(
        self,
        num_envs: int = 1,
        learner: Agent | str = "adahedge",
        n_experts: int = 2,
        horizon: int | None = None,
        actions: str = "continuous",
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
    ) -> None:
        games, observation_space = _make_games(learner, n_experts, horizon, num_envs)
        super().__init__(games, observation_space, actions, render_mode, autoreset_mode, max_episode_steps)
        self.__doc__ = build_vector_docstring(OpponentEnv.__doc__)

    @override
    def _decode_discrete(self, actions: ArrayLike) -> FloatArray:
        return 2 * super()._decode_discrete(actions) - 1


def _make_games(
    learner: Agent | str, n_experts: int, horizon: int | None, n_games: int
) -> tuple[OpponentBatch, Box]:
    """Return the games and their observation space."""
    agent = make_agent(learner) if isinstance(learner, str) else learner
    games = OpponentBatch(agent, n_experts, horizon, n_games)
    learner_space = make_observation_space(games.spec.setting)
    low = np.append(learner_space.low, np.zeros(n_experts))
    high = np.append(learner_space.high, np.ones(n_experts))
    return games, Box(low, high, dtype=np.float64)
