"""Stand-ins for arrays, which record what is done to them in a graph.

Recording drops what cannot matter: a term of strength zero, an error that is a − a and a repeated
expression. None of these short cuts changes a bit of the result, so a setting gives the same
numbers alone as among the other rows of a sweep, where the short cut may not apply.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ubal.core import Settling, primitives
from ubal.core.primitives import Pull
from ubal.engine.graph import Graph, NotCompilable, Op, Scalar
from ubal.rules._purity import Reach


def _refusing(reason: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise NotCompilable(reason)

    return refuse


class Varied(NDArrayOperatorsMixin):
    """A setting that differs between the lanes of a sweep. It allows arithmetic and no more."""

    def __init__(self, values: Any) -> None:
        self.values = np.asarray(values)
        if self.values.dtype != float:
            raise NotCompilable("it compares a varied setting")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or any(isinstance(a, Signal) for a in operands):
            return NotImplemented
        return Varied(ufunc(*map(scalar, operands)))

    __array__ = __bool__ = _refusing("it reads the value of a varied setting")


def scalar(value: Any) -> Scalar:
    if isinstance(value, Varied):
        return value.values
    if isinstance(value, Signal):
        raise NotCompilable("it uses activations where only a number compiles")
    if not isinstance(value, int | float) and np.shape(value) != ():
        raise NotCompilable("it mixes an array of its own into the activations or the decay")
    return float(value)


def equals(value: Scalar, number: float) -> bool:
    return bool((value == number).all()) if isinstance(value, np.ndarray) else value == number


class Unavailable:
    """Stands in for a part of the net that only NumPy has."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *_: Any) -> NoReturn:
        raise NotCompilable(f"it uses {self._name}")

    __getattr__ = __getitem__ = __setitem__ = __contains__ = __bool__ = __iter__ = _refuse


class _Patterns(NDArrayOperatorsMixin):
    """Stands in for the number of patterns."""

    __array_ufunc__ = __bool__ = __index__ = _refusing("it reads the number of patterns")


@dataclass(frozen=True, eq=False)
class Matrix(NDArrayOperatorsMixin):
    """Stands in for `W[layer]` or `M[layer]`."""

    name: str
    layer: int
    shape: tuple[int, int]
    transposed: bool = False

    @property
    def T(self) -> "Matrix":
        return replace(self, shape=self.shape[::-1], transposed=not self.transposed)

    @property
    def size(self) -> int:
        """`np.size` reads this."""
        return self.shape[0] * self.shape[1]

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        return (
            NotImplemented if ufunc is np.matmul and operands[0] is not self else self.__array__()
        )

    __array__ = __getitem__ = __bool__ = _refusing("weights compile only as in a @ W or a @ W.T")


