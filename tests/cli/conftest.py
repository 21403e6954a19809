import shlex
import sys

import pytest

from expert_env.cli import main


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_command(monkeypatch, capsys):
    """A function that runs a command line, and returns its exit message or else its output."""

    def run_main(command_line, expected_status=0):
        monkeypatch.setattr(sys, "argv", ["expert-env", *shlex.split(command_line)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        code = exit_info.value.code
        captured = capsys.readouterr()
        assert (1 if isinstance(code, str) else code) == expected_status, code
        return code if isinstance(code, str) else captured.out + captured.err

    return run_main
