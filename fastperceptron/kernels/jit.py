"""The compilation policy: every Numba function gets its options and its disk cache here."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core import caching, compiler_lock, types
from numba.extending import overload

# No fastmath: it would reorder the sums that define a score, and fold NaN checks away.
# No reference counts: kernels only borrow their arrays.
_OPTIONS = {"fastmath": False, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}


@functools.cache
def _sources_digest() -> bytes:
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


class _VariantCache(caching.NullCache):
    """A disk cache with its own index for each variant of a kernel.

    Numba's shared index has no lock, so two cold processes can swap each other's variants, and it
    misses edits to callees in other files. Naming the files after all the kernel sources, the
    processor and the argument types cures both. An unusable cache only costs compile time.
    """

    def __init__(self, function: Any) -> None:
        self._function = function

    def _variant(self, signature: Any, codegen: Any) -> Any:
        key = _sources_digest() + f"{signature} {codegen.magic_tuple()}".encode()
        twin = FunctionType(self._function.__code__, self._function.__globals__)
        twin.__qualname__ = f"{twin.__name__}_{hashlib.sha256(key).hexdigest()[:20]}"
        return caching.FunctionCache(twin)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with contextlib.suppress(Exception):
            # The public method first imports Numba's whole library, which these kernels never call.
            variant = self._variant(sig, target_context.codegen())
            return variant._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with contextlib.suppress(Exception):
            self._variant(tuple(sig), cres.codegen).save_overload(sig, cres)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile an entry point: on first use, without the GIL, cached on disk."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _VariantCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return numba.njit(**_INLINED)(function)


class Generic:
    """An operation for kernels, chosen at compile time by the class of its first argument."""

    def __init__(self) -> None:
        self._cases: dict[Callable[..., Any], dict[Any, Callable[..., Any]]] = {}

    def declare(self, default: Callable[..., Any]) -> Callable[..., Any]:
        """Declare an operation. Its body serves every class that has no case of its own."""
        cases = self._cases[default] = {}

        @functools.wraps(default)
        def choose(subject: Any, *_: Any) -> Callable[..., Any]:
            is_array = isinstance(subject, types.Array)
            key = "ndarray" if is_array else getattr(subject, "instance_class", type(None)).__name__
            return cases.get(key, default)

        overload(default, jit_options=_INLINED, strict=False)(choose)
        return default

    def case(self, operation: Callable[..., Any], subject: type) -> Callable[..., Any]:
        """Register the decorated function as `operation` for arrays or for a named tuple."""
        return lambda function: self._cases[operation].setdefault(subject.__name__, function)


generic = Generic()

# A child forked while another thread compiles would wait for the compiler's lock forever.
if hasattr(os, "register_at_fork"):
    _lock = compiler_lock.global_compiler_lock._lock
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit
    )
