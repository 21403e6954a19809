"""`PolicyAgent` in `play` and `benchmark`: batches, wrappers, randomness and state."""

import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from agents.rl import PolicyAgent
from expert_env import Setting, UnsupportedSetting, benchmark, check_agent, play
from expert_env.core.agent_batch import is_stochastic_agent
from rl_helpers import (
    HORIZON,
    LSTM,
    assert_plays_weights,
    compute_reference_weights,
    make_env,
    make_vec_env,
    train_stock_model,
)

LOSSES = np.random.default_rng(0).random((3, HORIZON, 3))


@pytest.fixture(scope="module")
def models():
    return {
        "plain": train_stock_model(make_vec_env()),
        "normalized": train_stock_model(VecNormalize(make_vec_env())),
        "stacked": train_stock_model(VecFrameStack(make_vec_env(), 3)),
        "recurrent": train_stock_model(make_vec_env(), RecurrentPPO, "MlpLstmPolicy", LSTM),
    }


def benchmark_regrets(agent, env, seeds, n_jobs=1):
    table = benchmark({"agent": agent}, {"env": env}, seeds=seeds, n_jobs=n_jobs).table
    assert set(table["status"]) == {"ok"}, table["note"][0]
    return table["final_regret"].tolist()


def play_regrets(agent, env, n_seeds):
    return [play(agent, env, seed=seed).final_regret for seed in range(n_seeds)]


def select_leaders(observations):
    return observations[..., 3:6] == 0


def test_load_appends_the_zip_suffix(models, save_model):
    agent = PolicyAgent.load(save_model(models["plain"]).with_suffix(""))
    assert_plays_weights(agent, compute_reference_weights(models["plain"], make_vec_env()))


def test_invalid_model_is_rejected(tmp_path):
    (tmp_path / "model.zip").write_text("not a model")
    with pytest.raises(ValueError, match="zip"):
        PolicyAgent.load(tmp_path / "model.zip")
    with pytest.raises(TypeError, match=r"PolicyAgent\.load"):
        PolicyAgent("model.zip")


@pytest.mark.parametrize(
    ("action", "message"), [(3, "from 0 to 2"), (0.5, "shape"), ([1, 0], "shape"), ([1, 0, np.nan], "finite")]
)
def test_invalid_action_is_rejected(action, message):
    with pytest.raises(ValueError, match=message):
        play(PolicyAgent(lambda observation: action), make_env())


def test_unsupported_setting_is_reported(models):
    agent = PolicyAgent(models["plain"])
    [row] = benchmark({"ppo": agent}, {"two": np.eye(2)}, seeds=1).table.itertuples()
    assert (row.status, row.note) == ("unsupported", "the model plays 3 experts, not 2")
    with pytest.raises(UnsupportedSetting, match="horizon"):
        agent.reset(Setting(3))


def test_losses_are_rescaled_to_the_training_range(models):
    agent = PolicyAgent(models["plain"])
    scaled = play(agent, 1000 + 8 * LOSSES[0], loss_range=(1000, 1008))
    assert scaled.final_regret == pytest.approx(8 * play(agent, LOSSES[0], loss_range=(0, 1)).final_regret)


@pytest.mark.parametrize("name", ["recurrent", "stacked"])
@pytest.mark.parametrize("acts_before_select", [True, False])
def test_selected_games_continue_like_the_originals(name, acts_before_select, models):
    agent = PolicyAgent(models[name])
    expected = np.array(
        [play(agent, losses, loss_range=(0, 1), keep_weights=True).weights for losses in LOSSES]
    )
    batch = agent.make_batch(Setting(3, HORIZON), 3)
    for t in range(5):
        batch.update(LOSSES[:, t])
    if acts_before_select:
        batch.act()
    indices = [2, 0, 2, 1]
    selected = batch.select(indices)
    selected.update(LOSSES[indices, 5])
    np.testing.assert_allclose(selected.act(), expected[indices, 6], atol=1e-5)
    np.testing.assert_allclose(batch.act(), expected[:, 5], atol=1e-5)


def test_recurrent_model_is_scored_in_workers(models):
    agent = PolicyAgent(models["recurrent"])
    check_agent(agent)
    assert benchmark_regrets(agent, make_env(), 3, n_jobs=2) == pytest.approx(
        play_regrets(agent, make_env(), 3), abs=1e-3
    )


