"""A batch's products with a sparse factor, and the call to BLAS for large dense ones."""

from typing import Any

import numpy as np

from ubal.engine.batch_program import PANEL
from ubal.engine.program import WIDTH
from ubal.engine.simd import (
    Memory,
    call,
    keep_rolled,
    kernel,
    load,
    multiply_add,
    prefetch,
    routine,
    shifted,
    splat,
    store,
)
from ubal.engine.tiles import Matrix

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
