import json
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from agents._budget import advance_safe_hedge, compute_advantage, limit_deviation
from agents._constant_rate import compute_safe_bound, compute_safe_rate
from agents._exponential import advance_hedge, compute_softmin
from agents.cover import CoverState, advance_cover, compute_potential
from expert_env import PerExpert, Setting, StructFields, minimax_regret
from expert_env.array_types import FloatArray
from expert_env.numerics import accumulate, divide, fast_exp, greater, inline_kernel, largest, update_gaps
from expert_env.validation import to_float_array

NETWORK_FILE = Path(__file__).with_name("learned.json")
# The strategies are AdaHedge, Hedge at these multiples of its rate, and Hedge with these discount factors.
_RATE_MULTIPLIERS = (1 / 3, 8.0)
_DISCOUNTS = (0.99, 0.85)
_N_STRATEGIES = 1 + len(_RATE_MULTIPLIERS) + len(_DISCOUNTS)
_N_FEATURES = 3 * _N_STRATEGIES + 2
_N_HIDDEN = 12
LAYER_SHAPES = {"hidden": (_N_HIDDEN, _N_FEATURES), "output": (_N_STRATEGIES, _N_HIDDEN)}
# The initial budget, as a fraction of the safe strategy's regret bound.
_BUDGET_FRACTION = 0.25
# The discount factor of the fields named `recent_*`.
_FEATURE_DISCOUNT = 0.97
PerStrategy = Annotated[FloatArray, (_N_STRATEGIES,)]


