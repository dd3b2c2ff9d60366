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
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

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


def instruction(signature: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Let compiled code call a function that writes LLVM, without its first argument.

    That is LLVM's builder, whose `result` is the type to return. `signature` gives numba's types.
    """

    def define(build: Callable[..., Any]) -> Any:
        def emit(context: Any, builder: Any, typed: Any, operands: Any) -> Any:
            builder.result = context.get_value_type(typed.return_type)
            return build(builder, *operands)

        type_callable(build)(lambda _: signature)
        lower_builtin(build, types.VarArg(types.Any))(emit)
        return build

    return define


def _filled(vector: Any, value: float) -> Any:
    return ir.Constant(vector, [value] * WIDTH)


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """An array's data, to index without reference counts or checks for negative indices."""

    def emit(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        return context.make_array(array)(context, builder, operands[0]).data

    return types.CPointer(array.dtype)(array), emit


@instruction(lambda records, k: records.dtype(records, types.intp))
def record(builder: Any, records: Any, k: Any) -> Any:
    """Record k behind a pointer. Its fields are read only when they are used."""
    return builder.gep(records, [k])


@instruction(lambda memory, k: memory(memory, types.intp))
def shifted(builder: Any, memory: Any, k: Any) -> Any:
    """A pointer to entry k."""
    return builder.gep(memory, [k])


@instruction(lambda memory, at: types.CPointer(types.int64)(memory, types.intp))
def integers(builder: Any, memory: Any, at: Any) -> Any:
    """A pointer to the 64-bit integers that are kept among the floats, from `at` on."""
    return builder.bitcast(builder.gep(memory, [at]), builder.result)


@instruction(lambda memory, at: Vector(memory.dtype)(memory, types.intp))
def load(builder: Any, memory: Any, at: Any) -> Any:
    address = builder.bitcast(builder.gep(memory, [at]), builder.result.as_pointer())
    return builder.load(address, align=4)


@instruction(lambda: types.none())
def keep_rolled(builder: Any) -> None:
    """Stop LLVM from unrolling the enclosing loop, which costs more than a few turns gain."""
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=("convergent", "nounwind"))


@instruction(lambda memory, at, vector: types.none(memory, types.intp, vector))
def store(builder: Any, memory: Any, at: Any, vector: Any) -> None:
    keep_rolled(builder)
    address = builder.bitcast(builder.gep(memory, [at]), vector.type.as_pointer())
    builder.store(vector, address, align=4)


@instruction(lambda like, value: Vector(like.dtype)(like, like.dtype))
def splat(builder: Any, like: Any, value: Any) -> Any:
    """`value` in every lane of a vector that is like `like`: a vector, or memory to load from."""
    empty = ir.Constant(builder.result, ir.Undefined)
    first = builder.insert_element(empty, value, INDEX(0))
    return builder.shuffle_vector(first, empty, _filled(ir.VectorType(INDEX, WIDTH), 0))


lanewise = instruction(lambda a, b: a(a, a))


@lanewise
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """`b` if either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@lanewise
def greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.uitofp(builder.fcmp_ordered(">", a, b), a.type)


@instruction(lambda test, a, b: a(a, a, a))
def where(builder: Any, test: Any, a: Any, b: Any) -> Any:
    """`a` in the lanes where `test` is not 0, and `b` elsewhere."""
    return builder.select(builder.fcmp_unordered("!=", test, _filled(test.type, 0)), a, b)


@instruction(lambda vector: types.int64(vector))
def non_zero_lanes(builder: Any, vector: Any) -> Any:
    """An integer with a bit for each lane that is not 0."""
    flags = builder.fcmp_unordered("!=", vector, _filled(vector.type, 0))
    return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), builder.result)


@instruction(lambda bits: bits(bits))
def lowest_bit(builder: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return builder.cttz(bits, ir.IntType(1)(1))


@instruction(lambda vector: vector.dtype(vector))
def total(builder: Any, vector: Any) -> Any:
    """The sum of the lanes, by halving."""
    for half in (16, 8, 4, 2, 1):
        partners = ir.Constant(ir.VectorType(INDEX, WIDTH), [k ^ half for k in range(WIDTH)])
        vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
    return builder.extract_element(vector, INDEX(0))


def _overload(symbol: Any, name: str) -> None:
    operation = lanewise(lambda builder, a, b: getattr(builder, name)(a, b))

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


@instruction(lambda address, operands: types.none(types.int64, operands))
def call(builder: Any, address: Any, operands: Any) -> None:
    """Call the C function at `address`, which returns nothing."""
    values = [builder.extract_value(operands, k) for k in range(len(operands.type))]
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(builder.inttoptr(address, kind.as_pointer()), values)


@instruction(lambda z, sign, limit: types.UniTuple(z, 2)(z, z, z))
def exp_fraction(builder: Any, z: Any, sign: Any, limit: Any) -> Any:
    """exp(sign · z) as (numerator, denominator), with z cut off at ±`limit`. NaN stays NaN.

    It is 2**k times a Padé approximant, so a sigmoid needs only one division.
    """
    bits, mantissa, degree = (32, 23, 3) if z.type.element == ir.FloatType() else (64, 52, 5)
    ratios = (math.comb(degree, n) / math.perm(2 * degree, n) for n in range(degree + 1))
    pade = [ratio * math.log(2) ** n for n, ratio in enumerate(ratios)]
    whole, to_base_2 = ir.VectorType(ir.IntType(bits), WIDTH), _filled(z.type, 1 / math.log(2))
    power, top = builder.fmul(z, builder.fmul(sign, to_base_2)), builder.fmul(limit, to_base_2)
    power = maximum(builder, builder.fneg(top), power)
    power = builder.select(builder.fcmp_ordered("<", top, power), top, power)
    # Adding this rounds to a whole k and leaves the exponent of 2**k in the low bits.
    magic = _filled(z.type, 1.5 * 2**mantissa + 2 ** (bits - mantissa - 2) - 1)
    rounded = builder.fadd(power, magic)
    rest = builder.fsub(power, builder.fsub(rounded, magic))
    square = builder.fmul(rest, rest)

    def horner(terms: list[float]) -> Any:
        value = _filled(z.type, terms[-1] / pade[-1])
        for term in reversed(terms[:-1]):
            value = builder.fadd(builder.fmul(value, square), _filled(z.type, term / pade[-1]))
        return value

    even, odd = horner(pade[::2]), builder.fmul(horner(pade[1::2]), rest)
    two_to_k = builder.shl(builder.bitcast(rounded, whole), _filled(whole, mantissa))
    numerator = builder.fmul(builder.fadd(even, odd), builder.bitcast(two_to_k, z.type))
    return cgutils.pack_array(builder, [numerator, builder.fsub(even, odd)])
