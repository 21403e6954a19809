from dataclasses import fields

import pytest
from typer.main import get_command

from expert_env.cli import app
from expert_env.files.options import ReadOptions


@pytest.mark.parametrize("command", ["benchmark", "combine"])
def test_every_read_option_has_a_flag(command):
    flags = {flag for parameter in get_command(app).commands[command].params for flag in parameter.opts}
    assert {"--" + field.name.replace("_", "-") for field in fields(ReadOptions)} <= flags
