"""Train the network of `agents.Learned` and write agents/learned.json. It requires PyTorch.

The five strategies do not depend on the network, so each episode is played once, recording the network's
features and each strategy's advantage over AdaHedge. Adam then follows the exact gradient of the regret in
excess of AdaHedge's. Each stage adds episodes of the greedy adversary against the current network.

The training data is synthetic. It includes no real data and no scenario of a suite.

    python benchmarks/train_learned.py
"""

import json

import gymnasium as gym
import numpy as np
import torch
from scipy.signal import lfilter

from agents import AdaHedge, Learned
from agents.learned import LAYER_SHAPES, NETWORK_FILE
from expert_env import Setting, play
from expert_env.atomic_io import replace_atomically

N_EPISODES = 4000
N_STAGES = 4
STEPS_PER_STAGE = 1500
GREEDY_EPISODES_PER_STAGE = 40
BATCH_SIZE = 96
MAX_HORIZON = 1500
EXPERT_COUNTS = [2, 2, 2, 3, 4, 6, 10, 20, 60, 200, 600]


def sample_ar1_noise(rng, shape, autocorrelation):
    """Return a stationary AR(1) process along axis 0, with standard normal marginals."""
    noise = rng.normal(size=shape)
    noise[0] /= np.sqrt(1 - autocorrelation**2)
    return lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], noise, axis=0)


def sample_means(rng, shape):
    """Return each expert's mean in units of the noise: constant, drifting or piecewise constant in time."""
    horizon, n_experts = shape
    selector = rng.random()
    scale = 10 ** rng.uniform(-1.7, 0.1)
    means = rng.normal(size=n_experts) if rng.random() < 0.6 else np.where(np.arange(n_experts), 0.0, -2.0)
    if selector < 0.65:
        return scale * means + np.zeros(shape)
    if selector < 0.85:
        return scale * (rng.random() * means + sample_ar1_noise(rng, shape, 1 - 10 ** rng.uniform(-3, -1.3)))
    segments = np.cumsum(rng.random(horizon) < rng.uniform(1, 8) / horizon)
    return scale * np.array([rng.permutation(means) for _ in range(segments[-1] + 1)])[segments]


def sample_forecast_losses(rng, noise, means):
    """Return the losses of forecasts whose errors have a common component, a bias and varying volatility."""
    horizon, n_experts = noise.shape
    common_errors = rng.uniform(0, 3) * sample_ar1_noise(rng, (horizon, 1), rng.choice([0, 0.7]))
    errors = common_errors + np.exp(means / 2) * noise + rng.choice([0, 0.4]) * rng.normal(size=n_experts)
    log_volatility = rng.uniform(0, 0.8) * sample_ar1_noise(rng, (horizon, 1), rng.choice([0, 0.9, 0.99]))
    return abs(errors * np.exp(log_volatility)) ** rng.choice([1, 2, 2])


def sample_two_group_losses(rng, shape):
    """Return binary losses for two groups of experts whose gap tracks a power law in most rounds."""
    horizon, n_experts = shape
    offset = rng.normal(0, 2)
    scale = rng.choice([0, rng.normal()])
    power = rng.uniform(0, 0.7)
    random_probability = rng.choice([0, 0, rng.random() / 2])
    gap = rng.choice([0, rng.random()])
    first_losses = np.empty(horizon)
    for t in range(horizon):
        if rng.random() < random_probability:
            first_losses[t] = rng.random() < 0.5
        else:
            first_losses[t] = gap < offset + scale * t**power
        gap += 2 * first_losses[t] - 1
    is_first_group = np.arange(n_experts) < rng.integers(1, n_experts)
    return np.where(is_first_group, first_losses[:, None], 1 - first_losses[:, None])


def sample_mean_reverting_losses(rng, shape):
    """Return losses whose cumulative sums revert to a power law, which penalizes following the leader."""
    horizon, n_experts = shape
    t = np.arange(1, horizon + 1)[:, None]
    trends = rng.normal(size=n_experts) * t ** rng.uniform(0, 0.7) * rng.uniform(0, 1)
    deviations = sample_ar1_noise(rng, shape, rng.choice([rng.uniform(-0.99, 0.5), rng.uniform(0.5, 0.98)]))
    return np.diff(deviations + trends, axis=0, prepend=0)


