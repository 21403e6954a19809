"""The generators behind `np.random` and `random` inside users' own `numba.njit` functions."""

from collections.abc import Callable

from numba import _helperlib


class NumbaGenerator:
    """One of Numba's two Mersenne Twister states. Each thread has its own."""

    def __init__(self, get_pointer: Callable[[], int]) -> None:
        self._get_pointer = get_pointer

    def get_state(self) -> object:
        return _helperlib.rnd_get_state(self._get_pointer())

    def set_state(self, state: object) -> None:
        _helperlib.rnd_set_state(self._get_pointer(), state)

    def seed(self, seed: int) -> None:
        _helperlib.rnd_seed(self._get_pointer(), seed)


NUMBA_GENERATORS = (
    NumbaGenerator(_helperlib.rnd_get_np_state_ptr),
    NumbaGenerator(_helperlib.rnd_get_py_state_ptr),
)
