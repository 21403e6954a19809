"""The regret, the bound and the invariances of `Learned`."""

import numpy as np
import pytest

from agents import AdaHedge, Learned
from agents.learned import LAYER_SHAPES
from expert_env import benchmark, find_worst_case, minimax_regret, play
from helpers import make_thesis_losses


@pytest.mark.parametrize("suite", ["standard-v2", "papers-v1"])
def test_regret_is_competitive_with_adahedge_on_suite(suite):
    agents = {"learned": Learned(), "adahedge": AdaHedge()}
    results = benchmark(agents, suite, seeds=40, worst_case_seconds=None)
    learned_regrets, adahedge_regrets = results.summary()["mean"].to_numpy().reshape(2, -1)
    assert (learned_regrets <= 1.25 * adahedge_regrets).all()
    assert np.median(learned_regrets / adahedge_regrets) < 1


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_regret_is_at_most_adahedge_on_thesis_experiment(number):
    losses = make_thesis_losses(number)
    assert play(Learned(), losses).final_regret <= play(AdaHedge(), losses).final_regret


@pytest.mark.parametrize("seed", range(3))
def test_bound_holds_for_random_network(seed):
    rng = np.random.default_rng(seed)
    agent = Learned({name: rng.normal(0, 3, shape) for name, shape in LAYER_SHAPES.items()})
    worst_case = find_worst_case(agent, n_experts=2, horizon=200, evaluations=1000)
    assert worst_case.value <= 1.25 * minimax_regret(200) + 1e-8


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ({}, "must have a matrix 'hidden'"),
        ({"hidden": np.zeros(LAYER_SHAPES["hidden"])}, "must have a matrix 'output'"),
        ({name: np.full(shape, np.nan) for name, shape in LAYER_SHAPES.items()}, "only finite numbers"),
    ],
)
def test_incomplete_or_non_finite_network_is_rejected(network, message):
    with pytest.raises(ValueError, match=message):
        Learned(network)


def test_weights_are_invariant_to_expert_order_and_loss_scale():
    losses = np.random.default_rng(0).random((300, 5)) / 10
    permutation = [3, 0, 4, 1, 2]
    run = play(Learned(), losses, keep_weights=True)
    transformed_run = play(Learned(), losses[:, permutation] / 1000, keep_weights=True)
    np.testing.assert_allclose(run.weights[:, permutation], transformed_run.weights, atol=1e-9)
