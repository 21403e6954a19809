"""The forms of `env` in `train`."""

import gymnasium as gym
import pytest
from gymnasium import wrappers
from stable_baselines3.common import env_util
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from agents import AdaHedge, Uniform
from agents.rl import PolicyAgent, train
from agents.rl.env_factory import make_env_factory
from expert_env import play
from rl_helpers import (
    ENV_ID,
    HORIZON,
    N_EXPERTS,
    SHORT_TRAINING,
    FromStepCallback,
    assert_is_best_checkpoint,
    compute_mean_regret,
    compute_validation_regret,
    make_env,
    make_vec_env,
)

ENV_KEYWORDS = {"n_experts": N_EXPERTS, "horizon": HORIZON}


@pytest.mark.parametrize(
    ("make_argument", "n_validation_games", "agent_keywords"),
    [
        (make_env, 128, {}),
        (lambda: make_env, 16, {}),
        (lambda: wrappers.FrameStackObservation(make_env(), 2), 16, {"padding": "reset"}),
        (lambda: env_util.make_vec_env(ENV_ID, 4, env_kwargs=ENV_KEYWORDS), 16, {}),
        (lambda: VecFrameStack(VecNormalize(make_vec_env(4)), 2), 16, {}),
    ],
)
def test_custom_env_is_trained_and_validated_on(make_argument, n_validation_games, agent_keywords):
    model = train("ppo", make_argument(), **SHORT_TRAINING)
    assert_is_best_checkpoint(model, n_validation_games, **agent_keywords)
    assert model.ep_info_buffer[-1]["l"] == HORIZON


def test_reward_wrapper_affects_training():
    regrets = []
    callback = FromStepCallback(4000, lambda model: regrets.append(compute_mean_regret(PolicyAgent(model))))
    negated = wrappers.TransformReward(make_env(), lambda reward: -reward)
    train("ppo", negated, policy="mlp", steps=4000, n_envs=8, callback=callback)
    assert regrets[0] > compute_mean_regret(Uniform())


def test_discrete_actions_in_a_rendering_env():
    env = env_util.make_vec_env(ENV_ID, 2, env_kwargs=ENV_KEYWORDS | {"actions": "discrete"})
    model = train("dqn", env, steps=16)
    assert model.learning_curve["adahedge"] == pytest.approx(compute_validation_regret(AdaHedge(), 16))


def test_hedge_adversary_defaults_to_random_sequences():
    env = make_env_factory("expert_env:HedgeAdversary-v0", {}).base_env
    assert len({play(AdaHedge(), env, seed=seed).final_regret for seed in range(3)}) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": make_env(), "n_experts": 3}, "require an id"),
        ({"env": "HedgeOpponent-v0"}, "algorithm's own class"),
        ({"env": gym.make("CartPole-v1")}, "algorithm's own class"),
        ({"env": lambda env=make_env(): env}, "a new environment on every call"),  # noqa: B008
    ],
)
def test_invalid_env_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        train(**arguments)
