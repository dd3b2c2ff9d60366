"""Lay a trace out for batches: tables with a row per pattern, and lines for `batch_kernels.run`.

What depends on the label alone is computed once per class. Neighbouring lines that work row by
row are fused, and what only they use is kept for one row at a time, which stays in the cache.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ubal._support.arguments import Array
from ubal.engine.graph import Node, Op
from ubal.engine.program import HALF, NARROW, WEIGHTS, WIDTH
from ubal.engine.trace import Trace, X, Y

# What picks a table's row. A part is one thread's share of a line.
PATTERN, CLASS, NOTHING, PART = range(4)
PANEL = 2 * WIDTH  # columns whose sums stay in registers
BLOCK = 96  # rows of a panel that stay in the nearest cache
MOST_PARTS = 16
# A part should be worth handing over: so many multiplications, or values in rows.
LEAST_PRODUCT, LEAST_ROWS = 50_000, 5000
ROW_BY_ROW = {
    *(Op.COMBINE, Op.MULTIPLY, Op.DIVIDE, Op.MAXIMUM, Op.GREATER, Op.MASK, Op.SIGMOID, Op.EXP),
    *(Op.SOFTMAX, Op.COPY, Op.MOVE, Op.GATHER, Op.COMPRESS),
}
NONE = -1


class Table(NamedTuple):
    start: int
    width: int
    by: int
    rows: int
    step: int
    #: If its non-zeros are listed: each row's blocks and their places in the list, and then each
    #: entry's column and value.
    blocks: int = 0
    marks: int = NONE
    columns: int = NONE
    values: int = NONE


class Line(NamedTuple):
    """The fields from `out` to `packed` are places in the list of tables."""

    op: int
    out: int = NONE
    a: int = NONE
    b: int = NONE
    weights: int = NONE
    packed: int = NONE
    flipped: int = 0  # 1 if the weights are read transposed
    per_class: int = 0
    fused: int = 0  # so many of the next lines run with this one
    parts: int = 1
    loop_start: int = 0
    max_steps: int = 0
    scale_a: float = 0.0
    scale_b: float = 0.0
    decay: float = 0.0


def _records(kind: Any, rows: list[Any]) -> Array:
    fields = [
        (name, "f8" if hint is float else "i8") for name, hint in kind.__annotations__.items()
    ]
    return np.array(rows, np.dtype(fields, align=True))


def _padded(width: int) -> int:
    """Whole vectors or panels, and an odd number of cache lines, so that columns cache well."""
    return -(-width // WIDTH) * WIDTH if width < PANEL else -(-width // PANEL) * PANEL + HALF


class BatchProgram(NamedTuple):
    lines: Array
    tables: Array
    n_classes: int
    moving: int  # for each pattern that settles: whether it still moves, and then by how much
    batch_size: int
    scratch: int  # each part's room
    scratch_size: int
    labels: int  # in the integers, after each part's arguments for BLAS
    rows: int  # also there: the batch's rows of the task


@dataclass
class Layout:
    """Call `assemble` once. Then `given` has the tables of x, y, masks, biases and matrices."""

    trace: Trace
    batch_size: int
    n_classes: int  # 0 if nothing is to be computed per class
    sparse_input: bool
    drops_inputs: bool
    threads: int
    floats: int = WEIGHTS
    integers: int = MOST_PARTS * WIDTH
    tables: list[Table] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    given: dict[Any, int] = field(default_factory=dict)
    _at: dict[int, Any] = field(default_factory=dict)  # each node's table; a loop's states
    _spread: dict[tuple[int, int], int] = field(default_factory=dict)
    _compressed: set[int] = field(default_factory=set)
    _packed: dict[tuple[int, bool], int] = field(default_factory=dict)

    def assemble(self) -> BatchProgram:
        trace = self.trace
        for name, layer, senders, receivers in trace.architecture.connections():
            self.given["weights", name, layer] = self._table(receivers, PATTERN, senders)
            self.given[name, layer] = self._table(receivers, NOTHING)
        needed = trace.graph.needed([X, Y, trace.forward, *trace.updates])
        self._pack_for_loops([trace.graph.nodes[place] for place in needed])
        for place in needed:
            if place not in trace.updates:
                self._compute(place)
        self.given["output"] = self._whole(self._at[trace.forward], PATTERN)
        self._update()
        self._fuse()
        self._cut_loops()
        tables = [self._placed(table) for table in self.tables]
        scratch_size = max(NARROW * _padded(max(trace.architecture.sizes)), BLOCK * PANEL)
        scratch = self._reserve(scratch_size * min(self.threads, MOST_PARTS))
        moving = self._reserve(2 * self.batch_size)
        labels, rows = (self._reserve_integers(self.batch_size) for _ in range(2))
        self.tables, records = tables, (_records(Line, self.lines), _records(Table, tables))
        return BatchProgram(
            *records, self.n_classes, moving, self.batch_size, scratch, scratch_size, labels, rows
        )

    def _pack_for_loops(self, nodes: list[Node]) -> None:
        """A loop reads a matrix many times, which repays a copy in the order of reading."""
        in_loop = False
        for node in nodes:
            in_loop = node.op == Op.START_LOOP or in_loop and node.op != Op.END_LOOP
            if in_loop and node.op in (Op.PRODUCT, Op.PRODUCT_T):
                key = matrix, flipped = self.given["weights", *node.label], node.op == Op.PRODUCT_T
                if key not in self._packed:
                    senders = self.trace.graph.nodes[node.inputs[0]].width
                    self._packed[key] = out = self._table(node.width, PATTERN, senders)
                    self.lines.append(Line(Op.PACK, out, matrix, flipped=flipped))

    def _compute(self, place: int) -> None:
        node = self.trace.graph.nodes[place]
        op, inputs = node.op, [self._at[k] for k in node.inputs]
        if op == Op.GIVEN:
            key = ("ones", node.width) if node.label == "ones" else node.label
            by = (
                NOTHING
                if node.label == "ones"
                else CLASS
                if place == Y and self.n_classes
                else PATTERN
            )
            if key not in self.given:
                self.given[key] = self._table(node.width, by)
            self._at[place] = table = self.given[key]
            if place == X:
                self.lines.append(Line(Op.GATHER, a=table))
                if self.drops_inputs:
                    self.given[0] = mask = self._table(node.width, PATTERN)
                    self.lines.append(Line(Op.MULTIPLY, table, table, mask))
        elif op == Op.START_LOOP:
            self._at[place] = [self._copy(table, PATTERN) for table in inputs]
            self.lines.append(Line(op))
            self._loop_start, self._before = (
                len(self.lines),
                (dict(self._spread), set(self._compressed)),
            )
        elif op == Op.END_LOOP:
            self._at[place] = states = inputs[0]
            new = [self._copy(table, PATTERN) if table in states else table for table in inputs[1:]]
            self.lines += [Line(Op.MOVE, state, table) for state, table in zip(states, new)]
            end = Line(op, loop_start=self._loop_start, max_steps=node.label)
            self.lines.append(end._replace(scale_a=self._scalars(place)[0]))
            start = self._loop_start - 1
            self.lines[start] = end._replace(op=Op.START_LOOP, fused=len(self.lines) - 1 - start)
            self._spread, self._compressed = self._before  # the states have moved since
        elif op in (Op.STATE, Op.RESULT):
            self._at[place] = inputs[0][node.label]
        else:
            per_class = bool(self.n_classes) and all(self.tables[k].by != PATTERN for k in inputs)
            by, line = CLASS if per_class else PATTERN, Line(op, per_class=per_class)
            if op in (Op.PRODUCT, Op.PRODUCT_T):
                if len(inputs) == 1:
                    inputs.append(self._table(node.width, NOTHING))  # add zeros
                inputs = [self._whole(inputs[0], by), self._whole(inputs[1], by, NOTHING)]
                key = matrix, flipped = self.given["weights", *node.label], op == Op.PRODUCT_T
                packed = self._packed.get(key, NONE)
                line = line._replace(op=Op.PRODUCT, weights=matrix, packed=packed, flipped=flipped)
                if not flipped:
                    self._compress(inputs[0], node.width)
            self._at[place] = self._table(node.width, by)
            scales: Any = dict(zip(("scale_a", "scale_b"), self._scalars(place)))
            self.lines.append(
                line._replace(out=self._at[place], **dict(zip("ab", inputs)), **scales)
            )

    def _update(self) -> None:
        """`a` is the sender and `b` the error. A matrix decays as it first learns."""
        nodes, decays, learning = self.trace.graph.nodes, {}, []
        factors = {nodes[place].inputs for place in self.trace.updates}
        changes: dict[tuple[int, ...], int] = {}
        for place in self.trace.updates:
            node, (scale,) = nodes[place], self._scalars(place)
            weights, inputs = self.given["weights", *node.label], [self._at[k] for k in node.inputs]
            if node.op == Op.DECAY:
                decays[weights] = scale
            elif node.op == Op.LEARN_BIAS:
                learning.append(Line(node.op, self.given[node.label], b=inputs[0], scale_a=scale))
            else:
                line = Line(node.op, weights=weights, scale_a=scale, decay=decays.pop(weights, 0.0))
                shape, mirrored = self.tables[weights], node.inputs[::-1]
                if mirrored not in factors or min(self.batch_size, shape.rows, shape.width) < PANEL:
                    learning.append(self._with_factors(line, *inputs))
                    continue
                # W and M learn the same, as under Kolen–Pollack: one product serves both.
                if flipped := mirrored in changes:
                    change = changes[mirrored]
                else:
                    rows = -(-shape.rows // NARROW) * NARROW
                    change = changes[node.inputs] = self._table(shape.width, PATTERN, rows)
                    learning.append(self._with_factors(Line(Op.OUTER, weights=change), *inputs))
                learning.append(line._replace(op=Op.ADD_CHANGE, a=change, flipped=flipped))
        for weights, decay in decays.items():  # these only decay, so they learn from zeros
            a, b = (
                self._table(n, PATTERN)
                for n in (self.tables[weights].rows, self.tables[weights].width)
            )
            learning.append(Line(Op.LEARN, a=a, b=b, weights=weights, decay=decay))
        self.lines += learning

    def _with_factors(self, line: Line, sender: int, error: int) -> Line:
        width = self.tables[line.weights].width
        if self.tables[sender].by == CLASS:  # then the errors of each class add up first
            sums = self._table(width, CLASS)
            self.lines.append(Line(Op.SUM_BY_CLASS, sums, b=error))
            return line._replace(a=sender, b=sums, per_class=True)
        sender, error = (self._whole(table, PATTERN) for table in (sender, error))
        listed = self._column_lists if self._compress(sender, width) else NONE
        return line._replace(out=listed, a=sender, b=error)

    def _scalars(self, place: int) -> list[float]:
        graph = self.trace.graph
        return [float(graph.constants[k]) for k in graph.nodes[place].scalars]

    def _table(self, width: int, by: int, rows: int | None = None) -> int:
        rows = rows or {PATTERN: self.batch_size, CLASS: self.n_classes, NOTHING: 1}[by]
        self.tables.append(Table(NONE, width, by, rows, _padded(width)))
        return len(self.tables) - 1

    def _copy(self, table: int, by: int) -> int:
        self.lines.append(
            Line(Op.COPY, self._table(self.tables[table].width, by), table, per_class=by == CLASS)
        )
        return self.lines[-1].out

    def _whole(self, table: int, by: int, or_by: int = NONE) -> int:
        """The table with all of its rows spelt out, as products need it."""
        if self.tables[table].by in (by, or_by):
            return table
        if (table, by) not in self._spread:
            self._spread[table, by] = self._copy(table, by)
        return self._spread[table, by]

    def _compress(self, table: int, receivers: int) -> bool:
        """List a sender's non-zeros, if they may be few."""
        relu, (_, width, by, *_) = self.trace.architecture.activation == "relu", self.tables[table]
        promising = self.sparse_input if table == self._at[X] else relu
        if not promising or by != PATTERN or min(width, receivers) < PANEL:
            return False
        if table not in self._compressed:
            self._compressed.add(table)
            self._make_room_for_non_zeros(table, self.batch_size)
            self.lines.append(Line(Op.COMPRESS, a=table))
        return True

    @cached_property
    def _column_lists(self) -> int:
        """The first of as many tables as there are parts, for a sender's non-zeros by column."""
        first, patterns = len(self.tables), min(self.batch_size, 4 * BLOCK)
        for _ in range(min(self.threads, MOST_PARTS)):
            table = self._table(patterns, NOTHING)
            self._make_room_for_non_zeros(table, max(self.trace.architecture.sizes))
        return first

    def _make_room_for_non_zeros(self, table: int, rows: int) -> None:
        old = self.tables[table]
        size, blocks = rows * old.width, -(-old.width // BLOCK)
        if not old.blocks:
            marks, columns = map(self._reserve_integers, (rows * (blocks + 1), size))
            values = self._reserve(size)
            self.tables[table] = old._replace(
                blocks=blocks, marks=marks, columns=columns, values=values
            )

    def _fuse(self) -> None:
        groups: list[list[Line]] = []
        for line in self.lines:
            first = groups[-1][0] if groups else Line(Op.GIVEN)
            if {first.op, line.op} <= ROW_BY_ROW and first.per_class == line.per_class:
                groups[-1].append(line)
            else:
                groups.append([line])
        users: dict[int, set[int]] = {table: {NONE} for table in self.given.values()}
        for k, group in enumerate(groups):
            for table in {table for line in group for table in (line.out, line.a, line.b)}:
                users.setdefault(table, set()).add(k)
        self.lines = []
        for first, *rest in groups:
            parts = self._parts([first, *rest])
            self.lines += [first._replace(fused=first.fused + len(rest), parts=parts), *rest]
            for line in (first, *rest):
                if (
                    line.op in ROW_BY_ROW - {Op.MOVE, Op.GATHER, Op.COMPRESS}
                    and len(users[line.out]) == 1
                ):
                    self.tables[line.out] = self.tables[line.out]._replace(
                        by=PART, rows=self.threads
                    )

    def _cut_loops(self) -> None:
        """All lines of a loop get the same parts, so that no thread waits for another inside it."""
        for k in [k for k, line in enumerate(self.lines) if line.op == Op.START_LOOP]:
            loop = slice(k, k + 1 + self.lines[k].fused)
            parts = min(max(line.parts for line in self.lines[loop]), self.batch_size)
            self.lines[loop] = [line._replace(parts=parts) for line in self.lines[loop]]

    def _parts(self, group: list[Line]) -> int:
        first = group[0]
        rows = self.n_classes if first.per_class else self.batch_size
        if first.weights != NONE:
            matrix = self.tables[first.weights]
            worth = rows * matrix.rows * matrix.width // LEAST_PRODUCT
        elif first.op not in (Op.START_LOOP, Op.END_LOOP):
            worth = (
                rows * sum(self.tables[max(line.a, line.b)].width for line in group) // LEAST_ROWS
            )
        else:
            worth = 1
        return max(1, min(worth, self.threads, MOST_PARTS))

    def _placed(self, table: Table) -> Table:
        return table._replace(start=self._reserve(table.rows * table.step))

    def _reserve(self, size: int) -> int:
        start, self.floats = self.floats, self.floats + -(-size // WIDTH) * WIDTH
        return start

    def _reserve_integers(self, size: int) -> int:
        start, self.integers = self.integers, self.integers + size
        return start
