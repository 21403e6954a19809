"""Agents by name."""

import subprocess
import sys

import pytest

from agents import FollowTheLeader
from expert_env import make_agent


def test_module_that_shadows_agents_package_is_named(tmp_path):
    (tmp_path / "agents.py").write_text("")
    script = "import expert_env; expert_env.make_agent('hedge')"
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "agents.py hides expert-env's package" in result.stderr


def test_lookup_ignores_case_and_accepts_class_name():
    assert {type(make_agent(name)) for name in ("ftl", "FTL", "FollowTheLeader")} == {FollowTheLeader}


def test_unknown_name_suggests_closest():
    with pytest.raises(ValueError, match="did you mean 'adahedge'"):
        make_agent("adahege")


def test_unknown_parameter_raises_type_error():
    with pytest.raises(TypeError, match=r"unexpected keyword argument 'etta'. Did you mean 'eta'"):
        make_agent("hedge", etta=1)