class Signal(NDArrayOperatorsMixin):
    """Stands in for one layer's activations: `scale` times a node."""

    def __init__(self, graph: Graph, node: int, scale: Scalar = 1.0, boolean: bool = False) -> None:
        self.graph, self.node, self.scale, self.boolean = graph, node, scale, boolean
        self.width = graph.nodes[node].width
        self.shape = (_Patterns(), self.width)
        self.is_zero = equals(scale, 0)

    @classmethod
    def given(cls, graph: Graph, label: Any, width: int) -> "Signal":
        return cls(graph, graph.add(Op.GIVEN, width, label=label))

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> "Signal":
        if "out" in options:
            raise NotCompilable("it changes an array in place; write a = a + b, not a += b")
        if method == "__call__" and not options:
            if ufunc.__name__ == "expit":  # SciPy's name for it
                return _sigmoid(self)
            if ufunc in (np.matmul, np.power) and not self.boolean:
                return UFUNCS[ufunc](*operands)
            if ufunc is np.matmul:
                return _matmul(self.astype(float), operands[1])
            signals = _aligned(operands)
            numbers = [signal.astype(float) for signal in signals]
            if ufunc in COMPARISONS:
                return COMPARISONS[ufunc](*numbers).astype(bool, known=True)
            if not all(signal.boolean for signal in signals):
                if ufunc in UFUNCS and ufunc is not np.power:
                    return UFUNCS[ufunc](*numbers)
            elif ufunc in LOGIC:
                return LOGIC[ufunc](*numbers).astype(bool, known=True)
            if ufunc in UFUNCS:
                raise NotCompilable(
                    f"it takes np.{ufunc.__name__} of booleans; write 1.0 * (a > b)"
                )
        raise NotCompilable(f"np.{ufunc.__name__} has no compiled form")

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> "Signal":
        if function in (np.sum, np.mean):
            return getattr(self, function.__name__)(*operands[1:], **options)
        if function not in FUNCTIONS or options and function is not np.clip:
            raise NotCompilable(f"np.{function.__name__} has no compiled form")
        return FUNCTIONS[function](*_aligned(operands), **options)

    def sum(self, axis: Any = None, *, keepdims: bool = False) -> "Signal":
        if axis not in (1, -1) or not keepdims:
            raise NotCompilable("a sum or mean compiles only with axis=1 and keepdims=True")
        return Signal(self.graph, self.graph.add(Op.SUM, 1, self.computed()))

    def mean(self, axis: Any = None, *, keepdims: bool = False) -> "Signal":
        return self.sum(axis, keepdims=keepdims) / self.width

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise NotCompilable(f"an array's .{name} has no compiled form")
        raise AttributeError(name)

    __array__ = __float__ = _refusing("it reads the values of activations")
    __bool__ = _refusing("it branches on activations; use np.where")
    __getitem__ = __setitem__ = __iter__ = _refusing("indexing has no compiled form")
    __len__ = _refusing("it reads the number of patterns, with len")

    def astype(self, kind: Any, known: bool = False) -> "Signal":
        """`known` says that the values are already 0 and 1."""
        if kind is bool and not known:
            return self != 0
        if kind not in (bool, float, np.float64):
            raise NotCompilable("of astype, only float and bool have a compiled form")
        same = self.boolean == (kind is bool)
        return self if same else Signal(self.graph, self.node, self.scale, kind is bool)

    def like(self, other: Any) -> "Signal":
        """`other` as a signal of this width: a number, or a lone unit, is repeated."""
        if not isinstance(other, Signal):
            ones = self.graph.add(Op.GIVEN, self.width, label="ones")
            return Signal(self.graph, ones, scalar(other), isinstance(other, bool | np.bool_))
        if other.graph is not self.graph:
            raise NotCompilable("it keeps activations from one pattern to the next")
        if other.width == 1 < self.width:
            node = self.graph.add(Op.SPREAD, self.width, other.node)
            return Signal(self.graph, node, other.scale, other.boolean)
        if other.width != self.width:
            raise NotCompilable(f"it combines layers of {self.width} and {other.width} units")
        return other

    @property
    def is_constant(self) -> bool:
        return self.graph.nodes[self.node].label == "ones"

    @property
    def is_bias(self) -> bool:
        return self.graph.nodes[self.node].op == Op.BIAS

    def computed(self) -> int:
        """A node that holds this value, scale included."""
        return self.node if equals(self.scale, 1) else self._multiplied_out()

    def rounded(self) -> "Signal":
        """The value that a sum would have left, where a short cut skipped the sum."""
        mantissa = abs(np.frexp(self.scale)[0])
        exact = equals(mantissa * (mantissa - 0.5), 0)  # zero, or a power of two
        if self.is_zero or exact and not self.is_constant:
            return self
        return Signal(self.graph, self._multiplied_out())

    def _multiplied_out(self) -> int:
        node = self.like(0).node if self.is_zero else self.node
        return self.graph.add(Op.COMBINE, self.width, node, node, scalars=(self.scale, 0))

    def apply(self, op: Op, *others: "Signal") -> "Signal":
        inputs = [signal.computed() for signal in (self, *others)]
        return Signal(self.graph, self.graph.add(op, self.width, *inputs))


