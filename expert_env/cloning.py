"""Deep copies of users' objects that share no state with the original.

Unlike `copy.deepcopy`, `clone` copies a function's closure, defaults and attributes, and it copies an object
that holds a lock, a socket or an open file, sharing only that resource.
"""

import copy
import copyreg
import importlib
import io
import pickle
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from enum import Enum
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NoReturn, override

import numpy as np

# Objects of these packages stand for a resource outside the object, so a copy would be disconnected from it.
_RESOURCE_PACKAGES = frozenset({"asyncio", "concurrent", "multiprocessing", "threading"})
GLOBAL_GENERATOR_MODULES = ("random", "numpy.random", "torch")
APPEND_METHODS = ("append", "extend", "add")
_IMMUTABLE_TYPES = (int, float, complex, str, bytes, np.generic, Enum, type, ModuleType, type(None))
# A view stays a view of its base array's clone, unless that means copying far more than these bytes.
_MAX_BASE_BYTES = 2**24
_FUNCTION_STATE = ("__defaults__", "__kwdefaults__", "__dict__")

type _Reduction = tuple[object, ...]


def clone[T](value: T) -> T:
    """Return a deep copy of `value`. Classes, modules, globals and read-only arrays stay shared."""
    pickler = _ClonePickler()
    pickler.dump(value)
    # A log's `append` stays bound to the log, unless `value` holds the log too, which is known only now.
    if pickler.log_ids and (held_log_ids := pickler.log_ids & pickler.memo.copy().keys()):
        pickler = _ClonePickler(held_log_ids)
        pickler.dump(value)
    result: T = _CloneUnpickler(io.BytesIO(pickler.stream.getvalue()), pickler.leaves).load()
    return result


def copy_shallow[T](value: T) -> T:
    """`copy.copy`, five times as fast for an object whose attributes are all in its `__dict__`."""
    if hasattr(value, "__slots__"):
        return copy.copy(value)
    result = object.__new__(type(value))
    vars(result).update(vars(value))
    return result


def list_components(value: object) -> list[object]:
    """List the objects that `value` holds, in a reproducible order, omitting containers and scalars."""
    pickler = _ComponentPickler()
    pickler.dump(value)
    return pickler.components


def get_global_generator(module_name: str) -> object:
    """Return the generator behind the functions of one of `GLOBAL_GENERATOR_MODULES`."""
    module = sys.modules.get(module_name) or importlib.import_module(module_name)
    return module.default_generator if module_name == "torch" else module.random.__self__


def get_global_generators() -> dict[str, object]:
    """Return the global generators by module name. Torch's is included only if it is imported."""
    has_torch = hasattr(sys.modules.get("torch"), "default_generator")
    names = GLOBAL_GENERATOR_MODULES if has_torch else GLOBAL_GENERATOR_MODULES[:-1]
    return {name: get_global_generator(name) for name in names}


class _Leaf:
    """Marks an object that passes through the pickle by reference."""

    def __init__(self, value: object) -> None:
        self.value = value


