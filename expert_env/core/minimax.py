"""The exact minimax regret of the game with two experts."""

import math
from functools import lru_cache

from expert_env.validation import validate_integer


@lru_cache  # Agents call this at every reset, and the exact form multiplies large integers.
def compute_central_probability(n_steps: int) -> float:
    """Return the probability that a Binomial(n_steps, ½) variable equals ⌊n_steps / 2⌋."""
    m = (n_steps + 1) // 2
    if m <= 500:
        return math.comb(2 * m, m) / 4**m
    # For larger m, Stirling's series is accurate to 2 ulp.
    series = 1 - 1 / (8 * m) + 1 / (128 * m**2) + 5 / (1024 * m**3) - 21 / (32768 * m**4)
    return series / math.sqrt(math.pi * m)


def minimax_regret(horizon: int) -> float:
    """Return the lowest regret that can be guaranteed with two experts and losses in [0, 1].

    It is E|Z| / 2 for a ±1 random walk Z of `horizon` steps, about √(T / 2π), and `agents.Cover` attains it.
    """
    return validate_integer("horizon", horizon) / 2 * compute_central_probability(horizon - 1)
