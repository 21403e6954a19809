import pandas as pd
import pytest

from agents import FollowTheLeader, Hedge
from expert_env import play


def test_benchmark_reproduces_the_saved_worst_case(run_command):
    output = run_command(
        "worst-case --agent ftl --rival hedge:eta=0.1 --experts 3 --horizon 40 --evaluations 300 --out search"
    )
    losses = pd.read_csv("search/losses.csv")
    gap = play(FollowTheLeader(), losses).final_regret - play(Hedge(0.1), losses).final_regret
    assert f"The gap, {gap:.6f}, is a lower bound" in output
    run_command(
        "benchmark --losses search/losses.csv --agent ftl --agent hedge:eta=0.1 "
        "--worst-case --worst-case-seconds 0.2 --jobs 1 --out out"
    )
    assert -pd.read_csv("out/results.csv")["final_regret"].diff().iloc[1] == pytest.approx(gap)
    assert pd.read_csv("out/ranking.csv")["worst_case"].min() > 1
    assert "exists" in run_command("worst-case --agent ftl --out search", expected_status=1)
