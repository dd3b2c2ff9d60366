"""Record a rule as a graph, by running its text on stand-ins for arrays.

Recording drops what cannot matter: a term of strength zero, an error that is a − a, a
repeated expression, and any phase that no remaining change reads.
"""

import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.special import expit

from ubal import primitives
from ubal.circuit import Circuit
from ubal.primitives import Change, Pull, Settling
from ubal.rules.rule import Rule, checked_update

# A number, or an array with one number for each setting of a sweep.
Scalar = Any


class NotCompilable(TypeError):
    """The rule does something that only NumPy can run."""


class Op(IntEnum):
    GIVEN = auto()  # x, y, a bias or a row of ones: nothing to compute
    PRODUCT = auto()
    PRODUCT_T = auto()
    COMBINE = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MAXIMUM = auto()
    GREATER = auto()
    SIGMOID = auto()
    EXP = auto()
    SOFTMAX = auto()
    COPY = auto()
    START_LOOP = auto()
    END_LOOP = auto()
    STATE = auto()  # a layer's value inside a loop
    RESULT = auto()  # the same after the loop
    DECAY = auto()
    LEARN = auto()
    LEARN_BIAS = auto()
    FLUSH = auto()


@dataclass(frozen=True)
class Node:
    op: Op
    width: int
    inputs: tuple[int, ...] = ()  # places of earlier nodes in the graph
    scalars: tuple[int, ...] = ()  # places in the graph's table of constants
    label: Any = None


class Graph:
    def __init__(self, n_settings: int) -> None:
        self.n_settings = n_settings
        self.nodes: list[Node] = []
        self.constants: list[Scalar] = []
        self._node_places: dict[Node, int] = {}
        self._constant_places: dict[Any, int] = {}
        self.in_loop = False

    def add(self, op: Op, width: int, *inputs: int, scalars: Any = (), label: Any = None) -> int:
        node = Node(op, width, inputs, tuple(map(self.constant, scalars)), label)
        if node not in self._node_places:
            self._node_places[node] = len(self.nodes)
            self.nodes.append(node)
        return self._node_places[node]

    def constant(self, value: Scalar) -> int:
        key = value.tobytes() if isinstance(value, np.ndarray) else value
        if key not in self._constant_places:
            self._constant_places[key] = len(self.constants)
            self.constants.append(value)
        return self._constant_places[key]

    def given(self, label: Any, width: int) -> "Signal":
        return Signal(self, self.add(Op.GIVEN, width, label=label))

    def needed(self, roots: Iterable[int]) -> list[int]:
        """The nodes that `roots` depend on, in the order in which the rule made them."""
        found = set(roots)
        for place in reversed(range(len(self.nodes))):
            if place in found:
                found.update(self.nodes[place].inputs)
        return sorted(found)


class Varied(NDArrayOperatorsMixin):
    """A setting that differs between the lanes of a sweep. It allows arithmetic and no more."""

    def __init__(self, values: Any) -> None:
        self.values = np.asarray(values, float)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or any(isinstance(a, Signal) for a in operands):
            return NotImplemented
        return Varied(ufunc(*map(_scalar, operands)))

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise NotCompilable("it reads the value of a varied setting")

    __bool__ = __array__


def _scalar(value: Any) -> Scalar:
    if isinstance(value, Varied):
        return value.values
    if not isinstance(value, int | float) and np.shape(value) != ():
        raise NotCompilable("it mixes an array of its own into the activations")
    return float(value)


def _is(scalar: Scalar, value: float) -> bool:
    return bool((scalar == value).all()) if isinstance(scalar, np.ndarray) else scalar == value


@dataclass(frozen=True)
class Matrix:
    """Stands in for `W[layer]` or `M[layer]`."""

    name: str
    layer: int
    shape: tuple[int, int]
    transposed: bool = False

    @property
    def T(self) -> "Matrix":
        return replace(self, shape=self.shape[::-1], transposed=not self.transposed)


