"""Numerical stability, on inputs where a direct float64 transcription of the algorithms fails."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from agents import AdaHedge, FixedShare, FlipFlop, FollowTheLeader, Hedge, NormalHedge
from agents._erfcx import erfcx
from agents.squint import compute_closed_form_integral
from expert_env import agent_names, make_agent, play
from helpers import compute_weights_after, list_supported_agents, make_thesis_losses
from reference import play_reference


@pytest.mark.parametrize("name", [name for name in list_supported_agents(3) if name != "ftpl"])
def test_equal_losses_keep_equal_weights(name):
    assert compute_weights_after(make_agent(name), [[0.1] * 3] * 50) == pytest.approx([1 / 3] * 3, abs=1e-15)


def test_normalhedge_plays_prior_until_a_regret_is_positive():
    run = play(NormalHedge(), [[0, 0], [0, 1], [0, 0]], keep_weights=True)
    assert run.weights.tolist() == [[0.5, 0.5], [0.5, 0.5], [1, 0]]


@pytest.mark.parametrize("scale", [1e-290, 1e-12, 1e3, 1e290])
@pytest.mark.parametrize(
    "name",
    ["ftl", "adahedge", "flipflop", "normalhedge", "mlpoly", "boa", "regretmatching", "gradientdescent"],
)
def test_scale_free_agents_are_scale_invariant(name, scale):
    expected = play(make_agent(name), make_thesis_losses(1)).final_regret
    scaled_run = play(make_agent(name), make_thesis_losses(1) * scale)
    assert scaled_run.final_regret / scale == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e12), (2.0**900, 0), (64, -1000)])
@pytest.mark.parametrize("name", agent_names())
def test_regret_scales_with_loss_range(name, scale, offset):
    expected = play(make_agent(name), make_thesis_losses(1), seed=0).regret
    parameters = {"eta": 1 / scale} if name == "hedge" else {}  # `eta` is per unit of loss.
    losses = make_thesis_losses(1) * scale + offset
    run = play(make_agent(name, **parameters), losses, seed=0, loss_range=(offset, offset + scale))
    np.testing.assert_allclose(run.regret / scale, expected, atol=1e-9)


def test_adahedge_sums_small_mixability_gaps_without_cancellation():
    losses = 0.5 + 1e-6 * np.random.default_rng(0).random((1_000_000, 2))
    agent = AdaHedge()
    regret = play(agent, losses).final_regret
    # Subtracting ½ and scaling by a power of two are exact, and the algorithm is invariant to both.
    rescaled_agent = AdaHedge()
    rescaled_regret = play(rescaled_agent, (losses - 0.5) * 2**19).final_regret
    assert regret * 2**19 == pytest.approx(rescaled_regret, rel=1e-10)
    assert agent.mixability_gap * 2**19 == pytest.approx(rescaled_agent.mixability_gap, rel=1e-10)

    _, expected_regrets = play_reference("adahedge", losses[:300])
    assert play(agent, losses[:300]).final_regret == pytest.approx(expected_regrets[-1], rel=1e-10)


@pytest.mark.parametrize("name", ["adahedge", "flipflop"])
def test_sudden_increase_in_loss_scale_matches_reference(name):
    losses = np.array([[0, 1e-6, 5e-7]] * 900 + [[1, 0, 0.5], [0.2, 0.4, 0.1], [0, 1, 1], [1, 0, 0]])
    _, expected_regrets = play_reference(name, losses)
    np.testing.assert_allclose(play(make_agent(name), losses).regret, expected_regrets, atol=1e-12)


@pytest.mark.parametrize("agent", [Hedge(1), FixedShare(1, 0)])
def test_weight_recovers_from_underflow(agent):
    assert play(agent, [[0, 1]] * 800 + [[1, 0]] * 2000).final_regret == pytest.approx(1.464163516, abs=1e-9)


def test_hedge_does_not_overflow_on_large_losses():
    assert compute_weights_after(Hedge(1), [[2000, 2001]]) == pytest.approx(special.softmax([0, -1]))
    assert compute_weights_after(Hedge(1), [[-1000, 0]]).tolist() == [1, 0]


@pytest.mark.parametrize("agent", [FollowTheLeader(), Hedge(math.inf)])
@pytest.mark.parametrize(
    "losses",
    [
        [[0.1, 0.3], [0.2, 0.2], [0.3, 0.1]],
        [[0.1, 0], [0.2, 0], [0, 0.3]],
        [[0.91, 0.92], [0.93, 0.94], [0.95, 0.93]],
    ],
)
def test_rounding_error_does_not_break_ties(agent, losses):
    assert compute_weights_after(agent, losses).tolist() == [0.5, 0.5]


def test_gap_above_rounding_error_is_not_a_tie():
    assert compute_weights_after(FollowTheLeader(), [[0.5, 0.5 + 1e-13, 1e9]]).tolist() == [1, 0, 0]


def test_ftl_on_decimal_losses_matches_integer_losses():
    integer_losses = np.random.default_rng(1).integers(0, 11, (20_000, 3))
    integer_run = play(FollowTheLeader(), integer_losses, keep_weights=True)
    decimal_run = play(FollowTheLeader(), integer_losses / 10, keep_weights=True)
    np.testing.assert_array_equal(decimal_run.weights, integer_run.weights)


def test_rounding_error_does_not_switch_flipflop_regime():
    weights = compute_weights_after(FlipFlop(), [[0.1] * 5, [1, 1, 1, 0, 0], [0, 0, 0, 0, 1]])
    assert weights.max() == pytest.approx(25 / 29, abs=1e-14)


@pytest.mark.parametrize("name", list_supported_agents(1))
def test_single_expert_has_weight_one(name):
    run = play(make_agent(name), np.random.default_rng(2).random((50, 1)), keep_weights=True)
    np.testing.assert_allclose(run.weights, 1, atol=1e-15)
    assert not run.regret.any()


@pytest.mark.parametrize("name", [name for name in list_supported_agents(43) if name != "ftpl"])
def test_identical_experts_have_equal_weights(name):
    losses = np.repeat(np.random.default_rng(3).random((100, 2)), [41, 2], axis=1)
    weights = play(make_agent(name), losses, keep_weights=True).weights
    np.testing.assert_allclose(weights[:, 1:41], weights[:, :40], rtol=1e-13)


@pytest.mark.parametrize("name", [name for name in list_supported_agents(3) if name != "uniform"])
def test_weights_converge_to_dominant_expert_over_million_rounds(name):
    agent = make_agent(name)
    run = play(agent, np.tile([1.0, 0.0, 0.5], (1_000_000, 1)), keep_weights=True)
    np.testing.assert_allclose(run.weights.sum(axis=1), 1, atol=1e-12)
    assert run.weights[-1, 1] > 0.99
    assert run.final_regret == pytest.approx(math.fsum(run.learner_loss), rel=1e-9)
    bound = agent.regret_bound(run.setting, 1_000_000)
    assert 0 < run.final_regret <= (10 if bound is None else bound)


def test_erfcx_matches_scipy():
    points = np.concatenate([np.linspace(0, 30, 3000), np.logspace(-10, 60, 300)])
    np.testing.assert_allclose([erfcx(x) for x in points], special.erfcx(points), rtol=1e-13)


@pytest.mark.parametrize(
    ("regret", "variance"),
    [
        (0.0, 0.3),
        (-0.0, 5),
        (0.3, 0.3),
        (0.3, 1e-7),
        (-0.3, 1e-7),
        (30, 2),
        (30, 400),
        (-1e6, 1e6),
        (-3e4, 1e3),
        (3e3, 1e6),
    ],
)
def test_squint_integral_matches_quadrature(regret, variance):
    edges = [0, *np.logspace(-8, math.log10(0.5), 40)[:-1], 0.5]
    expected = mp.quad(lambda eta: mp.exp(eta * regret - eta**2 * variance), edges, method="gauss-legendre")
    integral = compute_closed_form_integral(float(regret), float(variance))
    assert integral == pytest.approx(float(expected), rel=1e-11)
