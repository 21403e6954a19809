"""Play any agent against any adversary, by the fastest loop that both allow. All loops give the same game."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, cast

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.cloning import list_components
from expert_env.core.agent_batch import (
    CompiledAgentBatch,
    PythonAgentBatch,
    Seeds,
    add_round_note,
    clone_agent,
    is_batched_agent,
    is_compiled_agent,
    is_stochastic_agent,
    make_agent_batch,
)
from expert_env.core.array_checks import make_loss_error
from expert_env.core.game_batch import GameBatch
from expert_env.core.protocols import Agent, AgentBatch, ObservingAgent, Setting
from expert_env.core.recorder import Recorder, RecordingOptions
from expert_env.core.regret import RegretState
from expert_env.core.rollout_kernels import BlockOutputs, ResponseInputs, play_block, record_weights
from expert_env.core.seeding import compute_shadow_seeds
from expert_env.validation import to_float_array


class Transition(NamedTuple):
    """One round of a wrapped environment."""

    weights: FloatArray
    losses: FloatArray
    visible_losses: FloatArray
    """The losses as the wrappers pass them to the agent."""
    is_done: bool


class WrappedGame(Protocol):
    """A single game that is stepped through an environment's wrappers. Arrays have shape (1, K)."""

    observation: object

    def is_observation_changed(self) -> bool: ...

    def step(self, weights: FloatArray) -> Transition: ...


def play_games(
    agent: Agent, games: GameBatch, options: RecordingOptions, wrapped_game: WrappedGame | None = None
) -> Recorder:
    """Reset `agent`, and play the freshly reset `games` to their end. Run custom Python code in a `Sandbox`.

    An adaptive adversary never sees a stochastic agent's draw. It sees the weights of a shadow agent: a clone
    with another seed, which receives the same losses.
    """
    spec = games.spec
    shadows = None
    if spec.is_adaptive and is_stochastic_agent(agent):
        seeds = compute_shadow_seeds(games.entropy)
        shadow_agent = agent if is_compiled_agent(agent) else clone_agent(agent, int(seeds[0]))
        shadows = make_agent_batch(shadow_agent, spec.setting, seeds, in_place=True)
    agents = make_agent_batch(agent, spec.setting, games.agent_seeds, in_place=True)
    if wrapped_game is None and not spec.responds_in_python and isinstance(agents, CompiledAgentBatch):
        recorder = _play_compiled(agents, shadows, games, options)
    elif wrapped_game is None and not spec.is_adaptive:
        recorder = _play_blocks(agents, games, options)
    else:
        recorder = _play_rounds(type(agent).__name__, agents, shadows, games, options, wrapped_game)
    if isinstance(agents, CompiledAgentBatch):
        agents.copy_state_to(agent, recorder.n_rounds)
    return recorder


def compute_final_regrets(agent: Agent, losses: FloatArray, setting: Setting, seeds: Seeds) -> FloatArray:
    """Play each matrix of the validated `losses` (n_games, T, K) with its seed, and return the regrets.

    `agent` may be played in place. Run custom Python code in a `Sandbox`.
    """
    if is_compiled_agent(agent):
        return CompiledAgentBatch(agent, setting, seeds).compute_final_regrets(losses)
    batch_size = len(losses) if is_batched_agent(agent) else 1
    weights = np.empty(losses.shape)
    for start in range(0, len(losses), batch_size):
        games = slice(start, start + batch_size)
        agents = make_agent_batch(agent, setting, seeds[games], in_place=True)
        weights[games] = _compute_block_weights(agents, losses[games])
    regret_state = RegretState(len(losses), setting.n_experts)
    record_weights(weights, losses, regret_state, BlockOutputs(np.empty(losses.shape[:2])))
    return regret_state.regret


def _take_block(games: GameBatch, recorder: Recorder) -> tuple[FloatArray, BlockOutputs]:
    block = games.take_block()
    recorder.load_means(games, block.shape[1])
    return block, recorder.prepare_block(block.shape[1])


def _play_compiled(
    agents: CompiledAgentBatch, shadows: AgentBatch | None, games: GameBatch, options: RecordingOptions
) -> Recorder:
    spec = games.spec
    recorder = Recorder(games, games.regret_state, options)
    response = ResponseInputs(games.response_address, games.adversary_buffers)
    if isinstance(shadows, CompiledAgentBatch):
        response = response._replace(shadow_buffers=shadows.buffers)
    while recorder.n_rounds < spec.horizon:
        block, outputs = _take_block(games, recorder)
        try:
            invalid_index = play_block(
                agents.step_address, agents.buffers, block, games.regret_state, outputs, response
            )
        except IndexError as error:
            suspects = agents.agent_name
            if spec.is_adaptive:
                suspects += f" or {type(spec.adversary).__name__}"
            error.add_note(f"in the compiled code of {suspects}; NUMBA_DISABLE_JIT=1 shows the line")
            raise
        if invalid_index >= 0:
            game, column = divmod(invalid_index, block.shape[1])
            agents.validate_game(game, recorder.n_rounds + column)
            raise make_loss_error(block[game, column], spec.setting.limits, recorder.n_rounds + column)
        recorder.record_block(block, outputs)
    return recorder


