"""The only user of Numba's private names. Where one is missing, compiling just takes longer."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any

import numba

_COMPILED_FOLDERS = "simd", "layouts", "losses", "kernels"


@functools.cache
def _sources_digest() -> bytes:
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for folder in _COMPILED_FOLDERS:
        for path in sorted((Path(__file__).parents[1] / folder).glob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


class _VariantCache:
    """A disk cache with its own index for each variant of a kernel.

    Numba's shared index has no lock, so two cold processes can swap each other's variants, and it
    misses edits to callees in other files. Naming the files after all the kernel sources, the
    processor and the argument types cures both. An unusable cache only costs compile time.
    """

    def __init__(self, function: Any, no_cache: Any) -> None:
        self._function, self._no_cache = function, no_cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._no_cache, name)

    def _variant(self, signature: Any, codegen: Any) -> Any:
        key = _sources_digest() + f"{signature} {codegen.magic_tuple()}".encode()
        twin = FunctionType(self._function.__code__, self._function.__globals__)
        twin.__qualname__ = f"{twin.__name__}_{hashlib.sha256(key).hexdigest()[:20]}"
        return import_module("numba.core.caching").FunctionCache(twin)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with contextlib.suppress(Exception):
            # The public method first imports Numba's whole library, which these kernels never call.
            variant = self._variant(sig, target_context.codegen())
            return variant._load_overload(sig, target_context)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with contextlib.suppress(Exception):
            self._variant(tuple(sig), cres.codegen).save_overload(sig, cres)


def cache_on_disk(dispatcher: Any, function: Callable[..., Any]) -> None:
    with contextlib.suppress(AttributeError):
        dispatcher._cache = _VariantCache(function, dispatcher._cache)


def lean_options(*, is_entry_point: bool) -> dict[str, bool]:
    """Leave out the wrappers that nothing calls, and reference counts: kernels only borrow."""
    wanted = {"_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": not is_entry_point}
    with contextlib.suppress(ImportError, AttributeError):
        known = import_module("numba.core.cpu").CPUTargetOptions
        return {name: value for name, value in wanted.items() if hasattr(known, name)}
    return {}


# A child forked while another thread compiles would wait for the compiler's lock forever.
with contextlib.suppress(ImportError, AttributeError):
    _lock = import_module("numba.core.compiler_lock").global_compiler_lock._lock
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit
    )
