"""An adversary's losses depend on the seed, and not on the batch or the block size."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expert_env.adversaries.binary import Binary
from expert_env.adversaries.comb import Comb
from expert_env.adversaries.continuous import Continuous
from expert_env.adversaries.crowd import Crowd
from expert_env.adversaries.good_bad import GoodBad
from expert_env.adversaries.hadamard import Hadamard
from expert_env.adversaries.markov import Markov
from expert_env.adversaries.mixture import Mixture
from expert_env.adversaries.shifting import Shifting
from expert_env.adversaries.steering import Steering
from expert_env.adversaries.stochastic import Stochastic
from expert_env.numerics.random_streams import RandomStreams

HORIZON = 12
ADVERSARIES = [
    Binary(),
    Binary(period=5),
    Comb(5),
    Continuous(3, tail=1.1),
    Crowd(2),
    GoodBad(3, p_easy=0.3),
    Hadamard(),
    Markov(3),
    Mixture(3),
    Shifting(3),
    Steering("random"),
    Steering(1.0, [[0, 1], [0.5, 0]], 0.5, (2, 1)),
    Stochastic(3),
]


@pytest.mark.parametrize("adversary", ADVERSARIES, ids=lambda adversary: type(adversary).__name__)
@given(seeds=st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=6), split=st.integers(1, HORIZON - 1))
def test_batch_in_two_blocks_equals_single_games_in_one(adversary, seeds, split):
    adversary.reset(RandomStreams.from_seeds(seeds), len(seeds), HORIZON)
    batch = np.concatenate([adversary.losses(0, split), adversary.losses(split, HORIZON - split)], axis=1)
    for seed, losses in zip(seeds, batch, strict=True):
        adversary.reset(RandomStreams.from_seeds([seed]), 1, HORIZON)
        np.testing.assert_array_equal(adversary.losses(0, HORIZON)[0], losses)
