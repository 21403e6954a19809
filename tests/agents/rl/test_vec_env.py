"""`ExpertVecEnv` against stable-baselines3's `DummyVecEnv`."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from agents.rl import ExpertVecEnv
from helpers import ENV_IDS, get_small_keywords


@pytest.mark.parametrize("options", [{}, {"max_episode_steps": 9}, {"actions": "discrete"}])
@pytest.mark.parametrize("env_id", [*ENV_IDS, "HedgeOpponent-v0"])
def test_matches_dummy_vec_env(env_id, options):
    keywords = get_small_keywords(env_id) | options | {"render_mode": "ansi"}
    native = ExpertVecEnv(env_id, 3, **keywords)
    dummy = DummyVecEnv([lambda: gym.make(env_id, **keywords)] * 3)
    native.seed(3)
    dummy.seed(3)
    native.action_space.seed(0)
    np.testing.assert_equal(native.reset(), dummy.reset())
    for step in range(40):
        if step == 4:
            expected = dummy.env_method("reset", seed=1, indices=1)
            np.testing.assert_equal(native.env_method("reset", seed=1, indices=1), expected)
        actions = np.array([native.action_space.sample() for _ in range(3)])
        observations, rewards, dones, infos = native.step(actions)
        np.testing.assert_equal((observations, rewards.astype(np.float32), dones, infos), dummy.step(actions))
    np.testing.assert_equal(native.reset_infos, dummy.reset_infos)
    assert native.env_method("render", indices=[2, 0]) == dummy.env_method("render", indices=[2, 0])
    for name in ("setting", "action_space", "observation_space", "np_random_seed", "render_mode"):
        assert native.get_attr(name) == dummy.get_attr(name)


def test_each_sub_environment_has_its_own_attributes_and_image():
    env = ExpertVecEnv("HedgeAdversary-v0", 2, render_mode="rgb_array")
    env.set_attr("label", "both")
    env.set_attr("label", "second", 1)
    assert env.get_attr("label") == ["both", "second"]
    assert not env.has_attr("nonsense")
    env.reset()
    env.step(np.eye(2))
    first, second = env.get_images()
    assert first.shape == (320, 640, 3)
    assert (first != second).any()
    with pytest.warns(UserWarning, match="rgb_array"):
        assert ExpertVecEnv("HedgeAdversary-v0", 2).get_images() == [None, None]


def test_stock_ppo_is_warned_about_memorizing_the_fixed_sequence():
    with pytest.warns(UserWarning, match="memori[sz]"):
        PPO("MlpPolicy", gym.make("HedgeAdversary-v0"), seed=0).learn(8000)
