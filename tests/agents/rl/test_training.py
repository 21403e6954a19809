"""`train` and `Training`: learning, saved models, seeds and arguments."""

import random
import zipfile

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from stable_baselines3 import PPO

from agents import AdaHedge, Uniform
from agents.rl import PolicyAgent, Training, train
from agents.rl.worst_case import compute_worst_case_regret
from expert_env import Setting, benchmark, check_agent, play
from rl_helpers import (
    ENV_ID,
    HORIZON,
    N_EXPERTS,
    SHORT_TRAINING,
    assert_plays_weights,
    compute_mean_regret,
    compute_reference_weights,
    make_env,
    make_vec_env,
)


@pytest.fixture(scope="module")
def default_model():
    return train(steps=200_000, horizon=40, n_steps=20)


def test_default_ppo_approaches_adahedge_on_average_and_in_the_worst_case(default_model):
    agent = PolicyAgent(default_model)
    assert type(default_model) is PPO
    assert default_model.learning_curve["regret"][0] > 1.5 * default_model.learning_curve["adahedge"]
    for n_experts in (2, 10):
        baseline = compute_mean_regret(AdaHedge(), n_experts=n_experts, horizon=40)
        assert compute_mean_regret(agent, n_experts=n_experts, horizon=40) < 1.15 * baseline
    setting = Setting(2, 40)
    assert compute_worst_case_regret(agent, setting) < 1.2 * compute_worst_case_regret(AdaHedge(), setting)


def test_default_policy_is_permutation_equivariant_for_an_unseen_n_experts(default_model):
    agent = PolicyAgent(default_model)
    losses = 1.0 * (np.random.default_rng(0).random((200, 5)) < [0.2, 0.4, 0.5, 0.6, 0.8])
    permutation = [2, 0, 4, 3, 1]
    run = play(agent, losses, keep_weights=True)
    permuted_run = play(agent, losses[:, permutation], keep_weights=True)
    np.testing.assert_allclose(run.weights[:, permutation], permuted_run.weights, atol=1e-4)
    assert run.final_regret < play(Uniform(), losses).final_regret / 2
    check_agent(agent)


@pytest.mark.parametrize(
    ("algo", "policy", "steps", "n_envs"),
    [
        ("ppo", "mlp", 64_000, 128),
        ("a2c", None, 64_000, 128),
        ("sac", None, 8000, 16),
        ("td3", None, 8000, 16),
        ("dqn", None, 8000, 16),
    ],
)
def test_each_algorithm_learns(algo, policy, steps, n_envs):
    model = train(algo, ENV_ID, policy=policy, steps=steps, horizon=50, n_envs=n_envs)
    regret, adahedge_regret, uniform_regret = (
        compute_mean_regret(agent, n_experts=2, horizon=50)
        for agent in (PolicyAgent(model), AdaHedge(), Uniform())
    )
    assert regret < 1.5 * adahedge_regret < uniform_regret


@pytest.mark.parametrize("policy", ["shared", "mlp"])
@pytest.mark.parametrize("algo", ["ppo", "a2c", "sac", "td3", "dqn"])
def test_saved_model_plays_the_same_in_both_loaders(algo, policy, save_model):
    model = train(algo, policy=policy, n_experts=N_EXPERTS, horizon=HORIZON, steps=16, n_envs=4)
    path = save_model(model)
    agent = PolicyAgent.load(path)
    env = make_vec_env(actions="discrete" if algo == "dqn" else "continuous")
    assert_plays_weights(agent, compute_reference_weights(type(model).load(path), env))
    assert agent.learning_curve == model.learning_curve
    assert b"agents.rl.training" not in zipfile.ZipFile(path).read("data")


def test_default_n_envs_lets_long_episodes_finish():
    assert len(train("ppo", gym.make(ENV_ID, horizon=200), steps=1600, n_steps=200).ep_info_buffer) == 8


def test_training_neither_depends_on_nor_changes_the_global_generators():
    def seed_generators(seed):
        random.seed(seed)
        np.random.seed(seed)
        torch.manual_seed(seed)

    def draw_numbers():
        return random.random(), np.random.random(), torch.rand(()).item()

    parameters = []
    for seed in (1, 2):
        seed_generators(seed)
        expected = draw_numbers()
        seed_generators(seed)
        parameters.append(train(horizon=5, **SHORT_TRAINING).policy.parameters_to_vector())
        assert draw_numbers() == expected
    np.testing.assert_array_equal(*parameters)


def test_training_seeds_give_the_same_rows_in_workers_and_on_resume(tmp_path):
    def run_benchmark(**arguments):
        training = Training(steps=640, seeds=2, n_envs=16, horizon=10, n_steps=10)
        return benchmark({"ppo": training}, {"env": make_env()}, seeds=2, **arguments)

    serial = run_benchmark(n_jobs=1, folder=tmp_path)
    assert serial.table["training_seed"].tolist() == [0, 0, 1, 1]
    assert serial.table["final_regret"].nunique() == 4
    pd.testing.assert_frame_equal(run_benchmark(n_jobs=2).table, serial.table, check_exact=True)
    resumed = run_benchmark(folder=tmp_path, resume=True)
    pd.testing.assert_frame_equal(resumed.table, serial.table, check_exact=True)
    resumed.save(tmp_path)
    assert "Learning curves" in (tmp_path / "report.html").read_text("utf-8")


def test_training_validation_and_scoring_share_no_game(tmp_path):
    log_path = tmp_path / "draws.txt"

    class LoggingAdversary:
        n_experts = 2
        loss_range = (0, 1)

        def reset(self, rng, n_games, horizon):
            with log_path.open("a") as log:
                print(rng.random(), file=log)

        def losses(self, start, n_rounds):
            return np.zeros((1, n_rounds, 2))

    def count_games():
        return len(set(log_path.read_text().split()))

    env = gym.make("ExpertAdvice-v0", adversary=LoggingAdversary(), horizon=30)
    train(env=env, seed=0, steps=80, n_steps=20, n_envs=4)
    first_count = count_games()
    train(env=env, seed=1, steps=80, n_steps=20, n_envs=4)
    assert count_games() == first_count + 4  # Only the validation games repeat.
    benchmark({"uniform": Uniform()}, {"env": env}, seeds=20, n_jobs=1)
    assert count_games() == first_count + 4 + 20


def test_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match=r"unexpected keyword argument 'gama'.*not a PPO hyperparameter"):
        train(gama=0.9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hyperparameters": {"gama": 1}}, "did you mean 'gamma'"),
        ({"gamma": 1, "hyperparameters": {"gamma": 1}}, "twice"),
        ({"algo": "sac", "n_experts": [2, 3]}, "several values of n_experts"),
        ({"n_experts": []}, "n_experts must be"),
        ({"worst_case": 2}, "from 0 to 1"),
        ({"algo": "dqn", "worst_case": True}, "continuous actions"),
        ({"env": make_env, "worst_case": True}, "without wrappers"),
    ],
)
def test_invalid_argument_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        train(**arguments)
