"""The assembler: lay a trace out in one block of memory, as tables of instructions.

With `lanes` = WIDTH, a vector holds one unit of that many nets. With `lanes` = 1, it holds
neighbouring units of one net. Unit j of lane k is at j * lanes + k.

Memory holds a frame, with all that is computed for one pattern, and then the weights. For one
net's batches there is a frame for each pattern, and all share the weights.
"""

from typing import Any, NamedTuple

import numpy as np

from ubal._support import Array
from ubal.engine.graph import Op
from ubal.engine.trace import Trace, X, Y

WIDTH = 32
# Up to this size, WIDTH nets side by side fit a core's cache, so an ensemble may use either
# layout. One net's sums then run in the lanes' order, and both layouts give the same bits.
MOST_WEIGHTS_IN_LANES = 3000

# A frame starts with these vectors: each lane's gain, whether it holds a net and whether that is
# still settling, its decay's phase and quantum, two scores, its pattern and its stream of noise.
GAIN, OCCUPIED, MOVING, PHASE, QUANTUM, ERROR, RIGHT, ROW, STREAMS = range(0, 9 * WIDTH, WIDTH)
HELD = STREAMS + 2 * WIDTH  # each lane's net, and then its pattern. An integer takes two float32
CONSTANTS = HELD + 4 * WIDTH


class Line(NamedTuple):
    """One instruction. The fields from `out` to `weights` are addresses."""

    op: int
    out: int = 0
    a: int = 0
    b: int = 0
    scale_a: int = 0
    scale_b: int = 0
    weights: int = 0
    rows: int = 0
    columns: int = 0
    step: int = 0  # between the weights' rows
    by_label: int = 0  # 1 if `a` depends on y alone
    drawn: int = 0  # values of noise that come before this line's
    loop_start: int = 0
    max_steps: int = 0


LINE = np.dtype([(name, np.int64) for name in Line._fields], align=True)


class Program(NamedTuple):
    """Three tables of lines, and where things lie in memory."""

    learn: Array
    forward: Array
    backward: Array
    x: int
    y: int
    forward_output: int
    backward_output: int
    masks: Array  # by layer, under dropout
    ones: int
    spare: int  # room for two layers
    widest: int
    lanes: int
    frame: int  # the size of one
    weights: int
    blocks: Array  # for each matrix and its bias: the start, rows, columns, and step between rows
    to_next_weights: int  # without frames, a batch gathers its updates in a copy, this far on
    size: int


