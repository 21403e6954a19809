"""Named, versioned sets of scenarios, which suites.toml defines."""

import tomllib
from pathlib import Path

from expert_env.envs.scenarios import Scenario
from expert_env.validation import make_unknown_name_error

# A benchmark on one of these searches for worst cases by default.
SEARCHED_SUITES = ("standard-v2",)


def load_suites() -> dict[str, dict[str, Scenario]]:
    suites = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {
        suite_name: {name: Scenario(**fields) for name, fields in scenarios.items()}
        for suite_name, scenarios in suites.items()
    }


def load_scenarios() -> dict[str, Scenario]:
    """Return the scenarios of all suites. A name has the same meaning in every version of a suite."""
    return {name: scenario for scenarios in load_suites().values() for name, scenario in scenarios.items()}


def resolve_suite_name(name: str) -> str:
    """Return `name` with its version, which is the latest if `name` has none."""
    versioned_names = {}
    for versioned_name in load_suites():
        versioned_names[versioned_name.rpartition("-v")[0]] = versioned_name
        versioned_names[versioned_name] = versioned_name
    if name not in versioned_names:
        raise make_unknown_name_error("suite", name, versioned_names)
    return versioned_names[name]


def suite(name: str) -> dict[str, Scenario]:
    """Return the scenarios of the suite `name`, such as "standard" or "papers-v1"."""
    return load_suites()[resolve_suite_name(name)]
