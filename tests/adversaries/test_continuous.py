"""The noise has SciPy's uniform or truncated Pareto distribution."""

import numpy as np
import pytest
from scipy import stats

from expert_env.adversaries.continuous import Continuous
from expert_env.numerics.random_streams import RandomStreams


def test_default_noise_is_uniform(generate_losses):
    [losses] = generate_losses("HedgeContinuous-v0", scale=0.01, horizon=5000)
    assert stats.kstest((losses / losses.max(axis=0)).ravel(), "uniform").pvalue > 0.01
    assert 0.005 < losses.max() <= 0.01


def test_noise_with_a_tail_is_truncated_pareto(generate_losses):
    losses = generate_losses("HedgeContinuous-v0", tail=1.1, horizon=5000)[0, :, 0]
    assert stats.kstest(losses / losses.min(), stats.truncpareto(1.1, 1000).cdf).pvalue > 0.01


@pytest.mark.parametrize("tail", [0.5, 1.0, 3.0])
def test_mean_with_a_tail_is_that_of_the_truncated_pareto(tail):
    adversary = Continuous(tail=tail)
    adversary.reset(RandomStreams.from_seeds([0]), 1, 10)
    magnitudes = np.random.default_rng(0).uniform(0.5, 1, 2)
    expected = magnitudes * stats.truncpareto(tail, 1000).mean() / 1000
    assert adversary.compute_means(0, 1)[0, 0] == pytest.approx(expected)
