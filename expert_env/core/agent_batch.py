"""Any agent as an `AgentBatch`. Only this module inspects, clones or seeds an agent for a game."""

from collections.abc import Sequence
from typing import TypeIs

import numpy as np

from expert_env.array_types import FloatArray, IntArray
from expert_env.cloning import clone, copy_shallow, list_components
from expert_env.core.array_checks import find_invalid_row, validate_weight_rows, validate_weights
from expert_env.core.compiled_agent import (
    CompiledAgent,
    call_agent_step,
    find_declaring_class,
    get_agent_layout,
    is_declaration_valid,
)
from expert_env.core.compiled_methods import has_custom_method
from expert_env.core.generators import reseed_generators
from expert_env.core.isolation import Sandbox
from expert_env.core.protocols import Agent, AgentBatch, BatchedAgent, Setting
from expert_env.core.regret import RegretState
from expert_env.core.rollout_kernels import BlockOutputs, play_block
from expert_env.core.shared_state import SharedState
from expert_env.numerics import allocate_aligned, kernel

_FLOAT64 = np.dtype(np.float64)

type Seeds = Sequence[int] | IntArray


def make_agent_batch(agent: Agent, setting: Setting, seeds: Seeds, *, in_place: bool = False) -> AgentBatch:
    """Start one game for each of the agent's `seeds`. Run custom Python code in a `Sandbox`.

    `agent` is not changed, unless `in_place` lets it play the only game itself, without being cloned.
    """
    if is_compiled_agent(agent):
        return CompiledAgentBatch(agent, setting, seeds)
    if in_place and len(seeds) == 1:
        agents = [agent]
    elif is_batched_agent(agent):
        if is_stochastic_agent(agent) and not in_place:
            agent = clone_agent(agent, int(seeds[0]))
        return agent.make_batch(setting.with_seed(int(seeds[0])), len(seeds))
    else:
        agents = [clone_agent(agent, int(seed)) for seed in seeds]
    for game_agent, seed in zip(agents, seeds, strict=True):
        game_agent.reset(setting.with_seed(int(seed)))
    return PythonAgentBatch(agents, setting.n_experts)


def is_compiled_agent(agent: object) -> TypeIs[CompiledAgent]:
    """Whether the compiled `step` alone determines how the agent plays after `reset`."""
    return (
        isinstance(agent, CompiledAgent)
        and type(agent).act is CompiledAgent.act
        and type(agent).update is CompiledAgent.update
        and vars(agent).keys().isdisjoint(("reset", "act", "update"))
    )


def is_thread_safe_agent(agent: object) -> bool:
    """Whether playing the agent runs no custom Python code."""
    return is_compiled_agent(agent) and not has_custom_method(agent, "reset", "start", "log_experts")


def is_batched_agent(agent: object) -> TypeIs[BatchedAgent]:
    return is_declaration_valid(agent, "make_batch") and getattr(agent, "supports_batches", False)


def is_stochastic_agent(agent: object) -> bool:
    """Whether the weights may depend on the seed. They may, unless the agent declares or proves otherwise."""
    if isinstance(agent, CompiledAgent) and get_agent_layout(type(agent)).stream_names:
        return True
    is_assigned_by_user = "is_stochastic" in getattr(agent, "__dict__", ()) and not find_declaring_class(
        type(agent), "is_stochastic"
    )
    if is_assigned_by_user or is_declaration_valid(agent, "is_stochastic"):
        return bool(getattr(agent, "is_stochastic", True))
    return not is_thread_safe_agent(agent)  # Compiled code can draw only from a `Stream`.


def depends_on_gaps_only(agent: object) -> bool:
    return (
        is_compiled_agent(agent)
        and agent.depends_on_gaps_only
        and is_declaration_valid(agent, "depends_on_gaps_only")
    )


def uses_loss_range(agent: object) -> bool:
    """Whether the agent, or one that it holds, declares `needs_loss_range` or has code that reads it."""
    components = list_components(agent)
    if any(
        getattr(part, "needs_loss_range", None) is True for part in components if not isinstance(part, type)
    ):
        return True
    return not SharedState(components).attribute_names.isdisjoint({"loss_range", "loss_unit", "limits"})


