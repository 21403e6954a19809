"""How a seed becomes the random streams of a game. Released suites fix these keys and the order of draws."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from expert_env.array_types import IntArray
from expert_env.memory import require_memory
from expert_env.numerics.random_streams import RandomStreams, UInt64Array
from expert_env.validation import validate_integer

# Benchmarks use seeds below this value, and training and validation games use seeds from it upwards.
FIRST_TRAINING_SEED = 2**32
# A game's entropy is this many 64-bit words.
ENTROPY_WORDS = 2
# The streams are independent, so that an agent's random draws carry no information about the losses.
_ADVERSARY_KEY = (0,)
_AGENT_KEY = (1,)
_SHADOW_KEY = (2,)


def validate_seeds(seeds: int | Iterable[int]) -> list[int]:
    """Expand a count n to the seeds 0 … n − 1, or validate a list of seeds."""
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        count = validate_integer("seeds", seeds)
        require_memory(f"a list of {count:,} seeds", 40 * count)
        return list(range(count))
    values = [validate_integer("a seed", seed, minimum=0) for seed in seeds]
    if not values or len(set(values)) < len(values):
        raise ValueError("seeds must list at least one seed, and none twice")
    if max(values) >= FIRST_TRAINING_SEED:
        raise ValueError(f"seed {max(values)} is too large: seeds from 2**32 up are reserved for training")
    return values


def draw_entropy(rng: np.random.Generator) -> UInt64Array:
    """Draw one game's entropy, of shape (1, ENTROPY_WORDS), from an environment's generator."""
    return rng.bit_generator.random_raw((1, ENTROPY_WORDS))


def draw_system_entropy() -> UInt64Array:
    return np.frombuffer(bytearray(os.urandom(8 * ENTROPY_WORDS)), np.uint64).reshape(1, ENTROPY_WORDS)


def compute_entropy(seeds: Sequence[int]) -> UInt64Array:
    """Return, for each seed, the entropy that an environment draws after `reset(seed=seed)`."""
    if max(seeds) >= 2**64:
        return np.vstack([draw_entropy(np.random.default_rng(seed)) for seed in seeds])
    return RandomStreams.from_seeds(seeds).draw_raw(ENTROPY_WORDS)


def make_adversary_streams(entropy: UInt64Array) -> RandomStreams:
    return RandomStreams(entropy, _ADVERSARY_KEY)


def compute_agent_seeds(entropy: UInt64Array) -> IntArray:
    return RandomStreams(entropy, _AGENT_KEY).seeds


def compute_shadow_seeds(entropy: UInt64Array) -> IntArray:
    """Return the seeds of the shadow agents, whose weights an adaptive adversary sees."""
    return RandomStreams(entropy, _SHADOW_KEY).seeds
