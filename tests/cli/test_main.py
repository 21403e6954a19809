import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE_PATH = (Path(__file__).parents[2] / "examples/custom_agent.py").as_posix()


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("benchmark --agent adahege", "did you mean 'adahedge'"),
        ("benchmark --agent hedge:etaa=1", "did you mean 'eta'"),
        ("benchmark --agent ppo:frameskip=1", "'frameskip'"),
        ("benchmark --agent ftl --env HedgeStochastic-v0:n_expert=2", "did you mean 'n_experts'"),
        ("benchmark --agent hedge:eta=-1", "eta must be"),
        ("benchmark --agent hedge:0.5", "key=value"),
        ("benchmark --agent missing.py:Agent", "missing.py does not exist"),
        (f"benchmark --agent {EXAMPLE_PATH}:DiscountedHedg", "did you mean 'DiscountedHedge'"),
        (f"benchmark --agent {EXAMPLE_PATH}", "name the agent's class"),
        ("benchmark --agent missing.zip", "missing.zip does not exist"),
        ("benchmark --agent ftl --suite paper", "did you mean 'papers'"),
        ("benchmark --agent ftl --baseline hedge", "unknown baseline"),
        ("benchmark --env HedgeBinery-v0", "did you mean 'HedgeBinary-v0'"),
        ("benchmark --env CartPole-v1", "unknown environment"),
        ("benchmark --losses missing.csv", "missing.csv"),
        ("benchmark --agent ftl --resume --out nowhere", "nothing to resume"),
        ("worst-case --agent cover --experts 3", "2 experts, not 3"),
        ("worst-case --agent hedge:eta=1,2", "takes one"),
        ("benchmark --agent ppo:gama=1", "did you mean 'gamma'"),
        ("benchmark --agent ppo:n_expert=3", "did you mean 'n_experts'"),
        ("benchmark --agent ppo:env=HedgeMarkov-v0,sty=0.5", "did you mean 'stay'"),
        ("benchmark --agent ftl --env HedgeOpponent-v0", "the policy chooses the losses"),
        ("combine table.csv --agent hedge:etta=1", "did you mean 'eta'"),
        ("worst-case --agent ppo", "train a model first"),
        ("train --env HedgeStochastic-v0:n_expert=3", "did you mean 'n_experts'"),
        ("train --env HedgeAdversary-v0 --experts 3", "unknown HedgeAdversary-v0 keyword 'n_experts'"),
        ("train --hyperparameters gama=1", "did you mean 'gamma'"),
        ("train --algo dqm", "unknown algorithm"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(run_command, command_line, message):
    output = run_command(command_line, expected_status=1)
    assert message in output
    assert "\n" not in output
    assert not list(Path().iterdir())


def test_help_imports_no_heavy_library():
    script = """
import sys
from expert_env.cli import app
for command in ("", "benchmark", "combine", "list", "reproduce", "train", "worst-case"):
    app([*command.split(), "--help"], standalone_mode=False)
print({"matplotlib", "numba", "pandas", "scipy", "torch"} & sys.modules.keys())
"""
    output = subprocess.check_output([sys.executable, "-X", "utf8", "-c", script], encoding="utf-8")
    assert output.splitlines()[-1] == "set()"


def test_train_without_the_rl_extra_prints_one_line():
    script = "import sys; sys.modules['stable_baselines3'] = None; from expert_env.cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "train"], capture_output=True, text=True)
    [message] = result.stderr.splitlines()
    assert message.startswith("error: stable-baselines3 is not installed")
    assert result.returncode == 1
