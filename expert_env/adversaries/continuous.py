"""Independent real-valued losses."""

import math

from expert_env.array_types import FloatArray
from expert_env.core.protocols import Adversary
from expert_env.numerics.random_streams import RandomStreams
from expert_env.validation import validate_integer, validate_number

# The ratio of the maximum to the minimum of the Pareto noise.
_PARETO_RATIO = 1000


class Continuous(Adversary):
    """Independent real-valued losses: noise times the expert's magnitude, drawn from [½, 1] in each episode.

    tail: by default the noise is uniform on [0, 1]. With a `tail`, it is Pareto with that exponent, truncated
        to [0.001, 1]: most losses are small and a few are large, like squared errors.
    scale: multiplies the losses. The `loss_range` stays (0, 1), of which the losses then span only a part.
    """

    is_validated = True

    def __init__(self, n_experts: int = 2, tail: float | None = None, scale: float = 1.0) -> None:
        self.n_experts = validate_integer("n_experts", n_experts)
        self.scale = validate_number("scale", scale, 0, 1)
        self.range_fraction = self.scale or 1.0
        self.tail = None if tail is None else validate_number("tail", tail, 0.01, 100)

    def reset(self, streams: RandomStreams, n_games: int, horizon: int) -> None:
        super().reset(streams, n_games, horizon)
        self._magnitudes = self.scale * streams.uniform(0.5, 1, 1, self.n_experts)

    def losses(self, start: int, n_rounds: int) -> FloatArray:
        noise = self._streams.random(n_rounds, self.n_experts)
        if self.tail is not None:
            pareto = (1 - noise * _compute_retained_mass(self.tail)) ** (-1 / self.tail)  # The inverse CDF.
            noise = (pareto / _PARETO_RATIO).clip(max=1)
        noise *= self._magnitudes
        return noise

    def compute_means(self, start: int, n_rounds: int) -> FloatArray:
        if self.tail is None:
            return self._magnitudes / 2
        # The integral of x^(−tail) from 1 to _PARETO_RATIO.
        exponent = 1 - self.tail
        log_ratio = math.log(_PARETO_RATIO)
        integral = math.expm1(exponent * log_ratio) / exponent if exponent else log_ratio
        return self._magnitudes * (self.tail * integral / _compute_retained_mass(self.tail) / _PARETO_RATIO)


def _compute_retained_mass(tail: float) -> float:
    """Return the probability that a Pareto variable with exponent `tail` is at most `_PARETO_RATIO`."""
    return 1 - _PARETO_RATIO**-tail
