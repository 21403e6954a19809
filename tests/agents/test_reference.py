"""The agents match the 50-digit reference implementations and the published tables."""

import math

import mpmath as mp
import numpy as np
import pytest

from agents import AdaHedge, Cover, FollowThePerturbedLeader, Hedge
from expert_env import Setting, agent_names, make_agent, minimax_regret, play
from helpers import TWO_EXPERTS_ONLY, make_thesis_losses
from reference import compute_mix, get_algorithm, make_vector, play_reference

NAMES_WITH_REFERENCE = [name for name in agent_names() if get_algorithm(name)]
CONFIGURATIONS = [(name, {}) for name in NAMES_WITH_REFERENCE] + [
    ("hedge", {"eta": 0.03}),
    ("hedge", {"eta": 200}),
    ("hedge", {"eta": math.inf}),
    ("flipflop", {"phi": 2, "alpha": 1}),
    ("fixedshare", {"eta": 2, "alpha": 0.05}),
    ("fixedshare", {"eta": 2, "alpha": 0}),
    ("optimistichedge", {"eta": 1.5}),
    ("regretmatching", {"plus": True}),
    ("budgethedge", {"slack": 0.1}),
]
THESIS_AGENTS = ["ftl", "hedge", "safehedge", "adahedge", "flipflop", "normalhedge"]
THESIS_REGRETS = {
    1: [499.75, 122.586871871, 9.547861178, 13.170342041, 31.672835707, 27.595324329],
    2: [0.5, 75.488452596, 10.241043740, 13.384076798, 0.5, 0.5],
    3: [1, 2.116765039, 13.504786640, 14.910058271, 1.115197323, 1],
    4: [1, 1.333358857, 11.764319749, 1.925173139, 1.251660380, 1],
}


def assert_matches_reference(name, losses, **parameters):
    run = play(make_agent(name, **parameters), losses, keep_weights=True)
    expected_weights, expected_regrets = play_reference(name, losses, **parameters)
    np.testing.assert_allclose(run.weights, expected_weights, rtol=0, atol=1e-9)
    np.testing.assert_allclose(run.regret, expected_regrets, rtol=0, atol=1e-9)


def test_every_deterministic_formula_has_a_reference():
    # "learned" has no closed form, and "ftpl" is stochastic: its distribution is tested below.
    assert set(agent_names()) - set(NAMES_WITH_REFERENCE) == {"learned", "ftpl"}


@pytest.mark.parametrize("number", THESIS_REGRETS)
def test_final_regrets_match_thesis_table(number):
    regrets = [play(make_agent(name), make_thesis_losses(number)).final_regret for name in THESIS_AGENTS]
    assert regrets == pytest.approx(THESIS_REGRETS[number], abs=1e-9)


def test_budgethedge_final_regrets_on_thesis_experiments():
    regrets = [
        play(make_agent("budgethedge"), make_thesis_losses(number)).final_regret for number in THESIS_REGRETS
    ]
    assert regrets == pytest.approx([10.555916, 0.5, 1, 1], abs=1e-6)


@pytest.mark.parametrize("number", THESIS_REGRETS)
@pytest.mark.parametrize("name", NAMES_WITH_REFERENCE)
def test_thesis_experiment_matches_reference(name, number):
    horizon = 1000 if name in [*THESIS_AGENTS, "cbms", "decreasinghedge"] else 100
    assert_matches_reference(name, make_thesis_losses(number, horizon))


@pytest.mark.parametrize(("name", "parameters"), CONFIGURATIONS)
def test_random_losses_match_reference(name, parameters):
    rng = np.random.default_rng(1)
    for n_experts in (2,) if name in TWO_EXPERTS_ONLY else (2, 5, 37):
        continuous_losses = rng.random((41, n_experts)) ** rng.uniform(0.5, 2, n_experts)
        binary_losses = rng.integers(0, 2, (30, n_experts)).astype(float)
        assert_matches_reference(name, continuous_losses, **parameters)
        assert_matches_reference(name, binary_losses, **parameters)


