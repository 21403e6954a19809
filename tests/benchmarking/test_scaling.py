import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from agents import AdaHedge, NormalHedge, Uniform
from expert_env import benchmark, grid


def test_on_crowd_normalhedge_grows_like_square_root_and_adahedge_is_constant(tmp_path):
    agents = {"normal": NormalHedge(), "ada": AdaHedge()}
    results = benchmark(agents, grid("crowd", horizon=[1000, 3000, 10_000, 30_000]), seeds=1)
    assert results.scaling()["exponent"].tolist() == pytest.approx([0.5, 0], abs=0.01)
    results.save(tmp_path)
    assert pd.read_csv(tmp_path / "scaling.csv")["family"].tolist() == ["crowd"] * 2
    assert b"/Type3" not in (tmp_path / "scaling.pdf").read_bytes()
    assert "exponent 0.50" in (tmp_path / "scaling.svg").read_text("utf-8")
    rounds = pd.read_csv(tmp_path / "curves.csv").query("horizon == 30000 and agent == 'ada'")["round"]
    assert np.histogram(rounds, [1, 10, 100, 1000, 10_000])[0].min() >= 4


def test_scenarios_that_differ_in_more_than_size_are_not_a_family():
    scenarios = {
        str(horizon): gym.make("HedgeStochastic-v0", means=np.full(40, horizon / 100), horizon=horizon)
        for horizon in (10, 20, 40)
    }
    results = benchmark({"uniform": Uniform()}, scenarios, seeds=2)
    assert results.scaling().empty
    with pytest.raises(ValueError, match="no three scenarios"):
        results.plot_scaling()
