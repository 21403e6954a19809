"""The reward relative to a baseline."""

import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecNormalize

from agents.rl.rewards import RelativeReward
from rl_helpers import make_vec_env


def test_baseline_is_scaled_like_normalized_rewards():
    env = RelativeReward(VecNormalize(make_vec_env(4, n_experts=2)), 1.0)
    env.reset()
    for _ in range(10):
        assert env.step(np.full((4, 2), 0.5))[1] == pytest.approx(0, abs=1e-6)
    _, rewards, _, infos = env.step(np.tile([1.0, 0], (4, 1)))
    advantages = np.array([info["loss"].mean() - info["loss"][0] for info in infos])
    assert rewards == pytest.approx(advantages / np.sqrt(env.venv.ret_rms.var), abs=1e-5)
