"""Write an agent, check it, and benchmark it. An agent is any object with reset, act and update.

It also runs from the command line: expert-env benchmark --agent examples/custom_agent.py:DiscountedHedge
"""

import numpy as np

import expert_env
from agents import AdaHedge


class DiscountedHedge:
    """Exponential weights on discounted cumulative losses, with learning rate 1."""

    def __init__(self, discount=0.98):
        self.discount = discount

    def reset(self, setting):
        self.discounted_losses = np.zeros(setting.n_experts)

    def act(self):
        # Subtracting the minimum prevents all the weights from underflowing to 0.
        weights = np.exp(self.discounted_losses.min() - self.discounted_losses)
        return weights / weights.sum()

    def update(self, loss):
        self.discounted_losses = self.discount * self.discounted_losses + loss


if __name__ == "__main__":
    expert_env.check_agent(DiscountedHedge())

    agents = expert_env.grid(DiscountedHedge, discount=[0.9, 0.98]) | {"AdaHedge": AdaHedge()}
    scenarios = {"stationary": "HedgeStochastic-v0", "shifting": "HedgeShifting-v0"}
    summary = expert_env.benchmark(agents, scenarios, seeds=10).summary()
    print(summary[["agent", "scenario", "mean", "ci_low", "ci_high"]].round(1))
