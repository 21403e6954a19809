"""HedgeOpponent-v0, compared with `play` on the same losses."""

import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import expert_env
from helpers import PlainHedge, collect_steps, make_thesis_losses

ENV_ID = "HedgeOpponent-v0"


class RandomChoiceAgent:
    def reset(self, setting):
        self.rng = np.random.default_rng(setting.seed)
        self.update(None)

    def act(self):
        return np.eye(2)[self.choice]

    def update(self, loss):
        self.choice = self.rng.integers(2)


@pytest.mark.parametrize("keywords", [{}, {"actions": "discrete"}, {"learner": RandomChoiceAgent()}])
def test_both_checkers_are_silent(keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(ENV_ID, **keywords).unwrapped)
        sb3_check_env(gym.make(ENV_ID, **keywords))


def test_thesis_sequence_gives_published_adahedge_regret():
    env = gym.make(ENV_ID)
    env.reset(seed=0)
    steps = [env.step(2 * loss - 1) for loss in make_thesis_losses(1)]
    assert sum(step[1] for step in steps) == pytest.approx(13.170342041)
    assert [step[2] for step in steps] == [False] * 999 + [True]
    with pytest.raises(gym.error.ResetNeeded):
        env.step([0, 0])


@pytest.mark.parametrize("learner", ["adahedge", "cover", "ftpl", PlainHedge(), RandomChoiceAgent()])
def test_learner_matches_play(learner):
    env = gym.make(ENV_ID, learner=learner, horizon=30)
    observations, rewards, _, _, infos = zip(*collect_steps(env, seed=4), strict=True)
    agent = expert_env.make_agent(learner) if isinstance(learner, str) else learner
    run = expert_env.play(agent, [info["loss"] for info in infos], seed=4, keep_weights=True)
    np.testing.assert_allclose(np.cumsum(rewards), run.regret, atol=1e-12)
    np.testing.assert_allclose([info["weights"] for info in infos], run.weights, atol=1e-12)
    assert all(observation in env.observation_space for observation in observations)
    is_visible = np.allclose(np.array(observations)[:-1, -2:], run.weights[1:], atol=1e-12)
    assert is_visible != (learner == "ftpl" or isinstance(learner, RandomChoiceAgent))


@pytest.mark.parametrize(
    ("actions", "action", "losses"),
    [("continuous", [-1, 0.5, 7], [0, 0.75, 1]), ("discrete", 1, [0, 1, 0])],
)
def test_actions_become_losses(actions, action, losses):
    env = gym.make(ENV_ID, n_experts=3, actions=actions)
    env.reset()
    assert env.step(action)[4]["loss"].tolist() == losses


def test_pickled_game_continues_in_another_process():
    env = gym.make(ENV_ID)
    env.reset(seed=0), env.step([1, -1])
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).step([-1, 1])[0].tolist())"
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(env))
    assert output.decode().strip() == str(env.step([-1, 1])[0].tolist())


def test_invalid_learner_or_use_raises():
    class ZeroWeights(PlainHedge):
        def act(self):
            return np.zeros(2)

    with pytest.raises(ValueError, match="did you mean 'adahedge'"):
        gym.make(ENV_ID, learner="adahege")
    with pytest.raises(expert_env.UnsupportedSetting):
        gym.make(ENV_ID, learner="cover", n_experts=5)
    with pytest.raises(ValueError, match="ZeroWeights gave invalid weights in round 0"):
        gym.make(ENV_ID, learner=ZeroWeights()).reset()
    with pytest.raises(ValueError, match="the policy chooses the losses"):
        expert_env.play(PlainHedge(), ENV_ID)


class HeldGeneratorAgent(RandomChoiceAgent):
    def __init__(self, rng):
        self.rng = rng

    def reset(self, setting):
        self.update(None)

    def update(self, loss):
        self.choice = int(self.rng.random() < 0.5)


@pytest.mark.parametrize("rng", [np.random.default_rng(0), np.random])
def test_stochastic_learner_follows_seed_and_hides_its_draw(rng):
    env = gym.make(ENV_ID, learner=HeldGeneratorAgent(rng), horizon=200)
    first, repeated, other = (collect_steps(env, seed) for seed in (1, 1, 2))
    np.testing.assert_equal(first, repeated)
    visible = np.array([step[0][-2] for step in first[:-1]])
    played, other_played = (
        np.array([step[4]["weights"][0] for step in steps[1:]]) for steps in (first, other)
    )
    assert (visible == played).mean() == pytest.approx(0.5, abs=0.15)
    assert (other_played == played).mean() == pytest.approx(0.5, abs=0.15)


def test_learner_with_class_level_state_raises():
    class SharedTotal(PlainHedge):
        total = np.zeros(2)

        def reset(self, setting):
            pass

    env = gym.make(ENV_ID, learner=SharedTotal())
    env.reset()
    with pytest.raises(RuntimeError, match=r"SharedTotal.total changed"):
        env.step([1, -1])