class _ClonePickler(pickle.Pickler):
    """Pickles by value what can be copied, and everything else as an index into `leaves`."""

    def __init__(self, held_log_ids: Container[int] = ()) -> None:
        self.stream = io.BytesIO()
        super().__init__(self.stream, protocol=4)
        self.leaves: list[object] = []
        self.log_ids: set[int] = set()
        self._held_log_ids = held_log_ids
        self._global_generator_ids = set(map(id, get_global_generators().values()))
        self._deepcopy_memo: dict[int, object] = {}

    @override
    def reducer_override(self, value: object) -> Any:
        if value is _get_leaf:
            return NotImplemented
        if isinstance(value, type | ModuleType):
            return self._make_reference(value)
        if isinstance(value, _Leaf):
            return self._make_reference(value.value)
        if self._is_shared(value):
            return self._make_reference(value)
        if isinstance(value, FunctionType):
            return self._reduce_function(value)
        if isinstance(value, MethodType):
            return MethodType, (value.__func__, value.__self__)
        if isinstance(value, CellType):
            return _reduce_cell(value)
        return self._reduce_instance(value)

    def _is_shared(self, value: object) -> bool:
        if isinstance(value, BuiltinMethodType) and value.__name__ in APPEND_METHODS:
            self.log_ids.add(id(value.__self__))
            return id(value.__self__) not in self._held_log_ids
        return (
            type(value) is object  # A sentinel, whose identity is all that it has
            or id(value) in self._global_generator_ids
            or type(value).__module__.partition(".")[0] in _RESOURCE_PACKAGES
        )

    def _make_reference(self, value: object) -> _Reduction:
        self.leaves.append(value)
        return _get_leaf, (len(self.leaves) - 1,)

    def _reduce_function(self, function: FunctionType) -> _Reduction:
        state = {name: getattr(function, name) for name in _FUNCTION_STATE}
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        if not function.__closure__ and not vars(function) and all(map(_is_immutable, defaults)):
            return self._make_reference(function)
        return _make_function, (_Leaf(function), function.__closure__), state, None, None, _set_attributes

    def _reduce_instance(self, value: object) -> _Reduction:
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return self._reduce_array(value)
        if hasattr(type(value), "__deepcopy__") and not isinstance(value, np.ndarray):
            with suppress(TypeError, RuntimeError):  # Torch cannot deep-copy a non-leaf tensor.
                return self._make_reference(copy.deepcopy(value, self._deepcopy_memo))
        return self._reduce_or_share(value)

    def _reduce_array(self, array: np.ndarray) -> _Reduction:
        base = array.base
        is_view = type(base) is np.ndarray and base.flags.forc and array.size > 0
        if is_view and base is not None and base.nbytes <= max(_MAX_BASE_BYTES, 2 * array.nbytes):
            offset = array.ctypes.data - base.ctypes.data
            return _make_view, (base, offset, array.shape, array.strides, _Leaf(array.dtype))
        is_constant = array.flags.owndata and not array.flags.writeable
        return self._make_reference(array if is_constant else array.copy(order="K"))

    def _reduce_or_share(self, value: object) -> _Reduction:
        reducer = copyreg.dispatch_table.get(type(value))
        with suppress(TypeError, ValueError, RuntimeError, pickle.PicklingError):
            reduction = reducer(value) if reducer else value.__reduce_ex__(4)
            if isinstance(reduction, str):  # The name of a global
                return self._make_reference(value)
            if len(reduction) == 5 and not hasattr(type(value), "__setstate__"):
                return *reduction, _set_state  # Looking up `__setstate__` would call a proxy's `__getattr__`.
            return reduction
        if _is_agent_or_adversary(value):  # It cannot be pickled, but sharing it would share its state.
            return object.__new__, (type(value),), vars(value), None, None, _set_state
        if isinstance(value, Iterator) and not hasattr(value, "write"):
            return self._make_reference(_UncopiedIterator(type(value).__name__))
        return self._make_reference(value)


class _ComponentPickler(_ClonePickler):
    """Visits what `_ClonePickler` would copy, and copies nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.components: list[object] = []

    @override
    def reducer_override(self, value: object) -> Any:
        self.components.append(value)
        return super().reducer_override(value)

    @override
    def _reduce_instance(self, value: object) -> _Reduction:
        is_numeric_data = hasattr(type(value), "__array__") and getattr(value, "dtype", None) != np.object_
        return self._make_reference(value) if is_numeric_data else self._reduce_or_share(value)


class _CloneUnpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, leaves: list[object]) -> None:
        super().__init__(stream)
        self._leaves = leaves

    @override
    def find_class(self, module: str, name: str) -> Callable[[int], object]:
        return self._leaves.__getitem__  # `_get_leaf` is the only global in the pickle.


class _UncopiedIterator:
    """Replaces an iterator in a clone. It raises on use only, since `reset` may assign a new one first."""

    def __init__(self, type_name: str) -> None:
        self.type_name = type_name

    def __iter__(self) -> _UncopiedIterator:
        return self

    def __next__(self) -> NoReturn:
        raise TypeError(
            f"each game plays its own copy of an agent or adversary, and an iterator of type "
            f"{self.type_name!r} cannot be copied; hold a list and an index instead"
        )


def _is_agent_or_adversary(value: object) -> bool:
    """Whether `value` is a plain Python object that may be an agent or an adversary."""
    cls = type(value)
    is_plain = cls.__new__ is object.__new__ and hasattr(value, "__dict__")
    return is_plain and (callable(value) or any(hasattr(cls, name) for name in ("act", "losses", "respond")))


def _is_immutable(value: object) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_immutable, value))
    return type(value) is object or isinstance(value, _IMMUTABLE_TYPES)


def _make_view(
    base: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    return np.ndarray(shape, dtype, base.ravel(order="K"), offset, strides)


def _set_state(target: object, state: Any) -> None:
    """Restore the default pickled state, which is the attributes, or a pair of them and the slots."""
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(target).update(attributes)
    for name, value in slots.items():
        object.__setattr__(target, name, value)


def _get_leaf(index: int) -> NoReturn:
    raise pickle.UnpicklingError(f"leaf {index} can be resolved only by clone()")


def _make_function(original: FunctionType, closure: tuple[CellType, ...] | None) -> FunctionType:
    function = FunctionType(original.__code__, original.__globals__, original.__name__, closure=closure)
    function.__module__ = original.__module__
    function.__qualname__ = original.__qualname__
    function.__doc__ = original.__doc__
    return function


def _reduce_cell(cell: CellType) -> _Reduction:
    try:
        return CellType, (), {"cell_contents": cell.cell_contents}, None, None, _set_attributes
    except ValueError:  # The variable is not bound yet.
        return CellType, ()


def _set_attributes(target: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)
