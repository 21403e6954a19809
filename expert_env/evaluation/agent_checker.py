"""The conformance checks of the agent protocol."""

import math
from collections.abc import Callable

import numpy as np

from expert_env.array_types import FloatArray
from expert_env.cloning import clone
from expert_env.core.agent_batch import depends_on_gaps_only, is_compiled_agent, is_stochastic_agent
from expert_env.core.array_checks import validate_weights
from expert_env.core.isolation import Sandbox, SharedStateError
from expert_env.core.protocols import Agent, Setting, UnsupportedSetting, validate_agent
from expert_env.evaluation.episode import compute_regrets, get_regret_bound, play
from expert_env.numerics.fingerprints import is_builtin_function
from expert_env.numerics.jit import snapshot_function

_HORIZON = 30
_MIDDLE_ROUND = _HORIZON // 2
# A stochastic agent's bound is on its expected regret, so its mean over this many seeds may exceed the bound
# by this many standard errors.
_N_BOUND_SEEDS = 20
_MAX_STANDARD_ERRORS = 5


def check_agent(agent: Agent, *, n_experts: int | None = None) -> None:
    """Raise `AssertionError`, with the reason, if `agent` violates the protocol.

    It plays short games with `n_experts` experts; by default 1, 2, 3 and 10, and as many as the agent's
    `prior` has. Sizes that the agent rejects with `UnsupportedSetting` are skipped.
    """
    validate_agent(agent)
    name = type(agent).__name__
    prior_shape = np.shape(getattr(agent, "prior", None))  # type: ignore[arg-type]
    sizes = [n_experts] if n_experts else [2, 3, 10, 1, *(prior_shape if len(prior_shape) == 1 else ())]
    rejections = []
    for size in sizes:
        try:
            Sandbox(agent, seed=0).run(_AgentChecker(agent, size).run_checks)
        except UnsupportedSetting as error:
            rejections.append(error)
        except AssertionError:
            raise
        except SharedStateError as error:
            raise AssertionError(f"{name}: {error}") from None
        except Exception as error:
            raise AssertionError(
                f"{name} raised {error!r} with {size} experts; if it plays only some numbers of experts, "
                "raise UnsupportedSetting in reset() for the others, or pass n_experts="
            ) from error
    if len(rejections) == len(sizes):
        raise AssertionError(f"{name} rejected every number of experts; pass n_experts= ({rejections[0]})")


