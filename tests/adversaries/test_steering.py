"""The sequences are those of section 4 of van Eden's thesis."""

import gymnasium as gym
import numpy as np
import pytest

from agents import AdaHedge, NormalHedge
from expert_env import play, suite
from helpers import EXPERIMENTS, make_thesis_losses


@pytest.mark.parametrize("number", EXPERIMENTS)
def test_losses_match_the_thesis(generate_losses, number):
    first_loss, target = EXPERIMENTS[number]
    scenario = suite("papers")[f"thesis-4-{number}"]
    [from_function] = generate_losses("HedgeAdversary-v0", first_loss=first_loss, target=target)
    [from_suite] = generate_losses(scenario.env, **scenario.keywords)
    np.testing.assert_array_equal(from_function, make_thesis_losses(number))
    np.testing.assert_array_equal(from_suite, make_thesis_losses(number))


def test_random_target_differs_between_episodes(generate_losses):
    totals = generate_losses("HedgeAdversary-v0", 100, target="random").sum(axis=1)
    assert len(np.unique(totals[:, 0])) == 100
    assert 30 < (totals[:, 0] < totals[:, 1]).sum() < 70


def test_invalid_value_of_the_target_names_the_round(generate_losses):
    with pytest.raises(ValueError, match=r"target\(5\) must be one number, got nan"):
        generate_losses("HedgeAdversary-v0", target=lambda t: np.nan if t == 5 else 0)


@pytest.mark.parametrize(("horizon", "normalhedge_regret"), [(1000, 54.841090), (10_000, 171.571816)])
def test_normalhedge_regret_grows_with_many_identical_experts(horizon, normalhedge_regret):
    scenario = suite("standard")["crowd"]
    env = gym.make(scenario.env, **scenario.keywords | {"horizon": horizon})
    assert play(NormalHedge(), env).final_regret == pytest.approx(normalhedge_regret, abs=1e-6)
    assert play(AdaHedge(), env).final_regret == pytest.approx(2.941809, abs=1e-6)
