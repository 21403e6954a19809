"""Each expert's losses are a two-state Markov chain."""

import numpy as np
import pytest


def test_autocorrelation_equals_stay(generate_losses):
    losses = generate_losses("HedgeMarkov-v0", stay=0.8, horizon=10_000)[0, :, 0]
    assert np.corrcoef(losses[:-1], losses[1:])[0, 1] == pytest.approx(0.8, abs=0.03)
