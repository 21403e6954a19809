"""One random stream for each game of a batch, seeded and sampled in compiled code.

A stream is bit-identical to NumPy's `default_rng` for the same seed: SeedSequence, PCG64, and Lemire's
method for integers. NumPy is not used because constructing a generator takes longer than a small game.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numpy import uint64
from numpy.typing import ArrayLike, NDArray

from expert_env.array_types import FloatArray, IntArray, RealArray
from expert_env.numerics.intrinsics import Values, get_row, register_intrinsic
from expert_env.numerics.jit import inline_kernel, kernel

UInt64Array = NDArray[uint64]
type _UInt128 = tuple[uint64, uint64]
"""The high and the low 64 bits."""

# A stream has PCG64's state (elements 0 and 1), its increment (2 and 3), and the unused half of a draw (4).
STREAM_SIZE = 5
_HAS_UNUSED_HALF = uint64(2**32)
_MASK_32 = uint64(2**32 - 1)
_UINT128_TYPE = types.UniTuple(types.uint64, 2)

# The constants of NumPy's SeedSequence.
_POOL_SIZE = 4
_INIT_A = uint64(0x43B0D7E5)
_MULT_A = uint64(0x931E8875)
_INIT_B = uint64(0x8B51F9DD)
_MULT_B = uint64(0x58F38DED)
_MIX_MULT_L = uint64(0xCA01F9DD)
_NEGATED_MIX_MULT_R = uint64(2**32 - 0x4973F715)


def _to_uint128(number: int) -> _UInt128:
    high, low = divmod(number % 2**128, 2**64)
    return uint64(high), uint64(low)


_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_ZERO = _to_uint128(0)
_ONE = _to_uint128(1)
_TWO = _to_uint128(2)
_MULTIPLIER = _to_uint128(_PCG_MULTIPLIER)
_MULTIPLIER_SQUARED = _to_uint128(_PCG_MULTIPLIER**2)
_MULTIPLIER_PLUS_ONE = _to_uint128(_PCG_MULTIPLIER + 1)


def _generate_multiply_add(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Values
) -> ir.Value:
    int128 = ir.IntType(128)

    def join_halves(pair: ir.Value) -> ir.Value:
        high, low = (builder.zext(builder.extract_value(pair, index), int128) for index in (0, 1))
        return builder.or_(builder.shl(high, int128(64)), low)

    value, factor, term = map(join_halves, args)
    result = builder.add(builder.mul(value, factor), term)
    halves = [builder.trunc(builder.lshr(result, int128(shift)), ir.IntType(64)) for shift in (64, 0)]
    return context.make_tuple(builder, _UINT128_TYPE, halves)


@register_intrinsic(
    lambda value, factor, term: _UINT128_TYPE(_UINT128_TYPE, _UINT128_TYPE, _UINT128_TYPE),
    _generate_multiply_add,
)
def _multiply_add(value: _UInt128, factor: _UInt128, term: _UInt128) -> _UInt128:
    """Return value × factor + term, modulo 2¹²⁸."""
    first, second, third = (int(high) << 64 | int(low) for high, low in (value, factor, term))
    return _to_uint128(first * second + third)


@inline_kernel
def _compute_output(state: _UInt128) -> uint64:
    """Apply PCG64's output function, XSL-RR."""
    high, low = state
    folded = high ^ low
    rotation = high >> uint64(58)
    return folded >> rotation | folded << ((uint64(64) - rotation) & uint64(63))


@inline_kernel
def _draw_uint64(stream: UInt64Array) -> uint64:
    state = _multiply_add((stream[0], stream[1]), _MULTIPLIER, (stream[2], stream[3]))
    stream[0], stream[1] = state
    return _compute_output(state)


@inline_kernel
def _draw_uint32(stream: UInt64Array) -> uint64:
    if stream[4]:
        bits = stream[4]
        stream[4] = 0
    else:
        bits = _draw_uint64(stream)
        stream[4] = bits >> uint64(32) | _HAS_UNUSED_HALF
    return bits & _MASK_32


@inline_kernel
def _to_unit_interval(bits: uint64) -> float:
    return np.int64(bits >> uint64(11)) * 2.0**-53


@inline_kernel
def uniform(stream: UInt64Array) -> float:
    """Draw the next number of `stream`, uniform on [0, 1)."""
    return _to_unit_interval(_draw_uint64(stream))


