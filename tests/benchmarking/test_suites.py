import pytest

from agents import AdaHedge
from expert_env import benchmark, suite
from expert_env.benchmarking.suites import load_suites


@pytest.mark.parametrize("name", load_suites())
def test_every_scenario_of_suite_plays(name):
    results = benchmark({"ada": AdaHedge()}, name, seeds=1, worst_case_seconds=None)
    assert results.table["scenario"].tolist() == list(suite(name))
    assert (results.table["status"] == "ok").all()


def test_later_version_keeps_scenarios_of_earlier_one():
    assert {name: suite("standard-v2")[name] for name in suite("standard-v1")} == suite("standard-v1")
