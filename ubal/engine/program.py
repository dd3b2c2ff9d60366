"""Lay a trace out in one block of memory, as a table of instructions for `kernels.run`.

There are two layouts. With `lanes` = WIDTH, a vector holds one unit of that many nets. With
`lanes` = 1, it holds neighbouring units of one net. Unit j of lane k is at j * lanes + k.
For scores and batches, the lanes can also be patterns, which share `one_net` and its weights.
"""

from collections.abc import Iterable
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ubal._support import rounding
from ubal._support.arguments import Array
from ubal.engine.graph import Op
from ubal.engine.trace import Trace, X, Y

WIDTH, HALF, NARROW = 32, 16, 8
# Up to this size, WIDTH nets side by side fit a core's cache, so an ensemble may use either
# layout. Sums in wide.py then run in the lanes' order, and both layouts give the same bits.
MOST_WEIGHTS_IN_LANES = 3000
CACHED_VALUES = 6000  # so many stay in the nearest cache
BLANKS_FROM = 256  # so many senders may be an image, with margins that no pattern of a batch uses
SHARED_FROM = 100_000  # from this many weights on, half of a product is offered to a second thread

# Memory starts with these vectors: each lane's gain, whether it holds a net, its decay's phase
# and quantum, and room for two scores. The weights follow.
GAIN, OCCUPIED, PHASE, QUANTUM, ERROR, CORRECT, WEIGHTS = range(0, 7 * WIDTH, WIDTH)
# A mailbox starts with wide.py's messages. Then come a flag that ends the second thread's help,
# and the address of `kernels.run`.
DISMISSED, INTERPRETER, MAILBOX_SIZE = 8, 9, 10
WRITE_WEIGHTS = (Op.FLUSH, Op.DECAY, Op.LEARN, Op.LEARN_BIAS)
SHARED = {
    Op.DECAY: Op.SHARED_DECAY,
    Op.LEARN: Op.SHARED_LEARN,
    Op.LEARN_BIAS: Op.SHARED_LEARN_BIAS,
}


class Line(NamedTuple):
    """One instruction. The fields from `out` to `weights` are addresses."""

    op: int
    out: int = 0
    a: int = 0
    b: int = 0
    scale_a: int = 0
    scale_b: int = 0
    scratch: int = 0
    weights: int = 0
    rows: int = 0
    columns: int = 0
    step: int = 0  # between the weights' rows
    fused: int = 0  # 1 if this line does the next one's work too
    flipped: int = 0  # 1 if shared weights are read transposed
    skips_blanks: int = 0  # 1 if shared weights' senders may be 0 for long stretches
    loop_start: int = 0
    max_steps: int = 0


LINE = np.dtype([(name, np.int64) for name in Line._fields], align=True)


class Program(NamedTuple):
    """Four tables of lines, and where things lie in memory."""

    learn: Array
    forward: Array
    backward: Array
    flush: Array  # to run before weights are read from outside
    x: int
    y: int
    forward_output: int
    backward_output: int
    lanes: int
    nets: int  # side by side
    blocks: Array  # for each matrix and its bias: the start, rows, columns, and step between rows
    to_next_weights: int  # a batch gathers its updates in a copy of the weights, this far on
    constants: int
    ones: int  # from here to the end
    size: int


