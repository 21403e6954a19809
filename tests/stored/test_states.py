"""Forecast states saved by released versions load completely and continue with the same numbers.

The files in this directory and in `6494aad/states` were written by released code. Never regenerate them.
Each case in `6494aad/states` is a directory with these files:

state          the version 2 state file
update.*       the next rows: a Parquet frame, a CSV file, or JSON keyword arguments for `Combiner.update`
updated_state  the state file that commit 6494aad saved after loading `state` and applying the update
expected.json  `describe_combiner` at commit 6494aad, after the load and after the update
"""

import json
import math
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import expert_env

STORED_DIRECTORY = Path(__file__).parent
STATES_DIRECTORY = STORED_DIRECTORY / "6494aad" / "states"
CASE_NAMES = sorted(path.parent.name for path in STATES_DIRECTORY.glob("*/state"))
VERSION_1_EXPECTED = json.loads((STORED_DIRECTORY / "states.json").read_text())
TOLERANCE = {"rtol": 1e-9, "atol": 1e-12}


class InverseLossAgent:
    """The custom agent of the case "custom-code". The state file stores this class name."""

    def reset(self, setting):
        self.cumulative_losses = np.ones(setting.n_experts)

    def act(self):
        return (1 / self.cumulative_losses) / (1 / self.cumulative_losses).sum()

    def update(self, loss):
        self.cumulative_losses = self.cumulative_losses + loss


def compute_quartic_loss(forecast, outcome):
    return (forecast - outcome) ** 4


def compute_quartic_gradient(forecast, outcome):
    return 4 * (forecast - outcome) ** 3


CUSTOM_CODE = {
    "agent": InverseLossAgent(),
    "loss": compute_quartic_loss,
    "gradient": compute_quartic_gradient,
}


def load_combiner(case_name, path):
    return expert_env.Combiner.load(path, **(CUSTOM_CODE if case_name == "custom-code" else {}))


def apply_update(case_name, output_directory):
    """Update the case's state, save it as `output_directory / "state"`, and return the updated Combiner."""
    (update_path,) = (STATES_DIRECTORY / case_name).glob("update.*")
    state_path = shutil.copy(STATES_DIRECTORY / case_name / "state", output_directory / "state")
    if update_path.suffix == ".csv":  # Only the command applies the read options that a state stores.
        arguments = ["combine", update_path, "--state", state_path, "--out", output_directory / "results"]
        subprocess.run([sys.executable, "-m", "expert_env", *arguments], cwd=output_directory, check=True)
        return load_combiner(case_name, state_path)
    combiner = load_combiner(case_name, state_path)
    if update_path.suffix == ".json":
        combiner.update(**json.loads(update_path.read_text()))
    else:
        combiner.update(pd.read_parquet(update_path))
    combiner.save(state_path)
    return combiner


def describe_labels(table):
    """Return the names and values of the axes of a pandas `table` as strings, or None for an array."""
    if isinstance(table, np.ndarray):
        return None
    return [
        {str(axis.names[level]): list(map(str, axis.get_level_values(level)))}
        for axis in table.axes
        for level in range(axis.nlevels)
    ]


def describe_combiner(combiner):
    """Return the public results of `combiner` as JSON data: exact "labels" and floating-point "values"."""
    if combiner.n_rows == 0:
        return {"labels": {"experts": combiner.experts}, "values": {}}
    blend = combiner.result()
    tables = {name: getattr(blend, name) for name in ("predictions", "weights", "next_weights")}
    labels = {name: describe_labels(table) for name, table in tables.items()}
    labels["experts"] = combiner.experts
    labels["keys"] = {name: list(map(str, column)) for name, column in blend.keys.items()}
    labels["levels"] = list(blend.levels)
    labels["n_scored"] = blend.n_scored
    values = {name: np.asarray(table).tolist() for name, table in tables.items()}
    values["mean_loss"] = blend.mean_loss
    return {"labels": labels, "values": values}


def assert_matches_description(combiner, case_name, stage):
    expected = json.loads((STATES_DIRECTORY / case_name / "expected.json").read_text())[stage]
    actual = describe_combiner(combiner)
    assert actual["labels"] == expected["labels"]
    for name, values in expected["values"].items():
        np.testing.assert_allclose(actual["values"][name], values, **TOLERANCE, err_msg=name, strict=True)


def parse_state_file(path):
    """Return the header and the arrays of a version 2 file, parsed as docs/daily.md specifies."""
    content = path.read_bytes()
    assert zlib.crc32(content[:-4]) == int.from_bytes(content[-4:], "little")
    offset = content.index(b"\n") + 1
    header = json.loads(content[:offset])
    arrays = {}
    for name, dtype, shape in header["arrays"]:
        arrays[name] = np.frombuffer(content, dtype, math.prod(shape), offset)
        offset += arrays[name].nbytes
    assert offset == len(content) - 4
    return header, arrays


def assert_equal_state_files(actual_path, expected_path):
    actual_header, actual_arrays = parse_state_file(actual_path)
    expected_header, expected_arrays = parse_state_file(expected_path)
    assert actual_header == expected_header
    for name, expected in expected_arrays.items():
        if name in ("predictions", "weights", "replayed"):
            np.testing.assert_allclose(actual_arrays[name], expected, **TOLERANCE, err_msg=name)
        else:
            np.testing.assert_array_equal(actual_arrays[name], expected, err_msg=name)


def test_all_version_2_cases_are_present():
    assert len(CASE_NAMES) == 46


@pytest.mark.parametrize("case_name", CASE_NAMES)
def test_version_2_state_loads_with_the_stored_results(case_name):
    combiner = load_combiner(case_name, STATES_DIRECTORY / case_name / "state")
    assert_matches_description(combiner, case_name, "loaded")


@pytest.mark.parametrize("case_name", CASE_NAMES)
def test_version_2_state_is_saved_again_with_the_same_keys_and_arrays(case_name, tmp_path):
    stored_path = STATES_DIRECTORY / case_name / "state"
    load_combiner(case_name, stored_path).save(tmp_path / "state")
    assert_equal_state_files(tmp_path / "state", stored_path)


@pytest.mark.parametrize("case_name", CASE_NAMES)
def test_version_2_state_continues_with_the_same_numbers(case_name, tmp_path):
    combiner = apply_update(case_name, tmp_path)
    assert_matches_description(combiner, case_name, "updated")
    assert_equal_state_files(tmp_path / "state", STATES_DIRECTORY / case_name / "updated_state")


@pytest.mark.parametrize("case_name", VERSION_1_EXPECTED["predictions"])
def test_version_1_state_with_learning_rate_and_loss_range_continues_unchanged(case_name, tmp_path):
    stored_path = STORED_DIRECTORY / f"state_{case_name}.json"
    expert_env.Combiner.load(stored_path).save(tmp_path / "state")
    expected = VERSION_1_EXPECTED["predictions"][case_name]
    for path in (stored_path, tmp_path / "state"):
        combiner = expert_env.Combiner.load(path)
        combiner.update(np.array(VERSION_1_EXPECTED["forecasts"]), np.array(VERSION_1_EXPECTED["outcomes"]))
        assert combiner.result().predictions == pytest.approx(expected, rel=1e-12)