def sample_episode(rng):
    """Return a loss matrix from a randomly chosen family, scaled to [0, 1]."""
    horizon = int(MAX_HORIZON * 10 ** rng.uniform(-1.3, 0))
    n_experts = rng.choice(EXPERT_COUNTS)
    shape = horizon, n_experts
    noise = sample_ar1_noise(rng, shape, rng.choice([0, 0, 0, 0, rng.uniform(-0.9, 0), rng.uniform(0, 0.97)]))
    if rng.random() < 0.3:  # The noise is correlated within groups of experts.
        groups = rng.integers(max(2, n_experts // 5), size=n_experts)
        independent_scale = 10 ** rng.uniform(-2, 0)
        noise = (noise[:, groups] + independent_scale * noise) / np.hypot(1, independent_scale)
    means = sample_means(rng, shape)
    selector = rng.random()
    if selector < 0.3:
        losses = (noise + means > rng.choice([0, rng.uniform(-1, 2.3)])).astype(float)
    elif selector < 0.45:
        losses = np.exp(rng.uniform(0.1, 1.5) * (noise + means))
    elif selector < 0.85:
        losses = sample_forecast_losses(rng, noise, means)
    elif selector < 0.92:
        losses = sample_two_group_losses(rng, shape)
    else:
        losses = sample_mean_reverting_losses(rng, shape)
    if rng.random() < 0.15:  # In most rounds, all experts have the same loss.
        losses = np.where(rng.random((horizon, 1)) < rng.uniform(0.1, 0.6), losses, losses.min())
    if rng.random() < 0.1:  # The first expert has duplicates.
        losses = np.hstack([losses, np.repeat(losses[:, :1], rng.integers(1, 2 * n_experts), axis=1)])
    return (losses - losses.min()) / max(np.ptp(losses), 1e-9)


def record_episode(losses):
    """Return the features after each round and the next round's advantages, relative to AdaHedge's regret."""
    adahedge = AdaHedge()
    regret_scale = play(adahedge, losses).final_regret + adahedge.mixability_gap / 4 + 1e-12
    agent = Learned({name: np.zeros(shape) for name, shape in LAYER_SHAPES.items()})
    agent.reset(Setting(losses.shape[1], len(losses)))
    features = []
    advantages = []
    for loss in losses:
        agent.update(loss)
        features.append(agent.current("features"))
        advantages.append(agent.current("advantages") / regret_scale)
    return torch.tensor(np.array(features[:-1])).float(), torch.tensor(np.array(advantages[1:])).float()


def compute_objective(network, episodes):
    """Return the mean penalty on the regret in excess of AdaHedge's.

    The penalty is superlinear above 0 and saturates below 0, so large gains cannot offset losses elsewhere.
    """
    features, advantages = (torch.cat(tensors) for tensors in zip(*episodes, strict=True))
    episode_indices = torch.repeat_interleave(torch.tensor([len(episode[0]) for episode in episodes]))
    mixtures = torch.softmax(network["output"] @ torch.relu(network["hidden"] @ features.T), dim=0)
    excess = torch.zeros(len(episodes)).index_add(0, episode_indices, -(mixtures * advantages.T).sum(dim=0))
    positive_excess = torch.relu(excess)
    saturated_gain = torch.tanh(1.5 * (excess - positive_excess)) / 1.5
    return (saturated_gain + 1.5 * positive_excess + 10 * positive_excess**2 / (1 + positive_excess)).mean()


def export_network(network):
    return {name: np.round(weights.tolist(), 5).tolist() for name, weights in network.items()}


def main():
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    episodes = [record_episode(sample_episode(rng)) for _ in range(N_EPISODES)]
    network = {
        name: torch.tensor(rng.normal(0, 0.3, shape), dtype=torch.float32, requires_grad=True)
        for name, shape in LAYER_SHAPES.items()
    }
    optimizer = torch.optim.AdamW(network.values(), 0.02, weight_decay=0.02)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, N_STAGES * STEPS_PER_STAGE)
    for stage in range(N_STAGES):
        for _ in range(GREEDY_EPISODES_PER_STAGE):
            n_experts = rng.choice(EXPERT_COUNTS)
            env = gym.make("HedgeGreedy-v0", n_experts=n_experts, horizon=rng.integers(50, MAX_HORIZON))
            agent = Learned(export_network(network)) if stage else AdaHedge()
            episodes.append(record_episode(play(agent, env, keep_losses=True).losses))
        for _ in range(STEPS_PER_STAGE):
            batch = [episodes[index] for index in rng.integers(len(episodes), size=BATCH_SIZE)]
            optimizer.zero_grad()
            compute_objective(network, batch).backward()
            torch.nn.utils.clip_grad_norm_(network.values(), 0.3)
            optimizer.step()
            scheduler.step()
        print(f"stage {stage + 1}: objective {compute_objective(network, episodes).item():.3f}", flush=True)
    with replace_atomically(NETWORK_FILE) as temporary_path:
        temporary_path.write_text(json.dumps(export_network(network)) + "\n")


if __name__ == "__main__":
    main()
