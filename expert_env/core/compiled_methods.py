"""The static methods `step` and `respond`, which compiled agents and adversaries define."""

import dis
import inspect
import itertools
from collections.abc import Callable
from functools import cache
from types import CodeType, MethodType

from expert_env.numerics.fingerprints import is_builtin_function
from expert_env.numerics.jit import compile_unchecked, snapshot_function

# Bounds checks slow a rule by up to half, so built-in rules are checked only by `check_agent`.
_compile_builtin = cache(compile_unchecked)


def compile_method(cls: type, name: str, parameters: tuple[str, ...]) -> Callable[..., object]:
    """Compile the static method `name` as it is now. It writes its result to its last parameter."""
    method = getattr(cls, name, None)
    function = getattr(method, "py_func", method)
    if not inspect.isfunction(function) or function.__code__.co_argcount != len(parameters):
        raise TypeError(f"{cls.__name__} needs a static method {name}({', '.join(parameters)})")
    if is_builtin_function(function):
        return _compile_builtin(function)
    output_name = function.__code__.co_varnames[len(parameters) - 1]
    if line_number := _find_rebinding(function.__code__, output_name):
        raise TypeError(
            f"{cls.__name__}.{name} assigns to {output_name} in line {line_number}, which leaves the array "
            f"unchanged; write {output_name}[:] = ..."
        )
    return snapshot_function(function)


def get_cache_label(cls: type, name: str, fixed_size: int) -> str:
    """Return the key of the method's machine code on disk, which stays the same when its source is edited."""
    method = getattr(cls, name)
    filename = getattr(method, "py_func", method).__code__.co_filename
    return f"{filename}:{cls.__module__}.{cls.__qualname__}:{fixed_size}"


def get_fixed_size(n_experts: int) -> int:
    """Return the K to compile in as a constant, or 0. Unrolled for K = 2, a kernel is twice as fast."""
    return 2 if n_experts == 2 else 0


def has_custom_method(instance: object, *names: str) -> bool:
    """Whether one of these methods of `instance` exists and is not this project's code."""
    for name in names:
        method = getattr(instance, name, None)
        if method is not None and not (type(method) is MethodType and is_builtin_function(method.__func__)):
            return True
    return False


@cache
def _find_rebinding(code: CodeType, name: str) -> int | None:
    """Return the first line with `name = ...`, unless the array is bound to another variable before it."""
    for previous, instruction in itertools.pairwise(dis.get_instructions(code)):
        stored_names = _get_operands(instruction, "STORE")
        if stored_names and name in _get_operands(previous, "LOAD")[-1:]:
            return None
        is_in_place = previous.opname == "BINARY_OP" and previous.argrepr.endswith("=")
        if name in stored_names and not is_in_place:
            return instruction.line_number
    return None


def _get_operands(instruction: dis.Instruction, operation: str) -> list[str]:
    """Return the local variables that an instruction, which may be a fused pair, will "LOAD" or "STORE"."""
    words = instruction.opname.split("_")
    operations = [word for word, scope in itertools.pairwise(words) if scope in ("FAST", "DEREF")]
    names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
    return [name for name, actual in zip(names, operations, strict=False) if actual == operation]
