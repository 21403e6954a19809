"""Users' compiled adversaries."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

from agents import Hedge, Uniform
from expert_env import (
    CompiledAdversary,
    PerExpert,
    Stream,
    benchmark,
    play,
)
from expert_env.numerics import uniform
from helpers import PlainHedge


class MeanWeightAdversary(CompiledAdversary):
    """Each expert loses with the probability of its mean weight so far."""

    stream: Stream
    scale: float = 1.0
    first: float
    total_weights: PerExpert

    def start(self, rng, horizon, state, experts):
        state.first = rng.random()

    @staticmethod
    def respond(state, experts, t, weights, behind, loss):
        for k in range(loss.size):
            experts.total_weights[k] += weights[k]
            loss[k] = (
                state.scale * (uniform(state.stream) < experts.total_weights[k] / (t + 1))
                if t
                else state.first
            )


def test_every_interface_plays_the_same_game():
    env = gym.make("ExpertAdvice-v0", adversary=MeanWeightAdversary(3), horizon=50)
    runs = [play(Hedge(0.5), env, seed=seed, keep_losses=True) for seed in range(3)]
    assert len({run.losses[0, 0] for run in runs}) == 3
    assert runs[0].losses[1:].mean() == pytest.approx(1 / 3, abs=0.12)
    table = benchmark({"compiled": Hedge(0.5), "plain": PlainHedge(0.5)}, {"game": env}, seeds=3).table
    assert table["final_regret"].tolist() == pytest.approx([run.final_regret for run in runs] * 2)
    env.reset(seed=0)
    env.step([1, 0, 0])
    envs = [env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    assert len({tuple(env.step([1, 1, 1])[1] for _ in range(20)) for env in envs}) == 1


@pytest.mark.parametrize("agent", [Hedge(), PlainHedge()])
def test_invalid_response_raises(agent):
    adversary = MeanWeightAdversary(3)
    adversary.scale = 1.5
    with pytest.raises(ValueError, match=r"round \d, expert \d .* 1.5: it is outside the loss_range"):
        play(agent, gym.make("ExpertAdvice-v0", adversary=adversary), seed=0)


class GlobalGeneratorAdversary(MeanWeightAdversary):
    def start(self, rng, horizon, state, experts):
        state.first = np.random.random()


def test_start_that_uses_global_generator_follows_seed_in_any_batch():
    keywords = {"adversary": GlobalGeneratorAdversary(2), "horizon": 2}
    env = gym.make("ExpertAdvice-v0", **keywords)
    expected = [play(Uniform(), env, seed=seed, keep_losses=True).losses[0, 0] for seed in range(5)]
    envs = gym.make_vec("ExpertAdvice-v0", 5, **keywords)
    envs.reset(seed=0)
    assert envs.step(np.ones((5, 2)))[4]["loss"][:, 0].tolist() == expected
    assert len(set(expected)) == 5


def test_start_does_not_carry_attributes_between_games():
    class PopsFirstLoss(MeanWeightAdversary):
        def start(self, rng, horizon, state, experts):
            state.first = self.first_losses.pop()

    adversary = PopsFirstLoss(2)
    adversary.first_losses = [0.25, 0.5]
    env = gym.make("ExpertAdvice-v0", adversary=adversary, horizon=1)
    assert [play(Uniform(), env, keep_losses=True).losses[0, 0] for _ in range(3)] == [0.5] * 3
