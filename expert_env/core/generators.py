"""One interface to the random generators of `random`, NumPy and torch."""

import hashlib
import random
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Space

from expert_env.cloning import get_global_generator, get_global_generators, list_components
from expert_env.numerics.numba_generators import NumbaGenerator


class GeneratorHandle(NamedTuple):
    get_state: Callable[[], object]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]
    draw: Callable[[], object]
    """Returns a value that differs if the generator was drawn from since it was seeded."""


def is_generator(value: object) -> bool:
    """Whether `value` is or has a generator. A `np.random.Generator` is found through its bit generator."""
    if isinstance(value, random.Random):
        return not isinstance(value, random.SystemRandom)
    torch_generator_type = getattr(sys.modules.get("torch"), "Generator", ())
    return isinstance(value, (np.random.BitGenerator, np.random.RandomState, Space, torch_generator_type))


def select_generators(values: Iterable[object]) -> list[object]:
    """Return the distinct generators among `values`, for `make_handle`, without the global ones."""
    # A space creates its generator on first use, which must not happen during a run.
    generators = [
        v.np_random.bit_generator if isinstance(v, Space) else v for v in filter(is_generator, values)
    ]
    global_ids = set(map(id, get_global_generators().values()))
    return list({id(g): g for g in generators if id(g) not in global_ids}.values())


def make_handle(generator: Any) -> GeneratorHandle:
    if isinstance(generator, random.Random):
        return GeneratorHandle(generator.getstate, generator.setstate, generator.seed, generator.random)
    if isinstance(generator, np.random.RandomState):
        get_state = partial(generator.get_state, legacy=False)
        seed = partial(_seed_random_state, generator)
        return GeneratorHandle(get_state, generator.set_state, seed, generator.random)
    if isinstance(generator, np.random.BitGenerator):
        # The pickled state includes the seed sequence, so that `spawn` follows the seed too.
        set_state = generator.__setstate__  # type: ignore[attr-defined]
        return GeneratorHandle(
            generator.__getstate__,
            set_state,
            lambda seed: set_state(type(generator)(seed).__getstate__()),
            generator.random_raw,
        )
    if isinstance(generator, NumbaGenerator):
        return GeneratorHandle(generator.get_state, generator.set_state, generator.seed, generator.get_state)
    draw = partial(_draw_from_torch, generator)
    return GeneratorHandle(generator.get_state, generator.set_state, generator.manual_seed, draw)


def derive_seed(*keys: object) -> int:
    """Hash `keys` to a 32-bit seed, whose stream is independent of that of any seed among the keys."""
    return int.from_bytes(hashlib.blake2b(repr(keys).encode(), digest_size=4).digest())


def reseed_generators(owner: object, seed: int) -> None:
    """Give each generator that `owner` holds a stream that depends only on `seed` and on its index."""
    for index, generator in enumerate(select_generators(list_components(owner))):
        make_handle(generator).seed(derive_seed(seed, index))


def _seed_random_state(generator: np.random.RandomState, seed: int) -> None:
    if generator is get_global_generator("numpy.random"):
        np.random.seed(seed)
        return
    with suppress(TypeError):  # It wraps another bit generator than MT19937, which has a handle of its own.
        generator.seed(seed)


def _draw_from_torch(generator: Any) -> object:
    return sys.modules["torch"].randint(2**62, (), generator=generator, device=generator.device).item()
