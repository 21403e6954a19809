"""The interfaces of agents and adversaries, and the setting that an agent receives before a game."""

import math
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from expert_env.array_types import FloatArray, IntArray
from expert_env.validation import MAX_LOSS, validate_integer, validate_number
lazy from expert_env.numerics.random_streams import RandomStreams


class UnsupportedSetting(ValueError):
    """An agent cannot play this setting. The message gives the reason."""


@dataclass(frozen=True)
class Setting:
    """What an agent knows in advance. A `horizon` or `loss_range` of None is unknown."""

    n_experts: int
    horizon: int | None = None
    loss_range: tuple[float, float] | None = (0.0, 1.0)
    seed: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "n_experts", validate_integer("n_experts", self.n_experts))
        if self.horizon is not None:
            object.__setattr__(self, "horizon", validate_integer("horizon", self.horizon))
        if self.loss_range is not None:
            try:
                low, high = self.loss_range
            except TypeError, ValueError:
                raise ValueError(f"loss_range must be (low, high) or None, got {self.loss_range!r}") from None
            low = validate_number("the lower limit of loss_range", low)
            high = validate_number("the upper limit of loss_range", high, low)
            object.__setattr__(self, "loss_range", (low, high))

    def with_seed(self, seed: int | None) -> Setting:
        setting = object.__new__(Setting)  # Skip the validation: a batch needs thousands of these.
        vars(setting).update(vars(self), seed=seed)
        return setting

    @property
    def known_horizon(self) -> int:
        """The horizon, for an agent that cannot play without it."""
        if self.horizon is None:
            raise UnsupportedSetting("the agent needs to know the horizon")
        return self.horizon

    @property
    def limits(self) -> tuple[float, float]:
        """The minimum and the maximum loss that can occur."""
        return self.loss_range or (-MAX_LOSS, MAX_LOSS)

    @property
    def loss_unit(self) -> float:
        """The width of the loss range; 1 if the range is unknown or a single point."""
        if self.loss_range is None:
            return 1.0
        width = self.loss_range[1] - self.loss_range[0]
        return width if width > 0 and 1 / width < math.inf else 1.0


@runtime_checkable
class Agent(Protocol):
    """Any object with these three methods is an agent; it needs no base class.

    An agent is treated as stochastic unless it has the attribute `is_stochastic = False`.
    """

    def reset(self, setting: Setting) -> None:
        """Start a new game. Raise `UnsupportedSetting` if the setting cannot be played."""

    def act(self) -> FloatArray:
        """Return this round's weights, of shape (K,), without side effects. The caller owns the array."""

    def update(self, loss: FloatArray) -> None:
        """Learn from this round's losses. If it raises, the agent's state is unchanged."""


class AgentBatch(Protocol):
    """One agent in several games. Arrays have a row for each game."""

    def act(self) -> FloatArray:
        """Return this round's validated weights, of shape (n_games, K)."""

    def update(self, losses: FloatArray) -> None:
        """Learn from this round's losses, a C-contiguous array of shape (n_games, K)."""

    def select(self, indices: IntArray) -> AgentBatch:
        """Return a batch of the games at `indices`, which may repeat. Use only the new batch afterwards."""


class BatchedAgent(Agent, Protocol):
    """An agent with a batch of its own, such as a network that evaluates all games in one call."""

    supports_batches: bool
    """False if this instance must play its games one at a time."""

    def make_batch(self, setting: Setting, n_games: int) -> AgentBatch:
        """Start `n_games` games, without changing this agent."""


class ObservingAgent(BatchedAgent, Protocol):
    """An agent that acts on observations, which a wrapper may change."""

    def observe(self, observation: object) -> None:
        """Receive a wrapped environment's observation, after `reset` and after each `update`."""


class StructFields(Protocol):
    """`state` or `experts`: the fields that a compiled agent or adversary declares, as attributes."""

    def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None: ...


class Adversary:
    """Generates the losses of a batch of games, each from its own random stream. Rounds count from 0.

    A subclass implements `ObliviousAdversary` or `AdaptiveAdversary`, or is a `CompiledAdversary`. `reset`
    assigns new state and modifies none in place, so that shallow copies can play other games.
    """

    n_experts: int
    loss_range: tuple[float, float] | None = (0.0, 1.0)
    n_rounds: int | None = None
    """The maximum horizon, if there is one."""
    is_stochastic: bool = True
    """False if every seed gives the same game."""
    has_constant_means: bool = True
    """Whether `compute_means` is the same in every round. It is then called once, for round 0."""
    has_inferred_range: bool = False
    """Whether `loss_range` was computed from the losses, which no learner could do in advance."""
    range_fraction: float = 1.0
    """The fraction of `loss_range` that the losses can span. Scores are in units of that span."""
    calls_python: bool = False
    """True if it calls users' Python code. Each game then has its own clone, reset as a batch of one."""
    is_validated: bool = False
    """True if the losses are within `loss_range` by construction."""

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        self._streams = streams
        self._n_games = n_games

    def compute_means(self, start: int, n_rounds: int) -> FloatArray | None:
        """Return the expected losses of a block, if `reset` fixes them. They serve as a control variate."""
        return None


class ObliviousAdversary(Protocol):
    def losses(self, start: int, n_rounds: int) -> FloatArray:
        """Return the losses of the next rounds, of shape (n_games, n_rounds, K)."""


class AdaptiveAdversary(Protocol):
    def respond(self, t: int, weights: FloatArray, cumulative_loss: FloatArray) -> FloatArray:
        """Return the losses of round `t` of a single game. All arrays have shape (K,)."""


def validate_agent(agent: object) -> None:
    """Raise `TypeError` unless `agent` has the methods of an `Agent`."""
    if isinstance(agent, type):
        raise TypeError(f"{agent.__name__} is a class; pass an instance, {agent.__name__}()")
    for name in ("reset", "act", "update"):
        if not callable(getattr(agent, name, None)):
            hint = "; wrap a model in agents.rl.PolicyAgent" if hasattr(agent, "predict") else ""
            raise TypeError(f"{type(agent).__name__} is not an agent: it has no {name}() method{hint}")
