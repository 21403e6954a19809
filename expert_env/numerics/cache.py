"""The disk cache of machine code. A stale, corrupt or inaccessible file causes only a recompilation."""

import hashlib
import pickle
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import FunctionType

from numba.core.base import BaseContext
from numba.core.caching import FunctionCache, NullCache
from numba.core.codegen import Codegen, RuntimeLinker
from numba.core.compiler import CompileResult
from numba.core.typing import Signature

from expert_env.atomic_io import replace_atomically
from expert_env.numerics.fingerprints import compute_fingerprint
from expert_env.numerics.global_rng import calls_global_rng

_CHECKSUM_SIZE = hashlib.sha256().digest_size


class DiskCache(NullCache):
    """Replaces Numba's cache for one function, in the directory that Numba would use.

    A file is a checksum followed by a pickle. The checksum also covers the function's fingerprint, so one
    comparison detects both corruption and stale code. New code overwrites the file with the same `label`.
    """

    def __init__(self, function: FunctionType, label: str) -> None:
        self._function = function
        self._label = label

    def load_overload(self, signature: Signature, context: BaseContext) -> CompileResult | None:
        context.refresh()
        with suppress(OSError, RuntimeError, ImportError):  # RuntimeError: no directory is writable.
            content = self._get_path(signature, context.codegen()).read_bytes()
            payload = content[_CHECKSUM_SIZE:]
            if content[:_CHECKSUM_SIZE] == self._compute_checksum(payload):
                return CompileResult._rebuild(context, *pickle.loads(payload))  # noqa: SLF001
        return None

    def save_overload(self, signature: Signature, result: CompileResult) -> None:
        # `calls_global_rng` cannot inspect code that is loaded from disk, so such code is never saved.
        if _has_process_addresses(result) or calls_global_rng(result):
            return
        with suppress(OSError, RuntimeError, pickle.PicklingError):
            payload = pickle.dumps(result._reduce())  # noqa: SLF001
            with replace_atomically(self._get_path(signature, result.codegen)) as temporary_path:
                temporary_path.write_bytes(self._compute_checksum(payload) + payload)

    @cached_property
    def _directory(self) -> Path:
        return Path(FunctionCache(self._function).cache_path)

    def _get_path(self, signature: Signature, codegen: Codegen) -> Path:
        argument_types = str(getattr(signature, "args", signature))  # Numba may pass a tuple of types.
        key = repr((self._function.__module__, self._label, argument_types, codegen.magic_tuple()))
        digest = hashlib.sha256(key.encode()).hexdigest()
        return self._directory / f"{self._function.__name__[:40]}-{digest[:16]}.nbc"

    def _compute_checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(compute_fingerprint(self._function).encode() + payload).digest()


def _has_process_addresses(result: CompileResult) -> bool:
    """Return whether the code has addresses in this process, as for a large constant array or recursion."""
    variables = result.library._final_module.global_variables  # noqa: SLF001
    is_recursive = any(variable.name.startswith(RuntimeLinker.PREFIX) for variable in variables)
    return is_recursive or result.library.has_dynamic_globals
