"""Record a rule as a graph, by running its text on stand-ins for arrays, or say why not."""

import copy
import traceback
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any

from ubal.core import Addition, Architecture, Change, Circuit, Plan, Task
from ubal.engine.graph import Graph, NotCompilable, Op
from ubal.engine.signals import Matrix, Signal, Unavailable, Varied
from ubal.rules._checks import checked_update, is_built_in
from ubal.rules._purity import impurity
from ubal.rules.rule import Rule

X, Y = 0, 1  # their places in every graph


@dataclass(frozen=True)
class Trace:
    """A rule and a net's two responses, for one architecture."""

    architecture: Architecture
    graph: Graph
    updates: list[int]
    forward: int
    backward: int
    masks: list[int]  # by layer; -1 where nothing is dropped

    @cached_property
    def settles(self) -> bool:
        return any(node.op == Op.START_LOOP for node in self.graph.nodes)


def trace(rules: list[Rule], architecture: Architecture, task: Task, plan: Plan) -> Trace:
    """One recording for rules that differ only in their floats."""
    if not is_built_in(type(rules[0])) and (
        reason := impurity(rules[0], architecture, task, plan.schedule)
    ):
        raise NotCompilable(reason)
    try:
        return _record(_stacked(rules), architecture, len(rules), plan.dropout)
    except Exception as error:
        if is_built_in(type(rules[0])) and not isinstance(error, NotCompilable):
            raise
        # The rule has just run on real arrays, so the stand-ins are to blame and it is no bug.
        reason = str(error) if isinstance(error, NotCompilable) else f"it raised {error!r}"
        package = str(Path(__file__).parent.parent)
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f.line for f in frames if not f.filename.startswith(package) and f.line]
        lines = [f.line for f in frames if f.name == "update" and f.line] or lines[:1]
        where = f", in `{lines[-1]}`" if lines else ""
        raise NotCompilable(reason + where) from None


def _stacked(rules: list[Rule]) -> Rule:
    """One rule that stands for several, and that tracing may leave its stand-ins on."""

    def stack(values: list[Any]) -> Any:
        if all(value is values[0] for value in values):
            return values[0]
        if isinstance(values[0], tuple | list):
            return tuple(stack([*each]) for each in zip(*values))
        varied = isinstance(values[0], float) and len(set(values)) > 1
        return Varied(values) if varied else values[0]

    rule = copy.copy(rules[0])
    vars(rule).update({name: stack([vars(each)[name] for each in rules]) for name in vars(rule)})
    return rule


def _record(rule: Rule, architecture: Architecture, n_settings: int, dropout: Any) -> Trace:
    graph, sizes = Graph(n_settings), architecture.sizes
    x, y = Signal.given(graph, "x", sizes[0]), Signal.given(graph, "y", sizes[-1])
    pairs = list(enumerate(pairwise(sizes)))
    net = Circuit(
        W=[Matrix("W", p, (below, above)) for p, (below, above) in pairs],
        M=[Matrix("M", p, (above, below)) for p, (below, above) in pairs],
        b=[Signal(graph, graph.add(Op.BIAS, above, label=("W", p))) for p, (_, above) in pairs],
        d=[Signal(graph, graph.add(Op.BIAS, below, label=("M", p))) for p, (below, _) in pairs],
        settling=rule.recurrence,
        **architecture.units,
    )
    net.rng, net.state = Unavailable("net.rng; net.noise compiles"), Unavailable("net.state")  # type: ignore[assignment]
    net.stream, masks = _Noise(graph), [-1] * net.depth
    for layer in (layer for layer in range(net.depth) if dropout[layer > 0]):
        mask = Signal.given(graph, layer, sizes[layer])
        net.dropped[layer], masks[layer] = (mask, 1 - dropout[layer > 0]), mask.node
    x = x * net.dropped.pop(0)[0] if 0 in net.dropped else x
    before = _holdings(net)
    updates = _updates(graph, checked_update(rule, net, x, y), net.depth)
    if any(a is not b for a, b in zip_longest(before, _holdings(net))):
        raise NotCompilable("it assigns to the net")
    net.stream = Unavailable("noise to answer")
    forward, backward = y.like(rule.respond(net, x)), x.like(rule.draw(net, y))
    return Trace(architecture, graph, updates, forward.computed(), backward.computed(), masks)


def _holdings(net: Circuit) -> list[Any]:
    return [*vars(net).values(), *net.W, *net.M, *net.b, *net.d]


@dataclass
class _Noise:
    """Stands in for `streams.Noise`."""

    graph: Graph

    def like(self, layer: Signal) -> Signal:
        if self.graph.in_loop:
            raise NotCompilable("it draws noise while it settles")
        node = self.graph.add(Op.NOISE, layer.width, label=self.graph.drawn)
        self.graph.drawn += layer.width
        return Signal(self.graph, node)


def _updates(graph: Graph, changes: list[Change | Addition], depth: int) -> list[int]:
    """The nodes that write weights. Decay comes first, so that it sees the old weights."""
    decays: dict[tuple[str, int], tuple[Signal, Any]] = {}
    learning = []
    for change in changes:
        if isinstance(change, Addition):
            raise NotCompilable("add_to has no compiled form")
        matrix, pre, error = (change.matrix, change.layer % depth), change.pre, change.error
        if not all(isinstance(part, Signal) and part.graph is graph for part in (pre, error)):
            raise NotCompilable("a change is not computed from this pattern's activations")
        earlier = decays[matrix][1] if matrix in decays else 0
        decays[matrix] = error, earlier + change.decay
        if error.is_zero:
            continue
        pre, error = _apart(pre), _apart(error)
        scale = pre.scale * error.scale
        learning.append(graph.add(Op.LEARN, 0, pre.node, error.node, scalars=[scale], label=matrix))
        if change.bias:
            learning.append(
                graph.add(Op.LEARN_BIAS, 0, error.node, scalars=[error.scale], label=matrix)
            )
    by_unit = {matrix: _apart(error.like(decay)) for matrix, (error, decay) in decays.items()}
    return [
        graph.add(Op.DECAY, 0, decay.node, scalars=[decay.scale], label=matrix)
        for matrix, decay in by_unit.items()
        if not decay.is_zero
    ] + learning


def _apart(signal: Signal) -> Signal:
    """Updates must not read a bias that an earlier update has already changed."""
    return signal.apply(Op.COPY) if signal.is_bias else signal
