"""Only this project's own functions are trusted, in a source tree and in an installed wheel."""

import functools
import math

import pytest

from agents import AdaHedge
from expert_env.numerics import dot, lesser
from expert_env.numerics.fingerprints import is_builtin_file, is_builtin_function


def test_only_functions_that_this_project_defines_are_builtin():
    @functools.wraps(AdaHedge.step)
    def wrapped_step(state, experts, loss, weights):
        AdaHedge.step(state, experts, loss, weights)

    assert all(map(is_builtin_function, [AdaHedge.step, dot, lesser]))
    assert not any(map(is_builtin_function, [wrapped_step, functools.partial(dot), math.exp]))


@pytest.mark.parametrize(
    ("relative_path", "in_source_tree", "in_wheel"),
    [
        ("expert_env/adversaries/greedy.py", True, True),
        ("agents/hedge.py", True, True),
        ("agents/from_another_distribution.py", True, False),
        ("expert_env_plugin/agent.py", False, False),
        ("agents.py", False, False),
        ("user_package/agents/hedge.py", False, False),
    ],
)
def test_builtin_files(tmp_path, relative_path, in_source_tree, in_wheel):
    source_tree = tmp_path / "source"
    site_packages = tmp_path / "site-packages"
    for root in (source_tree, site_packages):
        (root / relative_path).parent.mkdir(parents=True)
        (root / relative_path).touch()
    dist_info = site_packages / "expert_env-1.0.dist-info"
    dist_info.mkdir()
    (dist_info / "METADATA").write_text("Name: expert-env\nVersion: 1.0\n")
    (dist_info / "RECORD").write_text("agents/hedge.py,,\nexpert_env/adversaries/greedy.py,,\n")
    assert is_builtin_file(str(source_tree / relative_path), source_tree) == in_source_tree
    assert is_builtin_file(str(site_packages / relative_path), site_packages) == in_wheel
