"""The compiled form of a batch's lines. Each is cut into parts, which any thread may take.

`machine` holds pointers to the floats, the integers, the mailbox, the tables, the lines, the
task's inputs and the halt flag.
"""

from typing import Any

import numpy as np

from ubal._support.arguments import Array
from ubal.engine import batch_products as products
from ubal.engine import kernels, tiles
from ubal.engine.batch_program import (
    CLASS,
    MOST_PARTS,
    NONE,
    NOTHING,
    PANEL,
    PART,
    PATTERN,
    BatchProgram,
)
from ubal.engine.caching import cached
from ubal.engine.graph import Op
from ubal.engine.program import DISMISSED, GAIN, NARROW, WIDTH
from ubal.engine.simd import (
    Memory,
    add_scaled,
    compare_and_swap,
    first_lane,
    kernel,
    largest_lane,
    load,
    maximum,
    pasted,
    peek,
    pointer,
    prefetch,
    record,
    routine,
    shifted,
    splat,
    store,
    transpose,
)

# The mailbox: the line with a bit for each part that is taken, parts done,
# patterns in this batch, BLAS's address.
TICKET, DONE, PATTERNS, GEMM = range(4)
PER_LINE = 2**MOST_PARTS  # tickets
CACHED_WEIGHTS = 300_000  # so few that each thread may as well read them all
MOST_NON_ZEROS = 0.35  # up to this share, visiting only those beats BLAS


@kernel
def _row(table: Any, row: int, label: int, part: int) -> int:
    by = table.by
    k = row if by == PATTERN else label if by == CLASS else part if by == PART else 0
    return table.start + k * table.step


