"""Run a program on a frame for each pattern of a batch.

A line that uses a matrix serves all frames at once, through BLAS or our sparse product. The lines
in between go to the interpreter, a frame at a time. A matrix is a start and a step between rows.
"""

from typing import Any, NamedTuple

import numpy as np

from ubal._support.arguments import Array
from ubal.engine import kernels, simd
from ubal.engine.caching import cached, kernel, routine
from ubal.engine.graph import Op
from ubal.engine.kernels import add_scaled, non_zeros
from ubal.engine.program import GAIN, MOVING, WIDTH, Program
from ubal.engine.simd import Memory, keep_rolled, load, pointer, record, shifted, splat, store

PANEL = 2 * WIDTH  # columns whose sums stay in registers
CACHED_VALUES = 8000  # so many stay in the nearest cache
MOST_NON_ZEROS = 0.35  # up to this share, visiting only those beats BLAS
FOR_ALL_FRAMES = (Op.PRODUCT, Op.PRODUCT_T, Op.LEARN, Op.BIAS, Op.SUM_FRAMES)
Matrix = tuple[int, int]


class Batches(NamedTuple):
    """The task, and room for one part of a batch to work in."""

    x: Array
    y: Array
    labels: Array
    n_classes: int  # 0 if nothing is to be computed per class
    gemm: int  # BLAS's address
    marks: Array  # where each row starts in the two lists of non-zeros below
    columns: Array
    values: Array


@routine
def _list_non_zeros(m: Memory, room: Batches, a: Matrix, n: int, width: int, flip: bool) -> None:
    """List the non-zeros of n rows, by row or, with `flip`, by column. It is a counting sort."""
    marks, columns, values = pointer(room.marks), pointer(room.columns), pointer(room.values)
    groups = width if flip else n
    for k in range(groups + 2):
        marks[k] = 0
    for writing in range(2):
        for row in range(n):
            source = a[0] + row * a[1]
            for first in range(0, width, WIDTH):
                bits = non_zeros(m, source + first, width - first)
                if not (writing or flip):
                    marks[row + 2] += simd.count_bits(bits)
                    continue
                while bits:
                    j, bits = first + simd.lowest_bit(bits), bits & bits - 1
                    end = shifted(marks, (j if flip else row) + 2 - writing)
                    if writing:
                        columns[end[0]], values[end[0]] = row if flip else j, m[source + j]
                    end[0] += 1
        for k in range(0 if writing else groups):
            keep_rolled()
            marks[k + 2] += marks[k + 1]


