"""Train stable-baselines3's PPO on i.i.d. losses, and evaluate it on held-out seeds and against an adversary.

It matches AdaHedge on its training distribution, and has much higher regret against the greedy adversary.
Do not train on a fixed loss sequence, such as the default HedgeAdversary-v0: PPO overfits to it.
"""

from stable_baselines3 import PPO

import expert_env
from agents import AdaHedge
from agents.rl import ExpertVecEnv, PolicyAgent

env = ExpertVecEnv("HedgeStochastic-v0", 64)
model = PPO(
    "MlpPolicy",
    env,
    gamma=0.0,  # The weights do not affect later losses, so only the immediate reward matters.
    n_steps=100,
    batch_size=800,
    n_epochs=4,
    learning_rate=lambda progress_remaining: 3e-3 * progress_remaining,
    policy_kwargs={"net_arch": [32, 32], "log_std_init": -1},
    seed=1000,  # The 64 sub-environments use seeds from 1000 up, disjoint from the evaluation seeds 0 to 29.
)
model.learn(300_000)

agents = {"PPO": PolicyAgent(model), "AdaHedge": AdaHedge()}
scenarios = {"independent": "HedgeStochastic-v0", "greedy": "HedgeGreedy-v0"}
summary = expert_env.benchmark(agents, scenarios, seeds=30).summary()
print(summary[["agent", "scenario", "mean", "ci_low", "ci_high"]].round(1))
