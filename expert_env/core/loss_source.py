"""The specification of a game, and an adversary's side of the games that start together."""

import math
from typing import cast

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.cloning import clone, copy_shallow
from expert_env.core.array_checks import validate_losses
from expert_env.core.compiled_adversary import CompiledAdversary
from expert_env.core.generators import reseed_generators
from expert_env.core.isolation import Sandbox
from expert_env.core.protocols import AdaptiveAdversary, Adversary, ObliviousAdversary, Setting
from expert_env.core.seeding import make_adversary_streams
from expert_env.memory import require_memory
from expert_env.numerics.random_streams import RandomStreams, UInt64Array
from expert_env.validation import validate_integer

DEFAULT_HORIZON = 1000
# The number of losses that an adversary generates in one call, so that memory does not grow with the horizon.
BLOCK_SIZE = 2**16
_BYTES_PER_EXPERT = 160


class GameSpec:
    """An adversary and a horizon. Playing never changes it: each game uses a copy of the adversary."""

    def __init__(self, adversary: Adversary, horizon: int | None = None) -> None:
        max_horizon = adversary.n_rounds
        default_horizon = max_horizon or DEFAULT_HORIZON
        self.horizon = validate_integer("horizon", default_horizon if horizon is None else horizon)
        if max_horizon and self.horizon > max_horizon:
            raise ValueError(f"horizon is {horizon}, but the losses have only {max_horizon} rounds")
        self.adversary = adversary
        self.setting = Setting(adversary.n_experts, self.horizon, adversary.loss_range)
        self.n_experts = self.setting.n_experts
        self.is_adaptive = hasattr(adversary, "respond")
        self.responds_in_python = self.is_adaptive and not isinstance(adversary, CompiledAdversary)

    def get_block_length(self, n_games: int) -> int:
        """Return the number of rounds in a block of `n_games` games."""
        return max(1, BLOCK_SIZE // (n_games * self.n_experts))

    def require_memory(self, n_games: int) -> None:
        bytes_per_expert = _BYTES_PER_EXPERT
        if self.adversary.calls_python and not self.is_adaptive:  # Each game caches a block of its own.
            bytes_per_expert += 8 * min(self.horizon, self.get_block_length(1))
        n_experts = self.n_experts
        require_memory(f"playing {n_games:,} × {n_experts:,} experts", bytes_per_expert * n_games * n_experts)


class LossSource:
    """A copy of the adversary, reset for one game for each row of `entropy`.

    Users' Python code serves one game, in a sandbox, and is asked for blocks whose length depends only on K.
    Its losses for a seed therefore do not depend on how many games are played at once.
    """

    def __init__(self, spec: GameSpec, entropy: UInt64Array) -> None:
        self.spec = spec
        self.n_games = len(entropy)
        self.t = 0
        """The number of rounds that `take_block` has returned."""
        self._cached_block = np.zeros((0, 0, 0))
        self._sandbox: Sandbox | None = None
        streams = make_adversary_streams(entropy)
        if spec.adversary.calls_python:
            [seed] = streams.seeds.tolist()
            self.adversary = clone(spec.adversary)
            reseed_generators(self.adversary, seed)
            self._sandbox = Sandbox(self.adversary, seed, seed_held=False)
            self._sandbox.run(self._reset_custom_adversary, streams)
        else:
            self.adversary = copy_shallow(spec.adversary)
            self.adversary.reset(streams, self.n_games, spec.horizon)

    def take_block(self, max_rounds: float = math.inf) -> FloatArray:
        """Return the validated losses of the next rounds, of shape (n_games, n_rounds, K).

        Only an adaptive adversary's block may be modified. Its response starts from these values.
        """
        n_rounds = min(self.spec.get_block_length(self.n_games), self.spec.horizon - self.t)
        if not hasattr(self.adversary, "losses"):
            block = np.zeros((self.n_games, int(min(n_rounds, max_rounds)), self.spec.n_experts))
        elif self._sandbox is None:
            block = self._generate_block(int(min(n_rounds, max_rounds)))
        else:
            if not self._cached_block.size:
                self._cached_block = self._sandbox.run(self._generate_block, n_rounds)
            split = int(min(self._cached_block.shape[1], max_rounds))
            block, self._cached_block = self._cached_block[:, :split], self._cached_block[:, split:]
        self.t += block.shape[1]
        return block

    def respond(self, t: int, weights: FloatArray, cumulative_loss: FloatArray) -> FloatArray:
        """Return the validated losses of a Python adversary in round `t`. It may modify the arguments."""
        assert self._sandbox is not None
        respond = cast(AdaptiveAdversary, self.adversary).respond
        losses = self._sandbox.run_round(t, respond, t, weights, cumulative_loss)
        return validate_losses(losses, self.spec.setting.limits, t)

    def _reset_custom_adversary(self, streams: RandomStreams) -> None:
        self.adversary.reset(streams, 1, self.spec.horizon)
        if hasattr(self.adversary, "losses"):  # Most games have one block, and so need one sandbox run.
            self._cached_block = self._generate_block(min(self.spec.get_block_length(1), self.spec.horizon))

    def _generate_block(self, n_rounds: int) -> FloatArray:
        losses = cast(ObliviousAdversary, self.adversary).losses(self.t, n_rounds)
        block = np.ascontiguousarray(losses, np.float64)
        shape = self.n_games, n_rounds, self.spec.n_experts
        if block.shape != shape:
            raise ValueError(
                f"the adversary's losses({self.t}, {n_rounds}) must have shape (n_games, n_rounds, K) = "
                f"{shape}, got {block.shape}"
            )
        if self.spec.is_adaptive and self.adversary.calls_python:
            block = block.copy()  # The user's code may keep the array.
        if self.adversary.is_validated:
            return block
        return validate_losses(block, self.spec.setting.limits, self.t)
