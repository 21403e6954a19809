"""Fixtures for the tests of the adversaries."""

import gymnasium as gym
import numpy as np
import pytest


@pytest.fixture
def generate_losses():
    """A function that returns an environment's losses under uniform weights, of shape (n_games, T, K)."""

    def run_episodes(env_id, n_games=1, **keywords):
        env = gym.make_vec(env_id, n_games, **keywords)
        env.reset(seed=0)
        actions = np.ones(env.action_space.shape)
        return np.stack([env.step(actions)[4]["loss"] for _ in range(env.setting.horizon)], axis=1)

    return run_episodes
