"""Training on worst-case sequences."""

import pytest

from agents import Uniform
from agents.rl import PolicyAgent, train
from agents.rl.worst_case import compute_worst_case_regret
from expert_env import Setting
from rl_helpers import ENV_ID


def test_worst_case_regret_is_in_loss_units():
    """Uniform weights on two experts have a regret of half the gap, and the gap can reach T = 9 = 3√T."""
    assert compute_worst_case_regret(Uniform(), Setting(2, 9, (0, 10))) == pytest.approx(45)


def test_policy_observes_losses_in_the_range_of_the_setting():
    """After the first round, it puts all weight on expert 0 if it observes losses of at least 10.

    The worst case is then ½ + 3 widths of the range. With uniform weights it would be 2.
    """

    def choose_weights(observation):
        return [1.0, 0.0] if observation[0] >= 10 else [0.5, 0.5]

    regret = compute_worst_case_regret(PolicyAgent(choose_weights), Setting(2, 4, (10, 20)))
    assert regret == pytest.approx(35)


@pytest.mark.parametrize(
    ("algo", "arguments"), [("a2c", {"steps": 100_000}), ("sac", {"steps": 10_000, "n_envs": 16})]
)
def test_worst_case_training_lowers_the_worst_case_regret(algo, arguments):
    def measure_worst_case(fraction):
        model = train(algo, ENV_ID, horizon=20, gap=0.5, worst_case=fraction, **arguments)
        return compute_worst_case_regret(PolicyAgent(model), Setting(2, 20))

    assert measure_worst_case(0.5) < 0.8 * measure_worst_case(0)
