"""The bits are periodic or Bernoulli."""

import pytest


@pytest.mark.parametrize(("period", "bits"), [(1, [0, 1, 0, 1, 0]), (2, [0, 0, 1, 1, 0])])
def test_bits_flip_with_the_period(generate_losses, period, bits):
    [losses] = generate_losses("HedgeBinary-v0", period=period, horizon=5)
    assert losses.tolist() == [[bit, 1 - bit] for bit in bits]


def test_bits_are_one_with_probability_p(generate_losses):
    [losses] = generate_losses("HedgeBinary-v0", p=0.7, horizon=5000)
    assert losses[:, 0].mean() == pytest.approx(0.7, abs=0.02)
