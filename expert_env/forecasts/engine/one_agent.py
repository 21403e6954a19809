"""Blending with one agent for each series, which is fed the experts' losses or the loss's tangent."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from expert_env.array_types import FloatArray, IntArray
from expert_env.core.agent_batch import is_compiled_agent
from expert_env.core.array_checks import validate_weights
from expert_env.core.protocols import Setting
from expert_env.forecasts.config import Config
from expert_env.forecasts.engine import steps
from expert_env.forecasts.engine.method import Method
from expert_env.forecasts.engine.schedule import Schedule
from expert_env.forecasts.engine.sheet import Sheet
from expert_env.forecasts.scoring import OWN
from expert_env.memory import require_memory


def one_agent(config: Config, n_experts: int, names: Sequence[Hashable] | None) -> Method:
    agent, prior = config.start(n_experts, names)
    return (_Compiled if is_compiled_agent(agent) else _InPython)(config, agent, prior)


class _OneAgent(Method):
    def __init__(self, config: Config, agent: Any, prior: FloatArray) -> None:
        self._config, self._agent, self._n_experts = config, agent, len(prior)
        self._work = np.zeros((steps.WORK_ROWS, len(prior)))
        self._work[steps.PRIOR] = prior
        low, high = Setting(1, loss_range=config.fed_range).limits
        base = low if config.fed_range else 0.0
        self._feeding = np.array([config.loss.kind, config.loss.level, config.gradient, base, low, high])

    def _issue(self, weights: FloatArray, rows: Sheet, t: int) -> None:
        issue = steps.compiled_steps().issue
        rows.predictions[t] = rows.memo[t, 0] = issue(
            rows.forecasts, rows.awake, t, weights, self._work, rows.weights
        )

    def _lesson(self, rows: Sheet, members: IntArray) -> tuple[Any, ...]:
        own = self._own_losses(rows, members) if self._config.loss.kind == OWN else rows.awake
        return self._feeding, rows.forecasts, rows.awake, rows.outcomes, rows.memo, own, members

    def _checked(self, weights: Any, t: float) -> FloatArray:
        return validate_weights(type(self._agent).__name__, weights, self._n_experts, int(t)).copy()

    def _own_losses(self, rows: Sheet, members: IntArray) -> FloatArray:
        loss, forecasts, outcomes = self._config.loss, rows.forecasts[members], rows.outcomes[members]
        if not self._config.gradient:
            return loss.values(forecasts, outcomes)
        predictions = rows.memo[members, 0]
        return loss.tangents(predictions, outcomes, forecasts)[:, None] * (forecasts - predictions[:, None])


def _summing_to_one(weights: FloatArray) -> FloatArray:
    """Scaled in the same order as when a row is issued."""
    return weights / weights.cumsum(axis=1)[:, -1:]


class _Compiled(_OneAgent):
    """A state is the agent's memory, followed by the number of rounds that it has played."""

    def start(self, n_series: int) -> FloatArray:
        state = np.append(self._agent.compiled_state.buffer, 0)
        self._checked(state[: self._n_experts], 0)
        require_memory(f"{n_series:,} series", 2 * n_series * state.nbytes)
        return np.tile(state, (n_series, 1))

    def issue(self, state: FloatArray, rows: Sheet, t: int) -> None:
        self._issue(state, rows, t)

    def learn(self, state: FloatArray, rows: Sheet, members: IntArray) -> None:
        rule = self._agent.compiled_state.step_address
        if not steps.compiled_steps().learn(rule, *self._lesson(rows, members), state, self._work):
            self._checked(state[: self._n_experts], state[-1])

    def weights(self, states: FloatArray) -> FloatArray:
        return _summing_to_one(states[:, : self._n_experts])

    def run(self, states: FloatArray, rows: Sheet, schedule: Schedule) -> None:
        if self._config.loss.kind == OWN:
            return super().run(states, rows, schedule)
        failed = steps.compiled_steps().run(
            *(
                self._agent.compiled_state.step_address,
                self._feeding,
                rows.forecasts,
                rows.awake,
                rows.outcomes,
                rows.memo,
            ),
            *(rows.predictions, rows.weights, states, self._work, *vars(schedule).values()),
        )
        if failed >= 0:
            self._checked(states[failed, : self._n_experts], states[failed, -1])


@dataclass
class _Playing:
    agent: Any
    weights: FloatArray
    n_rounds: int = 0


class _InPython(_OneAgent):
    def start(self, n_series: int) -> Any:
        agents = [copy.deepcopy(self._agent) for _ in range(n_series)]
        return np.array([_Playing(agent, self._checked(agent.act(), 0)) for agent in agents], object)

    def issue(self, state: _Playing, rows: Sheet, t: int) -> None:
        self._issue(state.weights, rows, t)

    def learn(self, state: _Playing, rows: Sheet, members: IntArray) -> None:
        if steps.compiled_steps().feed(*self._lesson(rows, members), state.weights, self._work):
            state.agent.update(self._work[steps.FED].copy())
            state.n_rounds += 1
            if state.n_rounds != self._config.n_rounds:  # After its last round, an agent need not act.
                state.weights = self._checked(state.agent.act(), state.n_rounds)

    def weights(self, states: Any) -> FloatArray:
        return _summing_to_one(np.array([state.weights for state in states]))
