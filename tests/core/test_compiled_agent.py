"""Users' compiled agents: declared state, validated weights and checked indices."""

import threading
from typing import Annotated, ClassVar

import gymnasium as gym
import numpy as np
import pytest

import agents
from agents import AdaHedge, Cover, Hedge, SafeHedge
from expert_env import (
    CompiledAgent,
    PerExpert,
    Setting,
    UnsupportedSetting,
    benchmark,
    check_agent,
    find_worst_case,
    play,
)
from expert_env.numerics import dot
from helpers import PlainHedge, compute_weights_after

LOSSES = np.random.default_rng(0).random((40, 3))


def compute_softmax(scores):  # No decorator is needed.
    return np.exp(scores - scores.max()) / np.exp(scores - scores.max()).sum()


class AllFieldTypes(CompiledAgent):
    """Hedge in NumPy style, which also counts."""

    label: ClassVar[str] = "not state"
    eta: float = 2.0
    n_rounds: int
    is_odd: bool
    first_losses: Annotated[np.ndarray, (2,)]
    regret: PerExpert

    def __init__(self, eta=0.5):
        self.eta = eta

    @staticmethod
    def step(state, experts, loss, weights):
        experts.regret += weights @ loss - loss
        weights[:] = compute_softmax(state.eta * experts.regret)
        if state.n_rounds < 2:
            state.first_losses[state.n_rounds] = loss[0]
        state.n_rounds += 1
        state.is_odd = not state.is_odd


def test_all_field_types_in_numpy_style():
    agent = AllFieldTypes()
    np.testing.assert_allclose(play(agent, LOSSES[:39]).regret, play(PlainHedge(0.5), LOSSES[:39]).regret)
    assert (agent.current("n_rounds"), agent.current("is_odd")) == (39, True)
    assert agent.current("first_losses").tolist() == LOSSES[:2, 0].tolist()


class StopsNormalizing(CompiledAgent):
    """It stops normalising after seven rounds."""

    t: int

    @staticmethod
    def step(state, experts, loss, weights):
        state.t += 1
        weights[0] = 0.0 if state.t == 7 else weights[0]


class Underflows(CompiledAgent):
    @staticmethod
    def step(state, experts, loss, weights):
        for k in range(loss.size):
            weights[k] = 0.0 / (loss[k] - loss[k])


@pytest.mark.parametrize(
    ("agent", "reason"), [(StopsNormalizing(), "round 7 .*sum to 0.5"), (Underflows(), "round 1 .*nan")]
)
def test_invalid_weights_error_names_agent_and_round_in_every_interface(agent, reason):
    message = f"{type(agent).__name__} gave invalid weights in {reason}"
    for game in ("HedgeStochastic-v0", "HedgeGreedy-v0", LOSSES[:, :2]):
        with pytest.raises(ValueError, match=message):
            play(agent, game)
    with pytest.raises(ValueError, match=message):
        find_worst_case(agent, n_experts=2, horizon=20, evaluations=10)
    with pytest.warns(RuntimeWarning, match=message):
        results = benchmark({"bad": agent, "good": AdaHedge()}, {"game": "HedgeStochastic-v0"}, seeds=3)
    assert results.table["status"].tolist() == ["error"] * 3 + ["ok"] * 3


class WritesPastTheEnd(CompiledAgent):
    total: PerExpert

    @staticmethod
    def step(state, experts, loss, weights):
        for k in range(loss.size + 1):
            experts.total[k] = 1.0


class ReadsPastTheEnd(CompiledAgent):
    @staticmethod
    def step(state, experts, loss, weights):
        weights[0] += 0 * dot(loss, weights[1:])


@pytest.mark.parametrize("agent", [WritesPastTheEnd(), ReadsPastTheEnd()])
def test_indices_are_checked(agent):
    with pytest.raises(IndexError):
        play(agent, LOSSES[:, :2])
    with pytest.raises(AssertionError, match="IndexError"):
        check_agent(agent)


