"""Rejection of `np.random` and `random` in compiled code, where they would ignore the game's seed."""

import random
from collections.abc import Sequence
from types import FunctionType

from numba.core.compiler import CompileResult

from expert_env.numerics.references import get_module_name

# The runtime functions that return Numba's own generators, which no seed of NumPy or `random` affects.
_RNG_SYMBOLS = frozenset({"numba_get_np_random_state", "numba_get_py_random_state"})


def reject_global_rng(value: object, callers: Sequence[FunctionType]) -> None:
    """Raise `TypeError` if `value` is `np.random` or `random`, or a function, class or generator from either.

    `callers` is the chain of calls to the function that references `value`, outermost first.
    """
    is_random_method = isinstance(getattr(value, "__self__", None), random.Random)  # It may have no module.
    if is_random_method or f"{get_module_name(value)}.".startswith(("numpy.random.", "random.")):
        name = callers[-1].__qualname__
        if len(callers) > 1:
            name += f", which {callers[0].__qualname__} calls,"
        raise make_global_rng_error(name)


def calls_global_rng(result: CompileResult) -> bool:
    """Return whether newly compiled code draws from Numba's generators.

    This finds the uses that are not references, such as an attribute of a module passed as an argument.
    """
    module = result.library._final_module  # noqa: SLF001
    return any(function.name in _RNG_SYMBOLS for function in module.functions)


def make_global_rng_error(function_name: str) -> TypeError:
    return TypeError(
        f"{function_name} uses np.random or the random module, which ignore the game's seed in compiled "
        "code; declare a field `rng: expert_env.Stream` and call expert_env.numerics.uniform(state.rng)"
    )
