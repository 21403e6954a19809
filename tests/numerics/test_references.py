"""Compiled code may use lazy imports and aliases, and imports only what it references."""

import importlib
import sys

import pytest

from expert_env.numerics.jit import snapshot_function

PACKAGE_FILES = {
    "__init__.py": "",
    "constants.py": "FACTOR = 3.0",
    "helpers.py": """
lazy import missing_module
lazy from user_package.constants import FACTOR
def scale(x):
    return FACTOR * x
""",
}


@pytest.fixture(autouse=True)
def install_user_package(tmp_path, monkeypatch):
    (tmp_path / "user_package").mkdir()
    for name, source in PACKAGE_FILES.items():
        (tmp_path / "user_package" / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in list(sys.modules):
        if name.startswith("user_package"):
            del sys.modules[name]


def import_function(directory, header, expression):
    """Return a function of `x` that returns `expression`, from a new module that starts with `header`."""
    source = f"{header}\ndef compute(x):\n    return {expression}\n"
    (directory / "user_package" / "main.py").write_text(source)
    return importlib.import_module("user_package.main").compute


@pytest.mark.parametrize(
    ("header", "expression"),
    [
        ("lazy import numpy as np", "np.sqrt(9.0) * x"),
        ("lazy from math import sqrt", "sqrt(9.0) * x"),
        ("lazy import user_package.constants", "user_package.constants.FACTOR * x"),
        ("lazy import user_package.helpers as helpers", "helpers.FACTOR * x"),
        ("lazy from user_package.helpers import scale", "scale(x)"),
        ("lazy from user_package.helpers import scale", "(lambda y: scale(y))(x)"),
    ],
)
def test_lazy_imports_are_resolved(tmp_path, header, expression):
    function = import_function(tmp_path, header, expression)
    snapshot = snapshot_function(function)
    assert snapshot(2.0) == 6.0
    assert function(2.0) == 6.0  # The interpreter now replaces the lazy objects, which is not a change.
    assert snapshot_function(function) is snapshot


def test_module_may_have_a_local_alias():
    from user_package import helpers

    def compute(x):
        alias = helpers
        return alias.scale(x)

    assert snapshot_function(compute)(2.0) == 6.0


def test_attribute_with_the_name_of_a_lazy_global_does_not_import_it(tmp_path):
    function = import_function(tmp_path, "lazy import missing_module as real", "x.real")
    assert snapshot_function(function)(2.0) == 2.0


def test_failing_lazy_import_raises_its_own_error(tmp_path):
    function = import_function(tmp_path, "lazy import missing_module", "missing_module.scale(x)")
    with pytest.raises(ModuleNotFoundError, match="missing_module"):
        snapshot_function(function)
