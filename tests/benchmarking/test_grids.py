import gymnasium as gym
import numpy as np
import pytest

from agents import FollowTheLeader, Hedge
from expert_env import benchmark, grid, play


def test_grid_names_and_builds_each_combination():
    scenarios = grid("HedgeStochastic-v0", n_experts=[2, 3], horizon=5)
    table = benchmark(grid(Hedge, eta=np.array([0.5, 2.0])), scenarios, seeds=1).table
    assert table.iloc[-1, :2].tolist() == ["Hedge(eta=2.0)", "HedgeStochastic-v0(n_experts=3, horizon=5)"]
    expected = play(Hedge(2), gym.make("HedgeStochastic-v0", n_experts=3, horizon=5), seed=0)
    assert table["final_regret"].iloc[-1] == expected.final_regret


def test_tables_have_columns_for_sizes_and_grid_parameters():
    scenarios = grid("HedgeStochastic-v0", n_experts=[2, 3], gap=0.5, horizon=5)
    results = benchmark(grid(Hedge, eta=[0.5, 2]) | {"ftl": FollowTheLeader()}, scenarios, seeds=2)
    for table in (results.table, results.summary(), results.curves()):
        row = table[(table["eta"] == 2) & (table["n_experts"] == 3)].iloc[0]
        assert row[["agent", "gap", "horizon"]].tolist() == ["Hedge(eta=2)", 0.5, 5]


@pytest.mark.parametrize(
    ("target", "values", "message"),
    [
        ("hedge", {"etaa": 1}, "unknown Hedge parameter 'etaa'; did you mean 'eta'"),
        (Hedge, {"etaa": 1}, "unknown Hedge parameter 'etaa'; did you mean 'eta'"),
        ("HedgeStochastic-v0", {"n_expert": 2}, "keyword 'n_expert'; did you mean 'n_experts'"),
        ("crowd", {"horizn": 2}, "keyword 'horizn'; did you mean 'horizon'"),
        (
            lambda **keywords: Hedge(**keywords),
            {"etaa": 1},
            "cannot build .*unexpected keyword argument 'etaa'",
        ),
        ("hedge", {"eta": []}, "no value for eta"),
        ("hedge", {"eta": [1, 1]}, "twice"),
    ],
)
def test_invalid_grid_raises_value_error(target, values, message):
    with pytest.raises(ValueError, match=message):
        grid(target, **values)
