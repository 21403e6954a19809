from expert_env import agent_names
from helpers import ENV_IDS


def test_every_environment_suite_and_agent_is_listed(run_command):
    output = run_command("list")
    assert [
        name for name in [*ENV_IDS, *agent_names(), "standard-v1", "papers-v1"] if name not in output
    ] == []
