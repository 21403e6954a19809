"""Which method the settings ask for."""

import copy
from collections.abc import Hashable, Sequence

from expert_env.array_types import FloatArray
from expert_env.forecasts.auto.tuner import Auto
from expert_env.forecasts.config import Config
from expert_env.forecasts.engine.method import Method
from expert_env.forecasts.engine.one_agent import one_agent
from expert_env.forecasts.engine.vectors import AllClasses, EachLevel
from expert_env.forecasts.scoring import PINBALL, Loss, make_loss


def method_for(config: Config, n_experts: int, names: Sequence[Hashable] | None) -> Method:
    loss = config.loss
    if config.is_auto:
        return Auto(loss, *config.start(n_experts, names))
    if loss.quantiles:
        configs = [config.with_loss(Loss(PINBALL, level)) for level in loss.quantiles]
        return EachLevel([one_agent(each, n_experts, names) for each in configs])
    if loss.n_classes:
        plain = copy.copy(config)
        plain.loss, plain.gradient = make_loss(_as_given), False
        return AllClasses(one_agent(plain, n_experts, names), loss, config.gradient)
    return one_agent(config, n_experts, names)


def _as_given(losses: FloatArray, outcomes: FloatArray) -> FloatArray:
    return losses
