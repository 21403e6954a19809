"""Stale machine code never runs, and a corrupt or unwritable cache causes only a recompilation."""

import os
import subprocess
import sys

AGENT_SCRIPT = """
import numba
import profile as config  # The user's file, which shadows a standard module.
from profile import FIRST
lazy import constants.nested
lazy from profile import get_second
from expert_env import CompiledAgent, Setting

class ConstantWeights(CompiledAgent):
    @staticmethod
    def step(state, experts, loss, weights):
        weights[0] = FIRST
        weights[1] = get_second()
        weights[2] = config.Table.values[0]
        weights[3] = constants.nested.FOURTH

with numba.core.event.install_recorder("numba:compile") as compilations:
    agent = ConstantWeights()
    agent.reset(Setting(4))
    agent.update([0, 0, 0, 0])
print(*agent.act(), bool(compilations.buffer))
"""
CONFIG_TEMPLATE = """
import numba, numpy
lazy from constants import SECOND
FIRST = {first}
class Table:
    values = numpy.array([{third}])
@numba.njit
def get_second():
    return SECOND
"""
RECURSIVE_GET_SECOND = """
def count_down(n):
    if n == 0:
        return SECOND
    return count_down(n - 1)
def get_second():
    return count_down(3)
"""
VALUES = (1.0, 2.0, 3.0, 4.0)


def run_agent(directory, values, config_template=CONFIG_TEMPLATE, **environment):
    """Assert that a new process sees the constants `values`, and return whether it compiled anything."""
    first, second, third, fourth = values
    (directory / "agent.py").write_text(AGENT_SCRIPT)
    (directory / "profile.py").write_text(config_template.format(first=first, third=third))
    (directory / "constants").mkdir(exist_ok=True)
    (directory / "constants" / "__init__.py").write_text(f"SECOND = {second}")
    (directory / "constants" / "nested.py").write_text(f"FOURTH = {fourth}")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(directory / "cache")} | environment
    output = subprocess.check_output([sys.executable, "-B", "agent.py"], cwd=directory, env=environment)
    *weights, has_compiled = output.split()
    assert [float(weight) for weight in weights] == list(values)
    return has_compiled == b"True"


def test_cache_is_used_until_a_value_changes_or_a_file_is_corrupt(tmp_path):
    values = list(VALUES)
    assert run_agent(tmp_path, values)
    assert not run_agent(tmp_path, values)
    for index in range(len(values)):
        values[index] += 10
        assert run_agent(tmp_path, values)
    for index, path in enumerate(tmp_path.rglob("*.nbc")):
        content = path.read_bytes()
        corruptions = [content[:900] + bytes(900) + content[1800:], b"", content[:500]]
        path.write_bytes(corruptions[index % len(corruptions)])
    assert run_agent(tmp_path, values)
    assert not run_agent(tmp_path, values)


def test_recursive_code_is_recompiled_in_a_second_process(tmp_path):
    assert run_agent(tmp_path, VALUES, CONFIG_TEMPLATE + RECURSIVE_GET_SECOND)
    assert run_agent(tmp_path, VALUES, CONFIG_TEMPLATE + RECURSIVE_GET_SECOND)


def test_agent_runs_without_a_writable_cache_directory(tmp_path):
    regular_file = tmp_path / "file"
    regular_file.touch()  # Unlike a permission, this also stops root from creating the directory.
    environment = dict.fromkeys(["NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"], str(regular_file))
    assert run_agent(tmp_path, VALUES, NUMBA_CACHE_LOCATOR_CLASSES="UserWideCacheLocator", **environment)
