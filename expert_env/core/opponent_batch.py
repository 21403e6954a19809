"""A batch of games in which the actions are the losses, and an agent is the learner."""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import override

import numpy as np

from expert_env.array_types import FloatArray, IntArray, RealArray
from expert_env.cloning import clone
from expert_env.core.agent_batch import (
    CompiledAgentBatch,
    clone_agent,
    is_batched_agent,
    is_compiled_agent,
    is_stochastic_agent,
    make_agent_batch,
)
from expert_env.core.array_checks import is_distribution, validate_weight_rows
from expert_env.core.compiled_agent import call_agent_step
from expert_env.core.game_batch import Cohort, GameBatch, GameSpec
from expert_env.core.isolation import Sandbox
from expert_env.core.protocols import Adversary, Agent, Setting, validate_agent
from expert_env.core.regret import get_regret, get_round
from expert_env.core.round_kernels import (
    INVALID_ACTION,
    OK,
    STEP_RESULT_TYPE,
    StepResult,
    allocate_step_result,
    make_action_error,
    play_game_round,
    write_weights,
)
from expert_env.core.seeding import compute_agent_seeds, compute_shadow_seeds
from expert_env.numerics import assign, get_row, greater, inline_kernel, kernel, lesser
from expert_env.numerics.jit import (
    BLOCK,
    INTEGER,
    MATRIX,
    compile_entry_point,
    make_array_type,
    make_tuple_type,
)
from expert_env.numerics.random_streams import UInt64Array

_INVALID_WEIGHTS = -3

type _State = tuple[FloatArray, FloatArray, FloatArray]
"""The learner buffers, the regret state and the last losses."""


class OpponentBatch(GameBatch):
    """Each observation ends with the learner's next weights, or its shadow's if the learner is stochastic.

    `_learner_buffers` has shape (n_replicas, n_games, size): replica 0 is the learner, and any replica 1 its
    shadow. A row starts with the next weights. For a compiled learner, it is the whole state.
    """

    def __init__(self, learner: Agent, n_experts: int, horizon: int | None, n_games: int) -> None:
        placeholder = Adversary()
        placeholder.n_experts = n_experts
        super().__init__(GameSpec(placeholder, horizon), n_games)
        validate_agent(learner)
        self.learner = clone(learner)
        # Starting one game now reports an unsupported setting at once, and gives the size of the state.
        self._prototype = Sandbox(self.learner, 0).run(make_agent_batch, self.learner, self.spec.setting, [0])
        size = (
            self._prototype.buffers.shape[1] if isinstance(self._prototype, CompiledAgentBatch) else n_experts
        )
        n_replicas = 2 if is_stochastic_agent(self.learner) else 1
        self._learner_buffers = np.zeros((n_replicas, n_games, size))
        self._learner_cohorts: list[Cohort[list[_PythonLearner]]] = []
        self._last_losses = np.zeros((n_games, 1, n_experts)), 0

    @cached_property
    def _step_address(self) -> int:
        return self._prototype.step_address if isinstance(self._prototype, CompiledAgentBatch) else 0

    @override
    def get_observations(self) -> FloatArray:
        return np.hstack([super().get_observations(), self._learner_buffers[-1, :, : self.spec.n_experts]])

    @override
    def step(self, actions: RealArray) -> StepResult:
        n_experts = self.spec.n_experts
        result = allocate_step_result(self.n_games, n_experts, self._observation_size + n_experts)
        state = self._learner_buffers, self.regret_state.array, self._last_losses[0]
        status = _compile_step(actions.dtype)(actions, self._step_address, self.spec.horizon, state, result)
        if status == INVALID_ACTION:
            raise make_action_error(actions, self.regret_state)
        self.step_count += 1
        if status == _INVALID_WEIGHTS:
            self._validate_next_weights()
        if self._learner_cohorts:
            self._update_python_learners(result.losses)
            result.observations[:, -n_experts:] = self._learner_buffers[-1]
        return result

    @override
    def _start_opposing_side(self, entropy: UInt64Array, indices: IntArray, reset_id: int) -> None:
        replica_seeds = [compute_agent_seeds(entropy)]
        if len(self._learner_buffers) == 2:
            replica_seeds.append(compute_shadow_seeds(entropy))
        if is_compiled_agent(self.learner):
            for buffers, seeds in zip(self._learner_buffers, replica_seeds, strict=True):
                agents = CompiledAgentBatch(self.learner, self.spec.setting, seeds)
                agents.act()  # Raises if the initial weights are invalid.
                buffers[indices] = agents.buffers
        else:
            self._start_python_learners(replica_seeds, indices, reset_id)
        if len(indices) == self.n_games:
            self.step_count = 0

    def _start_python_learners(self, replica_seeds: list[IntArray], indices: IntArray, reset_id: int) -> None:
        # Random draws in a batch would depend on its other games.
        size = len(indices) if is_batched_agent(self.learner) and len(replica_seeds) == 1 else 1
        cohorts = []
        for start in range(0, len(indices), size):
            rows = slice(start, start + size)
            replicas = [
                _PythonLearner(self.learner, self.spec.setting, seeds[rows]) for seeds in replica_seeds
            ]
            cohorts.append(Cohort(indices[rows], reset_id, replicas))
        for cohort in cohorts:
            self._learner_buffers[:, cohort.indices] = [replica.weights for replica in cohort.server]
        self._learner_cohorts += cohorts

    def _update_python_learners(self, losses: FloatArray) -> None:
        active_cohorts = []
        for cohort in self._learner_cohorts:
            is_active = self._get_active_mask(cohort)
            if is_active.any():
                active_cohorts.append(cohort)
                for buffers, replica in zip(self._learner_buffers, cohort.server, strict=True):
                    replica.update(losses[cohort.indices])
                    buffers[cohort.indices[is_active]] = replica.weights[is_active]
        self._learner_cohorts = active_cohorts

    def _validate_next_weights(self) -> None:
        for game, t in enumerate(self.regret_state.rounds.tolist()):
            if t < self.spec.horizon:
                weights = self._learner_buffers[:, game, : self.spec.n_experts].copy()
                validate_weight_rows(type(self.learner).__name__, weights, t)