def _play_blocks(agents: AgentBatch, games: GameBatch, options: RecordingOptions) -> Recorder:
    """The losses do not depend on the weights, so the regret is computed for a whole block at once."""
    recorder = Recorder(games, games.regret_state, options)
    while recorder.n_rounds < games.spec.horizon:
        block, outputs = _take_block(games, recorder)
        record_weights(_compute_block_weights(agents, block), block, games.regret_state, outputs)
        recorder.record_block(block, outputs)
    return recorder


def _compute_block_weights(agents: AgentBatch, block: FloatArray) -> FloatArray:
    if isinstance(agents, PythonAgentBatch):
        return agents.compute_block_weights(block)
    weights = np.empty(block.shape)
    for column in range(block.shape[1]):
        weights[:, column] = agents.act()
        agents.update(block[:, column].copy())
    return weights


def _play_rounds(
    agent_name: str,
    agents: AgentBatch,
    shadows: AgentBatch | None,
    games: GameBatch,
    options: RecordingOptions,
    wrapped_game: WrappedGame | None,
) -> Recorder:
    """Step one round at a time. The recorder has its own regret state, which no wrapper can reset."""
    spec = games.spec
    recorder = Recorder(games, RegretState(games.n_games, spec.n_experts), options)
    learners = [agents] if shadows is None else [shadows, agents]
    pass_observation = None
    if wrapped_game is not None:
        pass_observation = _make_observation_callback(wrapped_game, agents, shadows)
    is_done = False
    while not is_done:
        n_rounds = min(spec.get_block_length(games.n_games), spec.horizon - recorder.n_rounds)
        weights, block = np.empty((2, games.n_games, n_rounds, spec.n_experts))
        for column in range(n_rounds):
            try:
                if pass_observation is not None:
                    pass_observation()
                if shadows is not None:
                    games.visible_weights = np.ascontiguousarray(shadows.act(), np.float64)
                transition = (
                    wrapped_game.step(agents.act()) if wrapped_game else _step_games(games, agents.act())
                )
                weights[:, column], block[:, column], visible_losses, is_done = transition
                for learner in learners:
                    learner.update(visible_losses)
            except Exception as error:
                add_round_note(error, agent_name, recorder.n_rounds + column)
                raise
            if is_done:
                weights, block = weights[:, : column + 1].copy(), block[:, : column + 1].copy()
                break
        outputs = recorder.prepare_block(block.shape[1])
        record_weights(weights, block, recorder.regret_state, outputs)
        recorder.record_block(block, outputs)
    return recorder


def _step_games(games: GameBatch, weights: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, bool]:
    weights = to_float_array("weights", weights, (games.n_games, games.spec.n_experts))
    if games.n_games == 1:
        losses = cast(FloatArray, games.step_single(weights[0])[4]["loss"])[None]
    else:
        losses = games.step(weights).losses
    return weights, losses, losses, games.step_count == games.spec.horizon


def _is_observer(value: object) -> bool:
    """`make_batch` is required too, since a custom agent may have an unrelated method called `observe`."""
    return hasattr(type(value), "observe") and hasattr(type(value), "make_batch")


def _find_observer(agents: AgentBatch | None) -> ObservingAgent | None:
    if isinstance(agents, PythonAgentBatch) and _is_observer(agents.agents[0]):
        return cast(ObservingAgent, agents.agents[0])
    return None


def _holds_observer(agents: AgentBatch) -> bool:
    return isinstance(agents, PythonAgentBatch) and any(map(_is_observer, list_components(agents.agents)))


def _make_observation_callback(
    game: WrappedGame, agents: AgentBatch, shadows: AgentBatch | None
) -> Callable[[], None]:
    """Return a function that passes the current observation to a policy, or raises if it cannot."""
    observer, shadow_observer = _find_observer(agents), _find_observer(shadows)
    has_hidden_observer = observer is None and _holds_observer(agents)

    def pass_observation() -> None:
        if has_hidden_observer and game.is_observation_changed():
            raise ValueError(
                "a wrapper changes the observations, which cannot reach a policy inside another agent; "
                "play the policy itself, or remove the observation wrapper"
            )
        if observer is not None:
            observer.observe(game.observation)
        # Unless a wrapper changes it, a shadow computes its own observation, as it does without wrappers.
        if shadow_observer is not None and game.is_observation_changed():
            shadow_observer.observe(game.observation)

    return pass_observation