def test_declaration_errors_name_their_cause():
    class Misspelt(CompiledAgent):
        total: PerExpert

        @staticmethod
        def step(state, experts, loss, weights):
            experts.totel[0] = 1.0

    class StringField(AllFieldTypes):
        name: str

    class WithSelf(CompiledAgent):
        def step(self, state, experts, loss, weights):
            pass

    class Rebinds(CompiledAgent):
        @staticmethod
        def step(state, experts, loss, weights):
            weights = weights * np.exp(-loss)
            weights /= weights.sum()

    class Returns(CompiledAgent):
        @staticmethod
        def step(state, experts, loss, weights):
            return experts.prior

    class AssignsBooleans(AllFieldTypes):
        @staticmethod
        def step(state, experts, loss, weights):
            experts.regret = loss > 0.5

    class FractionalInteger(AllFieldTypes):
        n_rounds: int = 0.5

    class MisspeltInStart(AllFieldTypes):
        def start(self, setting, state, experts):
            state.eat = 1.0

    for cls, message in {
        Misspelt: "Misspelt.step cannot be compiled: .*totel",
        StringField: "StringField declares name: str",
        WithSelf: r"WithSelf needs a static method step\(state, experts, loss, weights\)",
        Rebinds: r"assigns to weights in line \d+.*write weights\[:\] =",
        Returns: "step must return nothing",
        AssignsBooleans: r"experts.name\[:\] =",
        FractionalInteger: "n_rounds cannot hold 0.5",
        MisspeltInStart: "did you mean 'eta'",
    }.items():
        with pytest.raises((TypeError, AttributeError, ValueError), match=message):
            play(cls(), LOSSES)


def test_subclass_may_call_parent_step_and_loses_bound():
    class OverridesStep(SafeHedge):
        calls: int

        @staticmethod
        def step(state, experts, loss, weights):
            state.calls += 1
            state.rate = 0.5
            SafeHedge.step(state, experts, loss, weights)

    class OverridesStart(SafeHedge):
        def start(self, setting, state, experts):
            state.rate = 9.0

    class OverridesField(SafeHedge):
        rate = 9.0

    class Renamed(SafeHedge):
        pass

    np.testing.assert_allclose(play(OverridesStep(), LOSSES).regret, play(PlainHedge(0.5), LOSSES).regret)
    bounds = [
        cls().regret_bound(Setting(2, 8), 8)
        for cls in (OverridesStep, OverridesStart, OverridesField, Renamed)
    ]
    assert bounds == [None, None, None, pytest.approx(np.sqrt(4 * np.log(2)))]


@pytest.mark.parametrize("agent", [Cover(), AdaHedge()])
def test_update_past_horizon_raises(agent):
    play(agent, [[0, 1]] * 3)
    with pytest.raises(ValueError, match="horizon of 3 rounds"):
        agent.update([0, 1])


def test_agent_and_env_are_shared_safely_between_threads():
    agent, env = AdaHedge(), gym.make("HedgeShifting-v0", n_experts=5, horizon=300)
    games = [env, env, LOSSES, np.tile(LOSSES, 300)]
    expected, results = [play(agent, game, seed=seed).final_regret for seed, game in enumerate(games)], {}

    def play_repeatedly(seed):
        results[seed] = {play(agent, games[seed], seed=seed).final_regret for _ in range(200)}

    threads = [threading.Thread(target=play_repeatedly, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {seed: {regret} for seed, regret in enumerate(expected)}


def test_explicit_learning_rate_is_per_unit_of_loss():
    losses = np.array([[0, 3.0], [1, 0], [0, 0]])
    for last in (0, 90):
        losses[-1, 0] = last
        weights = play(Hedge(eta=1), losses, keep_weights=True).weights
        assert weights[1:, 0] == pytest.approx(1 / (1 + np.exp([-3, -2])))


@pytest.mark.parametrize(
    ("agent", "setting", "message"),
    [
        (agents.SafeHedge(), Setting(2), "SafeHedge needs to know the horizon"),
        (agents.Squint(), Setting(2, loss_range=None), "Squint needs to know the loss_range"),
        (agents.Cover(), Setting(3, 10), "2 experts, not 3"),
        (agents.Hedge(prior=[1, 1]), Setting(3), "prior has 2 entries"),
    ],
)
def test_unsupported_setting_keeps_current_game(agent, setting, message):
    expected = compute_weights_after(agent, [[0, 1]])
    with pytest.raises(UnsupportedSetting, match=message):
        agent.reset(setting)
    np.testing.assert_array_equal(agent.act(), expected)


def test_loss_outside_required_range_raises():
    with pytest.raises(ValueError, match=r"expert 1 .* is 2.0: it is outside the loss_range"):
        compute_weights_after(agents.MLProd(), [[0, 2]])


def test_act_before_reset_raises():
    with pytest.raises(RuntimeError, match="reset"):
        agents.AdaHedge().act()


def test_step_may_rebind_local_aliases():
    class RebindsAliases(CompiledAgent):
        total: PerExpert

        @staticmethod
        def step(state, experts, loss, weights):
            total = experts.total
            experts.total = total + loss
            total = experts.total - experts.total.min()
            out = weights
            weights = np.exp(-0.5 * total)
            out[:] = weights / weights.sum()

    np.testing.assert_allclose(play(RebindsAliases(), LOSSES).regret, play(PlainHedge(0.5), LOSSES).regret)
