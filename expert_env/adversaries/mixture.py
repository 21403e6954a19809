"""A random family of adversary in each episode."""

import numpy as np

from expert_env.adversaries.greedy import write_greedy_loss
from expert_env.adversaries.shifting import Shifting
from expert_env.adversaries.steering import Steering
from expert_env.adversaries.stochastic import Stochastic
from expert_env.array_types import BoolArray, FloatArray, IntArray
from expert_env.core.compiled_adversary import CompiledAdversary
from expert_env.core.protocols import StructFields
from expert_env.numerics.random_streams import RandomStreams

# A family's index is also the key of its child stream, so released suites depend on this order.
_STOCHASTIC, _SHIFTING, _STEERING, _GREEDY = range(4)
_FAMILY_THRESHOLDS = np.cumsum([0.5, 0.2, 0.1])
_MAX_SHIFTS = 5

type _Component = Stochastic | Shifting | Steering


class _RandomGroupSteering(Steering):
    """`Steering` with a random target, and a random partition of `n_experts` into its two groups."""

    def __init__(self, n_experts: int) -> None:
        super().__init__("random")
        self._n_partitioned = n_experts  # The base class generates two columns, so `n_experts` stays 2.

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        super().reset(streams, n_games, horizon)
        first_group_sizes = streams.integers(1, max(self._n_partitioned, 2), 1)
        self._is_in_first_group = np.arange(self._n_partitioned) < first_group_sizes
        streams.shuffle(self._is_in_first_group)

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        group_losses = super().losses(start, n_rounds)
        return np.where(self._is_in_first_group[:, None], group_losses[..., :1], group_losses[..., 1:])


class Mixture(CompiledAdversary):
    """Draws a family, its parameters and the order of the experts in each episode. Use it for training.

    An episode has independent losses with probability 0.5, a shifting best expert with 0.2, a gap that tracks
    a random target with 0.1, and the greedy adversary with 0.2.
    """

    is_greedy: bool
    is_validated = True

    def __init__(self, n_experts: int = 2) -> None:
        super().__init__(n_experts)

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        super().reset(streams, n_games, horizon)
        families = np.searchsorted(_FAMILY_THRESHOLDS, streams.random(), side="right")
        shift_counts = streams.integers(1, _MAX_SHIFTS + 1)
        state, _ = self.get_fields()
        state.is_greedy = families == _GREEDY
        self._components: list[tuple[IntArray, _Component]] = []

        def add_component(component: _Component, family: int, is_selected: BoolArray) -> None:
            games = np.flatnonzero(is_selected)
            component.reset(streams.spawn(family, games), games.size, horizon)
            self._components.append((games, component))

        for family in set(families.tolist()):
            is_in_family = families == family
            if family == _STOCHASTIC:
                add_component(Stochastic(self.n_experts), family, is_in_family)
            elif family == _STEERING:
                add_component(_RandomGroupSteering(self.n_experts), family, is_in_family)
            elif family == _SHIFTING:
                for n_shifts in set(shift_counts[is_in_family].tolist()):
                    is_selected = is_in_family & (shift_counts == n_shifts)
                    add_component(Shifting(self.n_experts, n_shifts), family, is_selected)

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        losses = np.zeros((self._n_games, n_rounds, self.n_experts))
        for games, component in self._components:
            losses[games] = component.losses(start, n_rounds)
        return losses

    @staticmethod
    def respond(
        state: StructFields,
        experts: StructFields,
        t: int,
        weights: FloatArray,
        behind: FloatArray,
        loss: FloatArray,
    ) -> None:
        if state.is_greedy:  # Otherwise `loss` already has this round's row of `losses`.
            write_greedy_loss(weights, behind, loss)