class Signal(NDArrayOperatorsMixin):
    """Stands in for one layer's activations: `scale` times a node."""

    def __init__(self, graph: Graph, node: int, scale: Scalar = 1.0) -> None:
        self.graph, self.node, self.scale = graph, node, scale
        self.width = graph.nodes[node].width
        self.shape = (None, self.width)  # the number of patterns is not known
        self.is_zero = _is(scale, 0)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> "Signal":
        if "out" in options:
            raise NotCompilable("it changes an array in place; write a = a + b, not a += b")
        if method != "__call__" or options or ufunc not in UFUNCS:
            raise NotCompilable(f"np.{ufunc.__name__} has no compiled form")
        if ufunc in (np.matmul, np.power):
            return UFUNCS[ufunc](*operands)
        return UFUNCS[ufunc](*map(self.like, operands))

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> "Signal":
        if options or function not in FUNCTIONS:
            raise NotCompilable(f"np.{function.__name__} has no compiled form")
        return FUNCTIONS[function](*map(self.like, operands))

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise NotCompilable("it reads the values of activations")

    def __bool__(self) -> bool:
        raise NotCompilable("it branches on activations; use np.where")

    def like(self, other: Any) -> "Signal":
        """`other` as a signal of this width: a number becomes a row of that number."""
        if isinstance(other, Matrix):
            raise NotCompilable("weights can only be used as in a @ W or a @ W.T")
        if not isinstance(other, Signal):
            ones = self.graph.add(Op.GIVEN, self.width, label="ones")
            return Signal(self.graph, ones, _scalar(other))
        if other.graph is not self.graph:
            raise NotCompilable("it keeps activations from one pattern to the next")
        if other.width != self.width:
            raise NotCompilable(f"it combines layers of {self.width} and {other.width} units")
        return other

    @property
    def is_constant(self) -> bool:
        return self.graph.nodes[self.node].label == "ones"

    @property
    def is_bias(self) -> bool:
        node = self.graph.nodes[self.node]
        return node.op == Op.GIVEN and isinstance(node.label, tuple)

    def computed(self) -> int:
        """A node that holds this value, scale included."""
        if _is(self.scale, 1):
            return self.node
        node = self.like(0).node if self.is_zero else self.node
        return self.graph.add(Op.COMBINE, self.width, node, node, scalars=(self.scale, 0))

    def apply(self, op: Op, *others: "Signal") -> "Signal":
        inputs = [signal.computed() for signal in (self, *others)]
        return Signal(self.graph, self.graph.add(op, self.width, *inputs))


def _add(a: Signal, b: Signal) -> Signal:
    graph = a.graph
    if a.is_zero or b.is_zero:
        return b if a.is_zero else a
    if a.node == b.node:
        return Signal(graph, a.node, a.scale + b.scale)
    product = graph.nodes[a.node]
    if product.op == Op.PRODUCT and len(product.inputs) == 1 and _is(a.scale, 1):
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
    return Signal(a.graph, a.node, a.scale / b.scale) if b.is_constant else a.apply(Op.DIVIDE, b)


def _matmul(a: Signal, matrix: Matrix) -> Signal:
    if not isinstance(matrix, Matrix):
        raise NotCompilable("@ must have one of the net's matrices on its right")
    if a.width != matrix.shape[0]:
        raise ValueError(
            f"a layer of {a.width} units cannot be sent through {matrix.name}[{matrix.layer}]"
            f"{'.T' * matrix.transposed}, which has shape {matrix.shape}"
        )
    op = Op.PRODUCT_T if matrix.transposed else Op.PRODUCT
    node = a.graph.add(op, matrix.shape[1], a.node, label=(matrix.name, matrix.layer))
    return Signal(a.graph, node, a.scale)


def _power(a: Signal, exponent: Any) -> Signal:
    if not isinstance(exponent, int | float) or exponent not in range(1, 9):
        raise NotCompilable("only the powers 1 to 8 have a compiled form")
    return a if exponent == 1 else a * _power(a, exponent - 1)


UFUNCS: dict[Any, Callable[..., Signal]] = {
    np.add: _add,
    np.subtract: lambda a, b: _add(a, -b),
    np.negative: lambda a: Signal(a.graph, a.node, -a.scale),
    np.multiply: _multiply,
    np.true_divide: _divide,
    np.matmul: _matmul,
    np.power: _power,
    np.square: lambda a: a * a,
    np.maximum: lambda a, b: a.apply(Op.MAXIMUM, b),
    np.minimum: lambda a, b: -np.maximum(-a, -b),
    np.absolute: lambda a: np.maximum(a, -a),
    np.greater: lambda a, b: a.apply(Op.GREATER, b),
    np.less: lambda a, b: b > a,
    np.greater_equal: lambda a, b: 1 - (b > a),
    np.less_equal: lambda a, b: 1 - (a > b),
    np.sign: lambda a: (a > 0) - (a < 0),
    np.exp: lambda a: a.apply(Op.EXP),
    np.tanh: lambda a: 2 * expit(2 * a) - 1,
    expit: lambda a: a.apply(Op.SIGMOID),
}
FUNCTIONS: dict[Any, Callable[..., Signal]] = {
    np.where: lambda test, a, b: primitives.mix(abs(test) > 0, a, b),
    np.clip: lambda a, low, high: np.minimum(np.maximum(a, low), high),
    np.zeros_like: lambda a: a.like(0),
    np.ones_like: lambda a: a.like(1),
}


