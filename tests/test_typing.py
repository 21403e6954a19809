"""What a user's type checker sees of the lazily imported names."""

import subprocess
import sys
from pathlib import Path

import expert_env

PACKAGE = Path(expert_env.__file__).parent


def test_type_checkers_see_real_types(tmp_path):
    script = """
from typing import assert_type
import expert_env
from agents import AdaHedge
from agents import UnknownAgent  # type: ignore[attr-defined]
from expert_env import UnknownName  # type: ignore[attr-defined]
assert_type(AdaHedge().learning_rate, float)
assert_type(expert_env.play(AdaHedge(), "HedgeAdversary-v0").final_regret, float)
"""
    script += "".join(f"expert_env.{name}\n" for name in expert_env.__all__)
    (tmp_path / "user.py").write_text(script)
    result = subprocess.run(
        [sys.executable, "-m", "mypy", tmp_path / "user.py"],
        cwd=PACKAGE.parent,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