def _aligned(operands: Any) -> list[Any]:
    widest = max((a for a in operands if isinstance(a, Signal)), key=lambda a: a.width)
    return [a if a is None else widest.like(a) for a in operands]


def _add(a: Signal, b: Signal) -> Signal:
    graph = a.graph
    if a.is_zero or b.is_zero:
        return (b if a.is_zero else a).rounded()
    if a.node == b.node and equals(abs(a.scale) - abs(b.scale), 0):
        return Signal(graph, a.node, a.scale + b.scale).rounded()
    product = graph.nodes[a.node]
    if product.op == Op.PRODUCT and len(product.inputs) == 1 and equals(a.scale, 1):
        inputs = (*product.inputs, b.computed())  # a @ W + b is one instruction
        return Signal(graph, graph.add(Op.PRODUCT, a.width, *inputs, label=product.label))
    return Signal(graph, graph.add(Op.COMBINE, a.width, a.node, b.node, scalars=(a.scale, b.scale)))


def _multiply(a: Signal, b: Signal) -> Signal:
    if a.is_constant or b.is_constant:
        node = b.node if a.is_constant else a.node
    else:
        node = a.graph.add(Op.MULTIPLY, a.width, a.node, b.node)
    return Signal(a.graph, node, a.scale * b.scale)


def _divide(a: Signal, b: Signal) -> Signal:
    if b.is_constant:
        with np.errstate(divide="ignore", invalid="ignore"):  # reported as divergence
            return Signal(a.graph, a.node, np.divide(a.scale, b.scale))
    return a.apply(Op.DIVIDE, b)


def _matmul(a: Signal, matrix: Matrix) -> Signal:
    if not isinstance(matrix, Matrix):
        raise NotCompilable("@ must have one of the net's matrices on its right")
    if a.width != matrix.shape[0]:
        raise NotCompilable(f"it sends {a.width} units through a matrix of shape {matrix.shape}")
    op = Op.PRODUCT_T if matrix.transposed else Op.PRODUCT
    node = a.graph.add(op, matrix.shape[1], a.node, label=(matrix.name, matrix.layer))
    return Signal(a.graph, node, a.scale)


def _power(a: Signal, exponent: Any) -> Signal:
    if not isinstance(exponent, int | float) or exponent not in range(1, 9):
        raise NotCompilable("only the powers 1 to 8 have a compiled form")
    return a if exponent == 1 else a * _power(a, exponent - 1)


def _maximum(a: Signal, b: Signal) -> Signal:
    return a.apply(Op.MASK, a) if b.is_zero else a.apply(Op.MAXIMUM, b)


def _greater(a: Signal, b: Signal) -> Signal:
    return a.apply(Op.GREATER, b)


def _masked(a: Signal, test: Signal) -> Signal:
    node = a.graph.nodes[test.computed()]
    if node.op == Op.GREATER and node.inputs[1] == a.like(0).computed():  # MASK compares with 0
        test = Signal(a.graph, node.inputs[0])
    return a if a.is_zero else a.apply(Op.MASK, test)


def _where(test: Signal, a: Signal, b: Signal) -> Signal:
    test, boolean = (test if test.boolean else test != 0).astype(float), a.boolean and b.boolean
    chosen = _add(_masked(a.astype(float), test), _masked(b.astype(float), 1 - test))
    return chosen.astype(bool, known=True) if boolean else chosen


def _clip(a: Signal, a_min: Any = None, a_max: Any = None, **bounds: Any) -> Signal:
    low, high = bounds.pop("min", a_min), bounds.pop("max", a_max)
    if bounds:
        raise NotCompilable(f"np.clip with {', '.join(bounds)}= has no compiled form")
    raised: Any = a if low is None else np.maximum(a, low)
    return raised if high is None else np.minimum(raised, high)


