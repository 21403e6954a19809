import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from expert_env.benchmarking.measurements import Runs, compute_curve_rounds, concatenate_runs


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5))
def test_concatenated_batches_have_mean_and_variance_of_all_curves(batch_sizes):
    curves = np.random.default_rng(0).normal(100, 1, (sum(batch_sizes), 7))
    batches = [
        Runs(
            values=batch[:, -2:],
            n_rounds=np.full(len(batch), 7),
            curve_mean=batch.mean(axis=0),
            curve_sum_of_squares=len(batch) * batch.var(axis=0),
        )
        for batch in np.split(curves, np.cumsum(batch_sizes)[:-1])
    ]
    runs = concatenate_runs(batches)
    np.testing.assert_array_equal(runs.values, curves[:, -2:])
    np.testing.assert_allclose(runs.curve_mean, curves.mean(axis=0))
    np.testing.assert_allclose(runs.curve_sum_of_squares, len(curves) * curves.var(axis=0))


@given(st.integers(1, 10**9))
def test_curve_rounds_increase_from_first_round_to_last(max_rounds):
    rounds = compute_curve_rounds(max_rounds)
    assert (rounds[0], rounds[-1]) == (1, max_rounds)
    assert (np.diff(rounds) > 0).all()
    assert len(rounds) <= 150
