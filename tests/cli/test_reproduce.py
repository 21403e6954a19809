from pathlib import Path

import pandas as pd


def test_figures_tables_and_report_are_written(run_command):
    output = run_command("reproduce --out out")
    expected_figures = {f"thesis-figure-{number}" for number in range(3, 10)}
    expected_figures |= {f"lecture-figure-5-{number}" for number in range(1, 5)}
    assert expected_figures < {path.stem for path in Path("out").glob("*.png")}
    assert pd.read_csv("out/regrets.csv", index_col="scenario").loc["thesis-4-1", "FTL"] == 499.75
    assert pd.read_csv("out/claims.csv").columns.tolist() == ["source", "claim", "held", "evidence"]
    assert "recency bias" in Path("out/report.html").read_text("utf-8")
    assert "499.75" in output
