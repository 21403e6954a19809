"""The mixture draws its families with the documented probabilities."""

import pytest


def test_family_frequencies_match_their_probabilities(generate_losses):
    losses = generate_losses("HedgeMixture-v0", 600)
    is_steering = (losses[:, 0] % 1 > 0).any(axis=1)
    is_greedy = (losses == losses[:, :1]).all(axis=(1, 2))
    assert is_steering.mean() == pytest.approx(0.1, abs=0.05)
    assert is_greedy.mean() == pytest.approx(0.2, abs=0.05)
