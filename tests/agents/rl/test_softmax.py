"""Properties of the softmax network that hold for any parameters."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agents.rl.softmax import SoftmaxWeights


@given(
    st.integers(0, 99), st.lists(st.floats(0, 1), min_size=1, max_size=5), st.floats(0, 1), st.floats(-1, 1)
)
def test_weights_decrease_with_the_gap(seed, gaps, remaining, regret):
    torch.manual_seed(seed)
    network = SoftmaxWeights()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter)
    sorted_gaps = [0, *sorted(gaps)]
    [weights] = network(torch.tensor([[*sorted_gaps * 3, remaining, regret]])).detach().numpy()
    assert weights.sum() == pytest.approx(1, abs=1e-6)
    assert (np.diff(weights) <= 1e-7).all()