@routine
def _add_sparse(m: Memory, room: Batches, out: Matrix, b: Matrix, shape: Any, scale: float) -> None:
    """out += scale · listed @ b, for as many of b's columns at a time as stay in the cache."""
    marks, columns, values = pointer(room.marks), pointer(room.columns), pointer(room.values)
    (rows, inner, width), factor = shape, splat(m, scale)
    block = max(PANEL, CACHED_VALUES // inner & -PANEL)
    for first in range(0, width, block):
        for row in range(rows):
            last = min(first + block, width) * (marks[row] < marks[row + 1])
            for j in range(first, last, PANEL):
                at, panel = out[0] + row * out[1] + j, shifted(m, b[0] + j)
                left, right = splat(m, 0), splat(m, 0)
                for entry in range(marks[row], marks[row + 1]):
                    keep_rolled()
                    value, k = splat(m, values[entry]), columns[entry] * b[1]
                    left = simd.multiply_add(value, load(panel, k), left)
                    right = simd.multiply_add(value, load(panel, k + WIDTH), right)
                store(m, at, simd.multiply_add(factor, left, load(m, at)))
                if j + WIDTH < width:
                    store(m, at + WIDTH, simd.multiply_add(factor, right, load(m, at + WIDTH)))


@kernel
def _is_sparse(m: Memory, a: Matrix, n: int, width: int) -> bool:
    """Judged by some of the rows."""
    count, some = 0, min(n, 8)
    for row in range(some):
        for first in range(0, width, WIDTH):
            keep_rolled()
            count += simd.count_bits(non_zeros(m, a[0] + row * a[1] + first, width - first))
    return count < MOST_NON_ZEROS * some * width


@routine
def _add_product(
    m: Memory, room: Batches, line: Any, frame: int, a: int, other: int, n: int
) -> None:
    """For n frames: other += a @ weights (or weightsᵀ), or weights += aᵀ @ other."""
    learns, transposed = line.op == Op.LEARN, line.op == Op.PRODUCT_T
    senders, weights, rows, columns = (
        (a, frame),
        (line.weights, line.step),
        line.rows,
        line.columns,
    )
    out, b, shape = (other, frame), weights, (n, rows, columns)
    if learns:
        out, b, shape = weights, (other, frame), (rows, n, columns)
    elif transposed:
        shape = n, columns, rows
    scale = 1.0 * m[line.scale_a] * m[GAIN] if learns else 1.0
    if columns >= PANEL and not transposed and _is_sparse(m, senders, n, rows):
        _list_non_zeros(m, room, senders, n, rows, learns)
        _add_sparse(m, room, out, b, shape, scale)
        return
    # BLAS takes its arguments by address. It counts by columns, so it computes the transpose, with
    # b first. 78 is "N", and 84 is "T".
    p, floats = pointer(room.marks), pointer(room.values)
    p[0], p[1] = 78 + 6 * transposed, 78 + 6 * learns
    p[2], p[3], p[4] = shape[2], shape[0], shape[1]
    p[5], p[6], p[7], floats[0], floats[1] = b[1], frame, out[1], scale, 1
    sizes = p, shifted(p, 1), shifted(p, 2), shifted(p, 3), shifted(p, 4), floats
    factors = shifted(m, b[0]), shifted(p, 5), shifted(m, a), shifted(p, 6)
    simd.call(room.gemm, sizes + factors + (shifted(floats, 1), shifted(m, out[0]), shifted(p, 7)))


@routine
def _for_all_frames(m: Memory, program: Program, room: Batches, line: Any, rows: Array) -> None:
    op, frame, n, one = line.op, program.frame, len(rows), splat(m, 1)
    senders, receivers = line.rows, line.columns
    if op == Op.PRODUCT_T:
        senders, receivers = receivers, senders
    if op == Op.SUM_FRAMES:
        kernels.copy(m, line.out, line.a, receivers)
        for row in range(1, n):
            add_scaled(m, line.out, line.a + row * frame, one, receivers)
        return
    for at in range(0, n * frame * (op != Op.LEARN), frame):
        kernels.copy(m, at + line.out, line.a if op == Op.BIAS else at + line.b, receivers)
    if op == Op.BIAS:
        return
    if not (line.by_label and room.n_classes):
        _add_product(m, room, line, frame, line.a, line.b if op == Op.LEARN else line.out, n)
        return
    # Patterns of one class share their senders, so the first frames stand for one class each.
    a, other = program.spare, program.spare + program.widest
    for at in range(0, room.n_classes * frame, frame):
        for j in range(0, 2 * program.widest, WIDTH):
            store(m, at + a + j, splat(m, 0))
    for row in range(n):
        at, own = row * frame, room.labels[rows[row]] * frame
        kernels.copy(m, own + a, at + line.a, senders)
        add_scaled(m, own + other, at + line.b, one, receivers * (op == Op.LEARN))
    _add_product(m, room, line, frame, a, other, room.n_classes)
    for row in range(n * (op != Op.LEARN)):
        own = room.labels[rows[row]] * frame
        add_scaled(m, row * frame + line.out, own + other, one, receivers)


@kernel
def _gather(m: Memory, at: int, frame: int, patterns: Array, rows: Array) -> None:
    width = patterns.shape[1]
    for row in range(len(rows)):
        pattern = shifted(pointer(patterns), np.int64(rows[row]) * width)
        for j in range(0, width & -WIDTH, WIDTH):
            store(m, at + row * frame + j, load(pattern, j))
        for j in range(width & -WIDTH, width):
            keep_rolled()
            m[at + row * frame + j] = pattern[j]


@cached
def run_lines(memory: Any, program: Program, room: Batches, rows: Array, clamp: bool) -> None:
    """Run `program.learn` for these rows of the task. If halted, give up before any update."""
    m, halt, interpreter = kernels.machine_of(memory)
    lines, last, frame = pointer(program.learn), len(program.learn), program.frame
    if clamp:
        _gather(m, program.x, frame, room.x, rows)
        _gather(m, program.y, frame, room.y, rows)
    k, steps = 0, 0
    while k < last and len(rows) and not halt[0]:
        line, first, k = record(lines, k), k, k + 1
        if line.op in FOR_ALL_FRAMES:
            _for_all_frames(m, program, room, line, rows)
            continue
        once, moving = line.op in (Op.DECAY, Op.LEARN_BIAS), False
        while k < last and line.op != Op.END_LOOP and record(lines, k).op not in FOR_ALL_FRAMES:
            line, k = record(lines, k), k + 1
        for at in range(0, frame if once else len(rows) * frame, frame):
            simd.call(interpreter, (shifted(m, at), halt, lines, first, k))
            moving |= m[at + MOVING] != 0
        if line.op == Op.END_LOOP and line.loop_start < first:  # else the interpreter has looped
            steps += 1
            k, steps = (line.loop_start, steps) if moving and steps < line.max_steps else (k, 0)
