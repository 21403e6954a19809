"""Mutations of templates and sequences."""

from random import Random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from expert_env import Setting
from expert_env.search.local_search import mutate_solution
from expert_env.search.templates import draw_template


@settings(max_examples=60)
@given(st.integers(2, 12), st.integers(1, 20), st.integers(0, 2**32), st.booleans())
def test_mutation_gives_valid_losses_and_preserves_input(n_experts, horizon, seed, as_sequence):
    rng = Random(seed)
    template = draw_template(Setting(n_experts, horizon), rng)
    solution = template.to_sequence() if as_sequence else template
    for _ in range(30):
        original_losses = solution.to_sequence().to_matrix()
        neighbour = mutate_solution(solution, rng)
        np.testing.assert_array_equal(solution.to_sequence().to_matrix(), original_losses)
        losses = neighbour.to_sequence().to_matrix()
        assert losses.shape == (horizon, n_experts)
        assert 0 <= losses.min() <= losses.max() <= 1
        solution = neighbour
