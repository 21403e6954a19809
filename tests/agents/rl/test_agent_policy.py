"""`as_policy` in stable-baselines3's evaluation."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

from agents import AdaHedge, FollowThePerturbedLeader, SafeHedge
from agents.rl import ExpertVecEnv, PolicyAgent, as_policy
from rl_helpers import HORIZON, make_env, make_vec_env


@pytest.mark.parametrize(
    "make_evaluation_env",
    [
        lambda: gym.make("HedgeAdversary-v0"),
        lambda: DummyVecEnv([lambda: gym.make("HedgeAdversary-v0")] * 2),
        lambda: ExpertVecEnv("expert_env:HedgeAdversary-v0", 3),
    ],
)
@pytest.mark.parametrize(("agent", "regret"), [(AdaHedge(), 13.170342041), (SafeHedge(), 9.547861178)])
def test_evaluate_policy_scores_an_agent(make_evaluation_env, agent, regret):
    env = make_evaluation_env()
    mean, std = evaluate_policy(as_policy(agent, env), env, n_eval_episodes=4, warn=False)
    assert (mean, std) == pytest.approx((-499.5 - regret, 0), abs=1e-4)


def make_sampling_agent():
    rng = np.random.default_rng(0)
    return PolicyAgent(lambda observation: rng.integers(3))


@pytest.mark.parametrize(
    "agent",
    [
        FollowThePerturbedLeader(),
        make_sampling_agent(),
        PolicyAgent(lambda observation: np.random.randint(3)),
    ],
)
def test_each_sub_environment_seeds_its_agent_from_its_setting(agent):
    def play_episode(n_envs, seed):
        env = make_vec_env(n_envs)
        policy = as_policy(agent, env)
        env.seed(seed)
        observations = env.reset()
        weights = []
        for _ in range(HORIZON):
            weights.append(policy.predict(observations)[0])
            observations, *_ = env.step(weights[-1])
        return np.swapaxes(weights, 0, 1)

    first, second = play_episode(2, seed=5)
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(second, play_episode(1, seed=6)[0])


def test_skipped_observation_is_an_error():
    env = make_env()
    policy = as_policy(AdaHedge(), env)
    weights, _ = policy.predict(env.reset()[0])
    env.step(weights)
    with pytest.raises(ValueError, match="expected round 1, got 2"):
        policy.predict(env.step(weights)[0])