@kernel
def _share(n: int, unit: int, part: int, parts: int) -> tuple[int, int]:
    """A part's range among n things, in whole units."""
    units = (n + unit - 1) // unit
    return min(n, units * part // parts * unit), min(n, units * (part + 1) // parts * unit)


@kernel
def _clear(m: Memory, start: int, n: int) -> None:
    for j in range(0, n, WIDTH):
        store(m, start + j, splat(m, 0))


@kernel
def _move(m: Memory, state: int, new: int, width: int) -> float:
    """Copy `new` to `state`, and return the largest change. The padding does not count."""
    changes, largest = splat(m, 0), 0.0
    for j in range(0, width & -WIDTH, WIDTH):
        changes = maximum(abs(load(m, new + j) - load(m, state + j)), changes)
        store(m, state + j, load(m, new + j))
    for j in range(width & -WIDTH, width):
        largest, m[state + j] = max(largest, abs(m[new + j] - m[state + j])), m[new + j]
    return max(largest, largest_lane(changes))


@kernel
def _compute(m: Memory, line: Any, out: int, a: int, b: int, width: int) -> None:
    op = line.op
    if op == Op.COMBINE:
        kernels.combine(m, out, a, b, splat(m, line.scale_a), splat(m, line.scale_b), width)
    elif op == Op.SIGMOID:
        kernels.squash(m, out, a, width)
    elif op == Op.SOFTMAX:
        kernels.softmax(m, out, a, width)
    elif op == Op.COPY:
        kernels.copy(m, out, a, width)
    else:
        kernels.elementwise(m, op, out, a, b, width)


@routine
def _row_by_row(machine: Any, program: BatchProgram, k: int, part: int, n: int) -> None:
    m, integers, _, tables, lines, inputs = machine[:6]
    head = record(lines, k)
    first, last = _share(n, 1, part, head.parts)
    for row in range(first, last):
        label = row if head.per_class else integers[program.labels + row]
        for each in range(k, k + head.fused + 1):
            line = record(lines, each)
            op, source = line.op, record(tables, line.a)
            width, a = source.width, _row(source, row, label, part)
            if op == Op.GATHER:
                pattern = shifted(inputs, integers[program.rows + row] * width)
                following = integers[program.rows + min(row + 1, last - 1)] * width
                for j in range(0, width & -WIDTH, WIDTH):
                    prefetch(inputs, following + j, WIDTH)
                    store(m, a + j, load(pattern, j))
                for j in range(width & -WIDTH, width):
                    m[a + j] = pattern[j]
            elif op == Op.COMPRESS:
                products.list_non_zeros(m, integers, source, row, first, a)
            elif op == Op.MOVE:
                state = _row(record(tables, line.out), row, label, part)
                change = program.moving + program.batch_size + row
                if m[program.moving + row]:
                    m[change] = max(m[change], _move(m, state, a, width))
            else:
                b = a if line.b == NONE else _row(record(tables, line.b), row, label, part)
                _compute(m, line, _row(record(tables, line.out), row, label, part), a, b, width)


@kernel
def _is_sparse(integers: Any, table: Any, top: int, bottom: int) -> bool:
    limit = MOST_NON_ZEROS * (bottom - top) * table.width
    return table.blocks > 0 and products.count_non_zeros(integers, table, top, bottom) < limit


@routine
def _pack(machine: Any, line: Any, part: int) -> None:
    m, _, _, tables = machine[:4]
    out, source, one = record(tables, line.out), record(tables, line.a), np.int64(1)
    matrix = (source.start, one, source.step) if line.flipped else (source.start, source.step, one)
    first, last = _share(out.width, WIDTH, part, line.parts)
    tiles.pack(m, out.start, matrix, out.rows, first, last)


@kernel
def _block(rows: int, columns: int, part: int, parts: int) -> tuple[int, int, int, int]:
    """A part's rows and columns of a product: it is cut between columns if there are enough."""
    if columns >= PANEL:
        return (0, rows) + _share(columns, PANEL, part, parts)
    return _share(rows, 8, part, parts) + (0, columns)


@kernel
def _corner(table: Any, row: int, column: int) -> tuple[int, int]:
    """The matrix that starts at this entry."""
    step = table.step * (table.by != NOTHING)
    return table.start + row * step + column, step


@kernel
def _blas(machine: Any, scratch: int, part: int, out: Any, a: Any, b: Any, *sizes: Any) -> None:
    m, integers, mailbox = machine[:3]
    room = shifted(integers, part * WIDTH), shifted(m, scratch)
    products.blas_product(mailbox[GEMM], m, room, out, a, b, sizes[0], sizes[1])


@kernel
def _rows_are_equal(m: Memory, table: Any, top: int, bottom: int) -> bool:
    for row in range(top + 1, bottom):
        this = table.start + row * table.step
        for j in range(table.width):
            if m[this + j] != m[this - table.step + j]:
                return False
    return True


@routine
def _product(machine: Any, program: BatchProgram, line: Any, part: int, n: int) -> None:
    m, integers, _, tables = machine[:4]
    out, a, weights = record(tables, line.out), record(tables, line.a), record(tables, line.weights)
    scratch, flip = program.scratch + part * program.scratch_size, line.flipped
    top, bottom, first, last = _block(n, out.width, part, line.parts)
    own_rows = _share(n, 1, part, line.parts) + (0, out.width)  # it has just worked on these
    if line.packed != NONE:  # as in a loop, where the other rows may be at another step
        top, bottom, first, last = own_rows
    sparse = not flip and out.width >= PANEL and _is_sparse(integers, a, top, bottom)
    if not sparse and n >= PANEL * line.parts and a.width * out.width <= CACHED_WEIGHTS:
        top, bottom, first, last = own_rows
    target, added = _corner(out, top, first), _corner(record(tables, line.b), top, first)
    rows, columns, one, ones = bottom - top, last - first, np.int64(1), (1.0, 1.0)
    size, senders = (rows, a.width, columns), _corner(a, top, 0)
    if not sparse and line.packed != NONE:
        matrix = tiles.packed(m, record(tables, line.packed).start, a.width)
        if rows > tiles.TILE_ROWS and _rows_are_equal(m, a, top, bottom):  # as when settling starts
            shared, size = (scratch, 0 * one), (one, a.width, columns)
            _clear(m, scratch, columns)
            tiles.fused_product(m, shared, shared, senders + (one,), matrix, size, ones)
            for row in range(rows):
                to, b = target[0] + row * target[1], added[0] + row * added[1]
                kernels.combine(m, to, scratch, b, splat(m, 1), splat(m, 1), columns)
        else:
            tiles.fused_product(m, target, added, senders + (one,), matrix, size, ones)
    elif not sparse and not flip and min(n, a.width, out.width) <= products.THIN:
        matrix = _corner(weights, 0, first) + (one,)
        products.thin_product(m, target, added, senders + (one,), matrix, size, ones)
    else:
        for row in range(rows):
            kernels.copy(m, target[0] + row * target[1], added[0] + row * added[1], columns)
        if sparse:
            shape = top, bottom, first, last, a.width
            products.sparse_product(
                m, integers, out, a, _corner(weights, 0, 0), shape, ones, scratch
            )
        else:
            matrix = _corner(weights, first * flip, first * (1 - flip)) + (flip,)
            _blas(machine, scratch, part, target, senders + (0 * one,), matrix, size, ones)


@kernel
def _rate_and_keep(m: Memory, mailbox: Any, line: Any) -> tuple[float, float]:
    """What scales an update, and the share of the weights that its decay leaves."""
    decay = kernels.visible_decay(m, splat(m, mailbox[PATTERNS] * line.decay) * load(m, GAIN))
    return 1.0 * line.scale_a * m[GAIN], 1.0 - first_lane(decay)


@routine
def _add_change(machine: Any, program: BatchProgram, line: Any, part: int) -> None:
    m, _, mailbox, tables = machine[:4]
    change, weights = record(tables, line.a), record(tables, line.weights)
    rate, keep = _rate_and_keep(m, mailbox, line)
    top, bottom = _share(weights.rows, NARROW, part, line.parts)
    scratch = program.scratch + part * program.scratch_size
    for first in range(top, bottom, NARROW):
        source = change.start + first * change.step
        if line.flipped:
            source = scratch
            for j in range(0, weights.width, NARROW):
                square = shifted(m, change.start + j * change.step + first)
                transpose(shifted(m, scratch + j), weights.step, square, change.step, None)
        for row in range(min(NARROW, bottom - first)):
            at, a = weights.start + (first + row) * weights.step, source + row * weights.step
            kernels.combine(m, at, at, a, splat(m, keep), splat(m, rate), weights.width)


@routine
def _learn(machine: Any, program: BatchProgram, line: Any, part: int, n: int) -> None:
    m, integers, mailbox, tables = machine[:4]
    a, error, weights = record(tables, line.a), record(tables, line.b), record(tables, line.weights)
    scales = (1.0, 0.0) if line.op == Op.OUTER else _rate_and_keep(m, mailbox, line)
    top, bottom, first, last = _block(a.width, weights.width, part, line.parts)
    scratch = program.scratch + part * program.scratch_size
    if line.out != NONE and _is_sparse(integers, a, 0, n):
        # Each part lists the columns for itself, which costs less than passing lists between cores.
        lists = record(tables, line.out + part)
        for row in range(0, n, lists.width):
            end = min(row + lists.width, n)
            products.list_by_column(m, integers, lists, a, row, end)
            shape, some = (top, bottom, first, last, end - row), _corner(error, row, 0)
            products.sparse_product(m, integers, weights, lists, some, shape, scales, scratch)
            scales = scales[0], 1.0
        return
    senders, errors, one = _corner(a, 0, top), _corner(error, 0, first), np.int64(1)
    target, size = _corner(weights, top, first), (bottom - top, n, last - first)
    if min(n, a.width, weights.width) <= products.THIN:
        transposed = senders[0], one, senders[1]
        products.thin_product(m, target, target, transposed, errors + (one,), size, scales)
    else:
        _blas(machine, scratch, part, target, senders + (one,), errors + (0 * one,), size, scales)


@routine
def _sum_rows(machine: Any, program: BatchProgram, line: Any, part: int, n: int) -> None:
    """Add the errors up, by class or into a bias."""
    m, integers, _, tables = machine[:4]
    out, error = record(tables, line.out), record(tables, line.b)
    first, last = _share(out.width, WIDTH, part, line.parts)
    by_class, one = line.op == Op.SUM_BY_CLASS, splat(m, 1)
    sums = out.start + first if by_class else program.scratch + part * program.scratch_size
    for group in range(program.n_classes if by_class else 1):
        _clear(m, sums + group * out.step, last - first)
    for row in range(n):
        label = integers[program.labels + row]
        source = _row(error, row, label, part) + first
        add_scaled(m, sums + label * by_class * out.step, source, one, last - first)
    if not by_class:
        add_scaled(m, out.start + first, sums, line.scale_a * load(m, GAIN), last - first)


@kernel
def _still_moving(m: Memory, program: BatchProgram, line: Any, part: int, n: int) -> bool:
    """At either end of a loop's body: note which of this part's patterns go on."""
    moving, change = shifted(m, program.moving), shifted(m, program.moving + program.batch_size)
    (top, bottom), any_moves = _share(n, 1, part, line.parts), False
    for row in range(top, bottom):
        moves = line.op == Op.START_LOOP or moving[row] != 0 and change[row] >= line.scale_a
        moving[row], change[row], any_moves = moves, 0, any_moves or moves
    return any_moves


@pasted
def _do_part(machine: Any, program: BatchProgram, k: int, part: int) -> None:
    """A whole loop counts as one line, since each part's patterns settle by themselves."""
    m, _, mailbox, _, lines, _, halt = machine
    end, steps = k + 1 + record(lines, k).fused, 0
    while k < end:
        line = record(lines, k)
        op, n = line.op, program.n_classes if line.per_class else mailbox[PATTERNS]
        following = k + 1 + line.fused
        if op == Op.START_LOOP or op == Op.END_LOOP:
            steps += op == Op.END_LOOP
            again = _still_moving(m, program, line, part, n) and not peek(halt, 0)
            following = line.loop_start if again and steps < line.max_steps else end
        elif op == Op.PRODUCT:
            _product(machine, program, line, part, n)
        elif op == Op.ADD_CHANGE:
            _add_change(machine, program, line, part)
        elif op == Op.LEARN or op == Op.OUTER:
            _learn(machine, program, line, part, n)
        elif op == Op.LEARN_BIAS or op == Op.SUM_BY_CLASS:
            _sum_rows(machine, program, line, part, n)
        elif op == Op.PACK:
            _pack(machine, line, part)
        else:
            _row_by_row(machine, program, k, part, n)
        k = following


@pasted
def _take_parts(machine: Any, program: BatchProgram, thread: int) -> None:
    """Do the posted line's parts until none is free: first the one whose data this thread has."""
    mailbox, lines = machine[2], machine[4]
    while True:
        ticket = peek(mailbox, TICKET)
        k = ticket // PER_LINE
        parts = record(lines, k).parts
        if thread >= parts or ~ticket & (1 << parts) - 1 == 0:
            return
        part = thread
        while ticket >> part & 1:
            part = (part + 1) % parts
        if compare_and_swap(mailbox, ticket, ticket | 1 << part):
            _do_part(machine, program, k, part)
            done = peek(mailbox, DONE)
            while not compare_and_swap(shifted(mailbox, DONE), done, done + 1):
                done = peek(mailbox, DONE)


@cached
def run(arrays: tuple[Array, ...], program: BatchProgram, thread: int) -> None:
    """Thread 0 leads the way through one batch's lines. The others help until dismissed."""
    m, integers, mailbox = pointer(arrays[0]), pointer(arrays[1]), pointer(arrays[2])
    tables, lines, halt = pointer(program.tables), pointer(program.lines), pointer(arrays[3])
    machine = m, integers, mailbox, tables, lines, pointer(arrays[4]), halt
    leads, k = thread == 0, 0
    while k < len(program.lines) if leads else not peek(mailbox, DISMISSED):
        line = record(lines, k)
        if leads:
            mailbox[DONE] = 0
            compare_and_swap(mailbox, peek(mailbox, TICKET), k * PER_LINE)
        _take_parts(machine, program, thread)
        while leads and peek(mailbox, DONE) < line.parts:
            pass
        if leads and line.op == Op.START_LOOP and peek(halt, 0):  # before any update
            return
        k += (1 + line.fused) * leads
