"""`play`, and batches of episodes."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from agents import AdaHedge, FollowTheLeader, Hedge, SafeHedge, Uniform
from expert_env import benchmark, play, suite
from helpers import ENV_IDS, PlainHedge, make_small_env


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_play_equals_stepping(env_id, monkeypatch):
    monkeypatch.setattr("expert_env.core.loss_source.BLOCK_SIZE", 20)
    env, agent = make_small_env(env_id), AdaHedge()
    for seed in range(6):
        run = play(agent, env, seed=seed, keep_weights=True)
        env.reset(seed=seed)
        agent.reset(env.unwrapped.setting)
        for t in range(25):
            _, reward, _, _, info = env.step(agent.act())
            agent.update(info["loss"])
            np.testing.assert_equal(
                (run.weights[t], run.learner_loss[t], run.regret[t]),
                (info["weights"], -reward, info["regret"]),
            )
        assert run.final_regret == info["regret"]


def test_python_agent_matches_compiled_agent():
    runs = [
        play(agent, "HedgeShifting-v0", seed=1, keep_weights=True, against="switches:2")
        for agent in (PlainHedge(), Hedge(0.5))
    ]
    np.testing.assert_allclose(runs[0].weights, runs[1].weights, atol=1e-12)
    assert runs[0].regret_against == pytest.approx(runs[1].regret_against)


def test_overridden_method_is_not_bypassed():
    class NeverUpdates(SafeHedge):
        def update(self, loss):
            pass

    run = play(NeverUpdates(), [[0, 1]] * 100)
    assert run.final_regret == 50
    assert len(run.plot().axes[0].lines) == 1  # Its parent's bound no longer holds.


def test_all_matrix_types_give_the_same_run():
    losses = np.random.default_rng(0).integers(0, 5, (20_000, 11))
    read_only = losses.astype(float)
    read_only.flags.writeable = False
    expected = play(AdaHedge(), losses.astype(float)).regret
    for matrix in (
        losses,
        read_only,
        losses.astype(np.float32),
        np.asfortranarray(read_only),
        pd.DataFrame(losses),
        losses.tolist(),
    ):
        np.testing.assert_array_equal(play(AdaHedge(), matrix).regret, expected)


class RandomChoiceAgent(PlainHedge):
    def reset(self, setting):
        self.rng = np.random.default_rng(setting.seed)
        self.update(None)

    def act(self):
        return np.eye(2)[self.choice]

    def update(self, loss):
        self.choice = int(self.rng.random() < 0.5)


def test_agent_stream_is_independent_of_adversary_stream():
    total_losses = [
        play(RandomChoiceAgent(), "HedgeBinary-v0", seed=seed).learner_loss.sum() for seed in (0, 0, 1)
    ]
    assert total_losses[0] == total_losses[1] != total_losses[2]
    assert total_losses == pytest.approx([500] * 3, abs=60)


@pytest.mark.parametrize(
    ("weights", "reason"),
    [
        ([0.5, 0.6], "sum to 1.1"),
        ([1.5, -0.5], "expert 1 has -0.5"),
        ([np.nan, 1], "expert 0 has nan"),
        ([1], "shape"),
        (None, "None"),
    ],
)
def test_invalid_weights_error_names_agent_and_round(weights, reason):
    class InvalidInRoundSeven(PlainHedge):
        def act(self):
            return weights if self.total[1] == 7 else super().act()

    with pytest.raises(ValueError, match=f"InvalidInRoundSeven gave invalid weights in round 7.*{reason}"):
        play(InvalidInRoundSeven(), [[0, 1]] * 10)


@pytest.mark.parametrize(
    ("game", "message"),
    [
        ([[0, 1], [np.inf, 0]], "round 1, expert 0"),
        (np.array([[0, np.nan]], np.float32), "round 0, expert 1"),
        (np.ma.masked_equal([[0.0, 1.0]], 1), "round 0, expert 1"),
        ([[0, 1e305]], "at most 1e"),
        (np.zeros((0, 2)), "at least one round"),
        ([0, 1], "T×K"),
        ([[0, 1], [0]], "rows of equal length"),
        ([[1j, 0]], "real numbers"),
        (pd.DataFrame({"day": pd.to_datetime(["2024-01-01"]), "a": [1]}), "column 'day'"),
        ("HedgeAdversery-v0", "did you mean 'HedgeAdversary-v0'"),
    ],
)
def test_invalid_game_raises(game, message):
    with pytest.raises(ValueError, match=message):
        play(Uniform(), game)


def test_oversized_run_raises_memory_error():
    with pytest.raises(MemoryError, match=r"8,016\.0+ GB"):
        play(Uniform(), gym.make("HedgeStochastic-v0", n_experts=1000, horizon=10**9), keep_weights=True)


def test_memory_is_independent_of_horizon_times_experts():
    script = """
import tracemalloc, gymnasium, expert_env
agent = expert_env.make_agent("uniform")
expert_env.play(agent, "HedgeStochastic-v0")
tracemalloc.start()
env = gymnasium.make("HedgeStochastic-v0", n_experts=1000, horizon=50_000)
expert_env.play(agent, env, against="switches:1")
print(tracemalloc.get_traced_memory()[1])
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 10e6  # The losses are 400 MB.


