"""Users' adversaries: a game's losses depend on its seed alone."""

import threading

import gymnasium as gym
import numpy as np
import pytest

from agents import Hedge, Uniform
from expert_env import benchmark, play
from helpers import PlainHedge, collect_steps


class MissingGameAxis:
    n_experts, loss_range = 2, (0, 1)

    def reset(self, rng, n_games, horizon):
        pass

    def losses(self, start, n_rounds):
        return np.zeros((n_rounds, 2))


@pytest.mark.parametrize(
    ("adversary", "message"),
    [
        (lambda t, weights, rng: [0, np.nan if t == 3 else 0], "round 3, expert 1 .* must be finite"),
        (lambda t, weights, rng: [t, 0], "round 2, expert 0 .* outside the loss_range"),
        (lambda t, weights, rng: [0], r"round 0 must have shape \(2,\)"),
        (MissingGameAxis(), r"must have shape \(n_games, n_rounds, K\)"),
    ],
)
def test_invalid_losses_error_names_round_and_expert(adversary, message):
    with pytest.raises(ValueError, match=message):
        play(Uniform(), gym.make("ExpertAdvice-v0", adversary=adversary, n_experts=2))


def make_counting_adversary():
    calls = [0]

    def respond(t, weights, rng, history={}):  # noqa: B006
        calls[0] += 1
        history[len(history)] = t
        return [0, calls[0] + len(history) <= 6]

    return respond


def test_each_game_has_its_own_closure():
    keywords = {"adversary": make_counting_adversary(), "n_experts": 2, "horizon": 5}
    env, agent = gym.make("ExpertAdvice-v0", **keywords), Hedge(0)
    assert [play(agent, env).final_regret for _ in range(2)] == [1.5, 1.5]
    assert set(benchmark({"a": agent, "b": agent}, {"game": env}, seeds=2).table["final_regret"]) == {1.5}
    envs = gym.make_vec("ExpertAdvice-v0", 3, **keywords)
    envs.reset()
    assert [envs.step(np.ones((3, 2)))[4]["regret"].tolist() for _ in range(5)][-1] == [1.5] * 3


RECEIVED_LOSSES = []


class RecordingAdversary:
    n_experts = 2
    loss_range = (0, 10)

    def reset(self, rng, n_games, horizon):
        self.n_games = n_games

    def respond(self, t, weights, cumulative_loss):
        RECEIVED_LOSSES.append(cumulative_loss[0].tolist())
        weights[:] = cumulative_loss[:] = -1
        return np.tile([t + 1, 2], (self.n_games, 1))


def test_adaptive_object_is_cloned_and_receives_cumulative_losses():
    original = RecordingAdversary()
    assert play(Uniform(), gym.make("ExpertAdvice-v0", adversary=original, horizon=4)).final_regret == 1
    assert RECEIVED_LOSSES == [[0, 0], [1, 2], [3, 4], [6, 6]]
    assert not hasattr(original, "n_games")


class TwoDrawAdversary:
    """Its losses depend on the lengths of its blocks, and on how many games its object has played."""

    n_experts = 700
    loss_range = (0, 1)

    def __init__(self, generator=None):
        self.generator = generator
        self.game_count = 0

    def reset(self, rng, n_games, horizon):
        self.game_count += 1
        self.generator = self.generator or rng

    def losses(self, start, n_rounds):
        return (
            self.generator.random((1, n_rounds, 700))
            * self.generator.random((1, n_rounds, 1))
            / self.game_count
        )


MODULE_GENERATOR = np.random.default_rng()


def make_closure_adversary():
    generator = np.random.default_rng()
    lock = threading.Lock()

    def respond(t, weights, rng):
        with lock:
            return generator.random(2)

    return respond


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        ("ExpertAdvice-v0", {"adversary": TwoDrawAdversary()}),
        ("ExpertAdvice-v0", {"adversary": TwoDrawAdversary(np.random.default_rng(3))}),
        ("ExpertAdvice-v0", {"adversary": TwoDrawAdversary(np.random)}),
        ("ExpertAdvice-v0", {"adversary": make_closure_adversary(), "n_experts": 2}),
        ("ExpertAdvice-v0", {"adversary": lambda *_: np.random.random(2), "n_experts": 2}),
        ("ExpertAdvice-v0", {"adversary": lambda *_: MODULE_GENERATOR.random(2), "n_experts": 2}),
        (
            "ExpertAdvice-v0",
            {"adversary": lambda t, *_: np.random.rand(2) if t > 40 else [0, 1], "n_experts": 2},
        ),
        ("HedgeAdversary-v0", {"target": lambda t: np.random.normal(0, 9)}),
    ],
)
def test_seed_gives_the_same_losses_in_every_interface_and_batch(env_id, keywords):
    keywords = keywords | {"horizon": 120}
    env = gym.make(env_id, **keywords)
    runs = [play(Hedge(0.3), env, seed=seed, keep_losses=True) for seed in (0, 1, 0)]
    np.testing.assert_array_equal(runs[0].losses, runs[2].losses)
    assert not np.array_equal(runs[0].losses, runs[1].losses)
    np.testing.assert_array_equal([step[4]["loss"] for step in collect_steps(env, seed=0)], runs[0].losses)
    np.testing.assert_array_equal(play(PlainHedge(), env, seed=0, keep_losses=True).losses, runs[0].losses)

    envs = gym.make_vec(env_id, 5, **keywords)
    envs.reset(seed=0)
    actions = np.ones(envs.action_space.shape)
    np.testing.assert_array_equal([envs.step(actions)[4]["loss"][1] for _ in range(120)], runs[1].losses)
    for seed_count in (2, 7):
        table = benchmark({"hedge": Hedge(0.3)}, {"game": env}, seeds=seed_count, n_jobs=1).table
        assert table["final_regret"][:2].tolist() == [runs[0].final_regret, runs[1].final_regret]


def test_late_draws_are_independent_of_agent_draws():
    class DrawsInUpdate(PlainHedge):
        def update(self, loss):
            np.random.random()

    def respond(t, weights, rng):
        return np.random.random(2) if t > 40 else [0, 1]

    env = gym.make("ExpertAdvice-v0", adversary=respond, n_experts=2, horizon=60)
    runs = [play(agent, env, seed=0, keep_losses=True) for agent in (Uniform(), DrawsInUpdate())]
    np.testing.assert_array_equal(runs[0].losses, runs[1].losses)
