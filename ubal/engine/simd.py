"""A vector of WIDTH floats for numba, which LLVM maps to the registers that the CPU has.

Only exactly rounded operations are used: no fused multiply-add, no reordering and no libm.
A lane's result is therefore the same in any position and on any CPU.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 32
INDEX = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _address(context: Any, builder: Any, memory: Any, arguments: Any) -> Any:
    vector = context.get_value_type(Vector(memory.dtype))
    return builder.bitcast(builder.gep(arguments[0], [arguments[1]]), vector.as_pointer())


def _filled(vector: Any, value: float) -> Any:
    return ir.Constant(vector, [value] * WIDTH)


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """An array's data, to index without reference counts or checks for negative indices."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def load(_: Any, memory: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, memory, arguments), align=4)

    return Vector(memory.dtype)(memory, types.intp), emit


@intrinsic
def store(_: Any, memory: Any, at: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, memory, arguments), align=4)

    return types.none(memory, types.intp, Vector(memory.dtype)), emit


@intrinsic
def splat(_: Any, memory: Any, value: Any) -> Any:
    """`value` in every lane, in the precision of `memory`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        first = builder.insert_element(empty, arguments[1], INDEX(0))
        return builder.shuffle_vector(first, empty, _filled(ir.VectorType(INDEX, WIDTH), 0))

    return Vector(memory.dtype)(memory, memory.dtype), emit


def _lanewise(build: Callable[..., Any]) -> Any:
    @intrinsic
    def operation(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, _, arguments: build(builder, *arguments)

    return operation


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


maximum = _lanewise(_maximum)
greater = _lanewise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type))


def _overload(symbol: Any, instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(symbol)(lambda a, b: (lambda a, b: operation(a, b)) if isinstance(a, Vector) else None)


_overload(operator.add, "fadd")
_overload(operator.sub, "fsub")
_overload(operator.mul, "fmul")
_overload(operator.truediv, "fdiv")


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum over lanes, by halving."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value, half = arguments[0], WIDTH // 2
        while half:
            partners = ir.Constant(ir.VectorType(INDEX, WIDTH), [k ^ half for k in range(WIDTH)])
            value = builder.fadd(value, builder.shuffle_vector(value, value, partners))
            half //= 2
        return builder.extract_element(value, INDEX(0))

    return vector.dtype(vector), emit


@intrinsic
def exp(_: Any, vector: Any, floor: Any) -> Any:
    """exp(max(z, floor)), as 2**k times a Taylor polynomial of the remainder. NaN stays NaN."""
    bits = vector.dtype.bitwidth
    mantissa, ceiling, degree = (23, 88.0, 6) if bits == 32 else (52, 709.0, 12)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        z, kind = arguments[0], arguments[0].type
        whole = ir.VectorType(ir.IntType(bits), WIDTH)
        z = _maximum(builder, arguments[1], z)
        top = _filled(kind, ceiling)
        z = builder.select(builder.fcmp_ordered("<", top, z), top, z)
        # Adding this rounds z / ln 2 to a whole k and leaves 2**k's exponent in the low bits.
        magic = _filled(kind, 1.5 * 2**mantissa + 2 ** (bits - mantissa - 2) - 1)
        shifted = builder.fadd(builder.fmul(z, _filled(kind, 1 / math.log(2))), magic)
        k = builder.fsub(shifted, magic)
        remainder = builder.fsub(z, builder.fmul(k, _filled(kind, math.log(2))))
        series = _filled(kind, 1 / math.factorial(degree))
        for power in reversed(range(degree)):
            term = _filled(kind, 1 / math.factorial(power))
            series = builder.fadd(builder.fmul(series, remainder), term)
        two_to_k = builder.shl(builder.bitcast(shifted, whole), _filled(whole, mantissa))
        return builder.fmul(series, builder.bitcast(two_to_k, kind))

    return vector(vector, vector), emit
