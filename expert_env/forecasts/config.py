"""The settings of a blend, checked once, and the agent that they describe."""

import copy
import inspect
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.core.agent_batch import is_compiled_agent
from expert_env.core.protocols import Setting, UnsupportedSetting, validate_agent
from expert_env.core.registry import get_agent_class, make_agent
from expert_env.forecasts.scoring import BRIER, LOG, OWN, PINBALL, Loss, make_loss
from expert_env.validation import normalize_distribution, validate_integer

AUTO = "auto"
CALENDAR = {"H": "hour", "D": "day", "W": "week", "M": "month", "Q": "quarter", "Y": "year"}


class Config:
    """See `combine` for the arguments."""

    KEYS = ("agent", "loss", "gradient", "prior", "block", "delay", "horizon", "loss_range", "seed")

    def __init__(
        self,
        agent: Any = AUTO,
        loss: Any = None,
        level: float | None = None,
        gradient: Any = True,
        prior: Any = None,
        block: int | str = 1,
        delay: int = 0,
        horizon: int | None = None,
        loss_range: tuple[float, float] | None = None,
        seed: int = 0,
        has_quantiles: bool = False,
    ) -> None:
        if not (isinstance(gradient, bool | np.bool_) or callable(gradient)):
            raise ValueError(f"gradient must be True, False or your loss's derivative, not {gradient!r}")
        self._suits_quantiles = level is None and (loss is None or str(loss).lower() in ("pinball", "crps"))
        if has_quantiles and self._suits_quantiles:
            self.loss = Loss(PINBALL)
        else:
            self.loss = make_loss(
                "square" if loss is None else loss, level, gradient if callable(gradient) else None
            )
        self.gradient = bool(gradient)
        self.block, self.delay = _checked_block(block), validate_integer("delay", delay, minimum=0)
        self.seed = validate_integer("seed", seed, minimum=0)
        told = Setting(1, horizon, loss_range)
        self.horizon, self.loss_range = told.horizon, told.loss_range
        self.n_rounds = self.horizon and -(
            -self.horizon // (self.block if isinstance(self.block, int) else 1)
        )
        if self.loss_range and self.gradient and self.loss.kind == OWN:
            raise ValueError("a loss_range cannot bound the slope of your own loss; add gradient=False")

        # "auto" runs ML-Poly among its candidates. Without the gradient, that is all that it runs.
        is_named_auto = isinstance(agent, str) and agent.lower() == AUTO
        self.is_auto, agent = is_named_auto and self.gradient, "mlpoly" if is_named_auto else agent
        agent = make_agent(agent) if isinstance(agent, str) else agent
        validate_agent(agent)
        self.recipe = _recipe(agent)
        # Built as `load` will build it, because scaling a prior a second time can move its last digit.
        self.agent = (
            make_agent(self.recipe["name"], **self.recipe["parameters"])
            if self.recipe
            else copy.deepcopy(agent)
        )
        self.prior = _checked_prior(prior)
        if prior is not None and not _takes_prior(agent):
            raise ValueError(
                f"{type(agent).__name__} takes no prior here; build the agent with its own instead"
            )

    @property
    def fed_range(self) -> tuple[float, float] | None:
        """The limits of what the agent is fed."""
        if self.loss_range and self.gradient:
            return 0.0, self.loss.tangent_spread(max(self.loss_range[1], 0.0))
        return self.loss_range

    def with_loss(self, loss: Loss) -> Config:
        config = copy.copy(self)
        config.loss = loss
        return config

    def for_rows(self, shape: tuple[int, ...], levels: tuple[float, ...]) -> Config:
        """The settings for rows whose forecasts have this shape, and are these quantiles if there are any."""
        if levels:
            if not self._suits_quantiles:
                raise ValueError(
                    f"quantiles are scored by the pinball loss at their own levels, not by {self.loss.name}; "
                    "leave out the loss and the level"
                )
            return self.with_loss(Loss(PINBALL, quantiles=levels))
        if len(shape) == 1:
            return self
        if self.loss.kind not in (LOG, BRIER) or shape[0] < 2:
            raise ValueError(
                f"each expert gives {shape[0]} value(s) for a row; if they are quantiles, give their levels "
                'as quantiles=, and if they are the probabilities of classes, give loss="log" or "brier"'
            )
        return self.with_loss(replace(self.loss, n_classes=shape[0]))

    def record(self) -> dict[str, Any]:
        """The settings as plain data. Code cannot be stored: a user's own is only named, under "own"."""
        recipe = {"name": AUTO, "parameters": {}} if self.is_auto else self.recipe
        return {
            "agent": recipe or {"own": type(self.agent).__name__},
            "loss": {"own": self.loss.name} if self.loss.kind == OWN else self.loss.name,
            "gradient": {"own": "derivative"} if self.loss.derivative else self.gradient,
            "prior": self.prior,
            "block": self.block,
            "delay": self.delay,
            "horizon": self.horizon,
            "loss_range": self.loss_range and list(self.loss_range),
            "seed": self.seed,
        }

    def describe(self, key: str) -> str:
        """One setting, for a person to read."""
        if key == "agent" and self.is_auto:
            return AUTO
        if key == "agent":
            return repr(self.agent).removesuffix("()") if self.recipe else type(self.agent).__name__
        return self.loss.name if key == "loss" else str(self.record()[key])

    def start(self, n_experts: int, names: Sequence[Hashable] | None) -> tuple[Any, FloatArray]:
        """A new agent, reset, and the prior."""
        agent: Any = copy.deepcopy(self.agent)
        if self.prior is not None:
            agent.prior = normalize_distribution("prior", self._prior_for(n_experts, names))
        try:
            agent.reset(Setting(n_experts, self.n_rounds, self.fed_range, self.seed))
        except UnsupportedSetting as error:
            wanted = [
                f"{name} (--{name.replace('_', '-')})"
                for name in ("horizon", "loss_range")
                if getattr(self, name) is None
                and (name in str(error) or getattr(agent, f"needs_{name}", False))
            ]
            if not wanted:
                raise
            hint = f"give {' and '.join(wanted)}: reading that off the table would look ahead"
            raise UnsupportedSetting(f"{error}; {hint}") from None
        own = agent.prior if self.prior is not None or is_compiled_agent(agent) else None
        return agent, np.ones(n_experts) if own is None else own

    def _prior_for(self, n_experts: int, names: Sequence[Hashable] | None) -> Any:
        if isinstance(self.prior, list):
            if len(self.prior) != n_experts:
                raise ValueError(
                    f"the prior has {len(self.prior)} entries, but there are {n_experts} experts"
                )
            return self.prior
        keys = [str(name) for name in names or range(n_experts)]
        for key in keys:
            if key not in self.prior:
                raise ValueError(f"the prior has no entry for expert {key!r}")
        return [self.prior[key] for key in keys]


