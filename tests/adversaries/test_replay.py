"""A replay returns its matrix, and infers a loss range only if it must."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expert_env.adversaries.replay import Replay, make_replay
from expert_env.numerics.random_streams import RandomStreams


@given(n_experts=st.integers(1, 20), start=st.integers(0, 5), order=st.sampled_from("CF"))
def test_block_equals_the_rows_of_the_matrix_in_either_order(n_experts, start, order):
    matrix = np.asarray(np.random.default_rng(0).random((9, n_experts)), order=order)
    replay = Replay(matrix)
    replay.reset(RandomStreams.from_seeds([0, 1]), 2, 9)
    np.testing.assert_array_equal(replay.losses(start, 4), [matrix[start : start + 4]] * 2)


@pytest.mark.parametrize(
    ("max_loss", "loss_range", "expected", "is_inferred"),
    [
        (0.5, None, (0, 1), False),
        (1 + 2e-16, None, (0, 1), False),
        (3, None, (0.25, 3), True),
        (3, (0, 4), (0, 4), False),
    ],
)
def test_loss_range(max_loss, loss_range, expected, is_inferred):
    replay = Replay([[0.25, max_loss]], loss_range)
    assert replay.loss_range == expected
    assert replay.has_inferred_range == is_inferred


def test_make_replay_copies_the_matrix():
    matrix = np.zeros((1, 2))
    replay = make_replay(matrix)
    matrix[:] = 1
    assert replay.matrix.tolist() == [[0, 0]]
