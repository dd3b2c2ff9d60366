"""Run a program on a frame for each pattern of a batch.

A line that uses a matrix serves all frames at once, through BLAS, unless its senders are
sparse. The lines in between go to the interpreter, a frame at a time.
"""

from typing import Any, NamedTuple

import numpy as np

from ubal._support import Array
from ubal.engine import kernels, simd
from ubal.engine.caching import cached, kernel, routine
from ubal.engine.graph import Op
from ubal.engine.kernels import add_scaled, copy
from ubal.engine.program import GAIN, MOVING, WIDTH, Program
from ubal.engine.simd import Memory, load, pointer, record, shifted, splat, store

PANEL = 256  # columns of a matrix that stay in the cache from one frame to the next
MOST_NON_ZEROS = 0.25  # up to this share, visiting only those beats BLAS
# BLAS rearranges the weights for a larger product than this, which a few frames do not repay.
SMALL_PRODUCT, MOST_THIN_ROWS = 10**6, 64
FOR_ALL_FRAMES = (Op.PRODUCT, Op.PRODUCT_T, Op.LEARN, Op.BIAS, Op.SUM_FRAMES)


class Batches(NamedTuple):
    """The task, BLAS's address, and room for BLAS's arguments."""

    x: Array
    y: Array
    labels: Array
    n_classes: int  # 0 if nothing is to be computed per class
    gemm: int
    integers: Array
    floats: Array


@kernel
def _is_sparse(m: Memory, line: Any, frame: int, n: int) -> bool:
    """Judged by the senders of some frames."""
    count, some = splat(m, 0), min(n, 8)
    for at in range(line.a, line.a + some * frame, frame):
        for first in range(at, at + line.rows - WIDTH + 1, WIDTH):
            count = count + simd.greater(abs(load(m, first)), splat(m, 0))
    is_wide = line.rows >= WIDTH and line.columns >= 2 * WIDTH
    return is_wide and simd.total(count) < MOST_NON_ZEROS * some * (line.rows & -WIDTH)


@routine
def _by_blas(m: Memory, room: Batches, line: Any, frame: int, a: int, b: int, n: int) -> None:
    """For n frames: b += a @ weights (or weightsᵀ), or weights += aᵀ @ b.

    BLAS takes its arguments by address. It counts by columns, so it computes the transpose.
    """
    learns, transposed = line.op == Op.LEARN, line.op == Op.PRODUCT_T
    p, floats = pointer(room.integers), pointer(room.floats)
    p[0], p[1] = 78 + 6 * transposed, 78 + 6 * learns  # 78 is "N", and 84 is "T"
    p[5], p[6] = line.step, frame
    floats[0], floats[1] = m[line.scale_a] * m[GAIN] if learns else 1, 1
    thin = line.op == Op.PRODUCT and n <= MOST_THIN_ROWS
    block = max(16, SMALL_PRODUCT // (n * line.columns)) if thin else line.rows
    for top in range(0, line.rows, block):
        p[2], p[3], p[4] = line.columns, n, min(block, line.rows - top)
        right = shifted(m, line.weights + top * line.step), shifted(p, 5)
        out = shifted(m, b), shifted(p, 6)
        if learns:
            p[3], p[4], right, out = line.rows, n, out, right
        elif transposed:
            p[2], p[4] = line.rows, line.columns
        sizes = p, shifted(p, 1), shifted(p, 2), shifted(p, 3), shifted(p, 4), floats
        senders = shifted(m, a + top), shifted(p, 6)
        simd.call(room.gemm, sizes + right + senders + (shifted(floats, 1),) + out)


@kernel
def _by_non_zeros(m: Memory, line: Any, frame: int, n: int) -> None:
    for j in range(0, line.columns, PANEL):
        weights = shifted(m, line.weights + j)
        shape = line.rows, min(PANEL, line.columns - j), line.step
        for at in range(0, n * frame, frame):
            a, b = shifted(m, at + line.a), shifted(m, at + line.b + j)
            if line.op == Op.LEARN:
                kernels.learn_of_one(weights, a, b, splat(m, m[line.scale_a] * m[GAIN]), shape)
            else:
                kernels.product_of_one(shifted(m, at + line.out + j), a, weights, b, shape)


@kernel
def _by_class(m: Memory, program: Program, room: Batches, line: Any, rows: Array) -> None:
    """Patterns of one class share their senders, so the first frames stand for one class each."""
    a, b, frame, one = program.spare, program.spare + program.widest, program.frame, splat(m, 1)
    for at in range(0, room.n_classes * frame, frame):
        for j in range(0, 2 * program.widest, WIDTH):
            store(m, at + a + j, splat(m, 0))
    for k in range(len(rows)):
        own = room.labels[rows[k]] * frame
        copy(m, own + a, k * frame + line.a, line.rows)
        add_scaled(m, own + b, k * frame + line.b, one, line.columns * (line.op == Op.LEARN))
    _by_blas(m, room, line, frame, a, b, room.n_classes)
    for k in range(len(rows) if line.op == Op.PRODUCT else 0):
        at, own = k * frame, room.labels[rows[k]] * frame
        kernels.combine(m, at + line.out, own + b, at + line.b, one, one, line.columns)


@kernel
def _for_all_frames(m: Memory, program: Program, room: Batches, line: Any, rows: Array) -> None:
    op, frame, n = line.op, program.frame, len(rows)
    width = line.rows if op == Op.PRODUCT_T else line.columns
    if op == Op.SUM_FRAMES:
        copy(m, line.out, line.a, width)
        for at in range(frame, n * frame, frame):
            add_scaled(m, line.out, at + line.a, splat(m, 1), width)
    elif op in (Op.PRODUCT, Op.LEARN) and line.by_label and room.n_classes:
        _by_class(m, program, room, line, rows)
    elif op in (Op.PRODUCT, Op.LEARN) and _is_sparse(m, line, frame, n):
        _by_non_zeros(m, line, frame, n)
    else:
        for at in range(0, 0 if op == Op.LEARN else n * frame, frame):
            copy(m, at + line.out, line.a if op == Op.BIAS else at + line.b, width)
        if op != Op.BIAS:
            _by_blas(m, room, line, frame, line.a, line.b if op == Op.LEARN else line.out, n)


@kernel
def _gather(m: Memory, at: int, frame: int, patterns: Array, rows: Array) -> None:
    width = patterns.shape[1]
    for row in range(len(rows)):
        pattern = shifted(pointer(patterns), np.int64(rows[row]) * width)
        for j in range(width):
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
