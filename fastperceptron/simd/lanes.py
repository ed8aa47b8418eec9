"""Explicit SIMD: short vectors of float64 that LLVM maps to whatever the processor has.

Spelling the vectors out fixes the order of every sum, keeps odd widths fast, and compiles sooner
than the auto-vectoriser. Positions are flat offsets into C-contiguous arrays, and are checked when
`NUMBA_BOUNDSCHECK` is set.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

COLUMN_DTYPES = tuple(np.dtype(code) for code in ("f4", "f8", "i8", "i4", "i2", "i1", "u1"))

_DOUBLE, _INT32, _INT64 = ir.DoubleType(), ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_DOUBLE, lanes.width))


def primitive(typer: Callable[..., Any]) -> Any:
    return intrinsic(prefer_literal=True)(typer)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def suffix(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return kind.intrinsic_name


def _shuffle(builder: Any, a: Any, b: Any, picks: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(picks))(list(picks)))


def broadcast(builder: Any, value: Any, width: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, _INT32(0))
    return _shuffle(builder, one, one, [0] * width)


def first_lanes(builder: Any, width: int, count: Any) -> Any:
    positions = ir.VectorType(_INT32, width)(list(range(width)))
    return builder.icmp_signed(
        "<", positions, broadcast(builder, builder.trunc(count, _INT32), width)
    )


def _widen(builder: Any, vector: Any, dtype: Any) -> Any:
    wide = ir.VectorType(_DOUBLE, vector.type.count)
    if isinstance(dtype, types.Float):
        return vector if dtype.bitwidth == 64 else builder.fpext(vector, wide)
    return builder.sitofp(vector, wide) if dtype.signed else builder.uitofp(vector, wide)


def _check(context: Any, builder: Any, at: Any, count: Any, size: Any) -> None:
    if numba.config.BOUNDSCHECK:
        for position in (at, builder.add(at, builder.sub(count, _INT64(1)))):
            cgutils.do_boundscheck(context, builder, position, size)


def checked_pointer(
    context: Any, builder: Any, kind: Any, args: Any, width: int, count: Any
) -> Any:
    """Point at `width` elements of the array `args[0]`, from the position `args[1]`."""
    if kind.layout != "C":
        raise TypeError(f"lanes need a C-ordered array, not {kind}")
    array = context.make_array(kind)(context, builder, args[0])
    _check(context, builder, args[1], count, array.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), width)
    return builder.bitcast(builder.gep(array.data, [args[1]]), vector.as_pointer()), vector


@primitive
def load(typing: Any, array: Any, at: Any, width: Any) -> Any:
    """Read `width` numbers of any type."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = width.literal_value
        pointer, _ = checked_pointer(context, builder, array, args, count, _INT64(count))
        return _widen(builder, builder.load(pointer, align=1), array.dtype)

    return Lanes(width.literal_value)(array, types.intp, width), generate


