"""Compiled arithmetic agrees with NumPy and with exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expert_env.numerics import dot, exp, fast_exp, fast_expm1, find_extremes, largest, smallest, update_gaps

VECTORS = st.lists(st.floats(-100, 100), min_size=1, max_size=70).map(np.array)


@given(VECTORS)
def test_reductions_match_numpy(values):
    assert (smallest(values), largest(values)) == find_extremes(values) == (values.min(), values.max())
    assert dot(values, values) == pytest.approx(values @ values, rel=1e-13)


@given(seed=st.integers(0, 1000), n_experts=st.sampled_from([1, 2, 7, 70]), offset=st.sampled_from([0, 1e12]))
def test_gaps_and_regret_are_accurate_under_a_common_offset(seed, n_experts, offset):
    losses = offset + np.random.default_rng(seed).random((5, n_experts))
    weights = np.full(n_experts, 1 / n_experts)
    gaps = np.zeros(n_experts)
    regret = 0.0
    for loss in losses:
        _, learner_excess, leader_excess = update_gaps(gaps, loss, weights)
        regret += learner_excess - leader_excess
    totals = [sum(map(Fraction, column)) for column in losses.T]
    assert gaps == pytest.approx([float(total - min(totals)) for total in totals], abs=1e-13)
    assert regret == pytest.approx(float(sum(totals) / n_experts - min(totals)), abs=1e-13)


def test_exp_and_expm1_are_within_a_few_ulp():
    rng = np.random.default_rng(4)
    for x in np.concatenate([rng.uniform(-699, 699, 5000), rng.normal(size=5000), [0, 1e-300, -1e-20]]):
        assert abs(exp(x) - math.exp(x)) <= 2 * math.ulp(math.exp(x))
        assert fast_exp(x) == pytest.approx(math.exp(x), rel=5e-16, abs=0)
        assert abs(fast_expm1(x) - math.expm1(x)) <= 4 * math.ulp(math.expm1(x))


@given(st.floats() | st.floats(-750, -700) | st.floats(700, 712))
def test_exp_matches_numpy_on_every_float(x):
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(exp(x), np.exp(x), rtol=5e-16, atol=5e-324)