def test_batched_function_receives_all_games_at_once():
    def select_first_expert_in_full_batch(observations):
        return np.full(len(observations), 0 if len(observations) == 20 else 1)

    agent = PolicyAgent(select_first_expert_in_full_batch, batched=True)
    env = gym.make("HedgeStochastic-v0", means=[0, 1], horizon=HORIZON)
    assert benchmark_regrets(agent, env, 20) == [0] * 20


class FixedWeightsAgent(PolicyAgent):
    def act(self):
        return np.array([0.5, 0.5, 0])


def test_overridden_act_is_used(models):
    assert benchmark_regrets(FixedWeightsAgent(models["plain"]), np.tile([0, 1, 1], (100, 1)), 1) == [50]


def test_benchmark_resumes_only_with_the_same_parameters(save_model, tmp_path):
    def run_benchmark(**arguments):
        agents = {"ppo": PolicyAgent.load(save_model(model))}
        return benchmark(agents, {"env": make_env()}, seeds=2, n_jobs=1, folder=tmp_path / "out", **arguments)

    model = train_stock_model(make_vec_env())
    first = run_benchmark()
    assert run_benchmark(resume=True).table.equals(first.table)
    model.policy.action_net.bias.data += 1
    with pytest.raises(ValueError, match="ppo"):
        run_benchmark(resume=True)


def negate_observations(env):
    return wrappers.TransformObservation(env, np.negative, None)


@pytest.mark.parametrize("batched", [False, True])
def test_function_receives_the_wrappers_observation(batched):
    """All gaps appear as 0, so the weights are uniform and the regret is half the horizon."""
    env = gym.make("HedgeStochastic-v0", means=[0, 1], horizon=HORIZON)
    env = wrappers.TransformObservation(env, np.zeros_like, None)
    agent = PolicyAgent(lambda observations: observations[..., 2:4] == 0, batched=batched)
    assert play_regrets(agent, env, 2) == benchmark_regrets(agent, env, 2) == [HORIZON / 2] * 2


def test_function_receives_an_observation_of_another_shape():
    """Following the leader of the previous frame takes a second round to find the expert with no loss."""
    env = wrappers.FrameStackObservation(gym.make("HedgeStochastic-v0", means=[0, 1], horizon=HORIZON), 2)
    assert play(PolicyAgent(lambda frames: frames[0, 2:4] == 0), env).final_regret == 1


@pytest.mark.parametrize("name", ["plain", "recurrent"])
def test_model_receives_the_wrappers_observation(name, models):
    expected = compute_reference_weights(models[name], DummyVecEnv([lambda: negate_observations(make_env())]))
    assert not np.allclose(expected, compute_reference_weights(models[name], make_vec_env()), atol=0.01)
    assert_plays_weights(PolicyAgent(models[name]), expected, negate_observations(make_env()))


@pytest.mark.parametrize(
    ("name", "env", "message"),
    [
        (
            "plain",
            wrappers.FrameStackObservation(make_env(), 3),
            r"shape \(3, 11\), but the model takes shape \(11,\)",
        ),
        ("normalized", wrappers.NormalizeObservation(make_env()), "normalize= statistics.*twice"),
        ("stacked", wrappers.FrameStackObservation(make_env(), 3), "stack of 3 frames.*twice"),
        (
            "plain",
            negate_observations(gym.make("HedgeReplay-v0", losses=8 * LOSSES[0])),
            "rescaling of the losses.*twice",
        ),
    ],
)
def test_incompatible_observation_wrapper_is_an_error(name, env, message, models):
    agent = PolicyAgent(models[name])
    with pytest.raises(ValueError, match=message):
        play(agent, env)
    with pytest.warns(RuntimeWarning, match=message):
        benchmark({"agent": agent}, {"env": env}, seeds=1, n_jobs=1)


def test_module_error_names_the_wrappers_shape():
    env = wrappers.FlattenObservation(wrappers.FrameStackObservation(make_env(), 2))
    with pytest.raises(RuntimeError, match=r"a wrapper changed the observations to shape \(22,\)"):
        play(PolicyAgent(torch.nn.Linear(11, 3)), env)


@pytest.mark.parametrize("name", ["plain", "normalized", "stacked", "recurrent"])
@pytest.mark.parametrize("env", [make_env(), gym.make("HedgeReplay-v0", losses=8 * LOSSES[0])])
def test_transparent_wrappers_change_no_weights(name, env, models):
    agent = PolicyAgent(models[name])
    wrapped = wrappers.RecordEpisodeStatistics(
        Monitor(wrappers.TimeLimit(env, HORIZON)), stats_key="statistics"
    )
    expected = play(agent, env, seed=0, keep_weights=True).weights
    np.testing.assert_array_equal(play(agent, wrapped, seed=0, keep_weights=True).weights, expected)


