"""Matrix products, C += A·B.

BLAS would start threads of its own underneath ours, and they go on spinning after each call. Here
every entry is summed in order of depth, so its bits depend on neither the shapes nor the threads.
"""

from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy import ndarray

from .jit import inlined, kernel
from .lanes import broadcast, call, checked_pointer, first_lanes, load_first, primitive, store

# A block of C fills about half of the vector registers.
_HAS_WIDE_REGISTERS = not numba.config.CPU_NAME and llvm.get_host_cpu_features().get("avx512f")
HEIGHT, WIDTH = (8, 16) if _HAS_WIDE_REGISTERS else (4, 8)
HALF_WIDTH = WIDTH // 2
DEPTH = 128  # rows of B at once: a panel of them stays in the first-level cache

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def aligned(size: int) -> ndarray:
    """Return scratch that starts at a cache line."""
    room = np.empty(size + 8)
    first = -room.__array_interface__["data"][0] // 8 % 8
    return room[first : first + size]


@primitive
def multiply_block(typing: Any, c: Any, a: Any, b: Any, shape: Any, width: Any) -> Any:
    """Add a product of `shape` (rows ≤ HEIGHT, columns ≤ width, depth ≥ 1) to a block of C.

    `c` is (array, position, row stride), `a` is (array, position, row stride, depth stride), and
    `b` is (array, position) of a panel with rows of WIDTH.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        parts = (cgutils.unpack_tuple(builder, arg) for arg in args[:4])
        (c_array, c_at, c_row), (a_array, a_at, a_row, a_step), (b_array, b_at), sizes = parts
        (rows, columns, depth), lanes = sizes, width.literal_value
        vector, mask = ir.VectorType(ir.DoubleType(), lanes), first_lanes(builder, lanes, columns)
        fused, load, save = (
            f"llvm.{name}.v{lanes}f64{end}"
            for name, end in (("fmuladd", ""), ("masked.load", ".p0"), ("masked.store", ".p0"))
        )

        def pointer(kind: Any, array: Any, at: Any, width: int, count: Any) -> Any:
            return checked_pointer(context, builder, kind[0], (array, at), width, count)[0]

        def offset(at: Any, count: Any, stride: Any) -> Any:
            return builder.add(at, builder.mul(count, stride))

        # Rows past the last repeat it, and store the same sums again.
        last = builder.sub(rows, _INT64(1))
        numbers = [
            builder.select(builder.icmp_signed("<", _INT64(r), rows), _INT64(r), last)
            for r in range(HEIGHT)
        ]
        targets = [pointer(c, c_array, offset(c_at, r, c_row), lanes, columns) for r in numbers]
        loaded = (call(builder, load, vector, at, _INT32(1), mask, vector(None)) for at in targets)
        sums = [cgutils.alloca_once_value(builder, value) for value in loaded]
        with cgutils.for_range(builder, depth) as loop:
            at = offset(b_at, loop.index, _INT64(WIDTH))
            right = builder.load(pointer(b, b_array, at, lanes, _INT64(lanes)), align=1)
            for r, summed in zip(numbers, sums, strict=True):
                at = offset(offset(a_at, r, a_row), loop.index, a_step)
                one = builder.load(pointer(a, a_array, at, 1, _INT64(1)), align=1)
                left = broadcast(builder, builder.extract_element(one, _INT32(0)), lanes)
                builder.store(
                    call(builder, fused, vector, left, right, builder.load(summed)), summed
                )
        for at, summed in zip(targets, sums, strict=True):
            call(builder, save, ir.VoidType(), builder.load(summed), at, _INT32(1), mask)

    return types.none(c, a, b, shape, width), generate


@inlined
def multiply(c: Any, a: Any, b: Any, shape: tuple[int, int, int], panel: ndarray) -> None:
    """Like `multiply_block`, for any shape, and with `b` as (array, position, row stride)."""
    rows, columns, depth = shape
    for first in range(0, depth, DEPTH):
        deep = min(DEPTH, depth - first)
        for k in range(0, columns, WIDTH):
            wide = min(WIDTH, columns - k)
            for t in range(deep):
                store(
                    panel, t * WIDTH, load_first(b[0], b[1] + (first + t) * b[2] + k, WIDTH, wide)
                )
            for i in range(0, rows, HEIGHT):
                block, size = (c[0], c[1] + i * c[2] + k, c[2]), (min(HEIGHT, rows - i), wide, deep)
                left = a[0], a[1] + i * a[2] + first * a[3], a[2], a[3]
                if wide > HALF_WIDTH:
                    multiply_block(block, left, (panel, len(panel) * 0), size, WIDTH)
                else:
                    multiply_block(block, left, (panel, len(panel) * 0), size, HALF_WIDTH)


@kernel
def _add_product(
    c: ndarray, a: ndarray, a_row: int, a_step: int, b: ndarray, panel: ndarray
) -> None:
    (rows, columns), zero = c.shape, 0 * len(c)
    left = a, zero, a_row, a_step
    multiply((c, zero, columns), left, (b, zero, columns), (rows, columns, len(b)), panel)


def product(a: ndarray, b: ndarray) -> ndarray:
    """a @ b, for matrices of float64."""
    is_turned, c = not a.flags.c_contiguous, np.zeros((len(a), b.shape[1]))
    strides = (1, len(a)) if is_turned else (len(b), 1)
    left, right = np.ascontiguousarray(a.T if is_turned else a), np.ascontiguousarray(b)
    _add_product(c, left, *strides, right, aligned(DEPTH * WIDTH))
    return c
