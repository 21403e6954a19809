"""The built-in agents implement the protocol, validate their inputs, and declare what they depend on."""

import inspect
import itertools
import math
import pickle

import numpy as np
import pytest

import agents
from expert_env import Setting, UnsupportedSetting, agent_names, check_agent, make_agent
from helpers import compute_weights_after, make_thesis_losses

# The non-default values to test for each constructor parameter of a built-in agent.
PARAMETER_VALUES = {
    "alpha": [0.1],
    "eta": [0.7],
    "n_switches": [0],
    "network": [],
    "phi": [3.0],
    "plus": [True],
    "prior": [[1, 3]],
    "slack": [0.0],
}


def list_configurations():
    """Return (name, parameters) for every agent and every combination of default and non-default values."""
    configurations = [("hedge", {"eta": math.inf}), ("fixedshare", {"eta": 0.7, "alpha": 0})]
    for name in agent_names():
        signature = inspect.signature(type(make_agent(name))).parameters
        choices = [[parameter.default, *PARAMETER_VALUES[key]] for key, parameter in signature.items()]
        for values in itertools.product(*choices):
            configurations.append((name, dict(zip(signature, values, strict=True))))
    return configurations


def record_weights(agent, setting, losses):
    agent.reset(setting)
    weights = []
    for loss in losses:
        weights.append(agent.act())
        agent.update(loss)
    return np.array(weights)


def test_entry_points_match_package_exports():
    class_names = sorted(type(make_agent(name)).__name__ for name in agent_names())
    assert class_names == sorted(agents.__all__), "add the agent to pyproject.toml and reinstall the package"


@pytest.mark.parametrize("name", agent_names())
def test_agent_conforms_and_resumes_after_pickling(name):
    agent = make_agent(name)
    check_agent(agent)
    expected = compute_weights_after(agent, [[0.2, 0.9], [0.4, 0.1]])
    unpickled = pickle.loads(pickle.dumps(agent))
    for invalid_loss in ([0.1, np.nan], [np.inf, 0], [0.1], [[0.1, 0.2]], ["a", "b"], None):
        with pytest.raises(ValueError, match="loss"):
            agent.update(invalid_loss)
    np.testing.assert_array_equal(agent.act(), expected)

    strided_loss = np.array([0.0, 9, 1.0])[::2]
    agent.update(strided_loss)
    unpickled.update(strided_loss)
    np.testing.assert_array_equal(agent.act(), unpickled.act())


@pytest.mark.parametrize(("name", "parameters"), list_configurations(), ids=str)
def test_needs_flags_match_dependence_on_setting(name, parameters):
    agent = make_agent(name, **parameters)
    losses = make_thesis_losses(
        1, 100
    )  # The leader alternates, so SMART switches and the budgets are exhausted.
    weights = record_weights(agent, Setting(2, 100, (0, 1), seed=0), losses)

    wider_range_weights = record_weights(agent, Setting(2, 100, (-20, 30), seed=0), losses)
    assert agent.needs_loss_range is not np.array_equal(weights, wider_range_weights)
    if not agent.needs_loss_range:
        np.testing.assert_array_equal(record_weights(agent, Setting(2, 100, None, seed=0), losses), weights)
    if not agent.needs_horizon:
        np.testing.assert_array_equal(record_weights(agent, Setting(2, None, seed=0), losses), weights)


@pytest.mark.parametrize(
    "parent", [agents.Hedge, agents.FollowThePerturbedLeader, agents.OptimisticHedge, agents.FixedShare]
)
def test_explicit_eta_does_not_override_subclass_needs_loss_range(parent):
    class RangeDependent(parent):
        needs_loss_range = True

    with pytest.raises(UnsupportedSetting, match="loss_range"):
        RangeDependent(eta=1).reset(Setting(2, 10, loss_range=None))


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("hedge", {"eta": -1}, "eta must be a number >= 0, got -1"),
        ("hedge", {"eta": math.nan}, "eta must be"),
        ("hedge", {"eta": None}, "eta must be"),
        ("ftpl", {"eta": math.inf}, "eta must be a finite number"),
        ("flipflop", {"phi": 1}, "phi must be greater than 1"),
        ("fixedshare", {"alpha": 2}, "alpha must be a number from 0 to 1"),
        ("regretmatching", {"plus": "no"}, "plus must be"),
        ("adahedge", {"prior": [0.5, 0]}, "expert 1 has 0"),
        ("adahedge", {"prior": [np.nan, 1]}, "expert 0 has nan"),
        ("adahedge", {"prior": []}, "one positive number"),
    ],
)
def test_invalid_parameter_raises(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        make_agent(name, **parameters)


@pytest.mark.parametrize(
    ("agent", "setting", "message"),
    [
        (agents.SafeHedge(), Setting(2), "SafeHedge .* horizon"),
        (agents.Squint(), Setting(2, loss_range=None), "Squint .* loss_range"),
        (agents.Cover(), Setting(3, 10), "Cover supports only 2 experts, not 3"),
        (agents.AnytimeOptimal(), Setting(1), "AnytimeOptimal supports only 2 experts, not 1"),
        (agents.Hedge(prior=[1, 1]), Setting(3), "prior has 2 entries"),
    ],
)
def test_unsupported_setting_raises_and_preserves_state(agent, setting, message):
    expected = compute_weights_after(agent, [[0, 1]])
    with pytest.raises(UnsupportedSetting, match=message):
        agent.reset(setting)
    np.testing.assert_array_equal(agent.act(), expected)


def test_loss_outside_required_range_raises():
    with pytest.raises(ValueError, match=r"expert 1 .*2\.0.* outside .*loss_range"):
        compute_weights_after(agents.MLProd(), [[0, 2]])


def test_act_before_reset_raises():
    with pytest.raises(RuntimeError, match="reset"):
        agents.AdaHedge().act()
