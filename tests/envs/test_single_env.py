"""The single environment."""

import copy
import pickle
import pydoc
import subprocess
import sys
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from expert_env import (
    Setting,
)
from helpers import ENV_IDS, collect_steps, get_small_keywords, make_small_env


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_both_checkers_are_silent(env_id):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make_small_env(env_id).unwrapped)
        sb3_check_env(make_small_env(env_id))


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_episode_matches_reference_computation(env_id):
    env = make_small_env(env_id)
    steps = collect_steps(env, seed=3)
    observations, rewards, terminations, truncations, infos = zip(*steps, strict=True)
    losses, weights = (np.array([info[key] for info in infos]) for key in ("loss", "weights"))
    horizon, loss_scale = env.unwrapped.setting.horizon, env.unwrapped.setting.loss_unit
    assert terminations == (False,) * (horizon - 1) + (True,)
    assert not any(truncations)
    learner_loss, cumulative_loss = (losses * weights).sum(axis=1), losses.cumsum(axis=0)
    regret, t = learner_loss.cumsum() - cumulative_loss.min(axis=1), np.arange(1, horizon + 1)
    np.testing.assert_allclose(rewards, -learner_loss, atol=1e-12)
    np.testing.assert_allclose([info["regret"] for info in infos], regret, atol=1e-11)

    def squash_values(x):
        return x / (1 + abs(x))

    gap = (cumulative_loss - cumulative_loss.min(axis=1, keepdims=True)) / loss_scale
    parts = losses, squash_values(gap / 2), squash_values(gap / np.sqrt(t + 1)[:, None]), 1 - t / horizon
    np.testing.assert_allclose(
        observations, np.column_stack([*parts, squash_values(regret / loss_scale / horizon**0.5)]), atol=1e-12
    )
    assert all(observation in env.observation_space for observation in observations)
    assert {type(value) for step in steps for value in (step[1], step[4]["regret"])} == {float}


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_no_array_is_reused(env_id):
    env, reference = make_small_env(env_id), make_small_env(env_id)
    previous_arrays = [env.reset(seed=1)[0]]
    reference.reset(seed=1)
    action = np.linspace(0.1, 1, env.action_space.shape[0])
    for _ in range(4):
        (observation, *_, info), expected = env.step(action), reference.step(action)
        np.testing.assert_equal((observation, info), (expected[0], expected[4]))
        for array in (observation, info["loss"], info["weights"]):
            assert not any(np.shares_memory(array, other) for other in [*previous_arrays, action])
            previous_arrays.append(array)
            array[:] = np.nan


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("env_id", ENV_IDS)
def test_copy_made_in_mid_episode_continues_identically(env_id, duplicate, monkeypatch):
    monkeypatch.setattr("expert_env.core.loss_source.BLOCK_SIZE", 16)
    env = make_small_env(env_id, render_mode="ansi")
    env.reset(seed=2)
    action = np.linspace(1, 0.1, env.action_space.shape[0])
    for _ in range(5):
        env.step(action)
    env_copy = duplicate(env)
    continuations = [
        [item.step(action) for _ in range(15)] + [item.render(), item.reset()] for item in (env, env_copy)
    ]
    np.testing.assert_equal(*continuations)


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_losses_are_independent_of_block_size(env_id, monkeypatch):
    expected = collect_steps(make_small_env(env_id), seed=4)
    monkeypatch.setattr("expert_env.core.loss_source.BLOCK_SIZE", 7)
    np.testing.assert_equal(collect_steps(make_small_env(env_id), seed=4), expected)


@pytest.mark.parametrize(
    ("action", "weights"),
    [
        ([0.2, 0.0, 0.8], [0.2, 0, 0.8]),
        ([1, -1, 1], [0.5, 0, 0.5]),
        ([-0.5, -0.25, -0.25], [0, 0.5, 0.5]),
        ([0, 0, 0], [1 / 3] * 3),
        ([1.5e308, 1.5e308, -1], [0.5, 0.5, 0]),
        ([5e-324, 0, 0], [1, 0, 0]),
        (np.array([0.25, 9, 0, 9, 0.25], np.float32)[::2], [0.5, 0, 0.5]),
    ],
)
def test_actions_become_weights(action, weights):
    env = gym.make("HedgeStochastic-v0", n_experts=3)
    env.reset()
    assert env.step(action)[4]["weights"].tolist() == weights


