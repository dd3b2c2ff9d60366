"""The products of a batch that BLAS has no fast form for, and the call to BLAS for the others.

A matrix is a start and a step between rows. Rows are padded, so whole vectors may be written.
"""

from typing import Any

import numpy as np

from ubal.engine.batch_program import PANEL, TILE_ROWS
from ubal.engine.program import WIDTH
from ubal.engine.simd import (
    Memory,
    call,
    keep_rolled,
    kernel,
    length,
    load,
    load_line,
    multiply_add,
    prefetch,
    routine,
    shifted,
    splat,
    store,
)

Matrix = tuple[int, int]
WORTH_A_COPY = 100  # rows that read the same weights
AHEAD = 6  # rows: far enough for memory to answer in time


@kernel
def list_non_zeros(
    m: Memory, integers: Any, table: Any, row: int, top: int, source: int, stride: int, n: int
) -> None:
    """Note the non-zeros among n values, `stride` apart, as a row of `table`.

    A part's rows, from `top` on, leave no gaps, so that they reach another core as one stream.
    """
    counts, starts = shifted(integers, table.counts), shifted(integers, table.starts)
    first, count = row * (table.width + 1) if row == top else starts[row - 1] + counts[row - 1], 0
    columns, values = shifted(integers, table.columns + first), shifted(m, table.values + first)
    for j in range(n):
        value = m[source + j * stride]
        columns[count], values[count] = j, value
        count += value != 0
    starts[row], counts[row] = first, count


@routine
def sparse_product(
    m: Memory, integers: Any, out: Any, sparse: Any, dense: Any, shape: Any, scales: Any, panel: int
) -> None:
    """out = keep · out + scale · sparse @ dense, in the columns from `first` to `last`."""
    (rows, inner, first, last), scale, keep = shape, splat(m, scales[0]), splat(m, scales[1])
    counts, step = shifted(integers, sparse.counts), dense.step
    copied = rows >= WORTH_A_COPY
    for start in range(first, last, PANEL):
        # A copy in one piece stays in the cache, where rows far apart would evict each other.
        source = dense.start + start
        copy, stride = (
            (shifted(m, panel), np.int64(PANEL)) if copied else (shifted(m, source), step)
        )
        for k in range(inner if copied else 0):
            prefetch(m, source + (k + AHEAD) * step, PANEL)
            for j in range(0, PANEL, WIDTH):
                store(copy, k * PANEL + j, load(m, source + k * step + j))
        for row in range(rows):
            if counts[row] == 0 and scales[1] == 1:
                continue
            at, entries = out.start + row * out.step + start, integers[sparse.starts + row]
            columns = shifted(integers, sparse.columns + entries)
            values = shifted(m, sparse.values + entries)
            prefetch(m, at + 2 * out.step, PANEL)
            left, right = splat(m, 0), splat(m, 0)
            for entry in range(counts[row]):
                keep_rolled()
                value, k = splat(m, values[entry]), columns[entry] * stride
                left = multiply_add(value, load(copy, k), left)
                right = multiply_add(value, load(copy, k + WIDTH), right)
            store(m, at, multiply_add(keep, load(m, at), scale * left))
            store(m, at + WIDTH, multiply_add(keep, load(m, at + WIDTH), scale * right))


@kernel
def pack(m: Memory, out: int, source: int, strides: Matrix, shape: Any) -> None:
    """Copy a matrix's columns from `first` to `last` into strips, each a cache line wide."""
    (inner, first, last), strip = shape, length(load_line(m, out))
    for start in range(first, last, strip):
        for k in range(inner):
            at, corner = out + start * inner + k * strip, source + k * strides[0]
            for j in range(min(strip, last - start)):
                m[at + j] = m[corner + (start + j) * strides[1]]


@kernel
def _six_rows(m: Memory, matrix: Matrix, top: int, rows: int) -> Any:
    """Past the last row, that row stands in."""
    first, step, most = shifted(m, matrix[0] + top * matrix[1]), matrix[1], rows - 1 - top
    return (
        first,
        shifted(first, min(1, most) * step),
        shifted(first, min(2, most) * step),
        shifted(first, min(3, most) * step),
        shifted(first, min(4, most) * step),
        shifted(first, min(5, most) * step),
    )


@routine
def tiled_product(
    m: Memory, out: Matrix, added: Matrix, a: Matrix, b: tuple[int, int, int], shape: Any
) -> None:
    """out = added + a @ b, without the copy of b that BLAS makes in every call.

    Column j of a strip starts at b[0] + j · b[2], and its rows are b[1] apart.
    """
    rows, inner, columns = shape
    for j in range(0, columns, length(load_line(m, 0))):
        strip = shifted(m, b[0] + j * b[2])
        for top in range(0, rows, TILE_ROWS):
            c, pre = _six_rows(m, added, top, rows), _six_rows(m, a, top, rows)
            s0, s1, s2 = load_line(c[0], j), load_line(c[1], j), load_line(c[2], j)
            s3, s4, s5 = load_line(c[3], j), load_line(c[4], j), load_line(c[5], j)
            for k in range(inner):
                w = load_line(strip, k * b[1])
                s0 = multiply_add(splat(w, pre[0][k]), w, s0)
                s1 = multiply_add(splat(w, pre[1][k]), w, s1)
                s2 = multiply_add(splat(w, pre[2][k]), w, s2)
                s3 = multiply_add(splat(w, pre[3][k]), w, s3)
                s4 = multiply_add(splat(w, pre[4][k]), w, s4)
                s5 = multiply_add(splat(w, pre[5][k]), w, s5)
            c = _six_rows(m, out, top, rows)
            store(c[0], j, s0), store(c[1], j, s1), store(c[2], j, s2)
            store(c[3], j, s3), store(c[4], j, s4), store(c[5], j, s5)


@routine
def blas_product(
    gemm: int, m: Memory, room: Any, out: Matrix, a: Any, b: Any, shape: Any, scales: Any
) -> None:
    """out = keep · out + scale · a @ b. Here a factor's third entry says if it is transposed.

    BLAS takes its arguments by address, so `room` points to some integers and some floats.
    """
    (rows, inner, columns), (p, floats) = shape, room
    # BLAS counts by columns, so it computes the transpose: b first. 78 is "N", and 84 is "T".
    p[0], p[1], p[2], p[3], p[4] = 78 + 6 * b[2], 78 + 6 * a[2], columns, rows, inner
    p[5], p[6], p[7], floats[0], floats[1] = b[1], a[1], out[1], scales[0], scales[1]
    sizes = p, shifted(p, 1), shifted(p, 2), shifted(p, 3), shifted(p, 4), floats
    factors = shifted(m, b[0]), shifted(p, 5), shifted(m, a[0]), shifted(p, 6)
    if rows > 0 and columns > 0:
        call(gemm, sizes + factors + (shifted(floats, 1), shifted(m, out[0]), shifted(p, 7)))
