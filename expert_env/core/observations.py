"""The observation of the `-v0` environments. Saved models depend on its layout, which only this module knows.

With s(x) = x / (1 + |x|), and gaps and regret in units of the loss range, it holds after t rounds: the K last
losses, K values of s(gap / 2), K values of s(gap / √(t + 1)), (T − t) / T, and s(regret / √T).
"""

import math

import numpy as np
from gymnasium.spaces import Box

from expert_env.array_types import FloatArray
from expert_env.core.protocols import Setting
from expert_env.core.regret import get_gaps, get_regret, get_round
from expert_env.numerics import greater, inline_kernel


def get_observation_size(n_experts: int) -> int:
    return 3 * n_experts + 2


def make_observation_space(setting: Setting) -> Box:
    n_experts = setting.n_experts
    low = np.zeros(get_observation_size(n_experts))
    high = np.ones_like(low)
    low[:n_experts] = min(setting.limits[0], 0.0)  # The losses are 0 in the initial observation.
    high[:n_experts] = max(setting.limits[1], 0.0)
    low[-1] = -1.0
    return Box(low, high, dtype=np.float64)


def make_initial_observations(n_games: int, n_experts: int) -> FloatArray:
    observations = np.zeros((n_games, get_observation_size(n_experts)))
    observations[:, -2] = 1.0
    return observations


@inline_kernel
def write_observation(
    regret_state: FloatArray, game: int, loss: FloatArray, horizon: int, loss_scale: float, out: FloatArray
) -> None:
    """Write one game's observation to the start of `out`. `loss` is that of the last round played."""
    n = loss.size
    gaps = get_gaps(regret_state, game, n)
    regret = get_regret(regret_state, game, n)
    t = get_round(regret_state, game, n)
    fine_scale = 2 * loss_scale
    coarse_scale = math.sqrt(t + 1) * loss_scale
    for k in range(n):  # Unsigned indices need no check for a negative value, so the loop is vectorised.
        out[k] = loss[k]
        out[np.uint64(n + k)] = gaps[k] / (fine_scale + gaps[k])
        out[np.uint64(2 * n + k)] = gaps[k] / (coarse_scale + gaps[k])
    out[3 * n] = greater(horizon - t, 0.0) / horizon
    out[3 * n + 1] = regret / (math.sqrt(horizon) * loss_scale + abs(regret))
