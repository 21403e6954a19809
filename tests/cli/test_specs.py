from pathlib import Path

import pytest

from expert_env.cli.specs import parse_parameters

CUSTOM_AGENTS = """
from agents import Hedge

class Required(Hedge):
    def __init__(self, rate):
        super().__init__(rate)

class Forwarding(Hedge):
    def __init__(self, **keywords):
        super().__init__(**keywords)

class Buggy(Hedge):
    def __init__(self, rate=1):
        super().__init__(rate=rate)

class NotAnAgent:
    pass
"""


def test_parameters_are_split_at_commas_outside_brackets():
    assert parse_parameters("eta=0.5, 1,prior=[1,2],[3,4],plus=true,target=random") == {
        "eta": [0.5, 1],
        "prior": [[1, 2], [3, 4]],
        "plus": [True],
        "target": ["random"],
    }


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("Required", "missing 1 required positional argument: 'rate'"),
        ("Required:rat=1", "did you mean 'rate'"),
        ("Forwarding:etta=1", "Did you mean 'eta'"),
        ("NotAnAgent", "it has no reset() method"),
    ],
)
def test_invalid_spec_of_custom_agent_prints_one_line(run_command, spec, message):
    Path("custom.py").write_text(CUSTOM_AGENTS)
    assert message in run_command(f"worst-case --agent custom.py:{spec}", expected_status=1)


@pytest.mark.parametrize("spec", ["Buggy", "Buggy:rate=2"])
def test_type_error_in_custom_constructor_keeps_its_traceback(run_command, spec):
    Path("custom.py").write_text(CUSTOM_AGENTS)
    with pytest.raises(TypeError, match="unexpected keyword argument 'rate'") as error_info:
        run_command(f"worst-case --agent custom.py:{spec}")
    assert error_info.traceback[-1].path.name == "custom.py"
