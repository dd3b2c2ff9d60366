"""Dense matrix products, a tile at a time: six rows of one cache line, summed in registers.

A matrix is a start and a step between rows. Rows are padded, so whole lines may be written.
"""

from collections.abc import Callable
from typing import Any

from ubal.engine.program import CACHED_VALUES, WIDTH
from ubal.engine.simd import (
    Memory,
    keep_rolled,
    kernel,
    length,
    load_line,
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


@kernel
def pack(m: Memory, out: int, source: Factor, rows: int, first: int, last: int) -> None:
    """Copy the columns from `first` to `last` into strips, each a cache line wide."""
    strip = length(load_line(m, out))
    for start in range(first, last, strip):
        for k in range(rows):
            line = shifted(m, out + start * rows + k * strip)
            values = shifted(m, source[0] + k * source[1] + start * source[2])
            for j in range(min(strip, last - start)):
                line[j] = values[j * source[2]]


@kernel
def packed(m: Memory, start: int, rows: int) -> Factor:
    """What `pack` made, as a right factor."""
    return start, length(load_line(m, 0)), rows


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


def _product(add_product: Callable[..., Any]) -> Any:
    @kernel
    def tile_sums(a: Any, a_step: int, b: Memory, b_step: int, inner: int) -> Any:
        s0 = s1 = s2 = s3 = s4 = s5 = splat(load_line(b, 0), 0)
        for k in range(inner):
            keep_rolled()
            line, i = load_line(b, k * b_step), k * a_step
            prefetch(a[5], i + AHEAD * a_step, 1)
            s0 = add_product(splat(line, a[0][i]), line, s0)
            s1 = add_product(splat(line, a[1][i]), line, s1)
            s2 = add_product(splat(line, a[2][i]), line, s2)
            s3 = add_product(splat(line, a[3][i]), line, s3)
            s4 = add_product(splat(line, a[4][i]), line, s4)
            s5 = add_product(splat(line, a[5][i]), line, s5)
        return s0, s1, s2, s3, s4, s5

    @routine
    def product(
        m: Memory, out: Matrix, added: Matrix, a: Factor, b: Factor, shape: Any, scales: Any
    ) -> None:
        """out = keep · added + scale · a @ b. Within a cache line, b's columns are adjacent."""
        (rows, inner, columns), line = shape, load_line(m, 0)
        scale, keep = splat(line, scales[0]), splat(line, scales[1])
        block = max(WIDTH, CACHED_VALUES // inner & -WIDTH)  # columns of b
        for first in range(0, columns, block):
            for top in range(0, rows, TILE_ROWS):
                c, senders = _six_rows(m, added, top, rows), _six_rows(m, a, top, rows)
                to = _six_rows(m, out, top, rows)
                for j in range(first, min(first + block, columns), length(line)):
                    prefetch(c[0], j, 1), prefetch(c[1], j, 1), prefetch(c[2], j, 1)
                    prefetch(c[3], j, 1), prefetch(c[4], j, 1), prefetch(c[5], j, 1)
                    s = tile_sums(senders, a[2], shifted(m, b[0] + j * b[2]), b[1], inner)
                    s0 = add_product(keep, load_line(c[0], j), scale * s[0])
                    s1 = add_product(keep, load_line(c[1], j), scale * s[1])
                    s2 = add_product(keep, load_line(c[2], j), scale * s[2])
                    s3 = add_product(keep, load_line(c[3], j), scale * s[3])
                    s4 = add_product(keep, load_line(c[4], j), scale * s[4])
                    s5 = add_product(keep, load_line(c[5], j), scale * s[5])
                    store(to[0], j, s0), store(to[1], j, s1), store(to[2], j, s2)
                    store(to[3], j, s3), store(to[4], j, s4), store(to[5], j, s5)

    return product


# The first gives the same bits on every CPU. The second is faster on some.
exact_product, fused_product = _product(kernel(lambda a, b, c: c + a * b)), _product(multiply_add)
