from pathlib import Path

import pandas as pd


def test_trained_model_plays_in_benchmark(run_command):
    run_command(
        "train --env HedgeStochastic-v0:horizon=20 --experts 3 --policy mlp --steps 6400 --out ppo.zip"
    )
    assert Path("ppo-learning-curve.png").stat().st_size
    output = run_command(
        "benchmark --agent ppo.zip --env HedgeStochastic-v0:n_experts=2,3,horizon=20 --seeds 1 --out out"
    )
    assert pd.read_csv("out/results.csv")["final_regret"].isna().tolist() == [True, False]
    assert "the model plays 3 experts, not 2" in " ".join(output.split())