@primitive
def load_first(typing: Any, array: Any, at: Any, width: Any, count: Any) -> Any:
    """Read `count` numbers, at least one, and fill the other lanes with zeros."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = width.literal_value
        pointer, vector = checked_pointer(context, builder, array, args, lanes, args[3])
        result = cgutils.alloca_once(builder, vector)
        with builder.if_else(builder.icmp_signed("==", args[3], _INT64(lanes))) as (full, partial):
            with full:
                builder.store(builder.load(pointer, align=1), result)
            with partial:
                mask, name = (
                    first_lanes(builder, lanes, args[3]),
                    f"llvm.masked.load.{suffix(vector)}.p0",
                )
                builder.store(
                    call(builder, name, vector, pointer, _INT32(1), mask, vector(None)), result
                )
        loaded = builder.load(result)
        return _widen(builder, loaded, array.dtype)

    return Lanes(width.literal_value)(array, types.intp, width, types.intp), generate


@primitive
def load_column(typing: Any, address: Any, kind: Any, length: Any, at: Any, width: Any) -> Any:
    """Read `width` numbers from a raw column whose type is `COLUMN_DTYPES[kind]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        count = width.literal_value
        _check(context, builder, args[3], _INT64(count), args[2])
        result = cgutils.alloca_once(builder, ir.VectorType(_DOUBLE, count))
        done = builder.append_basic_block()
        for code, column_dtype in enumerate(COLUMN_DTYPES):
            dtype = numba.from_dtype(column_dtype)
            read, other = builder.append_basic_block(), builder.append_basic_block()
            is_last = code == len(COLUMN_DTYPES) - 1
            matches = builder.icmp_signed("==", args[1], _INT64(code))
            # The weights keep floats ahead of a jump table.
            builder.cbranch(cgutils.true_bit if is_last else matches, read, other).set_weights(
                [9, 1]
            )
            builder.position_at_end(read)
            start = builder.add(args[0], builder.mul(args[3], _INT64(column_dtype.itemsize)))
            vector = ir.VectorType(context.get_data_type(dtype), count)
            loaded = builder.load(builder.inttoptr(start, vector.as_pointer()), align=1)
            builder.store(_widen(builder, loaded, dtype), result)
            builder.branch(done)
            builder.position_at_end(other)
        builder.unreachable()
        builder.position_at_end(done)
        return builder.load(result)

    return Lanes(width.literal_value)(*[types.int64] * 4, width), generate


@primitive
def store(typing: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write every lane to a float array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, vector = checked_pointer(
            context, builder, array, args, lanes.width, _INT64(lanes.width)
        )
        value = args[2] if array.dtype.bitwidth == 64 else builder.fptrunc(args[2], vector)
        builder.store(value, pointer, align=1)

    return types.none(array, types.intp, lanes), generate


@primitive
def store_first(typing: Any, array: Any, at: Any, lanes: Any, count: Any) -> Any:
    """Write the first `count` lanes to a float array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, vector = checked_pointer(context, builder, array, args, lanes.width, args[3])
        value = args[2] if array.dtype.bitwidth == 64 else builder.fptrunc(args[2], vector)
        # Masked stores are slow on some processors, so a full vector avoids them.
        is_full = builder.icmp_signed("==", args[3], _INT64(lanes.width))
        with builder.if_else(is_full, likely=True) as (full, partial):
            with full:
                builder.store(value, pointer, align=1)
            with partial:
                mask, name = (
                    first_lanes(builder, lanes.width, args[3]),
                    f"llvm.masked.store.{suffix(vector)}.p0",
                )
                call(builder, name, ir.VoidType(), value, pointer, _INT32(1), mask)

    return types.none(array, types.intp, lanes, types.intp), generate


@primitive
def store_strided(typing: Any, array: Any, at: Any, stride: Any, lanes: Any) -> Any:
    """Write the lanes `stride` apart."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(context.get_data_type(array.dtype), lanes.width)
        values = args[3] if array.dtype.bitwidth == 64 else builder.fptrunc(args[3], vector)
        for k in range(lanes.width):
            position = builder.add(args[1], builder.mul(args[2], _INT64(k)))
            pointer, _ = checked_pointer(context, builder, array, (args[0], position), 1, _INT64(1))
            builder.store(_shuffle(builder, values, values, [k]), pointer, align=1)

    return types.none(array, types.intp, types.intp, lanes), generate


def _prefetching(place: Any, locality: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if isinstance(place, types.Array):
            data = context.make_array(place)(context, builder, args[0]).data
            pointer = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        else:
            pointer = builder.inttoptr(builder.add(*args), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *map(_INT32, (0, locality, 1)))

    return types.none(place, types.intp), generate


@primitive
def prefetch(typing: Any, place: Any, at: Any) -> Any:
    """Start fetching an array's element, or the byte `at` after an address. It cannot fault.

    It goes to the second-level cache, which can wait for many more lines at once than the first.
    """
    return _prefetching(place, 2)


@primitive
def prefetch_near(typing: Any, place: Any, at: Any) -> Any:
    """Like `prefetch`, into the first-level cache."""
    return _prefetching(place, 3)


@primitive
def splat(typing: Any, value: Any, width: Any) -> Any:
    """Put one number in every lane."""
    return Lanes(width.literal_value)(types.float64, width), (
        lambda context, builder, signature, args: broadcast(builder, args[0], width.literal_value)
    )


@primitive
def width_of(typing: Any, lanes: Any) -> Any:
    return types.IntegerLiteral(lanes.width)(lanes), lambda *_: _INT64(lanes.width)


@primitive
def item_size(typing: Any, array: Any) -> Any:
    """Unlike `array.itemsize`, this is a constant to the compiler."""
    return types.intp(array), lambda *_: _INT64(array.dtype.bitwidth // 8)


@primitive
def lane(typing: Any, lanes: Any, position: Any) -> Any:
    return types.float64(lanes, types.intp), (
        lambda context, builder, signature, args: builder.extract_element(*args)
    )


@primitive
def total(typing: Any, lanes: Any) -> Any:
    """Sum the lanes, pairwise."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while (count := value.type.count) > 1:
            halves = range(count // 2), range(count // 2, count)
            value = builder.fadd(*(_shuffle(builder, value, value, half) for half in halves))
        return builder.extract_element(value, _INT32(0))

    return types.float64(lanes), generate


@primitive
def totals(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Sum each of four vectors of four lanes into one lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def fold(x: Any, y: Any, low: list[int], high: list[int]) -> Any:
            return builder.fadd(_shuffle(builder, x, y, low), _shuffle(builder, x, y, high))

        left, right = (fold(x, y, [0, 4, 2, 6], [1, 5, 3, 7]) for x, y in (args[:2], args[2:]))
        return fold(left, right, [0, 1, 6, 7], [2, 3, 4, 5])

    return a(a, b, c, d), generate


@primitive
def pair_totals(typing: Any, lanes: Any) -> Any:
    """Sum each two neighbouring lanes into one."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = (range(first, lanes.width, 2) for first in (0, 1))
        return builder.fadd(*(_shuffle(builder, args[0], args[0], half) for half in halves))

    return Lanes(lanes.width // 2)(lanes), generate


@primitive
def interleave(typing: Any, a: Any, b: Any) -> Any:
    """a₀, b₀, a₁, b₁, …"""
    order = [k // 2 + k % 2 * a.width for k in range(2 * a.width)]
    return Lanes(2 * a.width)(a, b), lambda context, builder, _, args: _shuffle(
        builder, args[0], args[1], order
    )


@primitive
def leading_above(typing: Any, lanes: Any, bounds: Any) -> Any:
    """Count the lanes before the first one that is not above its bound. NaN is not above."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(lanes.width))
        return builder.cttz(builder.not_(builder.zext(bits, _INT64)), cgutils.true_bit)

    return types.int64(lanes, bounds), generate