class _PythonLearner:
    """A clone of a learner that is not compiled, in a sandbox, with its next `weights`."""

    def __init__(self, learner: Agent, setting: Setting, seeds: IntArray) -> None:
        self._horizon = setting.known_horizon
        self._t = 0
        learner = clone_agent(learner, int(seeds[0]))
        self._sandbox = Sandbox(learner, int(seeds[0]), seed_held=False)
        self._sandbox.run(self._start_games, learner, setting, seeds)

    def update(self, losses: FloatArray) -> None:
        if self._t + 1 < self._horizon:  # After the last round there are no next weights.
            self._sandbox.run_round(self._t, self._update_games, losses)
        self._t += 1

    def _start_games(self, learner: Agent, setting: Setting, seeds: IntArray) -> None:
        self._agents = make_agent_batch(learner, setting, seeds, in_place=True)
        self.weights = self._agents.act()

    def _update_games(self, losses: FloatArray) -> None:
        self._agents.update(losses)
        self.weights = self._agents.act()


@cache
def _compile_step(action_dtype: np.dtype) -> Callable[..., int]:
    state_type = make_tuple_type(BLOCK, MATRIX, BLOCK)
    signature = make_array_type(action_dtype, 2), INTEGER, INTEGER, state_type, STEP_RESULT_TYPE
    return compile_entry_point(_play_all_games, signature)


@kernel
def _play_all_games(
    actions: RealArray, step_address: int, horizon: int, state: _State, outputs: StepResult
) -> int:
    """Play a round, update a compiled learner, and return a status."""
    flat_actions = get_row(actions, 0, actions.size)
    is_finite = True
    for index in range(actions.size):
        is_finite &= abs(flat_actions[index]) < math.inf
    if not is_finite:
        return INVALID_ACTION
    if actions.shape[1] == 2:  # The loop is inlined twice, because it is twice as fast with this constant.
        return _play_game_rows(2, actions, step_address, horizon, state, outputs)
    return _play_game_rows(actions.shape[1], actions, step_address, horizon, state, outputs)


@inline_kernel
def _play_game_rows(
    n: int,
    actions: RealArray,
    step_address: int,
    horizon: int,
    state: _State,
    outputs: StepResult,
) -> int:
    learner_buffers, regret_state, last_losses = state
    observations, rewards, losses, weights, regrets = outputs
    n_replicas, n_games, buffer_size = learner_buffers.shape
    status = OK
    for game in range(n_games):
        loss = get_row(losses, game, n)
        for k in range(n):
            loss[k] = lesser(greater(np.float64(actions[game, k]), -1.0), 1.0) / 2 + 0.5
        assign(get_row(last_losses, game, n), loss)
        game_weights = get_row(weights, game, n)
        write_weights(get_row(learner_buffers, game, n), game_weights)
        observation = get_row(observations, game, observations.shape[1])
        previous_regret = get_regret(regret_state, game, n)
        play_game_round(regret_state, game, game_weights, loss, horizon, 1.0, observation)
        regrets[game] = get_regret(regret_state, game, n)
        rewards[game] = regrets[game] - previous_regret
        if step_address and get_round(regret_state, game, n) < horizon:
            for replica in range(n_replicas):
                call_agent_step(
                    step_address, (get_row(learner_buffers, replica * n_games + game, buffer_size), loss)
                )
                if not is_distribution(get_row(learner_buffers, replica * n_games + game, n)):
                    status = _INVALID_WEIGHTS
        visible_weights = get_row(learner_buffers, (n_replicas - 1) * n_games + game, n)
        assign(get_row(observation[observation.size - n :], 0, n), visible_weights)
    return status
