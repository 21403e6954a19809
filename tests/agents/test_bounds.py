"""The proven regret bounds hold on generated losses."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from agents import CBMS, AdaHedge, FixedShare, FlipFlop, FollowTheLeader, Hedge, OptimisticHedge
from expert_env import Setting, agent_names, make_agent, play
from helpers import TWO_EXPERTS_ONLY

NAMES_WITH_BOUND = [
    name for name in agent_names() if make_agent(name).regret_bound(Setting(2, 10), 10) is not None
]


@st.composite
def generate_losses(draw, n_experts=None):
    """Draw a few short patterns and repeat each, often enough for an incorrect agent to exceed a √T bound."""
    n_experts = n_experts or draw(st.integers(2, 6))
    entries = st.sampled_from([0.0, 0.5, 1.0]) | st.floats(0, 1)
    patterns = arrays(float, st.tuples(st.integers(1, 5), st.just(n_experts)), elements=entries)
    phases = draw(st.lists(st.tuples(patterns, st.sampled_from([1, 7, 300])), min_size=1, max_size=4))
    return np.vstack([np.tile(pattern, (n_repeats, 1)) for pattern, n_repeats in phases])


def test_all_but_four_agents_declare_a_bound():
    assert set(agent_names()) - set(NAMES_WITH_BOUND) == {"uniform", "ftl", "mlpoly", "boa"}


# The bound of "ftpl" applies only to its expected regret.
@pytest.mark.parametrize("name", [name for name in NAMES_WITH_BOUND if name != "ftpl"])
@given(data=st.data())
def test_regret_is_within_bound_in_every_round(name, data):
    if name in TWO_EXPERTS_ONLY:
        losses = data.draw(generate_losses(2))
        agent = make_agent(name)
    else:
        losses = data.draw(generate_losses())
        priors = arrays(float, losses.shape[1], elements=st.floats(0.01, 1))
        agent = make_agent(name, prior=data.draw(st.none() | priors))
    run = play(agent, losses)
    assert (run.regret <= agent.regret_bound(run.setting, np.arange(1, len(losses) + 1)) + 1e-9).all()


def test_bounds_match_published_values():
    setting = Setting(8, 1000, (0, 2))
    log_k = math.log(8)
    unit_range_bounds = {
        "safehedge": math.sqrt(500 * log_k),
        "budgethedge": math.sqrt(500 * log_k) + 1,
        "decreasinghedge": math.sqrt(1000 * log_k),
        "optimistichedge": math.sqrt(2000 * log_k),
        "ftpl": math.sqrt(500 * log_k),
        "smart": 2 * math.sqrt(500 * log_k) + 1,
        "gradientdescent": math.sqrt(8000),
        "regretmatching": math.sqrt(8000),
        "flipflop": 5.64 * math.sqrt(250 * log_k) + 35.53 * log_k + 7.78 * math.sqrt(log_k) + 7.54,
    }
    for name, bound in unit_range_bounds.items():
        assert make_agent(name).regret_bound(setting, 1000) == pytest.approx(2 * bound, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "eta"), [("hedge", 0), ("hedge", math.inf), ("ftpl", 0), ("optimistichedge", 0)]
)
def test_zero_or_infinite_rate_has_no_bound(name, eta):
    assert make_agent(name, eta=eta).regret_bound(Setting(2, 10), 10) is None


@given(generate_losses(), st.floats(0.01, 10))
def test_hedge_mix_loss_and_mixability_gap_are_bounded(losses, eta):
    agent = Hedge(eta)
    play(agent, losses)
    assert -1e-9 <= agent.mix_loss - losses.sum(axis=0).min() <= math.log(losses.shape[1]) / eta + 1e-9
    assert -1e-9 <= agent.mixability_gap <= eta * len(losses) / 8 + 1e-9


@given(generate_losses())
def test_adahedge_and_cbms_satisfy_variance_bounds(losses):
    log_k = math.log(losses.shape[1])
    for agent, factor, constant in ((AdaHedge(), 2, 4 / 3 * log_k + 2), (CBMS(), 4, 2 * log_k + 0.5)):
        run = play(agent, losses, keep_weights=True)
        variance = (run.weights * (losses - run.learner_loss[:, None]) ** 2).sum()
        assert run.final_regret <= factor * math.sqrt(variance * log_k) + constant


@given(generate_losses())
def test_flipflop_regret_is_within_constant_factor_of_ftl(losses):
    assert play(FlipFlop(), losses).final_regret <= 5.64 * play(FollowTheLeader(), losses).final_regret + 4.64


@given(generate_losses(), st.floats(0.05, 5))
def test_optimistic_hedge_satisfies_path_length_bound(losses, eta):
    change_ranges = np.ptp(np.diff(losses, axis=0, prepend=0), axis=1)
    bound = math.log(losses.shape[1]) / eta + eta / 8 * (change_ranges**2).sum()
    assert play(OptimisticHedge(eta), losses).final_regret <= bound + 1e-9


@given(generate_losses().filter(lambda losses: len(losses) > 7))
def test_fixed_share_satisfies_tracking_bound(losses):
    horizon, n_experts = losses.shape
    alpha = 3 / (horizon - 1)
    complexity = 4 * math.log(n_experts) - 3 * math.log(alpha) - (horizon - 4) * math.log1p(-alpha)
    regret = play(FixedShare(), losses, against="switches:3").regret_against["switches:3"]
    assert regret <= math.sqrt(horizon * complexity / 2)
