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

from ubal.engine.program import WIDTH

INDEX = ir.IntType(32)
Memory = Any  # a pointer to a program's floats


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _address(context: Any, builder: Any, kind: Vector, arguments: Any) -> Any:
    vector = context.get_value_type(kind)
    return builder.bitcast(builder.gep(arguments[0], [arguments[1]]), vector.as_pointer())


def _filled(vector: Any, value: float) -> Any:
    return ir.Constant(vector, [value] * WIDTH)


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """An array's data, to index without reference counts or checks for negative indices."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), emit


def _step(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
    return builder.gep(arguments[0], [arguments[1]])


@intrinsic
def record(_: Any, records: Any, k: Any) -> Any:
    """Record k behind a pointer. Its fields are read only when they are used."""
    return records.dtype(records, types.intp), _step


@intrinsic
def shifted(_: Any, memory: Any, k: Any) -> Any:
    """A pointer to entry k."""
    return memory(memory, types.intp), _step


@intrinsic
def load(_: Any, memory: Any, at: Any) -> Any:
    kind = Vector(memory.dtype)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, kind, arguments), align=4)

    return kind(memory, types.intp), emit


@intrinsic
def integers(_: Any, memory: Any, at: Any) -> Any:
    """A pointer to the 64-bit integers that are kept among the floats, from `at` on."""
    kind = types.CPointer(types.int64)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _step(context, builder, signature, arguments)
        return builder.bitcast(address, context.get_value_type(kind))

    return kind(memory, types.intp), emit


@intrinsic
def store(_: Any, memory: Any, at: Any, vector: Any) -> Any:
    """It also does what `keep_rolled` does."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        _forbid_unrolling(context, builder)
        builder.store(arguments[2], _address(context, builder, vector, arguments), align=4)

    return types.none(memory, types.intp, vector), emit


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane of a vector that is like `like`: a vector, or memory to load from."""
    kind = Vector(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = ir.Constant(context.get_value_type(signature.return_type), ir.Undefined)
        first = builder.insert_element(empty, arguments[1], INDEX(0))
        return builder.shuffle_vector(first, empty, _filled(ir.VectorType(INDEX, WIDTH), 0))

    return kind(like, like.dtype), emit


def _lanewise(build: Callable[..., Any]) -> Any:
    @intrinsic
    def operation(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, _, arguments: build(builder, *arguments)

    return operation


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


maximum = _lanewise(_maximum)
greater = _lanewise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type))


@intrinsic
def where(_: Any, test: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `test` is not 0, and `b` elsewhere."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        chosen = builder.fcmp_unordered("!=", arguments[0], _filled(arguments[0].type, 0))
        return builder.select(chosen, *arguments[1:])

    return a(a, a, a), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c, fused where the CPU can. Only for batches, whose bits depend on BLAS anyway."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments[:2], flags=["contract"])
        return builder.fadd(product, arguments[2], flags=["contract"])

    return a(a, a, a), emit


@intrinsic
def non_zero_lanes(_: Any, vector: Any) -> Any:
    """An integer with a bit for each lane that is not 0."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        flags = builder.fcmp_unordered("!=", arguments[0], _filled(arguments[0].type, 0))
        return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(vector), emit


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, _, arguments: builder.ctpop(*arguments)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    is_set = ir.IntType(1)(1)
    return bits(bits), lambda context, builder, _, arguments: builder.cttz(*arguments, is_set)


def _overload(symbol: Any, instruction: str) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))

    @overload(symbol)
    def _(a, b):  # type: ignore[no-untyped-def]  # numba wants the lambdas' signature
        if isinstance(a, Vector) and isinstance(b, Vector):
            return lambda a, b: operation(a, b)
        if isinstance(a, Vector):
            return lambda a, b: operation(a, splat(a, b))
        return (lambda a, b: operation(splat(b, a), b)) if isinstance(b, Vector) else None


_overload(operator.add, "fadd")
_overload(operator.sub, "fsub")
_overload(operator.mul, "fmul")
_overload(operator.truediv, "fdiv")
overload(abs)(lambda a: (lambda a: maximum(a, 0 - a)) if isinstance(a, Vector) else None)


@intrinsic
def call(_: Any, address: Any, operands: Any) -> Any:
    """Call the C function at `address`, which returns nothing."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        values = [builder.extract_value(arguments[1], k) for k in range(len(operands))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)

    return types.none(types.int64, operands), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, by halving."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value, half = arguments[0], WIDTH // 2
        while half:
            partners = ir.Constant(ir.VectorType(INDEX, WIDTH), [k ^ half for k in range(WIDTH)])
            value = builder.fadd(value, builder.shuffle_vector(value, value, partners))
            half //= 2
        return builder.extract_element(value, INDEX(0))

    return vector.dtype(vector), emit


def _forbid_unrolling(_context: Any, builder: Any, *_: Any) -> None:
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=("convergent", "nounwind"))


@intrinsic
def keep_rolled(_: Any) -> Any:
    """Stop LLVM from unrolling the enclosing loop, which costs more than a few turns gain."""
    return types.none(), _forbid_unrolling


@intrinsic
def exp_fraction(_: Any, vector: Any, sign: Any, limit: Any) -> Any:
    """exp(sign · z) as (numerator, denominator), with z cut off at ±`limit`. NaN stays NaN.

    It is 2**k times a Padé approximant, so a sigmoid needs only one division.
    """
    bits = vector.dtype.bitwidth
    mantissa, degree = (23, 3) if bits == 32 else (52, 5)
    pade = [
        math.comb(degree, n) / math.perm(2 * degree, n) * math.log(2) ** n
        for n in range(degree + 1)
    ]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, whole = arguments[0].type, ir.VectorType(ir.IntType(bits), WIDTH)
        power = builder.fmul(
            arguments[0], builder.fmul(arguments[1], _filled(kind, 1 / math.log(2)))
        )
        top = builder.fmul(arguments[2], _filled(kind, 1 / math.log(2)))
        power = _maximum(builder, builder.fneg(top), power)
        power = builder.select(builder.fcmp_ordered("<", top, power), top, power)
        # Adding this rounds to a whole k and leaves the exponent of 2**k in the low bits.
        magic = _filled(kind, 1.5 * 2**mantissa + 2 ** (bits - mantissa - 2) - 1)
        shifted = builder.fadd(power, magic)
        rest = builder.fsub(power, builder.fsub(shifted, magic))
        square = builder.fmul(rest, rest)

        def horner(terms: list[float]) -> Any:
            value = _filled(kind, terms[-1] / pade[-1])
            for term in reversed(terms[:-1]):
                value = builder.fadd(builder.fmul(value, square), _filled(kind, term / pade[-1]))
            return value

        even, odd = horner(pade[::2]), builder.fmul(horner(pade[1::2]), rest)
        two_to_k = builder.shl(builder.bitcast(shifted, whole), _filled(whole, mantissa))
        numerator = builder.fmul(builder.fadd(even, odd), builder.bitcast(two_to_k, kind))
        parts = [numerator, builder.fsub(even, odd)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector, vector, vector), emit
