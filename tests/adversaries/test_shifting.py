"""The best expert changes the specified number of times."""

import numpy as np
import pytest


@pytest.mark.parametrize(("n_shifts", "expected"), [(0, 0), (4, 4), (99, 11)])
def test_number_of_shifts_is_exact(generate_losses, n_shifts, expected):
    losses = generate_losses("HedgeShifting-v0", 50, n_experts=3, n_shifts=n_shifts, gap=1, horizon=12)
    assert (losses.sum(axis=2) == 2).all()
    assert (np.count_nonzero(np.diff(losses.argmin(axis=2)), axis=1) == expected).all()
