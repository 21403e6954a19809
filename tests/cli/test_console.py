import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from expert_env.cli.console import create_output_directory, print_table


def test_concurrent_commands_get_distinct_directories():
    with ThreadPoolExecutor(8) as pool:
        directories = set(pool.map(create_output_directory, ["train"] * 8))
    assert len(directories) == 8
    assert all(directory.is_dir() for directory in directories)


@pytest.mark.parametrize(("cause", "message"), [("file", "out is a file"), ("permission", "cannot write in")])
def test_unwritable_directory_is_reported_before_the_search(run_command, monkeypatch, cause, message):
    def raise_permission_error(*arguments, **keywords):
        raise PermissionError(errno.EACCES, "Permission denied")

    if cause == "file":
        Path("out").write_text("")
    else:
        monkeypatch.setattr("tempfile.mkdtemp", raise_permission_error)  # Root ignores permissions.
    monkeypatch.setattr("expert_env.cli.worst_case.find_worst_case", pytest.fail)
    assert message in run_command("worst-case --agent ftl --out out/new", expected_status=1)
    assert not Path("out").is_dir()


def test_characters_outside_the_code_page_are_escaped():
    script = """
import pandas as pd
from expert_env.cli import app, console, main

@app.command("print")
def print_text():
    console.print_lines("√é")
    console.print_table(pd.DataFrame({"Łódź": ["η"]}))

main()
"""
    Path("command.py").write_text(script, "utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    output = subprocess.check_output(
        [sys.executable, "command.py", "print"], env=environment, encoding="cp1252"
    )
    assert r"\u221aé" in output
    assert r"\u0141ód" in output


def test_wide_numeric_table_is_split_and_repeats_its_first_column(capsys):
    columns = {f"column_{index}": [f"{index}.25"] for index in range(10)}
    print_table(pd.DataFrame({"agent": ["AdaHedge"]} | columns))
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("AdaHedge")]
    assert len(rows) == 2
    assert rows[0][1:] + rows[1][1:] == [cell for [cell] in columns.values()]
