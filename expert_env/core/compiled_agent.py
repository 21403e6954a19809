"""The base class for agents whose update rule is compiled."""

import inspect
import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from expert_env.array_types import FloatArray
from expert_env.core.array_checks import is_within, validate_losses
from expert_env.core.compiled_methods import compile_method, get_cache_label, get_fixed_size
from expert_env.core.protocols import Setting, StructFields, UnsupportedSetting
from expert_env.core.state_layout import PerExpert, StateLayout, build_layout
from expert_env.numerics import get_row, kernel
from expert_env.numerics.intrinsics import make_indirect_call
from expert_env.numerics.jit import (
    BOOLEAN,
    FLOAT,
    INTEGER,
    READ_ONLY_VECTOR,
    VECTOR,
    VOID,
    compile_entry_point,
    get_function_address,
    specialize_kernel,
)
from expert_env.numerics.random_streams import RandomStreams
from expert_env.validation import MAX_LOSS, normalize_distribution, to_float_array

_STEP_SIGNATURE = VOID(VECTOR, READ_ONLY_VECTOR)
call_agent_step = make_indirect_call(_STEP_SIGNATURE)
"""In a kernel, `call_agent_step(step_address, (buffer, loss))` updates any compiled agent by one round."""


class ResetNeededError(AttributeError, RuntimeError):
    """An agent was used before `reset`."""


class HorizonExceededError(ValueError, RuntimeError):
    """An agent was updated more often than the horizon of its setting."""


class CompiledState:
    """A compiled agent's state in one game. `buffer` holds all its fields, starting with the weights."""

    def __init__(self, agent: CompiledAgent, setting: Setting) -> None:
        _validate_setting(agent, setting)
        self.agent_class: type = type(agent)
        self.n_experts = setting.n_experts
        self.horizon = setting.horizon
        self.t = 0
        self.limits = setting.limits if agent.needs_loss_range else (-MAX_LOSS, MAX_LOSS)
        layout = get_agent_layout(self.agent_class)
        self.buffer = layout.allocate_buffers(1, self.n_experts)[0]
        state, experts = self.get_fields()
        experts.prior = 1 / self.n_experts
        layout.copy_attributes(agent, state, experts)
        experts.weights = experts.prior
        for index, name in enumerate(layout.stream_names):
            entropy = np.random.SeedSequence(setting.seed).generate_state(2, np.uint64).astype(np.uint64)
            setattr(state, name, RandomStreams(entropy[None], (index,)).states[0])
        type(agent).start(agent, setting, state, experts)

    @cached_property
    def weights(self) -> FloatArray:
        return self.buffer[: self.n_experts]

    @cached_property
    def step_address(self) -> int:
        """The argument for `call_agent_step`. It is valid in this process, for this number of experts."""
        step = compile_method(self.agent_class, "step", ("state", "experts", "loss", "weights"))
        return _compile_step(self.agent_class, step, get_fixed_size(self.n_experts))[1]

    def get_fields(self) -> tuple[StructFields, StructFields]:
        return get_agent_layout(self.agent_class).get_fields(self.buffer, self.n_experts)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("weights", "step_address")}


class _UnsetState:
    """A descriptor that raises until `reset` assigns the instance attribute."""

    def __get__(self, agent: object, owner: type) -> Self:
        if agent is None:
            return self
        raise ResetNeededError(f"call reset(setting) on {owner.__name__} first")


