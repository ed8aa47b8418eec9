"""The compilation policy: every Numba function gets its options and its disk cache here."""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload

from . import internals

Function = Callable[..., Any]

# No fastmath: it would reorder the sums that define a score, and fold NaN checks away.
_OPTIONS = {"fastmath": False, "error_model": "numpy"}
_ENTRY = {**_OPTIONS, "nogil": True, **internals.lean_options(is_entry_point=True)}
_INLINED = {**_OPTIONS, "forceinline": True, **internals.lean_options(is_entry_point=False)}
_cases: dict[Function, dict[type, Function]] = {}


def kernel(function: Function) -> Function:
    """Compile an entry point: on first use, without the GIL, cached on disk."""
    dispatcher = numba.njit(**_ENTRY)(function)
    internals.cache_on_disk(dispatcher, function)
    return dispatcher


def inlined(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(**_INLINED)(function)


def operation(declaration: Function) -> Function:
    """Declare an operation for kernels, chosen at compile time by its first argument's class.

    There is no default: a class that lacks its case fails to compile.
    """
    cases = _cases[declaration] = {}

    @functools.wraps(declaration)
    def choose(subject: Any, *_: Any) -> Function:
        kind = np.ndarray if isinstance(subject, types.Array) else subject.instance_class
        if kind not in cases:
            raise NotImplementedError(f"{subject} has no case of {declaration.__name__}")
        return cases[kind]

    overload(declaration, jit_options=_INLINED, strict=False)(choose)
    return declaration


def case(declaration: Function, subject: type) -> Callable[[Function], Function]:
    """Register the decorated function as an operation's case for arrays or for a named tuple."""
    return lambda function: _cases[declaration].setdefault(subject, function)
