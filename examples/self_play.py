"""Approximate the Nash equilibrium of a zero-sum game by self-play between two no-regret agents.

The row player pays LOSS_MATRIX[i, j] to the column player. Each player's actions are its experts. The duality
gap of the two average strategies is the sum of what each player would gain by switching to a best response,
so it is 0 only at an equilibrium. It equals the sum of the two regrets divided by the number of rounds.
"""

import numpy as np

from agents import AdaHedge, FollowTheLeader, OptimisticHedge
from expert_env import Setting

# Rock, paper, scissors, where a win with rock counts double. The equilibrium is (1/4, 1/2, 1/4).
LOSS_MATRIX = np.array([[0.0, 1.0, -2.0], [-1.0, 0.0, 1.0], [2.0, -1.0, 0.0]])


def run_self_play(make_agent, horizon):
    """Return the average strategies of the row player and the column player."""
    setting = Setting(n_experts=3, horizon=horizon, loss_range=(-2, 2))
    row_player = make_agent()
    column_player = make_agent()
    row_player.reset(setting)
    column_player.reset(setting)
    row_sum = np.zeros(3)
    column_sum = np.zeros(3)
    for _ in range(horizon):
        row_strategy = row_player.act()
        column_strategy = column_player.act()
        row_player.update(LOSS_MATRIX @ column_strategy)
        column_player.update(-row_strategy @ LOSS_MATRIX)
        row_sum += row_strategy
        column_sum += column_strategy
    return row_sum / horizon, column_sum / horizon


def compute_duality_gap(row_strategy, column_strategy):
    """Return the column player's best-response payoff minus the row player's best-response loss."""
    return (row_strategy @ LOSS_MATRIX).max() - (LOSS_MATRIX @ column_strategy).min()


agent_factories = {
    "Follow the leader": FollowTheLeader,
    "AdaHedge": AdaHedge,
    "Optimistic Hedge": lambda: OptimisticHedge(eta=0.1),
}
for name, make_agent in agent_factories.items():
    print(name)
    for horizon in (100, 1000, 10_000):
        row_strategy, column_strategy = run_self_play(make_agent, horizon)
        gap = compute_duality_gap(row_strategy, column_strategy)
        print(f"  {horizon:>6} rounds: duality gap {gap:.5f}, row strategy {row_strategy.round(3)}")