class CompiledAgent:
    """An agent whose rule is compiled. A subclass declares its state by annotations, and defines `step`.

    >>> import numpy as np
    >>> from expert_env import CompiledAgent, PerExpert, play
    >>> class DiscountedHedge(CompiledAgent):
    ...     discount: float = 0.5
    ...     discounted_loss: PerExpert
    ...
    ...     @staticmethod
    ...     def step(state, experts, loss, weights):
    ...         experts.discounted_loss = state.discount * experts.discounted_loss + loss
    ...         weights[:] = np.exp(-experts.discounted_loss)
    ...         weights /= weights.sum()
    >>> play(DiscountedHedge(), [[0, 1], [0, 1]], keep_weights=True).weights[1].round(3)  # 1 : exp(−1)
    array([0.731, 0.269])

    `step` reads the round's `loss` and the `weights` that were played, and overwrites `weights` with the next
    round's. Fields declared `PerExpert` are vectors in `experts`, beside `experts.prior`. Those declared
    `float`, `int`, `bool`, `Stream` or `Annotated[np.ndarray, shape]` are in `state`.

    A field is initialized from the agent's attribute of the same name, or to zero if there is none, and then
    `start` may change it. Set `needs_horizon` or `needs_loss_range` to reject settings that lack them.
    """

    step: ClassVar[Callable[..., None]]
    needs_horizon: bool = False
    needs_loss_range: bool = False
    depends_on_gaps_only: bool = False
    """True if the weights depend only on the round and the gaps. A worst case can then be exact."""
    is_stochastic: bool
    """Set it to False if a custom `start` or `reset` uses no randomness. A `Stream` field implies True."""
    prior: FloatArray | None = None
    compiled_state: CompiledState = _UnsetState()  # type: ignore[assignment]

    def __init__(self, *, prior: ArrayLike | None = None) -> None:
        self.prior = None if prior is None else normalize_distribution("prior", prior)

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        """Override this to set the fields that depend on the setting, or to raise `UnsupportedSetting`.

        The first round's weights are `experts.weights`, which are initialized to the prior.
        """

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray | float | None:
        """Override this with the proven bound on the regret after `t` rounds, in units of the loss range."""
        return None

    def reset(self, setting: Setting) -> None:
        self.compiled_state = CompiledState(self, setting)

    def act(self) -> FloatArray:
        return self.compiled_state.weights.copy()

    def update(self, loss: ArrayLike) -> None:
        state = self.compiled_state
        loss = to_float_array("loss", loss, state.weights.shape)
        if state.t == state.horizon:
            raise HorizonExceededError(
                f"{type(self).__name__} has played its horizon of {state.t} rounds; "
                "call reset() to start another game"
            )
        low, high = state.limits
        try_step = _compile_try_step()
        if not try_step(state.step_address, state.buffer, loss, low, high):
            try_step(state.step_address, state.buffer, validate_losses(loss, state.limits), low, high)
        state.t += 1

    def current(self, name: str) -> Any:
        """Return a copy of the field `name`, after the rounds played so far."""
        state, experts = self.compiled_state.get_fields()
        return getattr(experts if hasattr(experts, name) else state, name).copy()

    def regret_bound(self, setting: Setting, rounds: ArrayLike) -> FloatArray | None:
        """Return the proven bound on the regret after `rounds` rounds of any losses, or None.

        A subclass that changes how the agent plays has no bound, unless it defines its own `bound`.
        """
        CompiledState(self, setting)  # Raises if the agent cannot play this setting.
        if setting.loss_range is None or not is_declaration_valid(self, "bound"):
            return None
        t = np.asarray(rounds, dtype=np.float64)
        bound = type(self).bound(self, setting, t) if setting.n_experts > 1 else 0.0
        return None if bound is None else setting.loss_unit * np.broadcast_to(bound, t.shape)

    def log_experts(self, setting: Setting) -> float:
        """Return ln K, or with a prior π the term −ln min π, which replaces it in rates and bounds."""
        return math.log(setting.n_experts) if self.prior is None else abs(math.log(self.prior.min()))

    def __repr__(self) -> str:
        values = {name: getattr(self, name, None) for name in inspect.signature(type(self)).parameters}
        arguments = [f"{name}={value!r}" for name, value in values.items() if value is not None]
        return f"{type(self).__name__}({', '.join(arguments)})"


def get_agent_layout(agent_class: type) -> StateLayout:
    return build_layout(agent_class, CompiledAgent, ("weights", PerExpert), ("prior", PerExpert))


def _has_methods_of(agent: object, cls: type, *names: str) -> bool:
    """Whether these methods of `agent` are still those of `cls`."""
    return all(getattr(getattr(agent, name), "__func__", None) is getattr(cls, name, None) for name in names)


def find_declaring_class(agent_class: type, name: str) -> type | None:
    """Return the first class that defines `name`, or whose methods assign it to `self`."""
    for cls in agent_class.__mro__:
        if name in vars(cls) or name in vars(cls).get("__static_attributes__", ()):
            return cls
    return None


def is_declaration_valid(agent: object, name: str) -> bool:
    """Whether a class of `agent` defines `name`, and no subclass has changed how that class plays."""
    agent_class = type(agent)
    declaring_class = find_declaring_class(agent_class, name)
    if declaring_class is None or not _has_methods_of(agent, declaring_class, "reset", "act", "update"):
        return False
    if not isinstance(agent, CompiledAgent):
        return True
    parts = ["step", "start", "log_experts", *(field.name for field in get_agent_layout(agent_class).fields)]
    return all(getattr(agent_class, part, None) is getattr(declaring_class, part, None) for part in parts)


def _validate_setting(agent: CompiledAgent, setting: Setting) -> None:
    name = type(agent).__name__
    if agent.needs_horizon and setting.horizon is None:
        raise UnsupportedSetting(f"{name} needs to know the horizon")
    if agent.needs_loss_range and setting.loss_range is None:
        raise UnsupportedSetting(f"{name} needs to know the loss_range")
    if agent.prior is not None and len(agent.prior) != setting.n_experts:
        raise UnsupportedSetting(
            f"{name}'s prior has {len(agent.prior)} entries, but there are {setting.n_experts} experts"
        )


@cache
def _compile_step(agent_class: type, step: Callable[..., object], fixed_size: int) -> tuple[object, int]:
    """Return the kernel and its address. The cache keeps the kernel, and so the address, alive."""
    view_state = get_agent_layout(agent_class).view_state
    view_experts = get_agent_layout(agent_class).view_experts

    def run_step(buffer: FloatArray, loss: FloatArray) -> None:
        n = fixed_size or loss.size
        experts = view_experts(buffer, n)
        if step(view_state(buffer, n), experts, get_row(loss, 0, n), experts.weights) is not None:
            raise TypeError("step must return nothing; write the next weights with weights[:] = ...")

    compiled = specialize_kernel(run_step, get_cache_label(agent_class, "step", fixed_size))
    return compiled, get_function_address(compiled, _STEP_SIGNATURE, f"{agent_class.__name__}.step")


@kernel
def _try_step(step_address: int, buffer: FloatArray, loss: FloatArray, low: float, high: float) -> bool:
    """Update the agent and return True, unless a loss is outside [low, high]."""
    if not is_within(loss, low, high):
        return False
    call_agent_step(step_address, (buffer, loss))
    return True


@cache
def _compile_try_step() -> Callable[..., bool]:
    return compile_entry_point(_try_step, BOOLEAN(INTEGER, VECTOR, READ_ONLY_VECTOR, FLOAT, FLOAT))
