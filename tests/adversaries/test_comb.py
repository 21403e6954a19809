"""The comb alternates ranks, and is minimax optimal for two experts."""

import pytest

from expert_env import minimax_regret


def test_alternate_ranks_have_loss_one(generate_losses):
    [losses] = generate_losses("HedgeComb-v0", n_experts=5, horizon=300)
    previous_totals = losses.cumsum(axis=0) - losses
    for loss, totals in zip(losses, previous_totals, strict=True):
        sorted_totals = sorted(totals)
        expected = sorted_totals[::2] if loss.sum() == 3 else sorted_totals[1::2]
        assert sorted(totals[loss == 1]) == expected
        assert set(loss) == {0, 1}


def test_expected_regret_is_minimax_for_two_experts(generate_losses):
    totals = generate_losses("HedgeComb-v0", 20_000, horizon=16).sum(axis=1)
    assert (8 - totals.min(axis=1)).mean() == pytest.approx(minimax_regret(16), abs=0.03)
