"""The losses have the probabilities of section 5 of van Eden's thesis."""

import gymnasium as gym
import numpy as np
import pytest

from agents import AdaHedge
from expert_env import play


def test_loss_frequencies_match_the_parameters(generate_losses):
    [losses] = generate_losses("HedgeGoodBad-v0", n_bad=40, horizon=5000, good_accuracy=0.9)
    assert (losses[:, :40] == losses[:, :1]).all()
    assert (losses.sum(axis=1) == 0).mean() == pytest.approx(0.7, abs=0.02)
    assert losses[:, 0].mean() == pytest.approx(0.3 * 0.1, abs=0.012)
    assert losses[:, 40:].mean() == pytest.approx(0.3 * 0.6, abs=0.012)


def test_copies_of_the_good_expert_are_equivalent_to_a_prior():
    with_copies = play(AdaHedge(), "HedgeGoodBad-v0", seed=5)
    with_prior = play(AdaHedge(prior=[999] + [1] * 999), gym.make("HedgeGoodBad-v0", good_copies=1), seed=5)
    np.testing.assert_allclose(with_copies.regret, with_prior.regret, atol=1e-9)
