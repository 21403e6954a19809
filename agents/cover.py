import math

from agents._two_experts import require_two_experts, set_weight_pair
from expert_env import CompiledAgent, Setting, StructFields, minimax_regret
from expert_env.array_types import FloatArray
from expert_env.core.minimax import compute_central_probability
from expert_env.numerics import inline_kernel


class CoverState(CompiledAgent):
    """The state of Cover's strategy: the distribution of B ~ Binomial(`n_trials`, ½) at the point j."""

    needs_horizon = True
    needs_loss_range = True
    inverse_scale: float
    gap: float  # L₁ − L₂, with losses scaled to [0, 1]
    n_trials: float  # The number of rounds after the next one
    j: float
    cdf: float  # P(B ≤ j)
    pmf_mantissa: float  # P(B = j) is pmf_mantissa × 2^pmf_exponent, which cannot underflow.
    pmf_exponent: int

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        n_trials = setting.known_horizon - 1
        pmf = compute_central_probability(n_trials)
        state.inverse_scale = 1 / setting.loss_unit
        state.n_trials = n_trials
        state.j = (n_trials + 1) // 2
        state.pmf_mantissa = pmf
        state.cdf = 0.5 + (pmf if n_trials % 2 else pmf / 2)


class Cover(CoverState):
    """The minimax strategy for two experts and a known horizon (Cover, 1965).

    The first expert's weight is the probability that it is the final leader if the losses of all later rounds
    are uniformly random. With losses scaled to [0, 1], g = L₁ − L₂, and Z a ±1 random walk of T − t steps:

        w₁ = E clip((1 − g − Z) / 2, 0, 1)

    Its regret bound, `minimax_regret(T)`, is the smallest possible. Its regret equals that bound on every
    sequence in which one expert has loss 1 and the other 0 in each round, so it does not adapt to easy data.

    >>> from expert_env import play
    >>> round(play(Cover(), [[0, 1]] * 16).final_regret, 4)  # E|Z| / 2 for a walk of 16 steps
    1.571
    """

    depends_on_gaps_only = True

    def __init__(self) -> None:
        super().__init__()

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        require_two_experts(self, setting)
        super().start(setting, state, experts)

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        advance_cover(state, loss, weights)

    def bound(self, setting: Setting, t: FloatArray) -> float:
        return minimax_regret(setting.known_horizon)


@inline_kernel
def advance_cover(state: StructFields, loss: FloatArray, weights: FloatArray) -> None:
    """Add `loss` to the fields of `CoverState` and write Cover's next weights to `weights`."""
    state.gap += (loss[0] - loss[1]) * state.inverse_scale
    if state.n_trials > 0:
        x = (state.n_trials - state.gap) / 2  # With one trial fewer, w₁ = E clip(x − B, 0, 1).
        _remove_trial(state, x)
        set_weight_pair(weights, state.cdf - (state.j + 1 - x) * _compute_pmf(state))


@inline_kernel
def compute_potential(state: StructFields, weights: FloatArray) -> float:
    """Return the final E(L₂ − L₁)₊ under uniformly random future losses, given Cover's next `weights`.

    This potential starts at the minimax regret. Its sum with Cover's regret to the second expert never
    increases.
    """
    n = state.n_trials
    x = (n + 1 - state.gap) / 2
    shortfall = (x - n / 2) * state.cdf + (n - state.j) / 2 * _compute_pmf(state)  # E(x − B)₊
    return 2 * shortfall - weights[0]


@inline_kernel
def _compute_pmf(state: StructFields) -> float:
    """Return P(B = j)."""
    return math.ldexp(state.pmf_mantissa, int(state.pmf_exponent))


@inline_kernel
def _remove_trial(state: StructFields, x: float) -> None:
    """Decrement `n_trials` by Pascal's rule, and move j to ⌊x⌋, which is j or j − 1."""
    n = state.n_trials
    j = state.j
    cdf_change = _compute_pmf(state) * (n - j) / n
    if x < j:
        state.cdf -= cdf_change
        state.j = j - 1
        pmf_ratio = 2 * j / n
    else:
        state.cdf += cdf_change
        pmf_ratio = 2 * (n - j) / n
    state.pmf_mantissa, exponent_change = math.frexp(state.pmf_mantissa * pmf_ratio)
    state.pmf_exponent += exponent_change
    state.n_trials = n - 1
