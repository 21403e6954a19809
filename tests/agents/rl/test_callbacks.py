"""Validation, checkpoints and logs during `train`."""

import pytest
from stable_baselines3 import PPO
from stable_baselines3.common import env_util
from stable_baselines3.common.callbacks import CallbackList, EvalCallback
from stable_baselines3.common.vec_env import VecNormalize
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

from agents.rl import TrainingInterrupted, train
from agents.rl.callbacks import ValidationCallback
from expert_env.cli import app
from rl_helpers import ENV_ID, HORIZON, FromStepCallback, assert_is_best_checkpoint, make_env, make_vec_env


def raise_interrupt(model):
    raise KeyboardInterrupt


def test_best_checkpoint_is_returned_instead_of_the_last():
    def zero_parameters(model):
        for parameter in model.policy.action_net.parameters():
            parameter.data.zero_()

    model = train("a2c", make_env(), steps=25_600, callback=[FromStepCallback(20_000, zero_parameters)])
    curve = model.learning_curve
    assert curve["regret"][curve["kept"]] < 0.8 * curve["regret"][-1]
    assert_is_best_checkpoint(model)


def test_interrupt_returns_the_best_checkpoint():
    with pytest.raises(TrainingInterrupted) as interruption:
        train("a2c", make_env(), steps=25_600, callback=FromStepCallback(15_000, raise_interrupt))
    assert_is_best_checkpoint(interruption.value.model)


def test_interrupted_command_saves_the_best_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(
        ValidationCallback, "_on_step", lambda self: self.num_timesteps < 9000 or raise_interrupt(None)
    )
    options = ["--env", f"{ENV_ID}:horizon=20", "--experts", "3", "--experts", "5", "--worst-case", "0.1"]
    options += ["--steps", "20000", "--hyperparameters", "n_steps=20", "--out", str(tmp_path / "m.zip")]
    result = CliRunner().invoke(app, ["train", *options])
    assert result.exit_code == 130
    assert "Interrupted. Kept the best checkpoint" in result.output
    model = PPO.load(tmp_path / "m.zip")
    assert (model.n_steps, model.action_space.shape, model.learning_curve["steps"][-1]) == (20, (3,), 8000)


def test_logs_have_the_true_return_and_regret(tmp_path):
    """Every loss is 1, so an episode's return is −T and its regret is 0."""
    hyperparameters = {"n_steps": 25, "tensorboard_log": str(tmp_path)}
    env = make_env(n_experts=2, means=[1, 1])
    model = train("ppo", env, steps=400, n_envs=4, gamma=0.5, hyperparameters=hyperparameters)
    assert (model.gamma, model.n_steps, model.num_timesteps) == (0.5, 25, 400)
    events = EventAccumulator(str(tmp_path / "PPO_1")).Reload()
    expected = {"rollout/ep_rew_mean": -HORIZON, "rollout/ep_regret_mean": 0, "validation/regret": 0}
    assert {tag: events.Scalars(tag)[-1].value for tag in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.filterwarnings("ignore:Evaluation environment is not wrapped")
@pytest.mark.parametrize(
    "make_inner_env",
    [lambda: env_util.make_vec_env(ENV_ID, 2, env_kwargs={"horizon": HORIZON}), lambda: make_vec_env(2)],
)
def test_eval_callback_receives_the_statistics(make_inner_env):
    eval_env = VecNormalize(make_inner_env(), training=False)
    callback = EvalCallback(eval_env, eval_freq=20, n_eval_episodes=2, verbose=0)
    train("ppo", VecNormalize(make_inner_env()), steps=40, n_steps=20, callback=CallbackList([callback]))
    assert eval_env.obs_rms.count == pytest.approx(42, abs=0.01)
    assert -HORIZON <= callback.last_mean_reward < 0
