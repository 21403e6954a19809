"""The losses have the specified means."""

import numpy as np
import pytest


def test_default_means_span_their_interval(generate_losses):
    means = generate_losses("HedgeStochastic-v0", 200).mean(axis=1)
    assert (means.min(), means.mean(), means.max()) == pytest.approx((0.2, 0.5, 0.8), abs=0.04)


def test_gap_applies_to_a_random_expert(generate_losses):
    means = generate_losses("HedgeStochastic-v0", 60, n_experts=3, gap=0.4).mean(axis=1)
    assert np.sort(means).mean(axis=0) == pytest.approx([0.3, 0.7, 0.7], abs=0.015)
    assert set(means.argmin(axis=1)) == {0, 1, 2}


def test_fixed_means_apply_to_every_episode(generate_losses):
    losses = generate_losses("HedgeStochastic-v0", 9, means=[0.1, 0.6])
    assert losses.mean(axis=(0, 1)) == pytest.approx([0.1, 0.6], abs=0.02)