@pytest.mark.parametrize("name", [name for name in NAMES_WITH_REFERENCE if name not in TWO_EXPERTS_ONLY])
def test_nonuniform_prior_matches_reference(name):
    assert_matches_reference(name, np.random.default_rng(2).random((40, 4)), prior=[0.001, 0.5, 0.2, 0.299])


@pytest.mark.parametrize("name", [name for name in agent_names() if name not in TWO_EXPERTS_ONLY])
def test_prior_is_equivalent_to_duplicated_experts(name):
    losses = np.random.default_rng(3).random((200, 3))
    counts = [1, 6, 13]
    prior_run = play(make_agent(name, prior=counts), losses, seed=0)
    duplicated_run = play(make_agent(name), np.repeat(losses, counts, axis=1), seed=0)
    np.testing.assert_allclose(prior_run.regret, duplicated_run.regret, atol=1e-9)


def test_boa_expert_with_zero_variance_matches_reference():
    assert_matches_reference("boa", np.array([[0, 0.5, 1], [0.3, 0.9, 0.1], [0.2, 0.1, 0.7]]))


@pytest.mark.parametrize("eta", [1e-9, 0.1, 5])
def test_hedge_loss_decomposes_into_mix_loss_and_mixability_gap(eta):
    losses = np.random.default_rng(4).random((50, 3))
    agent = Hedge(eta)
    learner_loss = play(agent, losses).learner_loss.sum()
    cumulative_loss = sum(make_vector(row) for row in losses)
    _, mix_loss = compute_mix(make_vector([1, 1, 1]) / 3, mp.mpf(eta), cumulative_loss)
    assert agent.learning_rate == eta
    assert agent.mix_loss == pytest.approx(float(mix_loss), abs=1e-12)
    assert agent.mixability_gap == pytest.approx(learner_loss - float(mix_loss), abs=1e-12)


def test_adahedge_exposes_learning_rate_and_mixability_gap():
    agent = AdaHedge()
    agent.reset(Setting(2))
    assert agent.learning_rate == math.inf
    agent.update([0.5, 0])
    assert agent.mixability_gap == pytest.approx(0.25)
    assert agent.learning_rate == pytest.approx(4 * math.log(2))


def test_minimax_regret_matches_closed_form():
    regrets = [minimax_regret(horizon) for horizon in (1, 16, 100, 1000)]
    assert regrets == pytest.approx([0.5, 1.571044922, 3.979461869, 12.612509089], abs=1e-9)
    assert minimax_regret(3001) == pytest.approx(3001 * math.comb(3000, 1500) / 2**3001, rel=1e-14)


@pytest.mark.parametrize("horizon", [1, 2, 7, 1000, 200_001])
def test_cover_regret_equals_minimax_regret_on_binary_losses(horizon):
    random_bits = np.random.default_rng(5).random(horizon) < 0.5
    constant_bits = np.zeros(horizon, bool)
    single_switch_bits = np.arange(horizon) < horizon // 2
    for bits in (random_bits, constant_bits, single_switch_bits):
        regret = play(Cover(), np.column_stack([bits, ~bits])).final_regret
        assert regret == pytest.approx(minimax_regret(horizon), rel=1e-9)


def test_ftpl_distribution_matches_gumbel_perturbation():
    losses = np.array([[0, 0.5, 1], [1, 0, 0.25], [0, 0, 0]])
    prior = np.array([1, 2, 3])
    n_runs = 4000
    agent = FollowThePerturbedLeader(eta=2, prior=prior)
    weights = np.array([play(agent, losses, seed=seed, keep_weights=True).weights for seed in range(n_runs)])
    noise = np.random.default_rng(0).gumbel(size=(50 * n_runs, *losses.shape))
    leaders = (losses.cumsum(axis=0) - losses - (noise + np.log(prior)) / 2).argmin(axis=2)
    assert set(weights.ravel()) == {0, 1}
    assert weights.mean(axis=0) == pytest.approx(np.eye(3)[leaders].mean(axis=0), abs=0.03)
    # The noise is independent across rounds.
    assert abs(np.corrcoef(weights[:, 1, 0], weights[:, 2, 0])[0, 1]) < 0.06
