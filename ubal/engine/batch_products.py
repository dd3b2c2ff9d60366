"""A batch's sparse and thin products, which BLAS has no fast form for, and the call to BLAS."""

from typing import Any

from ubal.engine.batch_program import BLOCK, PANEL
from ubal.engine.program import WIDTH
from ubal.engine.simd import (
    Memory,
    call,
    keep_rolled,
    kernel,
    load,
    lowest_bit,
    multiply_add,
    non_zero_lanes,
    prefetch,
    routine,
    shifted,
    splat,
    store,
)
from ubal.engine.tiles import Factor, Matrix, fused_product

THIN = 16  # a product with a side this short does not repay the copies that BLAS makes
WORTH_BLOCKS, WORTH_A_COPY = 3, 15  # times that a weight is read
AHEAD = 6  # rows: far enough for memory to answer in time


@kernel
def marks_of(integers: Any, table: Any, row: int) -> Any:
    """Where each of a row's blocks starts in the list of non-zeros, and where the last one ends."""
    return shifted(integers, table.marks + row * (table.blocks + 1))


@kernel
def count_non_zeros(integers: Any, table: Any, top: int, bottom: int) -> int:
    count = 0
    for row in range(top, bottom):
        marks = marks_of(integers, table, row)
        count += marks[table.blocks] - marks[0]
    return count


@kernel
def list_non_zeros(m: Memory, integers: Any, table: Any, row: int, top: int, source: int) -> None:
    """Note the non-zeros at `source` as a row of `table`.

    A part's rows, from `top` on, leave no gaps, so that they reach another core as one stream.
    """
    marks = marks_of(integers, table, row)
    marks[0] = entry = row * table.width if row == top else marks[-1]
    columns, values = shifted(integers, table.columns), shifted(m, table.values)
    for first in range(0, table.width, WIDTH):
        bits = non_zero_lanes(load(m, source + first)) & (1 << min(table.width - first, WIDTH)) - 1
        while bits:
            j, bits = first + lowest_bit(bits), bits & bits - 1
            columns[entry], values[entry], entry = j, m[source + j], entry + 1
        marks[first // BLOCK + 1] = entry


@routine
def list_by_column(m: Memory, integers: Any, out: Any, table: Any, top: int, bottom: int) -> None:
    """Transpose these rows' lists of non-zeros, by a counting sort."""
    marks, step = shifted(integers, out.marks), out.blocks + 1
    columns, values = shifted(integers, table.columns), shifted(m, table.values)
    new_columns, new_values = shifted(integers, out.columns), shifted(m, out.values)
    for k in range(table.width * step):
        marks[k] = 0
    for row in range(bottom - top):
        own, counts = marks_of(integers, table, top + row), shifted(marks, row // BLOCK + 1)
        for entry in range(own[0], own[table.blocks]):
            keep_rolled()
            counts[columns[entry] * step] += 1
    start = 0
    for k in range(table.width * step):  # a block's end starts at its beginning, and moves on
        keep_rolled()
        marks[k], start = start, start + marks[k]
    for row in range(bottom - top):
        own, ends = marks_of(integers, table, top + row), shifted(marks, row // BLOCK + 1)
        for entry in range(own[0], own[table.blocks]):
            keep_rolled()
            end = shifted(ends, columns[entry] * step)
            place = end[0]
            new_columns[place], new_values[place], end[0] = row, values[entry], place + 1


@routine
def sparse_product(
    m: Memory,
    integers: Any,
    out: Any,
    sparse: Any,
    dense: Matrix,
    shape: Any,
    scales: Any,
    panel: int,
) -> None:
    """out = keep · out + scale · sparse @ dense, in a block of rows and columns."""
    (top, bottom, first, last, inner), step, scale = shape, dense[1], splat(m, scales[0])
    columns, values = shifted(integers, sparse.columns), shifted(m, sparse.values)
    # A block of rows stays in the nearest cache, and more surely so if it is copied in one piece.
    reads, used = count_non_zeros(integers, sparse, top, bottom) // inner, -(-inner // BLOCK)
    copied = reads >= WORTH_A_COPY
    blocks, stride = 1 if reads >= WORTH_BLOCKS else used, PANEL if copied else step
    for start in range(first, last, PANEL):
        for block in range(0, used, blocks):
            source, k0, keep = dense[0] + start, block * BLOCK, 1.0 if block else scales[1]
            copy = shifted(m, panel - k0 * PANEL if copied else source)
            for k in range(k0, min(k0 + BLOCK, inner) * copied):
                prefetch(m, source + (k + AHEAD) * step, PANEL)
                for j in range(0, PANEL, WIDTH):
                    store(copy, k * PANEL + j, load(m, source + k * step + j))
            for row in range(top, bottom):
                marks = shifted(marks_of(integers, sparse, row), block)
                if marks[0] == marks[blocks] and keep == 1:
                    continue
                at = out.start + row * out.step + start
                prefetch(m, at + 2 * out.step, PANEL)
                left, right = splat(m, 0), splat(m, 0)
                for entry in range(marks[0], marks[blocks]):
                    keep_rolled()
                    value, k = splat(m, values[entry]), columns[entry] * stride
                    left = multiply_add(value, load(copy, k), left)
                    right = multiply_add(value, load(copy, k + WIDTH), right)
                kept = splat(m, keep)
                store(m, at, multiply_add(kept, load(m, at), scale * left))
                store(m, at + WIDTH, multiply_add(kept, load(m, at + WIDTH), scale * right))


@kernel
def thin_product(
    m: Memory, out: Matrix, added: Matrix, a: Factor, b: Factor, shape: Any, scales: Any
) -> None:
    """`fused_product`, a few rows of a wide b at a time, so that they stream from memory."""
    rows, inner, columns = shape
    depth = inner if columns <= THIN else THIN
    for k in range(0, inner, depth):
        some, slab = (a[0] + k * a[2], a[1], a[2]), (b[0] + k * b[1], b[1], b[2])
        size, factors = (rows, min(depth, inner - k), columns), (scales[0], 1.0 if k else scales[1])
        fused_product(m, out, out if k else added, some, slab, size, factors)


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
