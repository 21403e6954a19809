"""The greedy adversary assigns loss to the largest weights."""

import gymnasium as gym

from agents import Uniform
from expert_env import play


def test_weights_above_the_mean_have_loss_one():
    env = gym.make("HedgeGreedy-v0", n_experts=4)
    env.reset()
    assert env.step([0.4, 0.1, 0.3, 0.2])[4]["loss"].tolist() == [1, 0, 1, 0]


def test_one_expert_has_no_loss_under_uniform_weights():
    assert play(Uniform(), gym.make("HedgeGreedy-v0", n_experts=4, horizon=1000)).final_regret == 750
