"""Models saved by released versions load and choose the same actions.

The files in this directory and in `6494aad/models` were written by released code. Never regenerate them.
`6494aad/models` has one model for each policy class, trained with 2 experts on Python 3.11. Its
`expected.json` has the outputs at commit 6494aad.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3

import agents.rl
import expert_env

STORED_DIRECTORY = Path(__file__).parent
MODELS_DIRECTORY = STORED_DIRECTORY / "6494aad" / "models"
EXPECTED_BY_POLICY = json.loads((MODELS_DIRECTORY / "expected.json").read_text())
EXPECTED_REGRETS_BY_ALGORITHM = json.loads((STORED_DIRECTORY / "models.json").read_text())
POLICY_NAMES = [
    "SharedPolicy",
    "SharedSACPolicy",
    "SharedTD3Policy",
    "SharedDQNPolicy",
    "SoftmaxPolicy",
    "SoftmaxSACPolicy",
    "SoftmaxTD3Policy",
]


def make_losses(expert_count):
    return np.arange(12 * expert_count).reshape(12, -1) ** 2 % 17 / 17


@pytest.mark.parametrize("expert_count", [2, 5])
@pytest.mark.parametrize("policy_name", POLICY_NAMES)
def test_policy_agent_plays_the_stored_weights(policy_name, expert_count):
    agent = agents.rl.PolicyAgent.load(MODELS_DIRECTORY / f"{policy_name}.zip")
    run = expert_env.play(agent, make_losses(expert_count), keep_weights=True)
    expected = EXPECTED_BY_POLICY[policy_name]["weights"][str(expert_count)]
    np.testing.assert_allclose(run.weights, expected, atol=1e-5)


@pytest.mark.parametrize("policy_name", POLICY_NAMES)
def test_stable_baselines3_loads_the_model_and_predicts_the_stored_actions(policy_name):
    expected = EXPECTED_BY_POLICY[policy_name]
    algorithm_class = getattr(stable_baselines3, expected["algorithm"])
    model = algorithm_class.load(MODELS_DIRECTORY / f"{policy_name}.zip", device="cpu")
    assert type(model.policy) is getattr(agents.rl, policy_name)
    actions, _ = model.predict(np.array(expected["observations"], np.float32), deterministic=True)
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)


@pytest.mark.parametrize("algorithm", EXPECTED_REGRETS_BY_ALGORITHM)
def test_release_0_1_0_model_has_the_stored_regret(algorithm):
    agent = agents.rl.PolicyAgent.load(STORED_DIRECTORY / f"{algorithm}.zip")
    for expert_count, expected in EXPECTED_REGRETS_BY_ALGORITHM[algorithm].items():
        run = expert_env.play(agent, make_losses(int(expert_count)))
        assert run.regret == pytest.approx(expected, abs=1e-4)