@inline_kernel
def fill_uniform(stream: UInt64Array, out: FloatArray) -> None:
    """Fill the vector `out` with successive values of `uniform(stream)`."""
    # Even and odd indices have independent states that advance by two steps, so the CPU can overlap them.
    increment = (stream[2], stream[3])
    double_increment = _multiply_add(increment, _MULTIPLIER_PLUS_ONE, _ZERO)
    odd_state = (stream[0], stream[1])
    even_state = _multiply_add(odd_state, _MULTIPLIER, increment)
    for pair in range(out.size // 2):
        odd_state = _multiply_add(odd_state, _MULTIPLIER_SQUARED, double_increment)
        out[2 * pair] = _to_unit_interval(_compute_output(even_state))
        out[2 * pair + 1] = _to_unit_interval(_compute_output(odd_state))
        even_state = _multiply_add(even_state, _MULTIPLIER_SQUARED, double_increment)
    stream[0], stream[1] = odd_state
    if out.size % 2:
        out[-1] = uniform(stream)


@inline_kernel
def _hash_word(word: uint64, constant: uint64, multiplier: uint64) -> tuple[uint64, uint64]:
    """Return SeedSequence's hash of a 32-bit `word`, and the next hash constant."""
    next_constant = constant * multiplier & _MASK_32
    word = (word ^ constant) * next_constant & _MASK_32
    return word ^ word >> uint64(16), next_constant


@inline_kernel
def _mix_entropy(entropy: UInt64Array, key: UInt64Array, pool: UInt64Array) -> None:
    """Compute SeedSequence's pool of 32-bit words in `pool`, which starts as zeros."""
    n_words = 0
    for number in entropy:
        pool[n_words] = number & _MASK_32
        n_words += 1
        if number > _MASK_32:
            pool[n_words] = number >> uint64(32)
            n_words += 1
    constant = _INIT_A
    for index in range(_POOL_SIZE):
        pool[index], constant = _hash_word(pool[index], constant, _MULT_A)
    for source in range(_POOL_SIZE + key.size):
        word = pool[source] if source < _POOL_SIZE else key[source - _POOL_SIZE]
        for index in range(_POOL_SIZE):
            if index != source:
                hashed, constant = _hash_word(word, constant, _MULT_A)
                mixed = ((_MIX_MULT_L * pool[index] & _MASK_32) + _NEGATED_MIX_MULT_R * hashed) & _MASK_32
                pool[index] = mixed ^ mixed >> uint64(16)


@inline_kernel
def _generate_seed_state(pool: UInt64Array, constant: uint64) -> tuple[_UInt128, uint64]:
    """Return the next 128 bits of SeedSequence's `generate_state`, and the next hash constant."""
    first, constant = _hash_word(pool[0], constant, _MULT_B)
    second, constant = _hash_word(pool[1], constant, _MULT_B)
    third, constant = _hash_word(pool[2], constant, _MULT_B)
    fourth, constant = _hash_word(pool[3], constant, _MULT_B)
    return (first | second << uint64(32), third | fourth << uint64(32)), constant


@kernel
def _seed_streams(entropy: UInt64Array, key: UInt64Array, streams: UInt64Array, seeds: IntArray) -> None:
    """Initialise `streams`, which start as zeros, and set `seeds` to each sequence's `generate_state(1)`."""
    for game in range(len(streams)):
        stream = streams[game]
        _mix_entropy(entropy[game], key, stream)  # The stream is the pool until it is overwritten below.
        initial_state, constant = _generate_seed_state(stream, _INIT_B)
        sequence, _ = _generate_seed_state(stream, constant)
        increment = _multiply_add(sequence, _TWO, _ONE)
        state = _multiply_add(initial_state, _ONE, increment)
        stream[0], stream[1] = _multiply_add(state, _MULTIPLIER, increment)
        stream[2], stream[3] = increment
        seeds[game] = initial_state[0] & _MASK_32


@kernel
def _fill_raw_rows(streams: UInt64Array, games: IntArray, out: UInt64Array) -> None:
    for row, game in enumerate(games):
        for index in range(out.shape[1]):
            out[row, index] = _draw_uint64(streams[game])


@kernel
def _fill_uniform_rows(streams: UInt64Array, out: FloatArray) -> None:
    for game in range(len(out)):
        fill_uniform(streams[game], get_row(out, game, out.shape[1]))


@kernel
def _fill_integer_rows(streams: UInt64Array, n_values: int, out: IntArray) -> None:
    """Draw from `range(n_values)` by Lemire's method."""
    rejection_threshold = uint64(2**32 % n_values)
    for game in range(len(out)):
        for index in range(out.shape[1]):
            product = _draw_uint32(streams[game]) * uint64(n_values)
            while product & _MASK_32 < rejection_threshold:
                product = _draw_uint32(streams[game]) * uint64(n_values)
            out[game, index] = product >> uint64(32)


@kernel
def _shuffle_rows(streams: UInt64Array, values: RealArray) -> None:
    """Shuffle by Fisher–Yates. Like NumPy, draw each index by masking and rejection."""
    for game in range(len(values)):
        for last in range(values.shape[1] - 1, 0, -1):
            mask = 1
            while mask < last:
                mask = 2 * mask + 1
            other = last + 1
            while other > last:
                other = int(np.int64(_draw_uint32(streams[game]))) & mask
            values[game, last], values[game, other] = values[game, other], values[game, last]


class RandomStreams:
    """Like a NumPy generator, but each game has its own stream, and the first axis of a draw is the game.

    Stream i is `default_rng(SeedSequence(entropy[i], spawn_key=key))`. `entropy` has one or two columns.
    """

    def __init__(self, entropy: UInt64Array, key: tuple[int, ...] = ()) -> None:
        self.entropy = entropy
        self.key = key
        self.states = np.zeros((len(entropy), STREAM_SIZE), uint64)
        self.seeds = np.empty(len(entropy), np.int64)
        """A 32-bit integer from each game's seed sequence, for seeding another generator."""
        _seed_streams(entropy, np.array(key, uint64), self.states, self.seeds)

    @classmethod
    def from_seeds(cls, seeds: ArrayLike) -> Self:
        """Return the streams of `default_rng(seed)`, for `seeds` below 2⁶⁴."""
        return cls(np.array(seeds, uint64).reshape(-1, 1))

    @classmethod
    def make_states(cls, seeds: Sequence[int]) -> UInt64Array:
        """Return the `states` of `default_rng(seed)`, for `seeds` of any size."""
        if max(seeds) < 2**64:
            return cls.from_seeds(seeds).states
        states = [np.random.PCG64(seed).state["state"] for seed in seeds]
        rows = [(*_to_uint128(state["state"]), *_to_uint128(state["inc"]), 0) for state in states]
        return np.array(rows, uint64)

    def spawn(self, index: int, games: slice | IntArray = slice(None)) -> RandomStreams:
        """Return independent child streams for `games`, equal to NumPy's `spawn(index + 1)[index]`."""
        return RandomStreams(self.entropy[games], (*self.key, index))

    def make_generator(self, game: int) -> np.random.Generator:
        """Return a NumPy generator at the start of the stream of `game`."""
        return np.random.default_rng(np.random.SeedSequence(self.entropy[game], spawn_key=self.key))

    def draw_raw(self, count: int) -> UInt64Array:
        """Draw 64-bit integers of shape (n_games, count)."""
        return self.draw_raw_for(np.arange(len(self.states)), count)

    def draw_raw_for(self, games: IntArray, count: int) -> UInt64Array:
        """Draw 64-bit integers of shape (len(games), count). The other games' streams do not advance."""
        out = np.empty((len(games), count), uint64)
        _fill_raw_rows(self.states, games, out)
        return out

    def random(self, *shape: int) -> FloatArray:
        """Draw floats in [0, 1), of shape (n_games, *shape)."""
        out = np.empty((len(self.states), *shape))
        _fill_uniform_rows(self.states, out.reshape(len(out), math.prod(shape)))
        return out

    def uniform(self, low: float, high: float, *shape: int) -> FloatArray:
        """Draw floats in [low, high), of shape (n_games, *shape)."""
        return low + (high - low) * self.random(*shape)

    def integers(self, low: int, high: int, *shape: int) -> IntArray:
        """Draw integers in [low, high), of shape (n_games, *shape)."""
        n_values = high - low
        if n_values > 2**32:
            raise ValueError(f"high - low must be at most 2**32, got {n_values:,}")
        out = np.zeros((len(self.states), *shape), np.int64)
        if n_values > 1:  # NumPy draws nothing for a single value.
            _fill_integer_rows(self.states, n_values, out.reshape(len(out), math.prod(shape)))
        return out + low

    def shuffle(self, values: RealArray) -> None:
        """Shuffle each game's row of the matrix `values` in place."""
        _shuffle_rows(self.states, values)
