"""Run one episode with the Gymnasium API, run it again with `play`, and then benchmark three agents."""

import gymnasium as gym

import expert_env
from agents import AdaHedge, FollowTheLeader, NormalHedge

# The action is a weight for each expert. After each step, info["loss"] has every expert's loss.
env = gym.make("HedgeAdversary-v0")
observation, info = env.reset(seed=0)
agent = AdaHedge()
agent.reset(env.unwrapped.setting)
terminated = False
while not terminated:
    observation, reward, terminated, truncated, info = env.step(agent.act())
    agent.update(info["loss"])
print(f"Regret with env.step: {info['regret']:.4f}")

# `play` runs the same episode in compiled code.
run = expert_env.play(AdaHedge(), "HedgeAdversary-v0", seed=0)
print(f"Regret with play:     {run.final_regret:.4f}")

# `benchmark` runs every agent on every scenario of a suite.
agents = {"AdaHedge": AdaHedge(), "FTL": FollowTheLeader(), "NormalHedge": NormalHedge()}
results = expert_env.benchmark(agents, "standard", seeds=10)
print(results.ranking())
results.plot().savefig("quick_start.png")