def test_run_plots_regret_and_bound():
    run = play(SafeHedge(), "HedgeAdversary-v0", keep_weights=True)
    regret, bound = (line.get_ydata() for line in run.plot().axes[0].lines)
    np.testing.assert_array_equal(regret, run.regret)
    assert bound[-1] == pytest.approx(np.sqrt(500 * np.log(2)))


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_each_batched_game_equals_play_with_its_seed(env_id, monkeypatch):
    monkeypatch.setattr("expert_env.core.loss_source.BLOCK_SIZE", 200)
    env, seeds = make_small_env(env_id), [*range(20), 2**32 - 1]
    table = benchmark({"ada": AdaHedge()}, {"game": env}, seeds=seeds, against="switches:1").table
    runs = [play(AdaHedge(), env, seed=seed, against="switches:1") for seed in seeds]
    assert table["final_regret"].tolist() == [run.final_regret for run in runs]
    assert table["switches:1"].tolist() == [run.regret_against["switches:1"] for run in runs]


def test_results_are_independent_of_thread_count():
    games = {"two": "HedgeMixture-v0", "many": gym.make("HedgeShifting-v0", n_experts=30)}
    one, three = (benchmark({"ada": AdaHedge()}, games, seeds=300, n_jobs=n_jobs) for n_jobs in (1, 3))
    pd.testing.assert_frame_equal(one.table, three.table, check_exact=True)
    pd.testing.assert_frame_equal(one.curves(), three.curves(), check_exact=True)


def test_play_accepts_suite_scenario():
    assert play(AdaHedge(), suite("standard")["crowd"]).final_regret == pytest.approx(2.941809, abs=1e-6)


def test_look_ahead_warning_depends_on_use_of_loss_range():
    losses = [[0, 3.0], [1, 0]]
    with pytest.warns(UserWarning, match="SafeHedge was told the extremes of the losses, 0 and 3"):
        assert "hindsight" in play(SafeHedge(), losses).note
    explicit = play(SafeHedge(), losses, loss_range=(0, 6))
    assert (explicit.note, explicit.agent.learning_rate) == ("", pytest.approx(np.sqrt(4 * np.log(2)) / 6))
    agents = {"safe": SafeHedge(), "hedge": Hedge(), "plain": PlainHedge()}
    assert benchmark(agents, {"m": losses}, seeds=1).table["note"].str.contains("0 and 3").tolist() == [
        1,
        0,
        0,
    ]
    explicit_table = benchmark(agents, {"m": losses}, seeds=1, loss_range=(0, 6)).table
    assert (explicit_table["final_regret"][0], explicit_table["note"][0]) == (explicit.final_regret, "")


@pytest.mark.parametrize("loss", [0.1 + 0.2, np.float32(0.3), -1e-17])
def test_loss_within_rounding_of_range_is_clipped(loss):
    env = gym.make(
        "ExpertAdvice-v0", adversary=lambda *_: [loss, 0.1], n_experts=2, loss_range=(0, 0.3), horizon=2
    )
    runs = play(SafeHedge(), env, keep_losses=True), play(SafeHedge(), [[loss, 0.1]] * 2, loss_range=(0, 0.3))
    assert runs[0].final_regret == runs[1].final_regret
    assert 0 <= runs[0].losses.min() <= runs[0].losses.max() <= 0.3
    agent = SafeHedge()
    agent.reset(runs[0].setting)
    agent.update([loss, 0.1])
    with pytest.raises(ValueError, match="outside the loss_range"):
        agent.update([0.30001, 0.1])


def test_matrix_within_rounding_keeps_unit_range():
    assert play(FollowTheLeader(), [[0.5, 1 + 2e-16]]).setting.loss_range == (0, 1)


class RangeReader(PlainHedge):
    def update(self, loss):
        self.total += loss / self.setting.loss_range[1]

    def reset(self, setting):
        super().reset(setting)
        self.setting = setting


class DelegatingAgent:
    def __init__(self, inner):
        self.inner = inner

    def reset(self, setting):
        self.inner.reset(setting)

    def act(self):
        return self.inner.act()

    def update(self, loss):
        self.inner.update(loss)


@pytest.mark.parametrize("agent", [RangeReader(), DelegatingAgent(SafeHedge())])
def test_custom_agent_that_uses_inferred_range_gets_warning(agent):
    with pytest.warns(UserWarning, match="extremes of the losses"):
        play(agent, [[0, 3.0], [1, 0]])


@pytest.mark.parametrize("n_experts", [1000, 20_000])
@pytest.mark.parametrize("convert", [np.asarray, np.float64, np.ndarray.tolist])
def test_float32_softmax_is_accepted_and_normalized(n_experts, convert):
    class Float32Hedge(PlainHedge):
        def act(self):
            scores = np.exp(self.eta * (self.total.min() - self.total)).astype(np.float32)
            return convert(scores / scores.cumsum()[-1])  # A sequential sum has the largest rounding error.

    losses = np.tile(np.arange(n_experts) > 0, (30, 1))
    run = play(Float32Hedge(), losses, keep_weights=True)
    np.testing.assert_allclose(run.weights.sum(axis=1), 1, atol=1e-11)
    assert run.final_regret == pytest.approx(play(Hedge(0.5), losses).final_regret, abs=1e-5)