class Assembler:
    """`frames` is 0 for a pattern at a time. With `gathers`, a batch's updates are held back."""

    def __init__(self, trace: Trace, lanes: int, frames: int = 0, gathers: bool = False) -> None:
        self.trace, self.nodes, self.lanes, self.frames = trace, trace.graph.nodes, lanes, frames
        self.used = CONSTANTS + len(trace.graph.constants) * WIDTH
        self.widest = self._span(max(trace.architecture.sizes))
        self.zeros, self.ones = self._reserve(self.widest), self._reserve(self.widest)
        self.spare = self._reserve(2 * self.widest)
        self.at: dict[int, int] = {}
        self.loop_states: dict[int, list[int]] = {}
        self.by_label = {Y}
        needed = trace.graph.needed([X, Y, *trace.updates, trace.forward, trace.backward])
        for place in needed:
            self._place(place)
        # Rows that lie an odd number of vectors apart do not crowd each other out of the cache.
        self.frame = self.used | WIDTH
        self.weights = self.used = self.frame * max(frames, 1)
        self.matrices: dict[Any, dict[str, int]] = {}
        for name, layer, rows, columns in trace.architecture.connections():
            step = self._span(columns) | WIDTH * bool(frames)
            start = self._reserve((rows + 1) * step)  # the bias is the last row
            matrix = {"weights": start, "rows": rows, "columns": columns, "step": step}
            self.matrices[name, layer] = matrix
        self.to_next = self._reserve(self.used - self.weights) - self.weights if gathers else 0
        for place in needed:
            if self.nodes[place].op == Op.BIAS and not frames:
                self.at[place] = self._bias(self.nodes[place].label)

    def program(self, watch_output: bool = False) -> Program:
        trace, at = self.trace, self.at
        blocks = [
            (m["weights"], m["rows"] + 1, m["columns"], m["step"]) for m in self.matrices.values()
        ]
        return Program(
            self._table([trace.forward] * watch_output, trace.updates),
            self._table([trace.forward], []),
            self._table([trace.backward], []),
            at[X],
            at[Y],
            at[trace.forward],
            at[trace.backward],
            np.array([at.get(place, 0) for place in trace.masks], np.int64),
            self.ones,
            self.spare,
            self.widest,
            self.lanes,
            self.frame,
            self.weights,
            np.array(blocks, np.int64),
            self.to_next,
            self.used,
        )

    def _span(self, width: int) -> int:
        return -(-width * self.lanes // WIDTH) * WIDTH

    def _reserve(self, size: int) -> int:
        self.used += size
        return self.used - size

    def _bias(self, label: Any) -> int:
        matrix = self.matrices[label]
        return matrix["weights"] + matrix["rows"] * matrix["step"]

    def _place(self, place: int) -> None:
        node, nodes = self.nodes[place], self.nodes
        differs = node.op in (Op.GIVEN, Op.NOISE, Op.START_LOOP) and node.label != "ones"
        if not differs and self.by_label.issuperset(node.inputs):
            self.by_label.add(place)
        if node.op == Op.START_LOOP:  # the state, and then room for the next state
            spans = [self._span(nodes[k].width) for k in node.inputs * 2]
            self.loop_states[place] = [*map(self._reserve, spans)]
        elif node.op in (Op.STATE, Op.RESULT):
            start = node.inputs[0] if node.op == Op.STATE else nodes[node.inputs[0]].inputs[0]
            self.at[place] = self.loop_states[start][node.label]
        elif node.label == "ones":
            self.at[place] = self.ones
        else:
            self.at[place] = self._reserve(self._span(node.width))

    def _table(self, roots: list[int], updates: list[int]) -> Array:
        places = [k for k in self.trace.graph.needed(roots + updates) if k not in updates] + updates
        counts_time = any(self.nodes[k].op in (Op.DECAY, Op.NOISE) for k in places)
        code = [Line(Op.TICK)] * counts_time
        for place in places:
            code += self._lines(place, code)
        return np.array(code, LINE)

    def _lines(self, place: int, before: list[Line]) -> list[Line]:
        node = self.nodes[place]
        op, inputs = node.op, [self.at.get(k, 0) for k in node.inputs]
        widths = [self.nodes[k].width for k in node.inputs]
        scales = (CONSTANTS + k * WIDTH for k in node.scalars)
        given = dict(zip("ab", inputs)) | dict(zip(("scale_a", "scale_b"), scales))
        line = Line(op, self.at.get(place, 0), columns=node.width)._replace(**given)
        if op in (Op.PRODUCT, Op.PRODUCT_T, Op.LEARN, Op.LEARN_BIAS, Op.DECAY):
            by_label = node.inputs[0] in self.by_label
            return self._on_weights(line._replace(by_label=by_label, **self.matrices[node.label]))
        if op == Op.START_LOOP:
            return [*_copies(self.loop_states[place], inputs, widths), Line(op)]
        if op == Op.END_LOOP:  # out moves to a, until it moves less than scale_a
            states = self.loop_states[node.inputs[0]]
            old, new = states[: len(states) // 2], states[len(states) // 2 :]
            start = max(k + 1 for k, each in enumerate(before) if each.op == Op.START_LOOP)
            end = line._replace(out=old[0], a=new[0], loop_start=start, max_steps=node.label)
            return [*_copies(new, inputs[1:], widths[1:]), end]
        if op == Op.BIAS:  # each frame needs a copy
            return [line._replace(a=self._bias(node.label))] if self.frames else []
        if op == Op.SUM:
            return [line._replace(columns=widths[0])]
        if op == Op.NOISE:
            return [line._replace(drawn=node.label)]
        return [] if op in (Op.GIVEN, Op.STATE, Op.RESULT) else [line]

    def _on_weights(self, line: Line) -> list[Line]:
        if line.op in (Op.PRODUCT, Op.PRODUCT_T):  # out = a @ weights + b
            return [line._replace(b=line.b or self.zeros)]
        line = line._replace(out=line.weights + self.to_next)  # out += a ⊗ b, a or −a · weights
        if line.op == Op.DECAY:
            line = line._replace(b=self.spare)
        if self.frames and line.op != Op.LEARN:  # once, for the whole batch's sum
            summed = Line(Op.SUM_FRAMES, self.spare, line.a, columns=line.columns)
            return [summed, line._replace(a=self.spare)]
        return [line]


def _copies(targets: list[int], sources: list[int], widths: list[int]) -> list[Line]:
    return [Line(Op.COPY, out, a, columns=n) for out, a, n in zip(targets, sources, widths)]