def _checked_block(block: Any) -> int | str:
    if not isinstance(block, str):
        return validate_integer("block", block)
    if block.upper() not in CALENDAR:
        raise ValueError(f"block must be a whole number or one of {', '.join(CALENDAR)}, not {block!r}")
    return block.upper()


def _checked_prior(prior: Any) -> Any:
    if prior is None:
        return None
    if hasattr(prior, "items"):
        named = {str(name): share for name, share in prior.items()}
        return dict(zip(named, _checked_prior(list(named.values())), strict=True))
    normalize_distribution("prior", prior)
    return np.asarray(prior, np.float64).tolist()


def _takes_prior(agent: Any) -> bool:
    return "prior" in inspect.signature(type(agent)).parameters and getattr(agent, "prior", False) is None


def _recipe(agent: Any) -> dict[str, Any] | None:
    """The name and the parameters from which `make_agent` rebuilds this agent, if it can."""
    with suppress(ValueError):
        if is_compiled_agent(agent) and get_agent_class(name := type(agent).__name__.lower()) is type(agent):
            parameters = {key: getattr(agent, key, None) for key in inspect.signature(type(agent)).parameters}
            given = {key: np.asarray(each).tolist() for key, each in parameters.items() if each is not None}
            # A parameter that is not kept under its own name shows up as a difference between the two.
            rebuilt, original = vars(make_agent(name, **given)), vars(agent)
            if all(key in parameters or _same(each, original.get(key)) for key, each in rebuilt.items()):
                return {"name": name, "parameters": {key: _plain(each) for key, each in given.items()}}
    return None


def _plain(parameter: Any) -> Any:
    if not isinstance(parameter, int | float | str | list):
        raise ValueError("only plain data can be stored")
    return parameter


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_same(first[key], second[key]) for key in first)
    return bool(np.array_equal(first, second))
