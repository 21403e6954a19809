"""A wrapper around a game is honoured or is an error."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from agents import AdaHedge, FollowTheLeader, Uniform
from agents.rl import PolicyAgent
from expert_env import play
from helpers import PerturbedLeader


def test_time_limit_and_reward_wrappers_are_stepped():
    env = gym.make("HedgeReplay-v0", losses=[[0, 1]] * 10, max_episode_steps=4)
    env = gym.wrappers.TransformAction(env, np.float32, None)
    run = play(Uniform(), gym.wrappers.TransformReward(env, lambda reward: 100 * reward), keep_weights=True)
    assert (run.regret.tolist(), run.learner_loss.tolist(), run.weights.tolist()) == (
        [0.5, 1, 1.5, 2],
        [0.5] * 4,
        [[0.5, 0.5]] * 4,
    )


def test_wrapper_may_round_weights_but_not_change_them():
    env = gym.make("HedgeAdversary-v0")
    rounded = gym.wrappers.TransformAction(env, np.float32, None)
    assert play(AdaHedge(), rounded).final_regret == pytest.approx(13.170342, abs=1e-4)
    with pytest.raises(ValueError, match=r"wrapper changed the agent's weights.*RescaleAction"):
        play(AdaHedge(), gym.wrappers.RescaleAction(env, np.float32(0), np.float32(1)))


def test_agent_plays_weights_in_wrapped_discrete_env():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("HedgeAdversary-v0", actions="discrete"))
    assert play(AdaHedge(), env).final_regret == pytest.approx(13.170342)
    env.reset()
    assert env.step(1)[4]["weights"].tolist() == [0, 1]


class StepOnReset(gym.Wrapper):
    def reset(self, **keywords):
        self.env.reset(**keywords)
        observation, *_, info = self.env.step([1, 0])
        return observation, info


class DropEveryOtherStep(gym.Wrapper):
    result = None

    def step(self, action):
        repeated, self.result = self.result, None
        if repeated is None:
            repeated = self.result = self.env.step(action)
        return repeated


class DropSeed(gym.Wrapper):
    def reset(self, **keywords):
        return self.env.reset()


class TransformInfo(gym.Wrapper):
    def __init__(self, env, transform):
        super().__init__(env)
        self.transform = transform

    def step(self, action):
        *result, info = self.env.step(action)
        return *result, self.transform(info)


@pytest.mark.parametrize(
    ("wrap", "name"),
    [
        (partial(gym.wrappers.RepeatAction, num_repeats=5), "RepeatAction"),
        (gym.wrappers.MaxAndSkipObservation, "MaxAndSkipObservation"),
        (StepOnReset, "StepOnReset"),
        (DropEveryOtherStep, "DropEveryOtherStep"),
    ],
)
def test_wrapper_that_changes_round_count_raises(wrap, name):
    with pytest.raises(ValueError, match=f"{name}.*every round exactly once"):
        play(AdaHedge(), wrap(gym.make("HedgeStochastic-v0")), seed=0)


@pytest.mark.parametrize("agent", [AdaHedge(), PerturbedLeader()])
@pytest.mark.parametrize("env_id", ["HedgeShifting-v0", "HedgeGreedy-v0"])
@pytest.mark.parametrize("wrap", [DropSeed, gym.wrappers.RecordEpisodeStatistics, gym.wrappers.Autoreset])
def test_transparent_wrapper_changes_no_result(agent, env_id, wrap):
    env = gym.make(env_id, horizon=40)
    np.testing.assert_array_equal(play(agent, wrap(env), seed=3).regret, play(agent, env, seed=3).regret)


def test_agent_learns_from_wrapped_losses_and_is_scored_on_true_losses():
    def erase_losses(info):
        info["loss"][:] = info["regret"] = 0
        return info

    env = TransformInfo(gym.make("HedgeReplay-v0", losses=[[0, 1]] * 10), erase_losses)
    assert play(FollowTheLeader(), env).final_regret == 5  # It never leaves equal weights.


def test_wrapper_that_removes_losses_raises():
    with pytest.raises(ValueError, match=r"TransformInfo.*removed info"):
        play(AdaHedge(), TransformInfo(gym.make("HedgeAdversary-v0"), lambda info: {}))


def test_wrapper_that_draws_from_global_generator_follows_seed():
    env = TransformInfo(gym.make("HedgeAdversary-v0", horizon=30), lambda info: {"loss": np.random.rand(2)})
    regrets = [play(AdaHedge(), env, seed=seed).final_regret for seed in (0, 0, 1)]
    assert regrets[0] == regrets[1] != regrets[2]


def test_observation_wrapper_that_cannot_reach_inner_policy_raises():
    class Delegator:
        def __init__(self):
            self.policy = PolicyAgent(lambda observation: observation[2:4].argmin(), n_experts=2)
            self.reset, self.act, self.update = self.policy.reset, self.policy.act, self.policy.update

    env = gym.make("HedgeAdversary-v0", horizon=10)
    assert play(Delegator(), gym.wrappers.RecordEpisodeStatistics(env)).final_regret == 5
    with pytest.raises(ValueError, match="policy inside another agent"):
        play(Delegator(), gym.wrappers.TransformObservation(env, np.zeros_like, None))


def test_wrapper_that_samples_from_action_space_follows_seed():
    class SampledLosses(gym.Wrapper):
        def step(self, action):
            *result, _ = self.env.step(action)
            return *result, {"loss": abs(self.action_space.sample())}

    env = SampledLosses(gym.make("HedgeAdversary-v0", horizon=30))
    regrets = [play(AdaHedge(), env, seed=seed).final_regret for seed in (0, 0, 1)]
    assert regrets[0] == regrets[1] != regrets[2]