class _AgentChecker:
    """Most checks replay the same losses with a variation that must not change the weights."""

    def __init__(self, agent: Agent, n_experts: int) -> None:
        self.agent = agent
        self.name = type(agent).__name__
        self.losses, self.other_losses = np.random.default_rng(n_experts).random((2, _HORIZON, n_experts))
        self.losses[0] = 0.0  # Ties expose a division of 0 by 0.
        self.losses[1::4] = self.losses[1::4].round()
        self.setting = Setting(n_experts, _HORIZON, seed=0)

    def run_checks(self) -> None:
        expected = self._collect_weights(self.losses)
        self._collect_weights(self.other_losses)
        self._assert_equal(
            self._collect_weights(self.losses),
            expected,
            "reset() must forget everything, and any randomness must come from setting.seed",
        )
        for before_round, requirement in [
            (self._call_act, "act() must have no side effect"),
            (self._overwrite_weights, "act() must return a fresh array, which the caller may change"),
            (self._pass_invalid_losses, "a rejected loss must leave the agent unchanged"),
            (self._update_clone, "a deep copy must not share its state"),
        ]:
            self._assert_equal(self._collect_weights(self.losses, before_round), expected, requirement)
        self._assert_equal(
            self._collect_weights(self.losses, reuses_loss=True),
            expected,
            "update() must copy a loss that it keeps; the caller may reuse it",
        )
        self._check_determinism()
        self._check_play()
        self._check_regret_bound()
        self._check_order_invariance()
        self._check_index_bounds()

    def _collect_weights(
        self,
        losses: FloatArray,
        before_round: Callable[[int], object] | None = None,
        reuses_loss: bool = False,
    ) -> FloatArray:
        self.agent.reset(self.setting)
        returned_arrays = []
        weights = np.empty(losses.shape)
        for t, row in enumerate(losses):
            if before_round:
                before_round(t)
            returned_arrays.append(self._call_act(t))
            weights[t] = returned_arrays[t]
            loss = row.copy()
            self.agent.update(loss)
            if not np.array_equal(loss, row):
                raise AssertionError(f"{self.name}: update() must not change the loss that it is given")
            if reuses_loss:
                loss[:] = 1 - loss
        self._assert_equal(
            np.array(returned_arrays), weights, "an array that act() returned must not change later"
        )
        return weights

    def _assert_equal(self, actual: FloatArray, expected: FloatArray, requirement: str) -> None:
        is_close = np.isclose(actual, expected, rtol=0, atol=1e-12).all(axis=1)
        if not is_close.all():
            location = f"round {is_close.argmin()}, with {self.setting.n_experts} experts"
            raise AssertionError(f"{self.name}: {requirement} (the weights differ in {location})")

    def _call_act(self, t: int) -> FloatArray:
        weights = self.agent.act()
        try:
            validate_weights(self.name, weights, self.setting.n_experts, t)
        except ValueError as error:
            raise AssertionError(str(error)) from None
        if not isinstance(weights, np.ndarray) or weights.dtype not in (np.float64, np.float32):
            actual = weights.dtype if isinstance(weights, np.ndarray) else type(weights).__name__
            raise AssertionError(f"{self.name}: act() must return a float64 or float32 array, got {actual}")
        return weights

    def _overwrite_weights(self, t: int) -> None:
        weights = self._call_act(t)
        if not weights.flags.writeable:
            raise AssertionError(f"{self.name}: act() must return an array that the caller may change")
        expected = weights.copy()
        weights[:] = -1.0
        if not np.array_equal(self.agent.act(), expected):
            raise AssertionError(f"{self.name}: act() must return a fresh array, which the caller may change")

    def _pass_invalid_losses(self, t: int) -> None:
        """An agent need not reject invalid losses, so each is passed to a clone first."""
        if t != _MIDDLE_ROUND:
            return
        loss_with_nan = self.losses[t].copy()
        loss_with_nan[-1] = np.nan
        for loss in (loss_with_nan, np.zeros(self.setting.n_experts + 1)):
            if not _try_update(clone(self.agent), loss):
                _try_update(self.agent, loss)

    def _update_clone(self, t: int) -> None:
        if t == _MIDDLE_ROUND:
            clone(self.agent).update(self.other_losses[t].copy())

    def _play_weights(self, losses: FloatArray, seed: int) -> tuple[FloatArray, Setting]:
        run = play(self.agent, losses, seed=seed, keep_weights=True)
        assert run.weights is not None
        return run.weights, run.setting

    def _check_determinism(self) -> None:
        if not is_stochastic_agent(self.agent):
            first, second = (self._play_weights(self.losses, seed)[0] for seed in range(2))
            self._assert_equal(first, second, "with is_stochastic = False, the seed must not matter")

    def _check_play(self) -> None:
        weights, self.setting = self._play_weights(self.losses, seed=0)
        stepped = self._collect_weights(self.losses)
        stepped /= stepped.sum(axis=1, keepdims=True)
        self._assert_equal(weights, stepped, "act() and update() must give what play() does")
        changed_losses = np.vstack([self.losses[:_MIDDLE_ROUND], self.other_losses[_MIDDLE_ROUND:]])
        rerun_weights, _ = self._play_weights(changed_losses, seed=0)
        prefix = slice(_MIDDLE_ROUND + 1)
        self._assert_equal(rerun_weights[prefix], weights[prefix], "weights must not depend on later losses")

    def _check_regret_bound(self) -> None:
        rounds = np.arange(1, _HORIZON + 1)
        bound = get_regret_bound(self.agent, self.setting, rounds)
        if bound is None:
            return
        seeds = range(_N_BOUND_SEEDS if is_stochastic_agent(self.agent) else 1)
        constant_losses = np.tile(np.arange(self.setting.n_experts) > 0, (_HORIZON, 1))
        for losses in (self.losses, constant_losses):
            regrets = compute_regrets(self.agent, losses, seeds, rounds)
            margin = _MAX_STANDARD_ERRORS * regrets.std(axis=0) / math.sqrt(len(seeds))
            excess = regrets.mean(axis=0) - margin - bound
            if excess.max() > 1e-9:
                raise AssertionError(
                    f"{self.name}: its regret exceeds its own bound in round {excess.argmax()}"
                )

    def _check_order_invariance(self) -> None:
        if depends_on_gaps_only(self.agent):
            rows = self.losses[1:].round()
            forward = self._collect_weights(np.vstack([rows, rows[:1]]))
            backward = self._collect_weights(np.vstack([rows[::-1], rows[:1]]))
            requirement = "with depends_on_gaps_only, the order of the rounds must not matter"
            self._assert_equal(forward[-1:], backward[-1:], requirement)

    def _check_index_bounds(self) -> None:
        """Built-in rules are compiled without bounds checks, so run them as Python, where NumPy checks."""
        agent = self.agent
        if is_compiled_agent(agent) and is_builtin_function(type(agent).step):
            step = snapshot_function(type(agent).step, as_python=True)
            agent.reset(self.setting)
            state, experts = agent.compiled_state.get_fields()
            with np.errstate(all="ignore"):
                for loss in self.losses:
                    step(state, experts, loss, experts.weights)


def _try_update(agent: Agent, loss: FloatArray) -> bool:
    try:
        with np.errstate(all="ignore"):
            agent.update(loss.copy())
    except Exception:
        return False
    return True