@primitives.softmax.register
def _softmax(z: Signal) -> Signal:
    return z.apply(Op.SOFTMAX)


@primitives.repeat_until_still.register
def _loop(kind: Signal, state: list[Signal], advance: Pull, settling: Settling) -> list[Signal]:
    graph, widths = kind.graph, [layer.width for layer in state]
    if graph.in_loop:
        raise NotCompilable("it settles inside a settling step")
    initial = [layer.computed() for layer in state]
    start = graph.add(Op.START_LOOP, 0, *initial, label=len(graph.nodes))
    inside = [graph.add(Op.STATE, width, start, label=k) for k, width in enumerate(widths)]
    graph.in_loop = True
    new = advance([Signal(graph, node) for node in inside])
    graph.in_loop = False
    new_nodes = [layer.computed() for layer in new]
    end = graph.add(
        Op.END_LOOP, 0, start, *new_nodes, scalars=[settling.tolerance], label=settling.max_steps
    )
    return [Signal(graph, graph.add(Op.RESULT, w, end, label=k)) for k, w in enumerate(widths)]


@dataclass(frozen=True)
class Trace:
    """A rule and a net's two responses, for one set of layer sizes."""

    sizes: tuple[int, ...]
    graph: Graph
    updates: list[int]
    forward: int
    backward: int


def trace(rule: Rule, sizes: tuple[int, ...], output: str, n_settings: int = 1) -> Trace:
    first, second = (_record(rule, sizes, output, n_settings) for _ in range(2))
    constants = zip(first.graph.constants, second.graph.constants)
    if first.graph.nodes != second.graph.nodes or not all(
        np.array_equal(a, b, equal_nan=True) for a, b in constants
    ):
        raise _refusal(rule, "it differs from call to call, as with random numbers or a counter")
    return first


def _record(rule: Rule, sizes: tuple[int, ...], output: str, n_settings: int) -> Trace:
    graph, pairs = Graph(n_settings), list(enumerate(pairwise(sizes)))
    x, y = graph.given("x", sizes[0]), graph.given("y", sizes[-1])
    net = Circuit(
        W=[Matrix("W", p, (below, above)) for p, (below, above) in pairs],
        M=[Matrix("M", p, (above, below)) for p, (below, above) in pairs],
        b=[graph.given(("W", p), above) for p, (_, above) in pairs],
        d=[graph.given(("M", p), below) for p, (below, _) in pairs],
        output=output,
        settling=rule.recurrence,
    )
    try:
        updates = _updates(graph, checked_update(rule, net, x, y), net.depth)
    except (TypeError, AttributeError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.line for frame in frames if frame.name == "update"]
        if not lines and not isinstance(error, NotCompilable):
            raise
        reason = error if isinstance(error, NotCompilable) else f"it raised {error!r}"
        raise _refusal(rule, f"{reason}" + (f", in\n    {lines[-1]}" if lines else "")) from None
    return Trace(sizes, graph, updates, net.respond(x).computed(), net.backward_pass(y)[0].node)


def _updates(graph: Graph, changes: list[Change], depth: int) -> list[int]:
    """The nodes that write weights. Decay comes first, so that it sees the old weights."""
    decays: dict[tuple[str, int], Scalar] = {}
    learning = []
    for change in changes:
        matrix = (change.matrix, change.layer % depth)
        decays[matrix] = decays.get(matrix, 0) + _scalar(change.decay)
        pre, error = change.pre, change.error
        if not all(isinstance(part, Signal) and part.graph is graph for part in (pre, error)):
            raise NotCompilable("a change is not computed from this pattern's activations")
        if error.is_zero:
            continue
        # Updates must not read a bias that an earlier update has already changed.
        pre, error = (part.apply(Op.COPY) if part.is_bias else part for part in (pre, error))
        scale = pre.scale * error.scale
        learning.append(graph.add(Op.LEARN, 0, pre.node, error.node, scalars=[scale], label=matrix))
        if change.bias:
            learning.append(
                graph.add(Op.LEARN_BIAS, 0, error.node, scalars=[error.scale], label=matrix)
            )
    return [
        graph.add(Op.DECAY, 0, scalars=[-decay], label=matrix)
        for matrix, decay in decays.items()
        if not _is(decay, 0)
    ] + learning


def _refusal(rule: Rule, reason: str) -> NotCompilable:
    return NotCompilable(
        f"{type(rule).__name__} cannot be compiled: {reason}\n"
        'Pass engine="numpy" to run it as written, more slowly.'
    )
