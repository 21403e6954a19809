"""The evaluator's fast paths against `play`."""

import numpy as np
import pytest

from agents import AdaHedge, Hedge, SafeHedge
from expert_env import Setting, find_worst_case, play
from expert_env.search.budget import Budget
from expert_env.search.evaluator import Evaluator, Objective
from expert_env.search.templates import GroupedSequence
from helpers import PlainHedge


@pytest.mark.parametrize("agent", [AdaHedge(), SafeHedge(), Hedge(prior=np.arange(1, 31)), PlainHedge()])
def test_grouped_sequences_get_regret_of_full_game(agent):
    rng = np.random.default_rng(0)
    group_sizes = [(4, 6, 20), (1, 29), (4, 6, 20), (1,) * 30]
    sequences = [GroupedSequence(rng.random((40, len(sizes))), sizes) for sizes in group_sizes]
    candidates = Evaluator(Objective([agent], Setting(30, 40)), Budget(4), seed=0).evaluate_batch(sequences)
    expected = [play(agent, sequence.to_matrix()).final_regret for sequence in sequences]
    assert [candidate.value for candidate in candidates] == pytest.approx(expected, rel=1e-12)


def test_value_comes_from_full_game_if_merging_groups_is_wrong(monkeypatch):
    class RateFromExpertCount(SafeHedge):
        def start(self, setting, state, experts):
            state.rate = 1 / setting.n_experts

    assert Objective([RateFromExpertCount(), SafeHedge()], Setting(30, 40)).merges_groups == [False, True]
    monkeypatch.setattr("expert_env.search.evaluator._can_merge_groups", lambda agent, setting: True)
    result = find_worst_case(RateFromExpertCount(), n_experts=30, horizon=40, evaluations=200)
    assert (result.value, result.margin) == (play(RateFromExpertCount(), result.losses).final_regret, 0)