class CompiledAgentBatch:
    """A compiled agent's state buffer for each game, as the rows of `buffers`."""

    agent: CompiledAgent
    """The copy that was reset last. Its `compiled_state` has the layout of the rows."""

    def __init__(self, agent: CompiledAgent, setting: Setting, seeds: Seeds) -> None:
        self.agent_name = type(agent).__name__
        self.n_experts = setting.n_experts
        self.t = 0
        distinct_seeds = seeds if len(seeds) > 1 and is_stochastic_agent(agent) else seeds[:1]
        if is_thread_safe_agent(agent):
            self.buffers = self._reset_games(agent, setting, distinct_seeds, None)
        else:
            sandbox = Sandbox(agent, seed=0, seed_held=False)
            self.buffers = sandbox.run(self._reset_games, agent, setting, distinct_seeds, sandbox)
        if len(distinct_seeds) < len(seeds):
            self.buffers = self._take_buffers(np.zeros(len(seeds), np.int64))

    @property
    def step_address(self) -> int:
        return self.agent.compiled_state.step_address

    def act(self) -> FloatArray:
        return validate_weight_rows(self.agent_name, self.buffers[:, : self.n_experts].copy(), self.t)

    def update(self, losses: FloatArray) -> None:
        _step_all_games(self.step_address, self.buffers, losses)
        self.t += 1

    def select(self, indices: IntArray) -> CompiledAgentBatch:
        """As for `AgentBatch`, but this batch stays usable."""
        batch = copy_shallow(self)
        batch.buffers = self._take_buffers(indices)
        return batch

    def compute_final_regrets(self, losses: FloatArray) -> FloatArray:
        """Play the validated, C-contiguous `losses`, of shape (n_games, T, K), and return each regret."""
        regret_state = RegretState(len(losses), self.n_experts)
        outputs = BlockOutputs(np.empty(losses.shape[:2]))
        invalid_index = play_block(self.step_address, self.buffers, losses, regret_state, outputs)
        if invalid_index >= 0:
            self.validate_game(*divmod(invalid_index, losses.shape[1]))
        return regret_state.regret

    def validate_game(self, game: int, t: int) -> None:
        """Raise if the weights of one game, which is in round `t`, are invalid."""
        validate_weights(self.agent_name, self.buffers[game, : self.n_experts], self.n_experts, t)

    def copy_state_to(self, agent: Agent, t: int) -> None:
        """Leave `agent` as if it had played the first game up to round `t` itself."""
        self.agent.compiled_state.buffer[:] = self.buffers[0]
        self.agent.compiled_state.t = t
        vars(agent).update(vars(self.agent))

    def _reset_games(
        self, agent: CompiledAgent, setting: Setting, seeds: Seeds, sandbox: Sandbox | None
    ) -> FloatArray:
        buffers = []
        for seed in map(int, seeds):
            self.agent = copy_shallow(agent) if sandbox is None else clone_agent(agent, seed)
            if sandbox is not None:
                sandbox.set_seed(seed)
            self.agent.reset(setting.with_seed(seed))
            if self.agent.compiled_state.n_experts != setting.n_experts:
                raise ValueError(f"{self.agent_name}.reset must not change n_experts")
            buffers.append(self.agent.compiled_state.buffer)
        if len(buffers) == 1:
            return buffers[0][None]
        return np.stack(buffers, out=allocate_aligned(len(buffers), buffers[0].size))

    def _take_buffers(self, indices: IntArray) -> FloatArray:
        return self.buffers.take(indices, 0, allocate_aligned(len(indices), self.buffers.shape[1]), "clip")


class PythonAgentBatch:
    """One agent object for each game."""

    def __init__(self, agents: list[Agent], n_experts: int, t: int = 0) -> None:
        self.agents = agents
        self.agent_name = type(agents[0]).__name__
        self.n_experts = n_experts
        self.t = t

    def act(self) -> FloatArray:
        return np.array(
            [validate_weights(self.agent_name, a.act(), self.n_experts, self.t) for a in self.agents]
        )

    def update(self, losses: FloatArray) -> None:
        for game, agent in enumerate(self.agents):
            agent.update(losses[game].copy())
        self.t += 1

    def select(self, indices: IntArray) -> PythonAgentBatch:
        moved_games = set()
        agents = []
        for game in indices.tolist():
            agents.append(clone(self.agents[game]) if game in moved_games else self.agents[game])
            moved_games.add(game)
        return PythonAgentBatch(agents, self.n_experts, self.t)

    def compute_block_weights(self, block: FloatArray) -> FloatArray:
        """Play the losses (n_games, n_rounds, K) and return the weights. It validates once for the block."""
        weights = np.full(block.shape, 1 / self.n_experts)
        for agent, losses, weights_out in zip(self.agents, block, weights, strict=True):
            try:
                self._play_game_block(agent, losses, weights_out)
            finally:  # If the agent raised after giving invalid weights, those are the likely cause.
                if (index := find_invalid_row(weights_out, self.n_experts)) >= 0:
                    validate_weights(self.agent_name, weights_out[index], self.n_experts, self.t + index)
        self.t += block.shape[1]
        return weights

    def _play_game_block(self, agent: Agent, losses: FloatArray, weights_out: FloatArray) -> None:
        shape = (self.n_experts,)
        for index, loss in enumerate(losses):
            try:
                weights = agent.act()
                if type(weights) is not np.ndarray or weights.shape != shape or weights.dtype is not _FLOAT64:
                    weights = validate_weights(self.agent_name, weights, self.n_experts, self.t + index)
                weights_out[index] = weights
                agent.update(loss.copy())
            except Exception as error:
                add_round_note(error, self.agent_name, self.t + index)
                raise


def add_round_note(error: Exception, agent_name: str, t: int) -> None:
    error.add_note(f"while {agent_name} played round {t} (counting from 0)")


def copy_agent(agent: Agent) -> Agent:
    """Return a copy that can be played in place. It is shallow if playing only assigns attributes."""
    is_immutable = is_thread_safe_agent(agent) or (is_batched_agent(agent) and not is_stochastic_agent(agent))
    return copy_shallow(agent) if is_immutable else clone(agent)


def clone_agent[A: Agent](agent: A, seed: int) -> A:
    """Clone `agent`, and give the generators that the clone holds new streams that follow from `seed`."""
    result = clone(agent)
    if result is agent:
        raise TypeError(f"{type(agent).__name__}.__deepcopy__ must return a new object, not the agent itself")
    reseed_generators(result, seed)
    return result


@kernel
def _step_all_games(step_address: int, buffers: FloatArray, losses: FloatArray) -> None:
    for game in range(len(buffers)):
        call_agent_step(step_address, (buffers[game], losses[game]))
