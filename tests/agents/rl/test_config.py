"""Algorithm classes, policies and hyperparameters in `train`."""

import pytest
import torch
from sb3_contrib import ARS, QRDQN, TQC, RecurrentPPO
from stable_baselines3 import A2C, DDPG

from agents.rl import train
from rl_helpers import ENV_ID, HORIZON, N_EXPERTS, SHORT_TRAINING, assert_is_best_checkpoint


@pytest.mark.parametrize(
    ("cls", "hyperparameters"),
    [
        (A2C, {}),
        (DDPG, {}),
        (TQC, {"policy_kwargs": {"net_arch": [8]}, "batch_size": 8}),
        (QRDQN, {"policy_kwargs": {"n_quantiles": 3}}),
        (ARS, {"n_delta": 2}),
        (
            RecurrentPPO,
            {"n_steps": 20, "batch_size": 80, "n_epochs": 1, "policy_kwargs": {"lstm_hidden_size": 4}},
        ),
    ],
)
def test_algo_accepts_a_class(cls, hyperparameters):
    model = train(
        cls, ENV_ID, n_experts=N_EXPERTS, horizon=HORIZON, steps=80, hyperparameters=hyperparameters
    )
    assert type(model) is cls
    assert_is_best_checkpoint(model)


@pytest.mark.parametrize("algo", ["ppo", "sac", "td3", "dqn"])
def test_net_arch_sets_the_hidden_size(algo):
    model = train(algo, ENV_ID, horizon=5, steps=20, policy_kwargs={"net_arch": [7]})
    actor = getattr(model.policy, "actor", None) or getattr(model.policy, "action_net", model.policy)
    assert 7 in [len(parameter) for parameter in actor.parameters()]


def test_default_policy_accepts_layers_and_activation():
    policy_keywords = {"net_arch": [9, 7], "activation_fn": torch.nn.ReLU}
    network = train(horizon=5, policy_kwargs=policy_keywords, **SHORT_TRAINING).policy.action_net.network
    layers = [getattr(layer, "out_features", type(layer)) for layer in network]
    assert layers == [9, torch.nn.ReLU, 7, torch.nn.ReLU, 6]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"algo": "pop"}, "did you mean 'ppo'"),
        ({"algo": "dqn", "policy": "shared", "policy_kwargs": {"net_arch": [7]}}, "fixed network"),
        (
            {"algo": "dqn", "policy": "shared", "policy_kwargs": {"activation_fn": torch.nn.ELU}},
            "activation_fn",
        ),
        ({"policy": "shard"}, "did you mean 'shared'"),
        ({"algo": TQC, "policy": "shared"}, "requires one of ppo"),
        ({"algo": "dqn", "actions": "continuous"}, 'actions="discrete"'),
        ({"algo": "sac", "actions": "discrete"}, 'actions="continuous"'),
    ],
)
def test_invalid_algorithm_or_policy_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        train(**arguments)
