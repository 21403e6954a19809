"""Three ways to write an adversary: a function, an oblivious object, and a compiled class."""

import gymnasium as gym
import numpy as np

import expert_env
from agents import AdaHedge, FixedShare


def sample_bernoulli_losses(t, weights, rng):
    """An adaptive adversary: each expert has loss 1 with probability equal to its weight."""
    return rng.random(len(weights)) < weights


class SinusoidalAdversary:
    """An oblivious adversary: each expert's loss is a sine wave with a random phase."""

    n_experts = 3
    loss_range = (0.0, 1.0)

    def reset(self, rng, n_games, horizon):
        self.phases = rng.uniform(0, 2 * np.pi, (n_games, 1, self.n_experts))

    def losses(self, start, n_rounds):
        rounds = np.arange(start, start + n_rounds)[:, None]
        return (1 + np.sin(rounds / 100 + self.phases)) / 2  # Shape (n_games, n_rounds, n_experts)


class MaxWeightAdversary(expert_env.CompiledAdversary):
    """A compiled adaptive adversary: the expert with the largest weight has loss 1."""

    @staticmethod
    def respond(state, experts, t, weights, behind, loss):
        loss[weights.argmax()] = 1.0  # `loss` is initialized to zeros.


envs = {
    "Bernoulli": gym.make("ExpertAdvice-v0", adversary=sample_bernoulli_losses, n_experts=5),
    "sinusoidal": gym.make("ExpertAdvice-v0", adversary=SinusoidalAdversary(), horizon=2000),
    "max weight": gym.make("ExpertAdvice-v0", adversary=MaxWeightAdversary(n_experts=5)),
}
for name, env in envs.items():
    for agent in (AdaHedge(), FixedShare()):
        run = expert_env.play(agent, env, seed=0)
        print(f"{name} adversary, {type(agent).__name__}: regret {run.final_regret:.1f}")
