"""Adapters for users' adversaries that are written in Python. Each game has its own clone of the adapter."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from expert_env.array_types import FloatArray
from expert_env.cloning import clone
from expert_env.core.compiled_methods import has_custom_method
from expert_env.core.protocols import Adversary
from expert_env.numerics.random_streams import RandomStreams
from expert_env.validation import to_float_array, to_real_array, validate_integer

type LossFunction = Callable[[int, FloatArray, np.random.Generator], ArrayLike]


class AdversaryObject(Protocol):
    """A user's adversary object. It has one of `losses` and `respond`."""

    n_experts: int
    loss_range: tuple[float, float] | None

    def reset(self, rng: np.random.Generator, n_games: int, horizon: int) -> None: ...

    def losses(self, start: int, n_rounds: int) -> ArrayLike: ...

    def respond(self, t: int, weights: FloatArray, cumulative_loss: FloatArray) -> ArrayLike: ...


def make_custom_adversary(
    adversary: Adversary | AdversaryObject | LossFunction | None = None,
    n_experts: int | None = None,
    loss_range: tuple[float, float] | None = None,
) -> Adversary:
    """Your own `adversary`: a function `f(t, weights, rng)`, an object, or a `CompiledAdversary`.

    A function needs `n_experts`. The default `loss_range` is the adversary's, or (0, 1) for a function.
    """
    if adversary is None:
        raise ValueError("ExpertAdvice-v0 needs adversary=, an adversary or a function f(t, weights, rng)")
    if isinstance(adversary, type):
        raise ValueError(f"adversary must be an instance, {adversary.__name__}(), not the class")
    if hasattr(adversary, "losses") or hasattr(adversary, "respond"):
        result = _adapt_object(clone(adversary), n_experts)  # type: ignore[arg-type]
    elif not callable(adversary):
        raise ValueError(f"the adversary {type(adversary).__name__} has neither losses() nor respond()")
    elif n_experts is None:
        raise ValueError("an adversary that is a function needs n_experts=")
    else:
        result = _FunctionAdapter(clone(adversary), n_experts)
    if loss_range is not None:
        result.loss_range = loss_range
        result.is_validated = False
    return result


def _adapt_object(adversary: Adversary | AdversaryObject, n_experts: int | None) -> Adversary:
    for name in ("n_experts", "loss_range", "reset"):
        if not hasattr(adversary, name):
            raise ValueError(f"the adversary {type(adversary).__name__} has no {name}")
    if n_experts not in (None, adversary.n_experts):
        raise ValueError(f"n_experts is {n_experts}, but the adversary has {adversary.n_experts}")
    if not isinstance(adversary, Adversary):
        return _AdaptiveAdapter(adversary) if hasattr(adversary, "respond") else _ObliviousAdapter(adversary)
    if has_custom_method(adversary, "reset", "losses"):
        adversary.calls_python = True
    return adversary


class _FunctionAdapter(Adversary):
    calls_python = True

    def __init__(self, function: LossFunction, n_experts: int) -> None:
        self.function = function
        self.n_experts = validate_integer("n_experts", n_experts)

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        self._rng = streams.make_generator(0)

    def respond(self, t: int, weights: FloatArray, cumulative_loss: FloatArray) -> FloatArray:
        loss = self.function(t, weights, self._rng)
        return to_float_array(f"the adversary's loss in round {t}", loss, (self.n_experts,))


class _ObjectAdapter(Adversary):
    calls_python = True

    def __init__(self, adversary: AdversaryObject) -> None:
        self.adversary = adversary
        self.n_experts = adversary.n_experts
        self.loss_range = adversary.loss_range

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        self.adversary.reset(streams.make_generator(0), 1, horizon)


class _ObliviousAdapter(_ObjectAdapter):
    def losses(self, start: int, n_rounds: int) -> FloatArray:
        # It is a copy, because the adversary may reuse its array.
        return to_real_array("the adversary's losses", self.adversary.losses(start, n_rounds)).astype(
            np.float64
        )


class _AdaptiveAdapter(_ObjectAdapter):
    def respond(self, t: int, weights: FloatArray, cumulative_loss: FloatArray) -> FloatArray:
        losses = self.adversary.respond(t, weights[None], cumulative_loss[None])
        return to_float_array(f"the adversary's response in round {t}", losses, (1, self.n_experts))[0]
