"""Train a PyTorch module with a custom training loop, as in CleanRL, and benchmark it against AdaHedge.

`PolicyAgent` accepts any module or function that maps observations to actions.
"""

import gymnasium as gym
import torch
from torch import nn

import expert_env
from agents import AdaHedge, Uniform
from agents.rl import PolicyAgent

N_EXPERTS = 2
HORIZON = 100
OBSERVATION_SIZE = 3 * N_EXPERTS + 2

torch.manual_seed(0)
torch.set_num_threads(1)
policy = nn.Sequential(
    nn.Linear(OBSERVATION_SIZE, 32), nn.Tanh(), nn.Linear(32, N_EXPERTS), nn.Softmax(dim=1)
)
optimizer = torch.optim.Adam(policy.parameters(), lr=3e-3)

envs = gym.make_vec("HedgeStochastic-v0", 256, n_experts=N_EXPERTS, horizon=HORIZON)
observations, _ = envs.reset(seed=2**32)  # Benchmark seeds are below 2**32, so its episodes are held out.
for _ in range(2000):
    weights = policy(torch.as_tensor(observations, dtype=torch.float32))
    observations, _, _, _, infos = envs.step(weights.detach().numpy())
    # Every expert's loss is observed (full information), so the gradient of the learner's loss is exact.
    learner_loss = (weights * torch.as_tensor(infos["loss"])).sum(dim=1).mean()
    optimizer.zero_grad()
    learner_loss.backward()
    optimizer.step()

agents = {"Policy": PolicyAgent(policy, n_experts=N_EXPERTS), "AdaHedge": AdaHedge(), "Uniform": Uniform()}
scenarios = {"independent": "HedgeStochastic-v0", "greedy": "HedgeGreedy-v0"}
summary = expert_env.benchmark(agents, scenarios, seeds=30, n_jobs=1).summary()
print(summary[["agent", "scenario", "mean", "ci_low", "ci_high"]].round(1))
