"""The losses follow Chaudhuri, Freund and Hsu (2009), built from SciPy's Hadamard matrix."""

import numpy as np
import pytest
from scipy import linalg

from expert_env.adversaries.hadamard import Hadamard


def test_losses_match_the_construction_in_the_paper(generate_losses):
    signs = linalg.hadamard(64)[1:]
    expected = np.tile(np.vstack([-signs, signs]), 3).T.astype(float)
    expected[0] /= 2
    expected[:, :2] -= 0.025
    [losses] = generate_losses("HedgeHadamard-v0", copies=2, horizon=192)
    np.testing.assert_allclose(losses * 2.025 - 1.025, np.tile(expected, 2), atol=1e-15)


def test_n_good_above_the_number_of_experts_is_rejected():
    with pytest.raises(ValueError, match="n_good must be at most 126, got 127"):
        Hadamard(n_good=127)
