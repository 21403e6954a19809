"""A model is scored with the preprocessing that it was trained with, or rejected with the cause."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from sb3_contrib import ARS
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from agents.rl import PolicyAgent
from expert_env.cli.specs import parse_agent
from rl_helpers import (
    OFF_POLICY,
    ON_POLICY,
    assert_plays_weights,
    compute_reference_weights,
    make_env,
    make_vec_env,
    train_stock_model,
)

NORMALIZERS = {
    "alone": lambda env: VecNormalize(env, clip_obs=1.5),
    "after stacking": lambda env: VecNormalize(VecFrameStack(env, 3)),
    "before stacking": lambda env: VecFrameStack(VecNormalize(env), 3),
}


@pytest.mark.parametrize(
    ("cls", "arguments", "position"),
    [
        (cls, arguments, position)
        for cls, arguments in [(PPO, ON_POLICY), (SAC, OFF_POLICY), (ARS, {"n_delta": 2})]
        for position in NORMALIZERS
        if (cls, position) != (SAC, "before stacking")  # Its replay buffer does not support that order.
    ],
)
def test_vec_normalize_model_requires_its_statistics(cls, arguments, position, save_model, tmp_path):
    env = NORMALIZERS[position](make_vec_env())
    model = train_stock_model(env, cls, arguments=arguments)
    normalizer = model.get_vec_normalize_env()
    normalizer.training = False
    normalizer.save(tmp_path / "statistics.pkl")
    path = save_model(model)
    expected = compute_reference_weights(model, env)
    with pytest.raises(ValueError, match=r"VecNormalize.*normalize="):
        PolicyAgent.load(path)
    with pytest.raises(ValueError, match=r"VecNormalize.*normalize="):
        PolicyAgent(cls.load(path))
    assert_plays_weights(PolicyAgent.load(path, normalize=tmp_path / "statistics.pkl"), expected)
    assert_plays_weights(PolicyAgent(model), expected)


def test_reward_normalization_requires_no_statistics(save_model):
    model = train_stock_model(VecNormalize(make_vec_env(), norm_obs=False))
    assert_plays_weights(
        PolicyAgent.load(save_model(model)), compute_reference_weights(model, make_vec_env())
    )


def test_normalize_observation_model_requires_its_statistics(save_model, tmp_path):
    env = wrappers.NormalizeObservation(make_env())
    model = train_stock_model(env)
    env.update_running_mean = False
    path = save_model(model)
    expected = compute_reference_weights(model, model.get_env())
    (tmp_path / "moments.pkl").write_bytes(pickle.dumps(env.obs_rms))
    with pytest.raises(ValueError, match=r"NormalizeObservation.*normalize="):
        PolicyAgent.load(path)
    for statistics in (env, wrappers.RecordEpisodeStatistics(env), env.obs_rms, tmp_path / "moments.pkl"):
        assert_plays_weights(PolicyAgent.load(path, normalize=statistics), expected)


def test_unused_normalizer_is_rejected():
    env = wrappers.NormalizeObservation(make_env())
    model = train_stock_model(copy.deepcopy(env))
    with pytest.raises(ValueError, match="never seen an observation"):
        PolicyAgent(model, normalize=env)
    assert PolicyAgent(model, normalize=model.get_env().get_attr("obs_rms")[0]).n_experts == 3


@pytest.mark.parametrize("is_normalized", [True, False])
def test_off_policy_model_loaded_with_env_requires_normalize(is_normalized, save_model):
    env = make_vec_env(actions="discrete")
    if is_normalized:
        env = VecNormalize(env)
    model = train_stock_model(env, DQN, arguments=OFF_POLICY)
    env.training = False
    loaded = DQN.load(save_model(model), env=make_env(actions="discrete"))
    with pytest.raises(ValueError, match=r"load\(env=\).*VecNormalize.*normalize=False"):
        PolicyAgent(loaded)
    agent = PolicyAgent(loaded, normalize=env if is_normalized else False)
    assert_plays_weights(agent, compute_reference_weights(model, env))


def test_command_takes_statistics_after_the_file_name(save_model, tmp_path):
    env = VecNormalize(make_vec_env())
    model = train_stock_model(env)
    path = save_model(model)
    env.training = False
    env.save(tmp_path / "statistics.pkl")
    with pytest.raises(ValueError, match=r"write .*model\.zip:normalize=statistics\.pkl"):
        parse_agent(str(path))
    with pytest.raises(ValueError, match="did you mean 'normalize'"):
        parse_agent(f"{path}:normalise=statistics.pkl")
    name, agent = parse_agent(f"{path}:normalize={tmp_path / 'statistics.pkl'}")
    assert name == "model"
    assert_plays_weights(agent, compute_reference_weights(model, env))


def test_mismatched_statistics_are_rejected(tmp_path):
    raw_model = train_stock_model(make_vec_env())
    normalized_model = train_stock_model(VecNormalize(make_vec_env(n_experts=2)))
    normalizer = VecNormalize(make_vec_env())
    normalizer.reset()
    with pytest.raises(ValueError, match="were not normalized"):
        PolicyAgent(raw_model, normalize=normalizer)
    with pytest.raises(ValueError, match="have 11 entries, but the model's inputs have 8"):
        PolicyAgent(normalized_model, normalize=normalizer)
    with pytest.raises(FileNotFoundError, match="statistics"):
        PolicyAgent(raw_model, normalize=tmp_path / "missing.pkl")
    with pytest.raises(TypeError, match="normalize must be"):
        PolicyAgent(raw_model, normalize=True)


def test_vec_frame_stack_is_detected(save_model):
    env = VecFrameStack(make_vec_env(), 4)
    model = train_stock_model(env)
    assert_plays_weights(PolicyAgent.load(save_model(model)), compute_reference_weights(model, env))


@pytest.mark.parametrize("outer_wrapper", [wrappers.FlattenObservation, gym.Wrapper])
@pytest.mark.parametrize("padding", ["reset", "zero"])
def test_frame_stack_observation_requires_padding(padding, outer_wrapper, save_model):
    model = train_stock_model(
        outer_wrapper(wrappers.FrameStackObservation(make_env(), 3, padding_type=padding))
    )
    path = save_model(model)
    with pytest.raises(ValueError, match=r"stack of 3 frames.*padding="):
        PolicyAgent.load(path)
    assert_plays_weights(
        PolicyAgent.load(path, padding=padding), compute_reference_weights(model, model.get_env())
    )


@pytest.mark.parametrize(
    ("make_training_env", "message"),
    [
        (lambda: gym.make("CartPole-v1"), "not trained on expert-env"),
        (lambda: gym.make("HedgeOpponent-v0"), "chooses losses"),
        (
            lambda: wrappers.RescaleAction(make_env(), np.float32(0), np.float32(1)),
            "rescaled the model's actions",
        ),
        (lambda: wrappers.RescaleObservation(make_env(), -1.0, 1.0), "changed|rescaled"),
        (lambda: wrappers.TransformObservation(make_env(), lambda raw: 1 - raw, None), "another wrapper"),
        (lambda: wrappers.TimeAwareObservation(make_env(max_episode_steps=9)), "If a wrapper changed them"),
    ],
)
def test_unsupported_model_is_rejected_with_the_cause(make_training_env, message, save_model):
    path = save_model(train_stock_model(make_training_env()))
    with pytest.raises(ValueError, match=message):
        PolicyAgent.load(path)
