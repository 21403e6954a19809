"""The examples and the docs' code run, and what the docs list is complete."""

import doctest
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from expert_env import agent_names, make_agent
from helpers import ENV_IDS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DOCTEST_MODULES = sorted(
    {type(make_agent(name)).__module__ for name in agent_names()}
    | {
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for path in (ROOT / "expert_env").rglob("*.py")
        if ">>> " in path.read_text("utf-8")
    }
)
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
TWO_SCENARIOS = 'dict(list(expert_env.suite("standard").items())[:2])'
# Patterns and replacements that shorten training and benchmarks. Other tests check that models learn.
SHORTCUTS = {
    r'train\("ppo"\)': 'train("ppo", steps=3200, horizon=20)',
    r"steps=20_000": "steps=3200, horizon=20",
    r"learn\(\d+_000\)": "learn(10_000)",
    r'"standard", seeds=\d+': f"{TWO_SCENARIOS}, seeds=2, worst_case_seconds=0.2",
}


def run_script(code, directory):
    for pattern, replacement in SHORTCUTS.items():
        code = re.sub(pattern, replacement, code)
    (directory / "script.py").write_text(code, "utf-8")
    environment = os.environ | {"LOKY_MAX_CPU_COUNT": "1"}  # Starting workers takes longer than the script.
    result = subprocess.run(
        [sys.executable, "script.py"], cwd=directory, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.name)
def test_examples(example, tmp_path):
    output = run_script(example.read_text("utf-8"), tmp_path)
    assert re.search(r"\d\.\d", output)
    assert "nan" not in output.lower().split()


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda path: path.name
)
def test_code_in_docs(page, tmp_path):
    code = "\n".join(BLOCK.findall(page.read_text("utf-8")))
    output = run_script(code, tmp_path)
    for expected in re.findall(r"^print\(.*\)  # (-?[\d.]+?)(?:…|$)", code, re.MULTILINE):
        assert expected in output


@pytest.mark.parametrize("module", DOCTEST_MODULES)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted > failed == 0


def is_valid_link(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (anchor and target.is_file()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda path: path.name)
def test_links_are_valid(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)", page.read_text("utf-8"))
    assert [link for link in links if not is_valid_link(page, link)] == []


def test_docs_list_every_environment():
    text = (ROOT / "docs/environments.md").read_text("utf-8")
    assert [env_id for env_id in ENV_IDS if f"`{env_id}`" not in text] == []
