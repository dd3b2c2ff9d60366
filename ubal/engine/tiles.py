"""Dense matrix products, a tile at a time: six rows of one strip, summed in registers.

A matrix is a start and a step between rows. Rows are padded, so whole lines may be written.
"""

from collections.abc import Callable
from typing import Any

from ubal.engine.program import CACHED_VALUES, WIDTH
from ubal.engine.simd import (
    WIDE_REGISTERS,
    Memory,
    keep_rolled,
    kernel,
    length,
    load_line,
    load_two_lines,
    multiply_add,
    prefetch,
    routine,
    shifted,
    splat,
    store,
)

Matrix = tuple[int, int]
Factor = tuple[int, int, int]  # a start, and the steps between rows and between columns
TILE_ROWS = 6
AHEAD = 12  # columns of the left factor, which may lie far apart
# With only one register a row, the sums would wait for the left factor's values to be read.
load_strip = load_two_lines if WIDE_REGISTERS else load_line


@kernel
def pack(m: Memory, out: int, source: Factor, rows: int, first: int, last: int) -> None:
    """Copy the columns from `first` to `last` into strips, each in one piece."""
    strip = length(load_strip(m, out))
    for start in range(first, last, strip):
        for k in range(rows):
            line = shifted(m, out + start * rows + k * strip)
            values = shifted(m, source[0] + k * source[1] + start * source[2])
            for j in range(min(strip, last - start)):
                line[j] = values[j * source[2]]


@kernel
def packed(m: Memory, start: int, rows: int) -> Factor:
    """What `pack` made, as a right factor."""
    return start, length(load_strip(m, 0)), rows


@kernel
def _six_rows(m: Memory, matrix: Any, top: int, rows: int) -> Any:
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


def _tile(add_product: Callable[..., Any], read: Callable[..., Any]) -> Any:
    @kernel
    def tile(to: Any, c: Any, j: int, a: Any, b: Memory, steps: Any, inner: int, by: Any) -> None:
        prefetch(c[0], j, 1), prefetch(c[1], j, 1), prefetch(c[2], j, 1)
        prefetch(c[3], j, 1), prefetch(c[4], j, 1), prefetch(c[5], j, 1)
        s0 = s1 = s2 = s3 = s4 = s5 = splat(read(b, 0), 0)
        for k in range(inner):
            keep_rolled()
            line, i = read(b, k * steps[1]), k * steps[0]
            prefetch(a[5], i + AHEAD * steps[0], 1)
            s0 = add_product(splat(line, a[0][i]), line, s0)
            s1 = add_product(splat(line, a[1][i]), line, s1)
            s2 = add_product(splat(line, a[2][i]), line, s2)
            s3 = add_product(splat(line, a[3][i]), line, s3)
            s4 = add_product(splat(line, a[4][i]), line, s4)
            s5 = add_product(splat(line, a[5][i]), line, s5)
        scale, keep = splat(s0, by[0]), splat(s0, by[1])
        s0 = add_product(keep, read(c[0], j), scale * s0)
        s1 = add_product(keep, read(c[1], j), scale * s1)
        s2 = add_product(keep, read(c[2], j), scale * s2)
        s3 = add_product(keep, read(c[3], j), scale * s3)
        s4 = add_product(keep, read(c[4], j), scale * s4)
        s5 = add_product(keep, read(c[5], j), scale * s5)
        store(to[0], j, s0), store(to[1], j, s1), store(to[2], j, s2)
        store(to[3], j, s3), store(to[4], j, s4), store(to[5], j, s5)

    return tile


def _product(add_product: Callable[..., Any]) -> Any:
    whole_tile = _tile(add_product, load_strip)
    last_tile = _tile(add_product, load_line) if WIDE_REGISTERS else whole_tile

    @routine
    def product(
        m: Memory, out: Matrix, added: Matrix, a: Factor, b: Factor, shape: Any, scales: Any
    ) -> None:
        """out = keep · added + scale · a @ b. Within a strip, b's columns are adjacent."""
        (rows, inner, columns), steps = shape, (a[2], b[1])
        block = max(WIDTH, CACHED_VALUES // inner & -WIDTH)  # columns of b
        for first in range(0, columns, block):
            for top in range(0, rows, TILE_ROWS):
                c, senders = _six_rows(m, added, top, rows), _six_rows(m, a, top, rows)
                to = _six_rows(m, out, top, rows)
                for j in range(first, min(first + block, columns), length(load_strip(m, 0))):
                    strip = shifted(m, b[0] + j * b[2])
                    if WIDE_REGISTERS and columns - j <= length(load_line(m, 0)):
                        last_tile(to, c, j, senders, strip, steps, inner, scales)
                    else:
                        whole_tile(to, c, j, senders, strip, steps, inner, scales)

    return product


# The first gives the same bits on every CPU. The second is faster on some.
exact_product, fused_product = _product(kernel(lambda a, b, c: c + a * b)), _product(multiply_add)