UFUNCS: dict[Any, Callable[..., Signal]] = {
    np.add: _add,
    np.subtract: lambda a, b: _add(a, -b),
    np.negative: lambda a: Signal(a.graph, a.node, -a.scale),
    np.multiply: _multiply,
    np.true_divide: _divide,
    np.matmul: _matmul,
    np.power: _power,
    np.square: lambda a: a * a,
    np.maximum: _maximum,
    np.minimum: lambda a, b: -_maximum(-a, -b),
    np.absolute: lambda a: _maximum(a, -a),
    np.sign: lambda a: _greater(a, a.like(0)) - _greater(a.like(0), a),
    np.exp: lambda a: a.apply(Op.EXP),
    np.tanh: lambda a: 2 * (2 * a).apply(Op.SIGMOID) - 1,
}
COMPARISONS: dict[Any, Callable[..., Signal]] = {
    np.greater: _greater,
    np.less: lambda a, b: _greater(b, a),
    np.greater_equal: lambda a, b: 1 - _greater(b, a),
    np.less_equal: lambda a, b: 1 - _greater(a, b),
    np.not_equal: lambda a, b: _greater(a, b) + _greater(b, a),
    np.equal: lambda a, b: 1 - (_greater(a, b) + _greater(b, a)),
}
# Among booleans, NumPy's + is OR and its * is AND.
LOGIC: dict[Any, Any] = {
    ufunc: meaning
    for meaning, ufuncs in (
        (_maximum, (np.add, np.maximum, np.bitwise_or, np.logical_or)),
        (_multiply, (np.multiply, np.minimum, np.bitwise_and, np.logical_and)),
        (COMPARISONS[np.not_equal], (np.bitwise_xor, np.logical_xor)),
        (lambda a: 1 - a, (np.invert, np.logical_not)),
        (lambda a: a, (np.absolute,)),
    )
    for ufunc in ufuncs
}
FUNCTIONS: dict[Any, Callable[..., Signal]] = {
    np.where: _where,
    np.clip: _clip,
    np.zeros_like: lambda a: a.like(False if a.boolean else 0),
    np.ones_like: lambda a: a.like(True if a.boolean else 1),
}


@primitives.sigmoid.register
def _sigmoid(z: Signal) -> Signal:
    return z.apply(Op.SIGMOID)


@primitives.softmax.register
def _softmax(z: Signal) -> Signal:
    return z.apply(Op.SOFTMAX)


@primitives.repeat_until_still.register
def _loop(kind: Signal, pull: Pull, state: list[Signal], settling: Settling) -> list[Signal]:
    graph, widths = kind.graph, [layer.width for layer in state]
    if graph.in_loop:
        raise NotCompilable("it settles inside a settling step")
    if any(layer.boolean for layer in state):
        raise NotCompilable("it settles booleans; write 1.0 * (a > b)")
    initial = tuple(layer.computed() for layer in state)

    def record(start: int) -> int:
        inside = [graph.add(Op.STATE, width, start, label=k) for k, width in enumerate(widths)]
        graph.in_loop, before = True, Reach("pull", pull)
        new = settling.advance(pull, [Signal(graph, node) for node in inside])
        graph.in_loop = False
        if [layer.width for layer in new] != widths:
            raise NotCompilable("its state changes width while it settles")
        if changed := Reach("pull", pull).changed_since(before):
            raise NotCompilable(f"its pull changes {changed[0]} from one settling step to the next")
        inputs, limit = [start, *(layer.computed() for layer in new)], settling.max_steps
        return graph.add(Op.END_LOOP, 0, *inputs, scalars=[settling.tolerance], label=limit)

    # A net that settles to answer often repeats one of its rule's phases.
    alike = [
        end for end in graph.loops if graph.nodes[graph.nodes[end].inputs[0]].inputs == initial
    ]
    end = next((end for end in alike if record(graph.nodes[end].inputs[0]) == end), None)
    if end is None:
        end = record(graph.add(Op.START_LOOP, 0, *initial, label=len(graph.nodes)))
        graph.loops.append(end)
    return [Signal(graph, graph.add(Op.RESULT, w, end, label=k)) for k, w in enumerate(widths)]
