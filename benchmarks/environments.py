"""The environments against CartPole, and `play` on each adversary against a loop over `step`."""

import time
from functools import partial
from unittest.mock import patch

import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import make_vec_env

from agents import AdaHedge
from agents.rl import ExpertVecEnv, train
from expert_env import play
from expert_env.envs.registration import ENVIRONMENTS, OPPONENT_ID
from timing import Comparison, time_best, time_once

STOCHASTIC_ID = "HedgeStochastic-v0"
MAIN_IDS = ["HedgeAdversary-v0", STOCHASTIC_ID]
HORIZON = 1000
REQUIRED_KEYWORDS = {
    "HedgeReplay-v0": {"losses": np.random.default_rng(0).random((HORIZON, 2))},
    "ExpertAdvice-v0": {"adversary": lambda t, weights, rng: weights, "n_experts": 2},
}


def make_default_env(env_id):
    return gym.make(env_id, **REQUIRED_KEYWORDS.get(env_id, {}))


def time_single_step(env, n_steps=20_000):
    """Return the seconds per step, resets included."""
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(100)] * (n_steps // 100)

    def run_steps():
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return time_best(run_steps) / n_steps


def time_vector_step(env, n_steps=1001, is_staggered=False):
    """Return the seconds per step. If `is_staggered`, each sub-environment is in a different round."""
    env.action_space.seed(0)
    if isinstance(env, gym.vector.VectorEnv):
        actions = env.action_space.sample()
    else:
        actions = np.array([env.action_space.sample() for _ in range(env.num_envs)])
    env.reset()
    if is_staggered:
        for env_index in range(env.num_envs):
            env.step(actions)
            env.reset(options={"reset_mask": np.arange(env.num_envs) == env_index})

    def run_steps():
        for _ in range(n_steps):
            env.step(actions)

    return time_best(run_steps) / n_steps


def compare_single_envs():
    baseline = "CartPole", time_single_step(gym.make("CartPole-v1"))
    for env_id in [*ENVIRONMENTS, OPPONENT_ID]:
        yield Comparison(f"step, {env_id}", time_single_step(make_default_env(env_id)), *baseline)
    for n_experts, n_steps in [(100, 2000), (1998, 2000), (100_000, 100)]:
        seconds = time_single_step(gym.make(STOCHASTIC_ID, n_experts=n_experts), n_steps)
        yield Comparison(f"step, {STOCHASTIC_ID}, K={n_experts}", seconds, *baseline)


def compare_vector_envs(n_envs):
    baseline = "CartPole", time_vector_step(gym.make_vec("CartPole-v1", n_envs))
    prefix = f"make_vec, {n_envs} sub-environments"
    for env_id in [*MAIN_IDS, "HedgeMixture-v0", OPPONENT_ID]:
        yield Comparison(f"{prefix}, {env_id}", time_vector_step(gym.make_vec(env_id, n_envs)), *baseline)
    if n_envs <= 256:
        seconds = time_vector_step(gym.make_vec(STOCHASTIC_ID, n_envs), is_staggered=True)
        yield Comparison(f"{prefix} in different rounds, {STOCHASTIC_ID}", seconds, *baseline)
    if n_envs == 256:
        for n_experts in (100, 1998):
            seconds = time_vector_step(gym.make_vec(STOCHASTIC_ID, n_envs, n_experts=n_experts), 100)
            yield Comparison(f"{prefix}, {STOCHASTIC_ID}, K={n_experts}", seconds, *baseline)


def compare_sb3_envs():
    baseline = "CartPole's DummyVecEnv", time_vector_step(make_vec_env("CartPole-v1", 64), 200)
    for env_id in MAIN_IDS:
        seconds = time_vector_step(ExpertVecEnv(env_id, 64))
        yield Comparison(f"VecEnv, 64 sub-environments, {env_id}", seconds, *baseline)


def profile_training():
    """Compare the default training's time in the environment with its total time."""
    step_wait = ExpertVecEnv.step_wait
    env_seconds = 0.0

    def time_step_wait(self):
        nonlocal env_seconds
        start_time = time.perf_counter()
        result = step_wait(self)
        env_seconds += time.perf_counter() - start_time
        return result

    with patch.object(ExpertVecEnv, "step_wait", time_step_wait):
        total_seconds = time_once(train)
    return Comparison("the environment during train()", env_seconds, "all of train()", total_seconds)


def run_step_loop(agent, env):
    env.reset(seed=0)
    agent.reset(env.unwrapped.setting)
    for _ in range(HORIZON):
        agent.update(env.step(agent.act())[4]["loss"])


def compare_play(env_id):
    env = make_default_env(env_id)
    seconds = time_best(partial(play, AdaHedge(), env)) / HORIZON
    loop_seconds = time_best(partial(run_step_loop, AdaHedge(), env)) / HORIZON
    return Comparison(f"play, adahedge, {env_id}", seconds, "a loop over step", loop_seconds)


def run_comparisons():
    yield from compare_single_envs()
    for n_envs in (16, 256, 4096):
        yield from compare_vector_envs(n_envs)
    yield from compare_sb3_envs()
    yield profile_training()
    yield from map(compare_play, ENVIRONMENTS)
