"""The native vector environments, compared with Gymnasium's vectorization of the single one."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.vec_env import SubprocVecEnv

from expert_env.envs.vector_env import NativeVectorEnv
from helpers import ENV_IDS, PlainHedge, get_small_keywords

ALL_ENV_IDS = [*ENV_IDS, "HedgeOpponent-v0"]


class BlockLengthAdversary:
    """An oblivious adversary whose losses depend on the lengths of the blocks that it is asked for."""

    n_experts = 2
    loss_range = (0, 1)

    def reset(self, rng, n_games, horizon):
        self.rng = rng

    def losses(self, start, n_rounds):
        return self.rng.random((1, n_rounds, 2)) * np.random.random((1, n_rounds, 1))


def normalize_result(result):
    """Convert object arrays to lists, which `assert_equal` compares by element, and round floats."""
    if getattr(result, "dtype", None) == np.float64:
        return result.round(12)
    if isinstance(result, dict):
        return {key: normalize_result(value) for key, value in result.items()}
    is_nested = isinstance(result, tuple) or getattr(result, "dtype", None) == np.dtype(object)
    return [normalize_result(part) for part in result] if is_nested else result


def assert_matches_sync_vector_env(env_id, mode, keywords, seed=7, action_seed=0):
    """Step both, and at random steps reset some sub-environments, with or without seeds."""
    native = gym.make_vec(env_id, 4, autoreset_mode=mode, **keywords)
    synced = gym.make_vec(env_id, 4, "sync", {"autoreset_mode": mode}, **keywords)
    assert isinstance(native, NativeVectorEnv)
    assert (native.observation_space, native.action_space) == (synced.observation_space, synced.action_space)
    np.testing.assert_equal(native.reset(seed=seed), synced.reset(seed=seed))
    rng, is_done = np.random.default_rng(action_seed), np.zeros(4, bool)
    native.action_space.seed(action_seed)
    for step in range(90):
        mask = (rng.random(4) < 0.04 * (step > 27)) | (is_done & (mode is AutoresetMode.DISABLED))
        if mask.any():
            reset_seed = [None, step, [None, 5, 6, None]][rng.integers(3)]
            np.testing.assert_equal(
                *(
                    normalize_result(env.reset(seed=reset_seed, options={"reset_mask": mask}))
                    for env in (native, synced)
                )
            )
        actions = native.action_space.sample()
        result = native.step(actions)
        np.testing.assert_equal(normalize_result(result), normalize_result(synced.step(actions)))
        assert native.settings == list(synced.get_attr("setting"))
        assert native.render() == (synced.render() if native.render_mode else None)
        is_done = result[2] | result[3]
        result[0][:] = result[4]["loss"][:] = np.nan  # The caller owns the returned arrays.


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("env_id", ALL_ENV_IDS)
def test_native_matches_sync_vector_env(env_id, mode):
    assert_matches_sync_vector_env(env_id, mode, get_small_keywords(env_id))


@settings(max_examples=30)
@given(
    st.sampled_from(ALL_ENV_IDS),
    st.sampled_from(AutoresetMode),
    st.fixed_dictionaries(
        {"horizon": st.integers(1, 25)},
        optional={
            "max_episode_steps": st.integers(1, 25),
            "actions": st.just("discrete"),
            "render_mode": st.just("ansi"),
        },
    ),
    st.sampled_from([0, [7, 7, 7, 7], 2**64 - 2]),
    st.sampled_from([1, 40, 100]),
    st.integers(0, 99),
)
def test_native_matches_sync_for_any_keywords_and_buffer_size(
    env_id, mode, keywords, seed, buffer_size, action_seed
):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("expert_env.core.game_batch.MAX_BUFFER_SIZE", buffer_size)
        patch.setattr("expert_env.core.loss_source.BLOCK_SIZE", 30)
        assert_matches_sync_vector_env(env_id, mode, get_small_keywords(env_id) | keywords, seed, action_seed)


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        ("ExpertAdvice-v0", {"adversary": BlockLengthAdversary()}),
        ("HedgeOpponent-v0", {"learner": PlainHedge()}),
    ],
)
def test_native_matches_sync_with_custom_code(env_id, keywords):
    assert_matches_sync_vector_env(env_id, AutoresetMode.NEXT_STEP, keywords | {"horizon": 11})


def test_equal_seeds_give_equal_games():
    env = gym.make_vec("HedgeStochastic-v0", 3, n_experts=20)
    env.reset(seed=[7, 7, 8])
    first, second, third = env.step(np.ones((3, 20)))[4]["loss"].tolist()
    assert first == second != third


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("env_id", ["HedgeMixture-v0", "ExpertAdvice-v0", "HedgeOpponent-v0"])
def test_copy_made_in_mid_episode_continues_identically(env_id, duplicate):
    env, actions = gym.make_vec(env_id, 3, **get_small_keywords(env_id)), np.eye(3)
    env.reset(seed=2), env.step(actions), env.reset(options={"reset_mask": np.array([False, True, False])})
    np.testing.assert_equal(*([item.step(actions) for _ in range(40)] for item in (duplicate(env), env)))


def test_worker_processes_match_sync_vector_env():
    env_id = "expert_env:HedgeMixture-v0"
    subprocesses = SubprocVecEnv([lambda: gym.make(env_id, horizon=5)] * 2, start_method="spawn")
    asynchronous = gym.make_vec(env_id, 2, "async", {"context": "spawn"}, horizon=5)
    synced = gym.make_vec(env_id, 2, "sync", horizon=5)
    try:
        subprocesses.seed(4)
        np.testing.assert_equal(subprocesses.reset(), synced.reset(seed=4)[0])
        asynchronous.reset(seed=4)
        for actions in np.random.default_rng(0).uniform(-1, 1, (5, 2, 2)).astype(np.float32):
            expected = synced.step(actions)
            np.testing.assert_equal(asynchronous.step(actions), expected)
            _, rewards, dones, infos = subprocesses.step(actions)
            np.testing.assert_equal((rewards, dones), expected[1:3])
        np.testing.assert_equal([info["terminal_observation"] for info in infos], expected[0])
    finally:
        subprocesses.close(), asynchronous.close()


@pytest.mark.parametrize("env_id", ["HedgeStochastic-v0", "HedgeOpponent-v0"])
def test_invalid_action_steps_no_game_and_names_its_round(env_id):
    env, reference = (gym.make_vec(env_id, 3) for _ in range(2))
    for item in (env, reference):
        item.reset(seed=[1, 2, 3]), item.step(np.eye(3, 2))
        item.reset(options={"reset_mask": np.array([False, False, True])})
    with pytest.raises(ValueError, match="sub-environment 2 in round 0 is nan for expert 1"):
        env.step(np.array([[1, 0], [1, 0], [1, np.nan]]))
    np.testing.assert_equal(env.step(np.eye(3, 2)), reference.step(np.eye(3, 2)))


def test_invalid_discrete_action_names_sub_environment():
    env = gym.make_vec("HedgeStochastic-v0", 3, actions="discrete")
    env.reset()
    with pytest.raises(ValueError, match=r"sub-environment 1 must name one expert.* got 2"):
        env.step(np.array([0, 2, 1]))


def test_each_sub_environment_has_its_own_callable():
    class Counter:
        count = 0

        def __call__(self, t, weights, rng):
            self.count += 1
            return [self.count / 10, 0]

    env = gym.make_vec("ExpertAdvice-v0", 3, adversary=Counter(), n_experts=2)
    env.reset()
    assert env.step(np.ones((3, 2)))[4]["loss"][:, 0].tolist() == [0.1] * 3


def test_invalid_call_order_mask_or_seed_raises():
    env = gym.make_vec("HedgeBinary-v0", 2, horizon=1, autoreset_mode=AutoresetMode.DISABLED)
    first = np.array([True, False])
    with pytest.raises(gym.error.ResetNeeded, match="before step"):
        env.step(np.eye(2))
    with pytest.raises(gym.error.ResetNeeded, match="every sub-environment"):
        env.reset(options={"reset_mask": first})
    env.reset(), env.step(np.eye(2)), env.reset(options={"reset_mask": first})
    with pytest.raises(RuntimeError, match="sub-environment 1 has ended"):
        env.step(np.eye(2))
    for mask in ([True, False], np.array([1, 0]), np.array([True]), np.zeros(2, bool)):
        with pytest.raises((TypeError, ValueError), match="reset_mask"):
            env.reset(options={"reset_mask": mask})
    for seed in ([1], [1, -1], 0.5):
        with pytest.raises(ValueError, match="seed"):
            env.reset(seed=seed)