@pytest.mark.parametrize("name", ["plain", "normalized"])
def test_time_limit_plays_a_prefix_of_the_game(name, models):
    agent = PolicyAgent(models[name])
    expected = play(agent, make_env(), seed=0, keep_weights=True).weights[:7]
    np.testing.assert_array_equal(
        play(agent, make_env(max_episode_steps=7), seed=0, keep_weights=True).weights, expected
    )


@pytest.mark.parametrize("is_normalized", [False, True])
def test_transparent_wrapper_changes_no_result_of_a_sampling_function(is_normalized, models):
    def sample_by_regret(observation):
        return int(np.random.random() < 0.5 + np.sin(50 * observation[-1]) / 2)

    agent = PolicyAgent(sample_by_regret, normalize=is_normalized and models["normalized"].get_env())
    env = gym.make("HedgeGreedy-v0", n_experts=3, horizon=HORIZON)
    assert play_regrets(agent, wrappers.RecordEpisodeStatistics(env), 3) == play_regrets(agent, env, 3)


def test_only_models_are_deterministic_by_default(models):
    assert not is_stochastic_agent(PolicyAgent(models["plain"]))
    assert is_stochastic_agent(FixedWeightsAgent(models["plain"]))  # It overrides `act`.
    for agent in (PolicyAgent(select_leaders), PolicyAgent(torch.nn.Linear(11, 3))):
        assert is_stochastic_agent(agent)
        agent.is_stochastic = False
        assert not is_stochastic_agent(agent)


class SamplingModule(torch.nn.Module):
    def forward(self, observations):
        return torch.randint(2, (len(observations),))


def make_sampling_agents():
    rng = np.random.default_rng(0)
    generator = torch.Generator()
    return {
        "random": PolicyAgent(lambda observation: random.randrange(2)),
        "global numpy": PolicyAgent(lambda observation: np.random.randint(2)),
        "global numpy, batched": PolicyAgent(lambda rows: np.random.randint(2, size=len(rows)), batched=True),
        "global torch": PolicyAgent(SamplingModule()),
        "own numpy": PolicyAgent(lambda observation: rng.integers(2)),
        "own numpy, batched": PolicyAgent(lambda rows: rng.integers(2, size=len(rows)), batched=True),
        "own torch": PolicyAgent(lambda observation: torch.randint(2, (), generator=generator)),
    }


@pytest.mark.parametrize("name", make_sampling_agents())
def test_sampling_function_depends_only_on_the_seed(name):
    agent = make_sampling_agents()[name]
    losses = np.random.default_rng(0).random((HORIZON, 2))
    expected = play_regrets(agent, losses, 4)
    assert len(set(expected)) == 4
    assert play_regrets(agent, losses, 4) == expected
    assert benchmark_regrets(agent, losses, 4) == pytest.approx(expected)
    assert benchmark_regrets(agent, losses, [2, 3]) == pytest.approx(expected[2:])


@pytest.mark.parametrize("name", make_sampling_agents())
def test_adaptive_adversary_does_not_see_the_draw(name):
    """The regret is at least T / 2 = 100 if it does, and a random walk of order √T = 14 if it does not."""
    agent = make_sampling_agents()[name]
    env = gym.make("HedgeGreedy-v0", horizon=200)
    regrets = benchmark_regrets(agent, env, 2)
    assert max(regrets) < 50
    assert play(agent, env, seed=1).final_regret == pytest.approx(regrets[1])


@pytest.mark.parametrize("is_stochastic", [False, True])
@pytest.mark.parametrize("batched", [False, True])
def test_closure_state_is_isolated_between_games_and_runs(batched, is_stochastic):
    """The function selects the worse expert in its first 5 calls, so each game has a regret of 5."""
    call_count = 0

    def select_by_call_count(observations):
        nonlocal call_count
        call_count += 1
        return np.full(observations.shape[:-1], int(call_count <= 5))

    agent = PolicyAgent(select_by_call_count, batched=batched)
    agent.is_stochastic = is_stochastic
    env = gym.make("HedgeStochastic-v0", means=[0, 1], horizon=HORIZON)
    assert play_regrets(agent, env, 2) + benchmark_regrets(agent, env, 4) == [5] * 6
    assert call_count == 0
