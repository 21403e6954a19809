import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from expert_env import Combiner, combine
from expert_env.cli import app, main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command on a table, and gives what it printed or its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("expert_env.reporting.html.Page.add_figure", lambda *_: None)  # Drawing is slow.

    def command(table, *flags):
        table.to_csv("table.csv")
        monkeypatch.setattr(sys, "argv", ["expert-env", "combine", "table.csv", "--outcome", "load", *flags])
        with pytest.raises(SystemExit) as caught:
            main()
        printed = capsys.readouterr().out
        return caught.value.code or printed

    return command


def test_daily_use_gives_the_files_of_one_long_run(run, frame, tmp_path):
    frame.iloc[40:, 1] = frame.iloc[:40, 2] = np.nan
    run(frame, "--out", "long", "--block", "2")
    first = frame[:40].assign(load=frame["load"][:38])
    run(first, "--out", "day", "--block", "2", "--state", "state.json")
    state = (tmp_path / "state.json").read_bytes()
    assert "exists" in run(frame[36:], "--out", "day", "--state", "state.json")
    assert "block 2, not 3" in run(frame[36:], "--state", "state.json", "--block", "3")
    assert "another agent" in run(frame[36:], "--state", "state.json", "--agent", "boa")
    (tmp_path / "blocked" / "weights.csv").mkdir(parents=True)
    assert run(frame[36:], "--state", "state.json", "--out", "blocked", "--overwrite").startswith("error:")
    assert (tmp_path / "state.json").read_bytes() == state

    printed = run(frame[36:50], "--out", "day", "--overwrite", "--state", "state.json")
    assert "New here: 10; seen before: 4" in printed and "New experts" in printed
    run(frame[50:], "--out", "day", "--overwrite", "--state", "state.json")
    for name in ("predictions.csv", "weights.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"day/{name}"), pd.read_csv(f"long/{name}"), atol=1e-12)
    written = pd.read_csv("long/weights.csv", index_col=0)
    np.testing.assert_allclose(written, combine(frame, "load", block=2).weights)


@pytest.mark.parametrize("clock", [{"hour": [1, 2, 3]}, {"Time": ["01:00", "02:00", "3:00:00"]}])
def test_a_date_and_an_hour_in_two_columns(run, frame, clock):
    frame = frame[:3].set_axis(frame.index[[0, 0, 0]]).assign(load=np.nan, **clock)
    for row in range(3):
        run(frame[row : row + 1], "--state", "state.json", "--out", "out", "--overwrite")
    written = pd.read_csv("out/predictions.csv", index_col=0)
    assert list(written.index) == [f"2024-01-01 0{hour}:00:00" for hour in (1, 2, 3)]
    np.testing.assert_allclose(written["prediction"], frame.iloc[:, :3].mean(axis=1))


def test_names_stay_text(run, frame, tmp_path):
    names = ["<script>x</script>", "=1+1", r"[bold]$\frac$"]
    printed = run(
        frame.set_axis([*names, "load"], axis=1), "--out", "out", "--loss", "pinball:0.9", "--prior", "1,2,3"
    )
    assert all(name in printed for name in names)
    assert "<script>x" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert ",'=1+1," in (tmp_path / "out/weights.csv").read_text()


def test_one_row_with_no_outcome_yet(run, frame):
    assert "0 of them scored" in run(frame[:1].assign(load=np.nan), "--out", "out")
    assert pd.read_csv("out/predictions.csv")["prediction"][0] == pytest.approx(frame.iloc[0, :3].mean())


def test_bad_flags(run, frame):
    assert "--loss-range" in run(frame, "--agent", "squint")
    assert "needs numbers" in run(frame, "--loss-range", "0-1")
    assert "would replace" in run(frame, "--out", "out", "--state", "out/weights.csv")
    assert "not a saved Combiner" in run(frame, "--state", "table.csv")


def test_series_keep_their_names_and_get_a_summary(run, frame):
    sites = pd.concat([frame.assign(site=site) for site in ("01", "NA", "Total")])
    assert "Of 3 series" in run(sites, "--by", "site", "--out", "out", "--state", "state")
    written = pd.read_csv("out/predictions.csv", dtype={"site": str}, keep_default_na=False)
    assert list(written) == ["site", "date", "prediction", "outcome"]
    assert written["site"].tolist() == sites["site"].tolist()
    alone = combine(frame, "load")
    np.testing.assert_allclose(written["prediction"], np.tile(alone.predictions, 3))
    np.testing.assert_allclose(pd.read_csv("out/series.csv")["blend"], [alone.mean_loss] * 3)
    assert "seen before: 60" in run(sites[:60].drop(columns="ar"), "--state", "state")


def test_calendar_days_are_those_of_the_offsets_in_the_file(run):
    hours = pd.date_range("2024-03-30", periods=71, freq="h", tz="Europe/Berlin", name="time")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(71, 4)), hours, ["a", "b", "c", "load"])
    run(table, "--block", "D", "--out", "out", "--agent", "hedge")
    changes = pd.read_csv("out/weights.csv")["a"].diff().abs() > 0
    assert np.flatnonzero(changes).tolist() == [24, 47]


