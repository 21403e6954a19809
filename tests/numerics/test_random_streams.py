"""Each game's stream is bit-identical to NumPy's generator for the same seed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expert_env.numerics import uniform
from expert_env.numerics.random_streams import RandomStreams

# SeedSequence splits a number into one 32-bit word or two.
SEEDS = st.integers(0, 2**64 - 1) | st.integers(0, 2**32)


@given(
    entropy=st.lists(st.tuples(SEEDS, SEEDS), min_size=1, max_size=3),
    n_values=st.integers(1, 2**32),
    length=st.integers(1, 20),
)
def test_spawned_streams_match_numpy(entropy, n_values, length):
    streams = RandomStreams(np.array(entropy, np.uint64), (0,)).spawn(2)
    integers = streams.integers(3, 3 + n_values, 3)
    floats = streams.uniform(0.2, 0.8, length, 3)
    scalars = streams.integers(0, 7)
    permutations = np.tile(np.arange(length), (len(entropy), 1))
    streams.shuffle(permutations)
    for game, words in enumerate(entropy):
        sequence = np.random.SeedSequence(words).spawn(1)[0].spawn(3)[2]
        rng = np.random.default_rng(sequence)
        np.testing.assert_array_equal(integers[game], rng.integers(3, 3 + n_values, 3))
        np.testing.assert_array_equal(floats[game], rng.uniform(0.2, 0.8, (length, 3)))
        assert scalars[game] == rng.integers(7)
        np.testing.assert_array_equal(permutations[game], rng.permuted(np.arange(length)))
        assert streams.seeds[game] == sequence.generate_state(1)[0]
        assert streams.make_generator(game).random() == np.random.default_rng(sequence).random()


@given(st.lists(SEEDS | st.integers(2**64, 2**200), min_size=1, max_size=3))
def test_states_match_numpy_for_seeds_of_any_size(seeds):
    for seed, state in zip(seeds, RandomStreams.make_states(seeds), strict=True):
        assert uniform(state) == np.random.default_rng(seed).random()


def test_drawing_for_some_games_leaves_the_other_streams_unchanged():
    streams = RandomStreams.from_seeds([10, 11])
    first, second = (np.random.PCG64(seed).random_raw(4).tolist() for seed in (10, 11))
    assert streams.draw_raw_for(np.array([1]), 2).tolist() == [second[:2]]
    assert streams.draw_raw(2).tolist() == [first[:2], second[2:]]


def test_integer_range_above_32_bits_is_rejected():
    with pytest.raises(ValueError, match=r"high - low must be at most 2\*\*32"):
        RandomStreams.from_seeds([0]).integers(0, 2**32 + 1)
