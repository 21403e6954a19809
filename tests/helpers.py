"""Agents and environments that several test modules share."""

import math

import gymnasium as gym
import numpy as np

import expert_env

ENV_IDS = [key for key, spec in gym.registry.items() if str(spec.entry_point).endswith(":ExpertEnv")]

# The thesis's section 4: the first round and f(t).
EXPERIMENTS = {
    1: ((0.5, 0), lambda t: 0),
    2: ((1, 0), lambda t: 1.5),
    3: ((0, 1), lambda t: t**0.4),
    4: ((0, 1), lambda t: t**0.6),
}


def make_thesis_losses(number, horizon=1000):
    """Build the losses of one of the thesis's experiments, without the library."""
    first, target = EXPERIMENTS[number]
    rows, gap = [first], first[0] - first[1]
    for t in range(2, horizon + 1):
        rows.append((1, 0) if gap < target(t) else (0, 1))
        gap += rows[-1][0] - rows[-1][1]
    return np.array(rows, dtype=float)


def respond_with_noise(t, weights, rng):
    """A user's adaptive adversary."""
    return (weights + rng.random(len(weights))) / 2


def get_small_keywords(env_id):
    """Return the keywords of a small game for the id."""
    keywords_by_id = {
        "HedgeAdversary-v0": {"target": "random"},
        "HedgeBinary-v0": {},
        "HedgeCrowd-v0": {"n_rivals": 2},
        "HedgeHadamard-v0": {},
        "HedgeGoodBad-v0": {"n_bad": 3, "p_easy": 0.3},
        "HedgeReplay-v0": {"losses": np.random.default_rng(0).normal(5, 2, (25, 3))},
        "ExpertAdvice-v0": {"adversary": respond_with_noise, "n_experts": 3},
    }
    return {"horizon": 25} | keywords_by_id.get(env_id, {"n_experts": 3})


def make_small_env(env_id, **keywords):
    return gym.make(env_id, **get_small_keywords(env_id) | keywords)


def collect_steps(env, seed):
    """Return every step's result in an episode of random actions."""
    env.reset(seed=seed)
    actions = np.random.default_rng(seed).uniform(
        -1, 1, (env.unwrapped.setting.horizon, *env.action_space.shape)
    )
    return [env.step(action) for action in actions]


def collect_losses(env, seed=0):
    return np.array([step[4]["loss"] for step in collect_steps(env, seed)])


def make_supported_agent(name, n_experts, **parameters):
    """Return the agent, or None if it does not play this many experts."""
    agent = expert_env.make_agent(name, **parameters)
    try:
        agent.reset(expert_env.Setting(n_experts, 10))
    except expert_env.UnsupportedSetting:
        return None
    return agent


TWO_EXPERTS_ONLY = ("cover", "anytimeoptimal")


def list_supported_agents(n_experts):
    return [name for name in expert_env.agent_names() if make_supported_agent(name, n_experts)]


def compute_weights_after(agent, rows):
    rows = np.array(rows, dtype=float)
    agent.reset(expert_env.Setting(rows.shape[1], len(rows) + 1))
    for row in rows:
        agent.update(row)
    return agent.act()


class PlainHedge:
    """A user's agent in plain Python."""

    def __init__(self, eta=0.5):
        self.eta = eta

    def reset(self, setting):
        self.total = np.zeros(setting.n_experts)

    def act(self):
        weights = np.exp(-self.eta * (self.total - self.total.min()))
        return weights / math.fsum(weights)

    def update(self, loss):
        self.total += loss


class PerturbedLeader(PlainHedge):
    """A user's stochastic agent, whose expected weights are PlainHedge's."""

    def reset(self, setting):
        super().reset(setting)
        self.rng = np.random.default_rng(setting.seed)
        self.update(0.0)

    def act(self):
        return np.eye(self.total.size)[self.choice]

    def update(self, loss):
        self.total += loss
        self.choice = (self.eta * self.total - self.rng.gumbel(size=self.total.size)).argmin()
