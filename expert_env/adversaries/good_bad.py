"""Identical copies of one good expert, and many independent bad experts."""

import numpy as np

from expert_env.array_types import BoolArray, FloatArray
from expert_env.core.protocols import Adversary
from expert_env.numerics import kernel
from expert_env.numerics.random_streams import RandomStreams, UInt64Array, fill_uniform, uniform
from expert_env.validation import validate_integer, validate_number


@kernel
def _fill_hard_rounds(
    streams: UInt64Array,
    is_hard: BoolArray,
    good_copies: int,
    good_accuracy: float,
    bad_accuracy: float,
    losses: FloatArray,
) -> None:
    for game in range(losses.shape[0]):
        for t in range(losses.shape[1]):
            if is_hard[game, t]:
                losses[game, t, :good_copies] = uniform(streams[game]) >= good_accuracy
                bad_losses = losses[game, t, good_copies:]
                fill_uniform(streams[game], bad_losses)
                for k in range(bad_losses.size):
                    bad_losses[k] = bad_losses[k] >= bad_accuracy


class GoodBad(Adversary):
    """Section 5 of van Eden's thesis.

    A round is easy with probability `p_easy`, and then all losses are 0. Otherwise the good expert is correct
    with probability `good_accuracy`, and each of `n_bad` bad experts with probability `bad_accuracy`. An
    incorrect expert has loss 1. The first `good_copies` experts, by default `n_bad`, are copies of the good
    expert. The draws for a seed do not depend on `good_copies`.
    """

    is_validated = True

    def __init__(
        self,
        n_bad: int = 999,
        p_easy: float = 0.7,
        good_accuracy: float = 0.5,
        bad_accuracy: float = 0.4,
        good_copies: int | None = None,
    ) -> None:
        self.n_bad = validate_integer("n_bad", n_bad)
        self.p_easy = validate_number("p_easy", p_easy, 0, 1)
        self.good_accuracy = validate_number("good_accuracy", good_accuracy, 0, 1)
        self.bad_accuracy = validate_number("bad_accuracy", bad_accuracy, 0, 1)
        self.good_copies = self.n_bad if good_copies is None else validate_integer("good_copies", good_copies)
        self.n_experts = self.good_copies + self.n_bad

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        super().reset(streams, n_games, horizon)
        self._loss_streams = streams.spawn(0)  # Separate, so that the losses do not depend on the block size.

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        losses = np.zeros((self._n_games, n_rounds, self.n_experts))
        is_hard = self._streams.random(n_rounds) >= self.p_easy
        states = self._loss_streams.states
        _fill_hard_rounds(states, is_hard, self.good_copies, self.good_accuracy, self.bad_accuracy, losses)
        return losses

    def compute_means(self, start: int, n_rounds: int) -> FloatArray:
        accuracies = np.repeat([self.good_accuracy, self.bad_accuracy], [self.good_copies, self.n_bad])
        return np.tile((1 - self.p_easy) * (1 - accuracies), (self._n_games, 1, 1))