def test_rows_without_a_time_need_append(run, frame):
    frame = frame.reset_index(drop=True)
    assert "--append" in run(frame, "--state", "state") and not Path("state").exists()
    for _ in range(2):
        run(frame, "--state", "state", "--append")
    assert Combiner.load("state").n_rows == 120


def test_two_commands_on_one_state_both_take_effect(run, frame):
    run(frame[:20], "--state", "state")
    frame[20:40].to_csv("1.csv"), frame[40:].to_csv("2.csv")
    commands = [["combine", f"{n}.csv", "--state", "state"] for n in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda line: app(line, standalone_mode=False), commands))
    assert Combiner.load("state").n_rows == 60


def test_a_report_that_fails_loses_nothing(run, frame, monkeypatch):
    def fail(*arguments):
        raise MemoryError

    run(frame[:20], "--state", "state", "--out", "out")
    monkeypatch.setattr("expert_env.reporting.html.Page.save", fail)
    assert run(frame, "--state", "state", "--out", "out", "--overwrite") == "error: out of memory"
    assert Combiner.load("state").n_rows == len(pd.read_csv("out/predictions.csv")) == 60
    assert not Path("out/report.html").exists()


def test_the_state_remembers_how_values_are_spelt(run):
    table = pd.DataFrame({"gam": "10,585", "ar": "10,587", "load": ["10,586", "-999", "-1"]})
    table.index = pd.Index(["01/02/2025", "02/02/2025", "03/02/2025"], name="date")
    daily = "--state", "state", "--out", "out", "--overwrite", "--experts", "gam,ar"
    run(table[:1], *daily, "--decimal", ".", "--missing", "-999", "--dates", "day-first")
    assert "with --dates day-first --decimal . --missing -999" in run(table[1:2], *daily)
    run(table[2:], *daily, "--missing", "-1")
    written = pd.read_csv("out/predictions.csv", index_col=0)
    assert list(written.index) == ["2025-02-01", "2025-02-02", "2025-02-03"]
    np.testing.assert_allclose(written, [[10586, 10586], [10586, np.nan], [10586, np.nan]])


@pytest.mark.parametrize("start", [49, 50])
def test_a_second_file_brings_the_outcomes_of_stored_rows(run, frame, start):
    daily = "--state", "state", "--out", "out", "--overwrite", "--outcome", "actuals.csv"
    for rows, n_known in [(slice(50), 45), (slice(start, 51), 50)]:
        frame[:n_known][["load"]].to_csv("actuals.csv")
        run(frame[rows].drop(columns="load"), *daily)
    written = pd.read_csv("out/predictions.csv")
    np.testing.assert_array_equal(written["outcome"], [*frame["load"][:50], np.nan])
    assert written["prediction"][50] == pytest.approx(combine(frame, "load").predictions.iloc[50])
    frame[55:][["load"]].to_csv("actuals.csv")
    assert "none of its times" in run(frame[51:52].drop(columns="load"), *daily)


def test_tables_that_lack_the_outcomes_or_the_forecasts(run, frame):
    daily = "--state", "state", "--out", "out", "--overwrite"
    assert "add an empty column" in run(frame[:1].drop(columns="load"), *daily)
    run(frame[:1].assign(load=np.nan), *daily)
    assert "The table has no forecasts." in run(frame[:1][["load"]], *daily)
    assert "name it in --outcome" in run(frame[1:2].rename(columns={"load": "mw"}), *daily)


def test_the_report_says_that_times_are_in_utc(run, frame):
    hours = pd.date_range("2024-07-01", periods=60, freq="h", tz="Europe/Paris", name="date")
    run(frame.set_axis(hours), "--out", "out")
    assert "2024-06-30 22:00 UTC to 2024-07-03 09:00 UTC" in Path("out/report.html").read_text("utf-8")
