"""Arithmetic that takes lanes and scalars alike, so that a formula is written once for both."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from .lanes import Lanes, broadcast, call, primitive, suffix

Real = Any  # a float, or lanes of them
Build = Callable[..., Any]  # of an IR builder and the operands


def _result_type(*operands: Any) -> Any:
    return next((kind for kind in operands if isinstance(kind, Lanes)), types.float64)


def _lowering(build: Build) -> Callable[..., Any]:
    """Bring every operand to the result's type first."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result, operands = signature.return_type, []
        for value, kind in zip(args, signature.args, strict=True):
            is_tuple = isinstance(kind, types.UniTuple)
            for item in cgutils.unpack_tuple(builder, value) if is_tuple else [value]:
                if not isinstance(kind, Lanes):
                    item = context.cast(
                        builder, item, kind.dtype if is_tuple else kind, types.float64
                    )
                    item = (
                        broadcast(builder, item, result.width)
                        if isinstance(result, Lanes)
                        else item
                    )
                operands.append(item)
        return build(builder, *operands)

    return generate


def _typed(build: Build, *operands: Any) -> Any:
    return _result_type(*operands)(*operands), _lowering(build)


def _intrinsic(name: str) -> Build:
    return lambda builder, *args: call(
        builder, f"llvm.{name}.{suffix(args[0].type)}", args[0].type, *args
    )


def _if_lanes(*operands: Any) -> Any:
    return result if isinstance(result := _result_type(*operands), Lanes) else None


for _operation, _build in {
    operator.add: ir.IRBuilder.fadd,
    operator.iadd: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
}.items():
    type_callable(_operation)(lambda context: lambda a, b: _if_lanes(a, b))
    for _pair in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(_operation, *_pair)(_lowering(_build))

for _unary, _build in {operator.neg: ir.IRBuilder.fneg, abs: _intrinsic("fabs")}.items():
    type_callable(_unary)(lambda context: lambda a: _if_lanes(a))
    lower_builtin(_unary, Lanes)(_lowering(_build))

_fma = _intrinsic("fmuladd")


@primitive
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where the processor can."""
    return _typed(_fma, a, b, c)


def _choice(comparison: str) -> Build:
    return lambda builder, a, b, then, otherwise: builder.select(
        builder.fcmp_ordered(comparison, a, b), then, otherwise
    )


@primitive
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where a < b. NaN is less than nothing."""
    return _typed(_choice("<"), a, b, then, otherwise)


@primitive
def if_equal(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _typed(_choice("=="), a, b, then, otherwise)


@primitive
def power_of_two(typing: Any, biased: Any) -> Any:
    """Move the low bits of a float into its exponent field."""

    def build(builder: Any, value: Any) -> Any:
        bits = ir.IntType(64)
        bits = ir.VectorType(bits, biased.width) if isinstance(biased, Lanes) else bits
        return builder.bitcast(builder.shl(builder.bitcast(value, bits), bits(52)), value.type)

    return _typed(build, biased)


@primitive
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """Evaluate c₀ + c₁x + … by Estrin's scheme, whose latency is logarithmic in the degree."""

    def build(builder: Any, power: Any, *terms: Any) -> Any:
        while len(terms) > 1:
            folded = [
                _fma(builder, b, power, a) for a, b in zip(terms[::2], terms[1::2], strict=False)
            ]
            terms, power = (*folded, *terms[2 * len(folded) :]), builder.fmul(power, power)
        return terms[0]

    return _typed(build, x, coefficients)