@given(arrays(float, 4, elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_weights_of_any_finite_action_are_a_fixed_point(action):
    env = gym.make("HedgeStochastic-v0", n_experts=4)
    env.reset(seed=0)
    weights = env.step(action)[4]["weights"]
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1, abs=1e-14)
    assert weights[action.argmax()] == weights.max()
    np.testing.assert_array_equal(env.step(weights)[4]["weights"], weights)


@pytest.mark.parametrize("env_id", ["HedgeStochastic-v0", "ExpertAdvice-v0"])
@pytest.mark.parametrize("action", [[np.nan, 1, 1], [1, -np.inf, 1], [1, 1], [[1, 1, 1]], 1, None, "abc"])
def test_invalid_action_does_not_play_the_round(env_id, action):
    env, reference = make_small_env(env_id), make_small_env(env_id)
    env.reset(seed=0), reference.reset(seed=0)
    with pytest.raises(ValueError, match="action"):
        env.step(action)
    np.testing.assert_equal(env.step([1, 0, 1]), reference.step([1, 0, 1]))


@pytest.mark.parametrize("env_id", ENV_IDS)
def test_discrete_action_equals_one_hot_weights(env_id):
    discrete, continuous = make_small_env(env_id, actions="discrete"), make_small_env(env_id)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(discrete.unwrapped), sb3_check_env(discrete)
    discrete.reset(seed=1), continuous.reset(seed=1)
    n_experts = discrete.action_space.n
    for invalid_action in (-1, n_experts, 0.0, [0], None, np.ones(n_experts)):
        with pytest.raises(ValueError, match="one expert"):
            discrete.step(invalid_action)
    for choice in (0, np.int32(1), np.array(n_experts - 1)):
        np.testing.assert_equal(discrete.step(choice), continuous.step(np.eye(n_experts)[choice]))


@pytest.mark.parametrize("make_env", [gym.make, gym.make_vec])
@pytest.mark.parametrize("env_id", [*ENV_IDS, "HedgeOpponent-v0"])
def test_help_documents_id_and_keywords(env_id, make_env):
    text = pydoc.render_doc(make_env(env_id, **get_small_keywords(env_id)).unwrapped)
    headings = [f"## {name}" for name in ("Action", "Observation", "Reward", "End", "Arguments")]
    assert [word for word in [env_id, *headings, *get_small_keywords(env_id)] if word not in text] == []
    assert ("p_easy" in text) == (env_id == "HedgeGoodBad-v0")


def collect_warnings(env, weights_in_round, n_episodes):
    """Return the warnings from playing episodes of 100 rounds."""
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        for episode in range(n_episodes):
            env.reset(seed=episode)
            for t in range(100):
                env.step(np.broadcast_to(weights_in_round(t), env.action_space.shape))
    return [str(item.message) for item in records]


@pytest.mark.parametrize("make_env", [gym.make, partial(gym.make_vec, num_envs=3)])
def test_overfitting_to_fixed_sequence_warns_once(make_env):
    def get_memorized_weights(t):
        return np.eye(2)[1 - t % 2]

    for keywords in ({"horizon": 100}, {"max_episode_steps": 100}):
        [message] = collect_warnings(make_env("HedgeAdversary-v0", **keywords), get_memorized_weights, 12)
        assert "memorising" in message
        assert "HedgeMixture-v0" in message
    assert not collect_warnings(make_env("HedgeAdversary-v0", horizon=100), get_memorized_weights, 1)
    assert not collect_warnings(make_env("HedgeAdversary-v0", horizon=100), lambda t: np.ones(2), 12)
    assert not collect_warnings(
        make_env("HedgeAdversary-v0", horizon=100, target="random"), get_memorized_weights, 12
    )


def test_step_outside_episode_raises():
    env = gym.make("HedgeAdversary-v0", horizon=1)
    with pytest.raises(gym.error.ResetNeeded, match="before step"):
        env.step([1, 0])
    env.reset()
    env.step([1, 0])
    with pytest.raises(RuntimeError, match="ended after 1 rounds"):
        env.step([1, 0])


@pytest.mark.parametrize(
    ("env_id", "keywords", "message"),
    [
        ("HedgeAdversary-v0", {"horizon": 0}, "horizon must be"),
        ("HedgeAdversary-v0", {"target": "rnadom"}, "target must be"),
        ("HedgeAdversary-v0", {"first_loss": (2, 0)}, "first_loss must be"),
        ("HedgeStochastic-v0", {"means": [0.5, 2]}, "means must be"),
        ("HedgeBinary-v0", {"p": 0.5, "period": 2}, "not both"),
        ("HedgeGoodBad-v0", {"p_easy": 7}, "p_easy must be a number from 0 to 1"),
        ("HedgeReplay-v0", {}, "needs losses="),
        ("HedgeReplay-v0", {"losses": [[0, 1], [0, np.nan]]}, "round 1, expert 1"),
        ("HedgeReplay-v0", {"losses": [[0, 1]], "horizon": 2}, "only 1 rounds"),
        ("HedgeReplay-v0", {"losses": [[0, 3]], "loss_range": (0, 2)}, "outside the loss_range"),
        ("ExpertAdvice-v0", {}, "needs adversary="),
        ("ExpertAdvice-v0", {"adversary": len}, "needs n_experts="),
    ],
)
def test_invalid_keyword_value_raises(env_id, keywords, message):
    with pytest.raises(ValueError, match=message):
        gym.make(env_id, **keywords)


def test_oversized_game_raises_memory_error():
    with pytest.raises(MemoryError, match="GB"):
        gym.make("HedgeStochastic-v0", n_experts=10**12)


@pytest.mark.parametrize(
    ("losses", "loss_range"), [([[0.2, 0.7]], (0, 1)), ([[2000, 2001]], (2000, 2001)), ([[5, 5]], (5, 5))]
)
def test_matrix_determines_setting(losses, loss_range):
    env = gym.make("HedgeReplay-v0", losses=losses)
    assert env.unwrapped.setting == Setting(2, 1, loss_range)
    assert env.reset()[0] in env.observation_space
    assert env.step([1, 1])[0] in env.observation_space


def test_replay_copies_its_matrix():
    losses = np.zeros((1, 2))
    env = gym.make("HedgeReplay-v0", losses=losses)
    losses[:] = 1
    assert collect_steps(env, seed=0)[0][4]["loss"].tolist() == [0, 0]


def test_rendering():
    frames = {}
    for mode in ("ansi", "rgb_array"):
        env = gym.make("HedgeAdversary-v0", render_mode=mode)
        env.reset()
        frames[mode] = [env.render(), env.step([0.75, 0.25]) and env.render()]
    assert frames["ansi"][1].splitlines()[:2] == [
        "round 1 of 1000, regret 0.375",
        "expert 0  0.750  " + "#" * 22,
    ]
    before, after = frames["rgb_array"]
    assert (after.shape, after.dtype) == ((320, 640, 3), np.uint8)
    assert (before != after).any()


def test_import_loads_no_heavy_library():
    heavy_libraries = {"numba", "torch", "pandas", "matplotlib", "scipy"}
    script = f"import sys, expert_env.cli; print({heavy_libraries} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("make_env", [gym.make, gym.make_vec])
@pytest.mark.parametrize("env_id", [*ENV_IDS, "HedgeOpponent-v0"])
def test_unknown_keyword_raises_type_error(env_id, make_env):
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'"):
        make_env(env_id, **get_small_keywords(env_id), frameskip=1)


def test_misspelt_keyword_gets_a_suggestion():
    with pytest.raises(TypeError, match="Did you mean 'n_experts'"):
        gym.make("HedgeStochastic-v0", n_expert=3)
