"""A run depends on its seed alone, and leaves the caller's generators as they were."""

import argparse
import random
import subprocess
import sys

import gymnasium as gym
import numba
import numpy as np
import pytest
import torch
from scipy import stats

from expert_env import benchmark, play

LOSSES = np.tile([0.0, 1.0], (6, 1))
MODULE_GENERATOR = np.random.default_rng()
ARGUMENTS = argparse.Namespace(generator=np.random.default_rng())
FROZEN_DISTRIBUTION = stats.uniform()
ENV = gym.make("HedgeBinary-v0")


@numba.njit
def draw_in_numba():
    return np.random.random() + random.random()


class RandomWeights:
    class_generator = random.Random()

    def __init__(self, draw):
        self.draw = draw

    def reset(self, setting):
        self.update(None)

    def act(self):
        return np.array([self.weight, 1 - self.weight])

    def update(self, loss):
        self.weight = float(self.draw()) % 1


def make_torch_draw():
    generator = torch.Generator()
    return lambda: torch.rand((), generator=generator)


def make_spawning_draw():
    generator = np.random.default_rng()
    return lambda: generator.spawn(1)[0].random()


DRAWS = {
    "random": random.random,
    "random.gauss": random.gauss,
    "np.random": lambda: np.random.normal(),
    "torch": lambda: torch.rand(()),
    "held Generator": np.random.default_rng().random,
    "held RandomState": np.random.RandomState().standard_normal,
    "held RandomState of PCG64": np.random.RandomState(np.random.PCG64()).rand,
    "held Random": random.Random().random,
    "held torch.Generator": make_torch_draw(),
    "spawned": make_spawning_draw(),
    "module-level": lambda: MODULE_GENERATOR.random(),
    "class-level": lambda: RandomWeights.class_generator.random(),
    "in a namespace": lambda: ARGUMENTS.generator.random(),
    "scipy": lambda: FROZEN_DISTRIBUTION.rvs(),
    "global space": lambda: ENV.action_space.sample()[0],
    "held space": lambda space=gym.spaces.Box(0, 1): space.sample()[0],  # noqa: B008
    "numba": draw_in_numba,
    "unseeded": lambda: np.random.default_rng().random(),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_run_depends_on_seed_alone(draw):
    agent = RandomWeights(draw)
    regrets = []
    for seed in (0, 0, 1):
        draw()  # The generator's state before the run must not matter.
        regrets.append(play(agent, LOSSES, seed=seed).final_regret)
    assert regrets[0] == regrets[1] != regrets[2]


def test_worker_process_gives_the_same_results():
    from numpy.random import normal

    class Agent(RandomWeights):  # A local class is sent by value, with the generators that it refers to.
        def update(self, loss):
            self.weight = (normal() + self.draw()) % 1

    agents = {
        "random": Agent(random.gauss),
        "scipy": Agent(stats.norm().rvs),
        "held": Agent(DRAWS["held Generator"]),
    }
    local, remote = (benchmark(agents, {"game": LOSSES}, seeds=2, n_jobs=n_jobs).table for n_jobs in (1, 2))
    assert local["final_regret"].tolist() == remote["final_regret"].tolist()
    assert local["final_regret"].nunique() == 6


@pytest.mark.parametrize("losses", [LOSSES, np.zeros((6, 3))], ids=["run succeeds", "run raises"])
def test_caller_generators_are_restored(losses):
    held_generator = np.random.default_rng()

    def draw_all():
        return [random.gauss(), np.random.normal(), torch.rand(()).item(), held_generator.random()]

    def seed_all():
        random.seed(4)
        np.random.seed(4)
        torch.manual_seed(4)
        held_generator.bit_generator.state = np.random.PCG64(4).state
        draw_all()  # Both normal samplers now cache a second value.

    seed_all()
    expected = draw_all()
    seed_all()
    try:
        play(RandomWeights(lambda: sum(draw_all())), losses, seed=0)
    except ValueError:
        assert losses.shape[1] == 3
    assert draw_all() == expected
    seed_all()
    first = np.random.default_rng().random()
    seed_all()
    assert np.random.default_rng().random() != first


def test_torch_imported_during_run_is_seeded():
    script = """
import numpy as np, expert_env
class Agent:
    def reset(self, setting):
        import torch
        self.weight = torch.rand(()).item()
    def act(self):
        return np.array([self.weight, 1 - self.weight])
    def update(self, loss):
        pass
print(len({expert_env.play(Agent(), [[0, 1]], seed=0).final_regret for _ in range(2)}))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "1"