class Learned(CoverState):
    """A small trained network that mixes five strategies, constrained to keep a proven regret bound.

    The strategies are AdaHedge, Hedge at a lower and a higher multiple of AdaHedge's learning rate, and Hedge
    with two discount factors. The network's features are each strategy's advantage over AdaHedge, relative to
    the standard deviation of that advantage and to AdaHedge's mixability gap. They do not depend on the order
    of the experts or the scale of the losses, and are defined for any number of experts.

        f = Σ softmax(network(features)) × strategy
        w = p + min(1, s / d) (f − p),   d = Σ|f − p| / 2

    As in BudgetHedge, p is a safe strategy: Cover for two experts, otherwise SafeHedge. The budget s keeps
    the regret within 1.25 times that strategy's bound. Once s is exhausted, the agent is no better than p. It
    is slower than the other agents.

    `network` maps "hidden" and "output" to weight matrices. The default is the network that
    benchmarks/train_learned.py trains.

    >>> from expert_env import minimax_regret, play
    >>> play(Learned(), "HedgeGreedy-v0").final_regret < 1.25 * minimax_regret(1000) + 1e-9
    True
    """

    uses_cover: bool
    safe_rate: float
    budget: float
    log_k: float
    n_rounds: float
    cumulative_gap: float  # AdaHedge's Δ
    recent_gap: float
    advantages: PerStrategy  # AdaHedge's loss minus each strategy's, in the last round
    advantage_sums: PerStrategy
    squared_advantage_sums: PerStrategy
    recent_advantage_sums: PerStrategy
    recent_squared_advantage_sums: PerStrategy
    discounted_variances: Annotated[FloatArray, (len(_DISCOUNTS),)]
    features: Annotated[FloatArray, (_N_FEATURES,)]
    mixture: PerStrategy
    hidden_layer: Annotated[FloatArray, LAYER_SHAPES["hidden"]]
    output_layer: Annotated[FloatArray, LAYER_SHAPES["output"]]
    safe_weights: PerExpert
    safe_gaps: PerExpert
    gaps: PerExpert
    long_memory_gaps: PerExpert
    short_memory_gaps: PerExpert
    adahedge_weights: PerExpert
    low_rate_weights: PerExpert
    high_rate_weights: PerExpert
    long_memory_weights: PerExpert
    short_memory_weights: PerExpert

    def __init__(
        self, network: Mapping[str, ArrayLike] | None = None, *, prior: ArrayLike | None = None
    ) -> None:
        super().__init__(prior=prior)
        self._network = _validate_network(_load_default_network() if network is None else network)

    def start(self, setting: Setting, state: StructFields, experts: StructFields) -> None:
        super().start(setting, state, experts)
        state.uses_cover = self._can_use_cover(setting)
        state.log_k = self.log_experts(setting)
        state.safe_rate = compute_safe_rate(state.log_k, setting.known_horizon) / setting.loss_unit
        state.budget = _BUDGET_FRACTION * self._compute_safe_bound(setting)
        state.hidden_layer = self._network["hidden"]
        state.output_layer = self._network["output"]
        experts.safe_weights = experts.prior
        experts.adahedge_weights = experts.prior
        experts.low_rate_weights = experts.prior
        experts.high_rate_weights = experts.prior
        experts.long_memory_weights = experts.prior
        experts.short_memory_weights = experts.prior

    @staticmethod
    def step(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
        strategies = (
            experts.adahedge_weights,
            experts.low_rate_weights,
            experts.high_rate_weights,
            experts.long_memory_weights,
            experts.short_memory_weights,
        )
        _update_budget(state, experts, loss, weights)
        for index in range(1, _N_STRATEGIES):
            advantage = compute_advantage(strategies[0], strategies[index], loss)
            state.advantages[index] = advantage * state.inverse_scale
        concentration = _advance_strategies(state, experts, loss, strategies)
        _update_features(state, concentration)
        _evaluate_network(state)
        weights[:] = 0.0
        for index in range(_N_STRATEGIES):
            strategy = strategies[index]
            fraction = state.mixture[index]
            for k in range(loss.size):
                weights[k] += fraction * strategy[k]
        limit_deviation(weights, experts.safe_weights, state.budget)

    def bound(self, setting: Setting, t: FloatArray) -> float:
        return (1 + _BUDGET_FRACTION) * self._compute_safe_bound(setting)

    def _can_use_cover(self, setting: Setting) -> bool:
        return setting.n_experts == 2 and (self.prior is None or self.prior[0] == self.prior[1])

    def _compute_safe_bound(self, setting: Setting) -> float:
        if self._can_use_cover(setting):
            return minimax_regret(setting.known_horizon)
        return compute_safe_bound(self.log_experts(setting), setting.known_horizon)


@inline_kernel
def _update_budget(state: StructFields, experts: StructFields, loss: FloatArray, weights: FloatArray) -> None:
    """Advance the safe strategy. Add the advantage over it and the slack in its bound to the budget."""
    safe_weights = experts.safe_weights
    increment = compute_advantage(safe_weights, weights, loss) * state.inverse_scale
    if state.uses_cover:
        regret_to_second = safe_weights[0] * (loss[0] - loss[1])
        increment += compute_potential(state, safe_weights) - regret_to_second * state.inverse_scale
        advance_cover(state, loss, safe_weights)
        increment -= compute_potential(state, safe_weights)
    else:
        increment += advance_safe_hedge(
            experts.prior, experts.safe_gaps, state.safe_rate, 1 / state.inverse_scale, loss, safe_weights
        )
    state.budget = greater(state.budget + increment, 0.0)


@inline_kernel
def _advance_strategies(
    state: StructFields, experts: StructFields, loss: FloatArray, strategies: tuple[FloatArray, ...]
) -> float:
    """Write each strategy's next weights. Return the concentration of AdaHedge's weights, from 0 to 1."""
    prior = experts.prior
    inverse_scale = state.inverse_scale
    mixability_gap = advance_hedge(prior, experts.gaps, _compute_rate(state), loss, strategies[0])
    state.cumulative_gap += mixability_gap
    state.recent_gap = _FEATURE_DISCOUNT * state.recent_gap + mixability_gap
    normalizer = compute_softmin(prior, experts.gaps, _compute_rate(state), strategies[0])
    for index in range(len(_RATE_MULTIPLIERS)):
        rate = _RATE_MULTIPLIERS[index] * _compute_rate(state)
        compute_softmin(prior, experts.gaps, rate, strategies[1 + index])
    for index, gaps in enumerate((experts.long_memory_gaps, experts.short_memory_gaps)):
        strategy = strategies[1 + len(_RATE_MULTIPLIERS) + index]
        discount = _DISCOUNTS[index]
        for k in range(loss.size):
            gaps[k] *= discount
        min_loss, learner_excess, _ = update_gaps(gaps, loss, strategy)
        variance = 0.0
        for k in range(loss.size):
            deviation = (loss[k] - min_loss - learner_excess) * inverse_scale
            variance = accumulate(variance, strategy[k] * deviation**2)
        variance += discount**2 * state.discounted_variances[index]
        state.discounted_variances[index] = variance
        # The term Δ / 100 keeps the rate finite when the weights concentrate and the variance decays to 0.
        spread = math.sqrt(variance * state.log_k) / inverse_scale + state.cumulative_gap / 100
        compute_softmin(prior, gaps, 2 * state.log_k / spread if spread > 0 else math.inf, strategy)
    return -math.log(normalizer) / state.log_k if state.log_k > 0 else 0.0


@inline_kernel
def _compute_rate(state: StructFields) -> float:
    """Return AdaHedge's learning rate, ln K / Δ."""
    return state.log_k / state.cumulative_gap if state.cumulative_gap > 0 else math.inf


@inline_kernel
def _squash_ratio(numerator: float, denominator: float) -> float:
    """Return softsign(numerator / denominator), which is in (−1, 1), or 0 if `denominator` is 0."""
    return numerator / (denominator + abs(numerator)) if denominator > 0 else 0.0


@inline_kernel
def _update_features(state: StructFields, concentration: float) -> None:
    """Write the network's inputs. Each is dimensionless, so none depends on the scale of the losses."""
    features = state.features
    sums = state.advantage_sums
    squares = state.squared_advantage_sums
    recent_sums = state.recent_advantage_sums
    recent_squares = state.recent_squared_advantage_sums
    gap = state.cumulative_gap * state.inverse_scale
    state.n_rounds += 1
    features[0] = 1.0
    features[1] = concentration
    features[2] = 1 / math.sqrt(state.n_rounds)
    features[3] = _squash_ratio(state.log_k, 2.0)
    features[4] = _squash_ratio(4 * state.recent_gap, state.cumulative_gap)
    for index in range(1, _N_STRATEGIES):
        advantage = state.advantages[index]
        sums[index] += advantage
        squares[index] += advantage * advantage
        recent_sums[index] = _FEATURE_DISCOUNT * recent_sums[index] + advantage
        recent_squares[index] = _FEATURE_DISCOUNT**2 * recent_squares[index] + advantage * advantage
        start = 2 + 3 * index
        features[start] = _squash_ratio(2 * sums[index], gap)
        features[start + 1] = _squash_ratio(sums[index], 2 * math.sqrt(squares[index]) + gap / 100)
        features[start + 2] = _squash_ratio(
            recent_sums[index], 2 * math.sqrt(recent_squares[index]) + gap / 100
        )


@inline_kernel
def _evaluate_network(state: StructFields) -> None:
    """Write softmax(output_layer × ReLU(hidden_layer × features)) to `state.mixture`."""
    mixture = state.mixture
    mixture[:] = 0.0
    for unit in range(_N_HIDDEN):
        activation = 0.0
        for index in range(_N_FEATURES):
            activation = accumulate(activation, state.hidden_layer[unit, index] * state.features[index])
        for index in range(_N_STRATEGIES):
            mixture[index] += state.output_layer[index, unit] * greater(activation, 0.0)
    max_logit = largest(mixture)
    total = 0.0
    for index in range(_N_STRATEGIES):
        mixture[index] = fast_exp(mixture[index] - max_logit)
        total += mixture[index]
    divide(mixture, total)


def _validate_network(network: Mapping[str, ArrayLike]) -> dict[str, FloatArray]:
    layers = {}
    for name, shape in LAYER_SHAPES.items():
        if name not in network:
            raise ValueError(f"network must have a matrix {name!r} of shape {shape}")
        layers[name] = to_float_array(name, network[name], shape).copy()
        if not np.isfinite(layers[name]).all():
            raise ValueError(f"network[{name!r}] must contain only finite numbers")
    return layers


@cache
def _load_default_network() -> dict[str, ArrayLike]:
    return json.loads(NETWORK_FILE.read_text())
