"""An agent is stochastic unless it declares otherwise, and no adaptive adversary sees its draw."""

import random

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents import AdaHedge, FollowThePerturbedLeader, Hedge
from expert_env import CompiledAgent, Setting, benchmark, play
from expert_env.core.agent_batch import is_stochastic_agent, make_agent_batch
from helpers import PerturbedLeader, PlainHedge


class Deterministic(PlainHedge):
    is_stochastic = False


class LateSampler(Deterministic):
    """Hedge for 50 rounds, and then a draw from its weights. Overriding `act` voids the declaration."""

    def __init__(self, draw):
        super().__init__(eta=0.15)
        self.draw = draw

    def reset(self, setting):
        super().reset(setting)
        self.t = 0

    def act(self):
        weights = super().act()
        return weights if self.t < 50 else np.eye(2)[int(self.threshold > weights[0])]

    def update(self, loss):
        super().update(loss)
        self.t += 1
        self.threshold = self.draw() if self.t >= 50 else None


class RandomStart(CompiledAgent):
    def start(self, setting, state, experts):
        experts.weights = np.eye(2)[np.random.randint(2)]

    @staticmethod
    def step(state, experts, loss, weights):
        pass


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (AdaHedge(), False),
        (FollowThePerturbedLeader(), True),
        (PlainHedge(), True),
        (Deterministic(), False),
        (LateSampler(random.random), True),
        (RandomStart(), True),
    ],
)
def test_stochasticity_follows_declaration(agent, expected):
    assert is_stochastic_agent(agent) == expected


@pytest.mark.parametrize(
    "draw",
    [
        np.random.default_rng(0).random,
        np.random.RandomState(0).rand,
        random.Random(0).random,
        np.random.random,
        random.random,
        lambda: np.random.default_rng().random(),
    ],
)
def test_adaptive_adversary_does_not_see_draw(draw):
    env = gym.make("HedgeGreedy-v0", horizon=200)
    regrets = benchmark({"agent": LateSampler(draw)}, {"greedy": env}, seeds=12, n_jobs=1).table[
        "final_regret"
    ]
    assert regrets.nunique() > 4
    assert regrets.mean() < 25  # An adversary that sees each draw forces at least 75.
    assert regrets[5] == play(LateSampler(draw), env, seed=5).final_regret


def test_shadow_changes_no_result_of_deterministic_agent():
    undeclared, declared = (
        play(agent, "HedgeGreedy-v0", seed=0) for agent in (PlainHedge(), Deterministic())
    )
    np.testing.assert_array_equal(undeclared.regret, declared.regret)


def test_compiled_start_that_samples_follows_seed_in_any_batch():
    losses = [[0, 1]] * 4
    regrets = benchmark({"agent": RandomStart()}, {"game": losses}, seeds=12).table["final_regret"].tolist()
    assert regrets == [play(RandomStart(), losses, seed=seed).final_regret for seed in range(12)]
    assert set(regrets) == {0, 4}


@given(
    st.sampled_from([Hedge(0.5), FollowThePerturbedLeader(), PlainHedge(), PerturbedLeader()]),
    st.lists(st.integers(0, 2), min_size=1, max_size=5),
    st.integers(0, 2**16),
)
def test_selected_games_continue_like_independent_agents(agent, indices, seed):
    setting = Setting(3, horizon=4)
    rng = np.random.default_rng(seed)
    first_losses = rng.random((3, 3))
    second_losses = rng.random((len(indices), 3))
    batch = make_agent_batch(agent, setting, [seed, seed + 1, seed + 2])
    batch.update(first_losses)
    batch = batch.select(np.array(indices))
    batch.update(second_losses)
    for weights, game, second_loss in zip(batch.act(), indices, second_losses, strict=True):
        agent.reset(setting.with_seed(seed + game))
        agent.update(first_losses[game])
        agent.update(second_loss)
        np.testing.assert_array_equal(weights, agent.act())


def test_declaration_in_constructor_does_not_cover_subclass():
    class Parent(PlainHedge):
        def __init__(self):
            super().__init__()
            self.is_stochastic = False

    class Child(Parent):
        act = PerturbedLeader.act

    assigned = PlainHedge()
    assigned.is_stochastic = False
    assert [is_stochastic_agent(agent) for agent in (Parent(), Child(), assigned)] == [False, True, False]


def test_compiled_start_does_not_carry_attributes_between_games():
    class HalvesWeight(RandomStart):
        first_weight = 1.0

        def start(self, setting, state, experts):
            self.first_weight /= 2
            experts.weights = [1 - self.first_weight, self.first_weight]

    table = benchmark({"agent": HalvesWeight()}, {"game": [[0, 1]] * 4}, seeds=3).table
    assert table["final_regret"].tolist() == [2, 2, 2]