def assemble(
    trace: Trace, lanes: int, batched: bool, watch_output: bool = False, one_net: bool = False
) -> tuple[Program, Array]:
    """The program, and its constants with one row per setting."""
    graph, nodes = trace.graph, trace.graph.nodes
    used = WEIGHTS

    def span(width: int) -> int:
        return -(-width * lanes // WIDTH) * WIDTH

    def reserve(size: int) -> int:
        nonlocal used
        used += size
        return used - size

    matrices: dict[Any, dict[str, int]] = {}
    blocks = []
    for name, layer, senders, receivers in trace.architecture.connections():
        # Shared weights are read by columns, which cache well if an odd number of lines apart.
        step = (-(-receivers // HALF) | 1) * HALF if one_net else span(receivers)
        start = reserve(-(-(senders + 1) * step // WIDTH) * WIDTH)  # the bias is the last row
        if lanes == 1:
            reserve(3 * span(receivers) + span(senders))  # see wide.py
        matrices[name, layer] = {
            "weights": start,
            "rows": senders,
            "columns": receivers,
            "step": step,
        }
        blocks.append((start, senders + 1, receivers, step))
    to_next = reserve(used - WEIGHTS) - WEIGHTS if batched else 0
    constants = reserve(len(graph.constants) * WIDTH)
    widest = span(max(trace.architecture.sizes))
    zeros, scratch = reserve(widest), reserve((widest + WIDTH * WIDTH) * one_net)

    def bias(label: Any) -> int:
        start, senders, _, step = matrices[label].values()
        return start + senders * step

    at: dict[int, int] = {}
    loop_states: dict[int, list[int]] = {}
    for place in graph.needed([X, Y, *trace.updates, trace.forward, trace.backward]):
        node = nodes[place]
        if node.op == Op.START_LOOP:  # the state, and then room for the next state
            loop_states[place] = [reserve(span(nodes[k].width)) for k in node.inputs * 2]
        elif node.op in (Op.STATE, Op.RESULT):
            start = node.inputs[0] if node.op == Op.STATE else nodes[node.inputs[0]].inputs[0]
            at[place] = loop_states[start][node.label]
        elif node.op == Op.GIVEN and node.label in matrices and not one_net:
            at[place] = bias(node.label)
        elif node.label != "ones":
            at[place] = reserve(span(node.width))
    ones = reserve(widest + NARROW * WIDTH * one_net)  # whole squares are read to transpose them

    def flush(labels: Iterable[tuple[str, int]], offset: int) -> list[Line]:
        lines = [Line(Op.FLUSH, **matrices[label]) for label in labels if lanes == 1]
        return [line._replace(weights=line.weights + offset) for line in lines]

    def instructions(roots: list[int], updates: list[int]) -> Array:
        code = [Line(Op.TURN_PHASE)] * any(nodes[k].op == Op.DECAY for k in updates)
        loop_start = 0
        for place in [k for k in graph.needed(roots + updates) if k not in updates] + updates:
            node = nodes[place]
            op, inputs = node.op, [at.get(k, ones) for k in node.inputs]
            scales = dict(
                zip(("scale_a", "scale_b"), (constants + k * WIDTH for k in node.scalars))
            )
            operands = dict(zip("ab", inputs))
            widths = [nodes[k].width for k in node.inputs]
            if one_net and op == Op.GIVEN and node.label in matrices:
                code.append(Line(Op.SPREAD, at[place], bias(node.label), columns=node.width))
            elif one_net and op in (Op.PRODUCT, Op.PRODUCT_T):
                shape = {"rows": widths[0], "columns": node.width, "flipped": op == Op.PRODUCT_T}
                given = {"b": zeros} | operands | matrices[node.label] | shape
                code.append(Line(Op.SHARED_PRODUCT, at[place], **given))
            elif op in (Op.PRODUCT, Op.PRODUCT_T):  # out = a @ weights + b
                code.append(
                    Line(op, at[place], **({"b": zeros} | operands), **matrices[node.label])
                )
            elif op in (Op.DECAY, Op.LEARN, Op.LEARN_BIAS):  # out += a ⊗ b, a or −weights
                matrix = matrices[node.label]
                if op == Op.DECAY:
                    code += flush([node.label], 0) + flush([node.label], to_next)
                line = Line(op, matrix["weights"] + to_next, **operands, **scales, **matrix)
                code.append(line._replace(op=SHARED[op], scratch=scratch) if one_net else line)
            elif op == Op.START_LOOP:
                for state, value, width in zip(loop_states[place], inputs, widths):
                    code.append(Line(Op.COPY, state, value, columns=width))
                code.append(Line(op))
                loop_start = len(code)
            elif op == Op.END_LOOP:  # out moves to a, until it moves less than scale_a
                states = loop_states[node.inputs[0]]
                old, new = states[: len(states) // 2], states[len(states) // 2 :]
                for state, value, width in zip(new, inputs[1:], widths[1:]):
                    code.append(Line(Op.COPY, state, value, columns=width))
                end = Line(op, old[0], new[0], **scales)
                code.append(end._replace(loop_start=loop_start, max_steps=node.label))
            elif op not in (Op.GIVEN, Op.STATE, Op.RESULT):
                code.append(Line(op, at[place], **operands, **scales, columns=node.width))
        if one_net and trace.architecture.n_weights > MOST_WEIGHTS_IN_LANES:  # it regroups sums
            code = [line._replace(skips_blanks=line.rows >= BLANKS_FROM) for line in code]
        return np.array(_paired(code, {at[X], at[Y]}) if lanes == 1 else _chained(code), LINE)

    program = Program(
        instructions([trace.forward] * watch_output, trace.updates),
        instructions([trace.forward], []),
        instructions([trace.backward], []),
        np.array(flush(matrices, to_next), LINE),
        at[X],
        at[Y],
        at.get(trace.forward, ones),
        at.get(trace.backward, ones),
        lanes,
        1 if one_net else lanes,
        np.array(blocks, np.int64),
        to_next,
        constants,
        ones,
        used,
    )
    table = np.empty((graph.n_settings, len(graph.constants)))
    for column, value in enumerate(graph.constants):
        table[:, column] = value
    return program, table


def _chained(code: list[Line]) -> list[Line]:
    """Fuse a product with its sigmoid, and an update with its bias's, which saves a dispatch."""
    chained = list(code)
    for k, (line, after) in enumerate(pairwise(code)):
        squashed = (line.op, after.op) == (Op.PRODUCT, Op.SIGMOID) and after.a == line.out
        same_error = (after.out, after.a, after.scale_a) == (line.out, line.b, line.scale_a)
        if squashed or (line.op, after.op) == (Op.LEARN, Op.LEARN_BIAS) and same_error:
            chained[k] = line._replace(fused=1)
    return chained


def _paired(code: list[Line], patterns: set[int]) -> list[Line]:
    """Reorder the lines so that products with one matrix are fused, and share one pass over it.

    A product waits for a partner while anything else can run. Those of `patterns` give up first.
    """
    if any(line.op == Op.START_LOOP for line in code):  # a loop's jump counts lines
        return code
    n = next((k for k, line in enumerate(code) if line.op in WRITE_WEIGHTS), len(code))
    paired, rest = [], code[:n]
    while rest:
        unwritten = {line.out for line in rest}
        ready = [line for line in rest if not {line.a, line.b} & unwritten - {0}]
        waiting = [line for line in ready if line.op == Op.PRODUCT and line.columns > NARROW]
        pairs = [[a, b] for a, b in combinations(waiting, 2) if a.weights == b.weights]
        others = [[line] for line in ready if line not in waiting]
        alone = [[line] for line in sorted(waiting, key=lambda line: line.a not in patterns)]
        first, *partner = chosen = (others + pairs + alone)[0]
        paired += [first._replace(fused=len(partner)), *partner]
        rest = [line for line in rest if line not in chosen]
    return paired + code[n:]


def aligned_zeros(size: int, dtype: DTypeLike) -> Array:
    """Memory in which no vector straddles a cache line."""
    block = np.zeros(size + WIDTH, dtype)
    return block[-block.ctypes.data % 64 // block.itemsize :][:size]


def allocate(program: Program, dtype: DTypeLike) -> Array:
    memory = aligned_zeros(program.size, dtype)
    memory[program.ones :] = 1
    memory[QUANTUM : QUANTUM + WIDTH] = rounding.quantum(dtype)
    return memory
