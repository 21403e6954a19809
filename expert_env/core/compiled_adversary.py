"""The base class for adaptive adversaries whose response is compiled."""

from collections.abc import Callable
from functools import cache
from typing import ClassVar, Self

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.cloning import clone, copy_shallow
from expert_env.core.array_checks import is_within, widen_limits
from expert_env.core.compiled_methods import compile_method, get_cache_label, get_fixed_size
from expert_env.core.generators import reseed_generators
from expert_env.core.isolation import Sandbox
from expert_env.core.protocols import Adversary, Setting, StructFields
from expert_env.core.state_layout import StateLayout, build_layout
from expert_env.numerics import get_row, greater, lesser
from expert_env.numerics.intrinsics import make_indirect_call
from expert_env.numerics.jit import (
    BOOLEAN,
    INTEGER,
    READ_ONLY_VECTOR,
    VECTOR,
    get_function_address,
    specialize_kernel,
)
from expert_env.numerics.random_streams import RandomStreams
from expert_env.validation import validate_integer

_RESPONSE_SIGNATURE = BOOLEAN(VECTOR, INTEGER, READ_ONLY_VECTOR, READ_ONLY_VECTOR, VECTOR)
call_response = make_indirect_call(_RESPONSE_SIGNATURE)
"""In a kernel, `call_response(address, (buffer, t, weights, gaps, loss))` is False if a loss is invalid."""

# The loss range, and the same widened by the rounding tolerance.
_LIMIT_FIELDS = ("range_low_", "range_high_", "tolerated_low_", "tolerated_high_")
# Child streams from this index on seed the declared `Stream` fields. Subclasses may spawn the lower ones.
_FIRST_FIELD_STREAM = 100


class CompiledAdversary(Adversary):
    """An adaptive adversary whose response is compiled. It declares its state as a `CompiledAgent` does.

    >>> import gymnasium as gym
    >>> from agents import FollowTheLeader
    >>> from expert_env import CompiledAdversary, play
    >>> class MaxWeightAdversary(CompiledAdversary):
    ...     @staticmethod
    ...     def respond(state, experts, t, weights, behind, loss):
    ...         loss[weights.argmax()] = 1.0
    >>> env = gym.make("ExpertAdvice-v0", adversary=MaxWeightAdversary(n_experts=2), horizon=100)
    >>> play(FollowTheLeader(), env).final_regret  # It loses ½ + 1 in two rounds, and each expert 1.
    25.0

    `respond` writes round t's losses into `loss`, which starts as zeros. It sees the learner's `weights`, and
    how far each expert's cumulative loss is `behind` the best one's. For random numbers, declare a field as
    a `Stream` and pass it to `expert_env.numerics.uniform`. Each game has its own state.
    """

    respond: ClassVar[Callable[..., None]]
    n_experts: int = 2
    state_buffers: FloatArray
    """After `reset`, a row for each game with all its fields."""

    def __init__(self, n_experts: int | None = None) -> None:
        if n_experts is not None:
            self.n_experts = validate_integer("n_experts", n_experts)

    def start(
        self, rng: np.random.Generator, horizon: int, state: StructFields, experts: StructFields
    ) -> None:
        """Override this to set the fields that differ from game to game. Take any randomness from `rng`."""

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        template = copy_shallow(self)
        super().reset(streams, n_games, horizon)
        layout = _get_layout(type(self))
        self.state_buffers = layout.allocate_buffers(n_games, self.n_experts)
        state, experts = self.get_fields()
        layout.copy_attributes(self, state, experts)
        limits = Setting(1, loss_range=self.loss_range).limits
        for name, limit in zip(_LIMIT_FIELDS, limits + widen_limits(limits), strict=True):
            setattr(state, name, limit)
        for index, name in enumerate(layout.stream_names, _FIRST_FIELD_STREAM):
            setattr(state, name, streams.spawn(index).states)
        if type(self).start is not CompiledAdversary.start:
            sandbox = Sandbox(template, seed=0, seed_held=False)
            sandbox.run(self._start_games, template, sandbox, horizon)

    def get_fields(self) -> tuple[StructFields, StructFields]:
        """Return `state` and `experts`, with a row for each game."""
        return _get_layout(type(self)).get_fields(self.state_buffers, self.n_experts)

    def _start_games(self, template: Self, sandbox: Sandbox, horizon: int) -> None:
        for game, seed in enumerate(self._streams.seeds.tolist()):
            adversary = clone(template)  # `start` may change the adversary's attributes.
            reseed_generators(adversary, seed)
            sandbox.set_seed(seed)
            state, experts = _get_layout(type(self)).get_fields(self.state_buffers[game], self.n_experts)
            adversary.start(self._streams.make_generator(game), horizon, state, experts)


def get_response_address(adversary: Adversary) -> int:
    """Return the address for `call_response`, or 0 if `adversary` is not compiled."""
    if not isinstance(adversary, CompiledAdversary):
        return 0
    cls: type = type(adversary)
    respond = compile_method(cls, "respond", ("state", "experts", "t", "weights", "behind", "loss"))
    return _compile_response(cls, respond, get_fixed_size(adversary.n_experts))[1]


def _get_layout(cls: type) -> StateLayout:
    return build_layout(cls, CompiledAdversary, *((name, float) for name in _LIMIT_FIELDS))


@cache
def _compile_response(cls: type, respond: Callable[..., object], fixed_size: int) -> tuple[object, int]:
    """Return the kernel and its address. The cache keeps the kernel, and so the address, alive."""
    view_state = _get_layout(cls).view_state
    view_experts = _get_layout(cls).view_experts

    def run_response(
        buffer: FloatArray, t: int, weights: FloatArray, gaps: FloatArray, out: FloatArray
    ) -> bool:
        n = fixed_size or out.size
        state = view_state(buffer, n)
        experts = view_experts(buffer, n)
        loss = get_row(out, 0, n)
        if respond(state, experts, t, get_row(weights, 0, n), get_row(gaps, 0, n), loss) is not None:
            raise TypeError("respond must return nothing; write the losses with loss[:] = ...")
        if not is_within(loss, state.tolerated_low_, state.tolerated_high_):
            return False
        low, high = state.range_low_, state.range_high_
        for k in range(n):
            loss[k] = lesser(greater(loss[k], low), high)
        return True

    compiled = specialize_kernel(run_response, get_cache_label(cls, "respond", fixed_size))
    return compiled, get_function_address(compiled, _RESPONSE_SIGNATURE, f"{cls.__name__}.respond")
