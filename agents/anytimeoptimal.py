import math

import numpy as np

from agents._two_experts import require_two_experts, set_weight_pair
from expert_env import CompiledAgent, Setting, StructFields
from expert_env.array_types import FloatArray
from expert_env.numerics import inline_kernel, make_polynomial

# γ is the root of M(−½, ½, γ²/2), where M is the confluent hypergeometric function.
_GAMMA = 1.306929727719281
_HYPERGEOMETRIC = make_polynomial(-1 / ((2 * n - 1) * math.factorial(n)) for n in range(18))
# 1 / (√(2π) erfi(γ/√2)), which at that root equals γ exp(−γ²/2) / 2.
_KAPPA = _GAMMA * math.exp(-(_GAMMA**2) / 2) / 2


class AnytimeOptimal(CompiledAgent):
    """The minimax strategy for two experts and no horizon (Harvey, Liaw, Perkins and Randhawa, 2020).

    With losses scaled to [0, 1], an expert whose cumulative loss exceeds the other's by g has, in round t,

        w = (R(t, g + 1) − R(t, g − 1)) / 2
        R(t, g) = g/2 + √t M(−½, ½, g²/2t) / (√(2π) erfi(γ/√2))     for |g| ≤ γ√t
        R(t, g) = g/2 + (γ√t − |g|) / 2                             otherwise

    where M is the confluent hypergeometric function and γ = 1.3069…. R is concave in g, so the formula also
    applies to non-binary losses. The regret is at most γ√t / 2 after every round t, and no strategy has a
    smaller anytime bound. Like Cover, it does not adapt to easy data.

    >>> from expert_env import play
    >>> play(AnytimeOptimal(), "HedgeGreedy-v0").final_regret < 1.30693 * 1000**0.5 / 2
    True
    """

    needs_loss_range = True
    depends_on_gaps_only = True
    inverse_scale: float
    gap: float  # g of the first expert
    round_number: float = 1

    def __init__(self) -> None:
        super().__init__()

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        require_two_experts(self, setting)
        state.inverse_scale = 1 / setting.loss_unit

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        state.gap += (loss[0] - loss[1]) * state.inverse_scale
        state.round_number += 1
        sqrt_t = math.sqrt(state.round_number)
        difference = _compute_even_part(sqrt_t, state.gap + 1) - _compute_even_part(sqrt_t, state.gap - 1)
        set_weight_pair(weights, 0.5 + difference / 2)

    def bound(self, setting: Setting, t: FloatArray) -> FloatArray:
        return _GAMMA * np.sqrt(t) / 2


@inline_kernel
def _compute_even_part(sqrt_t: float, gap: float) -> float:
    """Return R(t, g) − g/2."""
    x = abs(gap) / sqrt_t
    return sqrt_t * (_KAPPA * _HYPERGEOMETRIC(x * x / 2) if x <= _GAMMA else (_GAMMA - x) / 2)
