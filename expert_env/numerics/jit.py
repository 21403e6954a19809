"""The decorators that compile this project's and users' functions.

With NUMBA_DISABLE_JIT=1, each returns the Python function instead.
"""

import re
import threading
import time
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.event import TimingListener, register
from numba.core.typing import Signature
from numba.extending import is_jitted

from expert_env.numerics.cache import DiskCache
from expert_env.numerics.fingerprints import compute_fingerprint, is_builtin_function
from expert_env.numerics.global_rng import calls_global_rng, make_global_rng_error
from expert_env.numerics.intrinsics import FunctionAddress
from expert_env.numerics.references import (
    Namespace,
    get_python_function,
    is_compiled_from_source,
    is_library_object,
    resolve_references,
)

# Numba types, for signatures.
FLOAT = numba.float64
INTEGER = numba.intp
BOOLEAN = numba.boolean
VOID = numba.void
VECTOR = FLOAT[::1]
MATRIX = FLOAT[:, ::1]
BLOCK = FLOAT[:, :, ::1]
READ_ONLY_VECTOR = VECTOR.copy(readonly=True)

_ARRAY_ASSIGNMENT_HINT = (
    "only its last argument and its fields are writable, and assigning a scalar, a boolean array or a slice "
    "to a vector needs [:], as in experts.name[:] = 0. Numba reports: "
)
# By fingerprint and `as_python`.
_snapshots: dict[tuple[str, bool], Dispatcher] = {}


def make_tuple_type(*element_types: numba.types.Type) -> numba.types.Type:
    """Return the type of a tuple, for a signature. An entry point accepts a named tuple for it."""
    return numba.types.Tuple(element_types)


def kernel[F: Callable[..., object]](function: F) -> F:
    """Compile `function` on first use. The machine code of a built-in function is cached on disk.

    A kernel releases the GIL and cannot allocate, since reference counting is off. Division by zero follows
    NumPy. A product may be fused with a sum, but arithmetic is never reordered.
    """
    return _compile(function, _get_cache_label(function), nogil=True)


def inline_kernel[F: Callable[..., object]](function: F) -> F:
    """Compile a `kernel` that is inlined into its callers, so that their loops can be vectorised."""
    return _compile(function, _get_cache_label(function), forceinline=True)


def specialize_kernel[F: Callable[..., object]](function: F, label: str) -> F:
    """Compile a closure as a `kernel`. `label` distinguishes its cache file from other specialisations'."""
    function.__qualname__ += compute_fingerprint(function)  # The linker identifies functions by name.
    return _compile(function, label, nogil=True)


def compile_unchecked[F: Callable[..., object]](function: F) -> F:
    """Compile an `inline_kernel` that may allocate arrays. Its indices are not bounds-checked."""
    return _compile(function, function.__qualname__, forceinline=True, _nrt=True)


def _get_cache_label(function: Callable[..., object]) -> str | None:
    return function.__qualname__ if is_builtin_function(function) else None


def _compile[F: Callable[..., object]](function: F, cache_label: str | None, **options: bool) -> F:
    options = {"_nrt": False, "no_cfunc_wrapper": True} | options
    dispatcher = numba.njit(function, error_model="numpy", fastmath={"contract"}, **options)
    if cache_label is not None and is_jitted(dispatcher):
        dispatcher._cache = DiskCache(dispatcher.py_func, cache_label)  # noqa: SLF001
    return dispatcher


def snapshot_function[F: Callable[..., object]](function: F, as_python: bool = False) -> F:
    """Compile a user's `function` as an `inline_kernel`, with the current values of all that it references.

    Its callees are compiled too, decorated or not. All are bounds-checked and may allocate arrays. The same
    object is returned until a referenced value changes. If `as_python`, all are Python functions instead.

    Raise `TypeError` if any of them uses `np.random` or `random`.
    """
    with global_compiler_lock:
        fingerprint = compute_fingerprint(function)
        if numba.config.DISABLE_JIT:
            return function
        if (fingerprint, as_python) not in _snapshots:
            _create_snapshot(get_python_function(function), fingerprint, as_python)
        return _snapshots[fingerprint, as_python]


def _create_snapshot(source: FunctionType, fingerprint: str, as_python: bool) -> None:
    """Add to `_snapshots` a copy of `source` that has its own globals and closure."""
    scope: dict[str, object] = {"__name__": __name__}
    cells = {name: CellType() for name in source.__code__.co_freevars}
    closure = tuple(cells.values())
    copy = FunctionType(source.__code__, scope, source.__name__, source.__defaults__, closure)
    copy.__kwdefaults__ = source.__kwdefaults__
    copy.__qualname__ = source.__name__ + fingerprint
    snapshot: Dispatcher = copy
    if not as_python:
        snapshot = _compile(copy, None, forceinline=True, boundscheck=True, _nrt=True)
    snapshot.fingerprint = fingerprint
    _snapshots[fingerprint, as_python] = (
        snapshot  # Before its callees, which may be mutually recursive with it.
    )
    for name, value in resolve_references(source).items():
        if name in cells:
            cells[name].cell_contents = _snapshot_value(value, as_python)
        else:
            scope[name] = _snapshot_value(value, as_python)


def _snapshot_value(value: object, as_python: bool) -> object:
    if isinstance(value, Namespace):
        if is_library_object(value.source):
            return value.source
        module = ModuleType(value.source.__name__)
        vars(module).update(
            {name: _snapshot_value(member, as_python) for name, member in value.members.items()}
        )
        return module
    if callable(value) and is_compiled_from_source(value):
        return snapshot_function(value, as_python)
    return value.copy() if isinstance(value, np.ndarray) else value


class _CompilationTimer(TimingListener, threading.local):
    """Numba notifies a listener of every thread's events, so each thread needs its own state."""


_compilation_timer = _CompilationTimer()
register("numba:compiler_lock", _compilation_timer)


def read_execution_clock() -> float:
    """Return `time.perf_counter()`, minus this thread's time compiling, loading or awaiting machine code."""
    return time.perf_counter() - (_compilation_timer.duration if _compilation_timer.done else 0.0)


def compile_entry_point[F: Callable[..., object]](function: F, signature: Signature) -> F:
    """Compile a kernel for one `signature`. Calls to the result skip dispatch, and so any type check."""
    return cast(Dispatcher, function).compile(signature) if is_jitted(function) else function


def get_function_address(function: Dispatcher, signature: Signature, name: str) -> FunctionAddress:
    """Compile a kernel and return its address for `make_indirect_call`, valid while the kernel exists.

    If compilation fails, raise a `TypeError` that refers to the kernel as `name`.
    """
    if not is_jitted(function):
        return function
    try:
        function.compile(signature)
    except Exception as error:  # Numba also raises AssertionError, with no message.
        raise TypeError(f"{name} cannot be compiled: {_format_compilation_error(error)}") from None
    result = function.overloads[signature.args]
    if calls_global_rng(result):
        raise make_global_rng_error(name)
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


def _format_compilation_error(error: Exception) -> str:
    message = re.sub(r"Failed in nopython mode.*\n|\x1b\[\d*m", "", str(error))
    cause = message.partition("During:")[0].strip()  # The rest repeats the cause for each caller.
    if not cause or re.search("readonly|Cannot cast|NoneType", cause):
        return _ARRAY_ASSIGNMENT_HINT + cause
    return cause


def make_array_type(dtype: np.dtype, ndim: int) -> numba.types.Type:
    """Return the type of a C-contiguous array, for a signature."""
    return numba.types.Array(numba.from_dtype(dtype), ndim, "C")
