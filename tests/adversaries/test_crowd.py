"""The lead is proportional to √t, with independent increments."""

import numpy as np
import pytest


def test_lead_has_the_specified_mean_and_uncorrelated_increments(generate_losses):
    losses = generate_losses("HedgeCrowd-v0", 2000, n_rivals=2, lead=1.5, horizon=400)
    increments = losses[..., 1] - losses[..., 0]
    assert increments.sum(axis=1).mean() == pytest.approx(1.5 * np.sqrt(400), abs=1.5)
    assert abs(np.corrcoef(increments[:, 100:-1].ravel(), increments[:, 101:].ravel())[0, 1]) < 0.005
