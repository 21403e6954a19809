"""`np.random` and `random` would ignore the game's seed in compiled code, so they do not compile."""

import random
import types

import gymnasium as gym
import numba
import numpy as np
import pytest

from agents import Uniform
from expert_env import CompiledAdversary, CompiledAgent, Stream, play
from expert_env.numerics import uniform
from expert_env.numerics.jit import snapshot_function

ERROR_PATTERN = r" uses np\.random .*Stream.*expert_env\.numerics\.uniform"
LOSSES = [[0, 1], [1, 0], [0, 1]]

helpers = types.ModuleType("helpers")
helpers.random = random
helpers.noise = lambda: np.random.rand()
helpers.SCALE = 0.5


@pytest.mark.parametrize("disable_jit", [False, True])
@pytest.mark.parametrize(
    ("header", "expression"),
    [
        ("import numpy as np", "np.random.rand()"),
        ("import numpy as np", "(alias := np.random).rand()"),
        ("import numpy as np", "(lambda: np.random.normal())()"),
        ("import numpy.random as npr", "npr.rand()"),
        ("from numpy.random import rand", "rand()"),
        ("from numpy.random import seed", "seed(0)"),
        ("lazy from numpy.random import rand", "rand()"),
        ("import numpy as np; rng = np.random.default_rng(0)", "rng.random()"),
        ("import numpy as np; samplers = (np.random.rand,)", "samplers[0]()"),
        ("import numpy as np\nclass Noise:\n    sample = np.random.rand", "Noise.sample()"),
        ("import random", "random.random()"),
        ("from random import random", "random()"),
        ("from random import gauss as sample", "sample(0.0, 1.0)"),
    ],
)
def test_every_alias_is_rejected(monkeypatch, header, expression, disable_jit):
    scope = {"__name__": "user_module"}
    exec(f"{header}\ndef draw():\n    return {expression}", scope)
    monkeypatch.setattr(numba.config, "DISABLE_JIT", disable_jit)
    with pytest.raises(TypeError, match="^draw" + ERROR_PATTERN):
        snapshot_function(scope["draw"])


def test_default_argument_is_rejected():
    def draw(sample=np.random.rand):
        return sample()

    with pytest.raises(TypeError, match="draw" + ERROR_PATTERN):
        snapshot_function(draw)


@pytest.mark.parametrize("decorator", [lambda function: function, numba.njit, numba.vectorize])
def test_error_names_the_callee_and_the_step_on_every_attempt(decorator):
    sample = np.random.rand

    @decorator
    def add_noise(x):
        return x + sample()

    class Noisy(CompiledAgent):
        @staticmethod
        def step(state, experts, loss, weights):
            weights[0] = add_noise(0.0)

    for _ in range(2):
        with pytest.raises(TypeError, match=r"add_noise, which .*Noisy\.step calls," + ERROR_PATTERN):
            play(Noisy(), LOSSES)


def test_adversary_is_rejected():
    class Noisy(CompiledAdversary):
        @staticmethod
        def respond(state, experts, t, weights, behind, loss):
            loss[0] = helpers.noise()

    with pytest.raises(TypeError, match=r"Noisy\.respond calls," + ERROR_PATTERN):
        play(Uniform(), gym.make("ExpertAdvice-v0", adversary=Noisy()))


def test_use_through_a_module_argument_is_rejected():
    def draw(module):
        return module.random.rand()

    class Noisy(CompiledAgent):
        @staticmethod
        def step(state, experts, loss, weights):
            weights[0] = draw(np)
            weights[1] = 1 - weights[0]

    for _ in range(2):  # The second attempt would load the code from disk if the first had saved it.
        with pytest.raises(TypeError, match=r"Noisy\.step" + ERROR_PATTERN):
            play(Noisy(), LOSSES)


def test_fields_and_locals_may_have_the_names_of_generators():
    class Seeded(CompiledAgent):
        random: Stream
        noise: float

        @staticmethod
        def step(state, experts, loss, weights):
            xp = np
            random = uniform(state.random)
            state.noise = helpers.SCALE * xp.sqrt(random)
            weights[0] = state.noise
            weights[1] = 1 - state.noise

    first, repeated, other = (play(Seeded(), LOSSES, seed=seed).final_regret for seed in (0, 0, 1))
    assert first == repeated != other
