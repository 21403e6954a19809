"""Each row of a benchmark equals `play`, and a failed run does not affect the others."""

import time

import gymnasium as gym
import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

from agents import AdaHedge, Cover, Uniform
from expert_env import benchmark, play
from helpers import PerturbedLeader, PlainHedge, make_small_env

SCENARIOS = {
    "coins": make_small_env("HedgeBinary-v0"),
    "adaptive": make_small_env("ExpertAdvice-v0"),
    "matrix": np.eye(3),
}


def test_each_row_equals_play_and_agents_are_unchanged():
    agents = {"ada": AdaHedge(), "plain": PlainHedge(), "sampling": PerturbedLeader()}
    table = benchmark(agents, SCENARIOS, seeds=[5, 2], against="switches:1").table
    assert not hasattr(agents["plain"], "total")
    assert len(table) == 18
    for _, row in table.iterrows():
        run = play(agents[row["agent"]], SCENARIOS[row["scenario"]], seed=row["seed"], against="switches:1")
        assert row["final_regret"] == run.final_regret
        assert row["switches:1"] == run.regret_against["switches:1"]


def test_run_does_not_depend_on_other_seeds():
    agents = {"ada": "adahedge", "ftpl": "ftpl", "sampling": PerturbedLeader()}
    scenarios = SCENARIOS | {
        "mixture": make_small_env("HedgeMixture-v0"),
        "greedy": make_small_env("HedgeGreedy-v0"),
    }
    columns = ["final_regret", "expected_regret"]
    alone = benchmark(agents, scenarios, seeds=[3]).table[columns]
    batched = benchmark(agents, scenarios, seeds=20).table.query("seed == 3")[columns]
    np.testing.assert_array_equal(batched, alone)


@pytest.mark.parametrize(("declaration", "expected_game_count"), [({}, 5), ({"is_stochastic": False}, 1)])
def test_custom_agent_plays_every_seed_unless_declared_deterministic(
    tmp_path, declaration, expected_game_count
):
    class LoggingHedge(PlainHedge):
        def reset(self, setting):
            super().reset(setting)
            (tmp_path / str(setting.seed)).touch()

    agent = LoggingHedge()
    vars(agent).update(declaration)
    table = benchmark({"custom": agent}, {"matrix": np.eye(3)}, seeds=5).table
    assert len(list(tmp_path.iterdir())) == expected_game_count
    assert table["final_regret"].tolist() == [play(PlainHedge(), np.eye(3)).final_regret] * 5


def test_adversary_state_does_not_carry_over_between_runs():
    class Escalating:
        n_experts = 2
        loss_range = (0, 100)
        level = 0

        def reset(self, rng, n_games, horizon):
            self.level += 1

        def losses(self, start, n_rounds):
            return np.tile([0, self.level], (1, n_rounds, 1))

    env = gym.make("ExpertAdvice-v0", adversary=Escalating(), horizon=2)
    table = benchmark({"a": Uniform(), "b": Uniform()}, {"game": env}, seeds=2).table
    assert set(table["final_regret"]) == {1}


def test_time_per_round_excludes_compilation_of_adversary():
    class SlowlyCompiled:
        n_experts = 2
        loss_range = (0, 1)

        def reset(self, rng, n_games, horizon):
            pass

        def losses(self, start, n_rounds):
            with global_compiler_lock:
                time.sleep(0.5)
            return np.zeros((1, n_rounds, 2))

    env = gym.make("ExpertAdvice-v0", adversary=SlowlyCompiled(), horizon=1)
    summary = benchmark({"uniform": Uniform()}, {"game": env}, seeds=1).summary()
    assert 0 < summary["seconds_per_round"][0] < 0.4


@pytest.mark.parametrize("agent", ["ftpl", PerturbedLeader(np.sqrt(8 * np.log(2) / 200))])
@pytest.mark.parametrize("adversary", ["compiled", "python", "wrapped"])
def test_adaptive_adversary_does_not_see_sampled_action(agent, adversary):
    env = gym.make("HedgeGreedy-v0", horizon=200, max_episode_steps=200 if adversary == "wrapped" else None)
    if adversary == "python":
        env = gym.make("ExpertAdvice-v0", adversary=lambda t, weights, rng: weights, n_experts=2, horizon=200)
    mean = benchmark({"agent": agent}, {"game": env}, seeds=40).summary()["mean"][0]
    assert 0 < mean < np.sqrt(100 * np.log(2))  # The agent's bound. Seeing the sample would force about 100.


def test_losses_of_adaptive_adversary_replay_as_matrix():
    run = play(AdaHedge(), gym.make("HedgeGreedy-v0", n_experts=3), keep_losses=True)
    assert (
        benchmark({"ada": AdaHedge()}, {"replay": run.losses}, seeds=1).table["final_regret"][0]
        == run.final_regret
    )


class FailsOnFirstLoss(PlainHedge):
    def update(self, loss):
        if not self.total.any() and loss[0] == 1:
            raise KeyError("first loss")
        super().update(loss)


def test_unsupported_and_failed_runs_keep_their_rows():
    agents = {"cover": Cover(), "failing": FailsOnFirstLoss(), "ada": AdaHedge()}
    with pytest.warns(RuntimeWarning, match="agent 'failing', scenario 'coins', seed .*KeyError.*round 0"):
        results = benchmark(agents, SCENARIOS, seeds=8)
    statuses = results.table.groupby(["agent", "scenario"])["status"].agg(set)
    assert statuses["cover", "matrix"] == {"unsupported"}
    assert statuses["failing", "coins"] == {"ok", "error"}
    assert statuses["ada"].tolist() == [{"ok"}] * 3
    assert (results.table["final_regret"].isna() == (results.table["status"] != "ok")).all()
    assert set(results.table.query("scenario == 'matrix'")["horizon"]) == {3}
    assert np.isnan(results.summary().set_index(["agent", "scenario"])["mean"]["failing", "coins"])
    assert results.ranking()["agent"][0] == "ada"


def test_failed_batch_keeps_results_of_other_seeds():
    class RejectsOddSeeds(AdaHedge):
        def reset(self, setting):
            if setting.seed % 2:
                raise KeyError("odd seed")
            super().reset(setting)

    env = SCENARIOS["coins"]
    agent_seeds = [play(AdaHedge(), env, seed=seed).setting.seed for seed in range(12)]
    with pytest.warns(RuntimeWarning, match="odd seed"):
        table = benchmark({"failing": RejectsOddSeeds()}, {"game": env}, seeds=12).table
    assert table["status"].tolist() == ["error" if seed % 2 else "ok" for seed in agent_seeds]
    assert set(table["status"]) == {"ok", "error"}


def test_failed_training_keeps_rows_of_other_agents():
    class FailingTraining:
        training_seeds = (7,)

        def train(self, seed, progress):
            raise RuntimeError("diverged")

    with pytest.warns(RuntimeWarning, match=r"agent 'model' \(training seed 7\).*diverged"):
        results = benchmark({"model": FailingTraining(), "ada": AdaHedge()}, {"matrix": np.eye(3)}, seeds=2)
    assert results.table["status"].tolist() == ["error", "error", "ok", "ok"]
    assert "model & FAILED" in results.latex()
