"""Matrix kernels for patterns side by side, which share one net's weights."""

from typing import Any

import numpy as np

from ubal.engine.program import NARROW, OCCUPIED, WIDTH
from ubal.engine.simd import (
    Memory,
    keep_rolled,
    kernel,
    length,
    load,
    load_line,
    non_zero_lanes,
    shifted,
    splat,
    store,
    total,
    transpose,
    where,
)
from ubal.engine.tiles import TILE_ROWS, exact_product


@kernel
def n_patterns(m: Memory) -> Any:
    return np.int64(total(load(m, OCCUPIED)))


@kernel
def _stretch(m: Memory, line: Any, top: int) -> tuple[int, int]:
    """Where the senders from `top` on fall silent for all patterns, and where they start again."""
    if not line.skips_blanks:
        return line.rows, line.rows
    present, bottom = non_zero_lanes(load(m, OCCUPIED)), top + 1
    for row in range(top + 1, line.rows):
        if non_zero_lanes(load(m, line.a + row * WIDTH)) & present:
            if row - bottom >= TILE_ROWS:  # a shorter gap does not repay a new start
                return bottom, row
            bottom = row + 1
    return bottom, line.rows


@kernel
def spread(m: Memory, line: Any) -> None:
    for j in range(line.columns):
        keep_rolled()
        store(m, line.out + j * WIDTH, splat(m, m[line.a + j]))


@kernel
def product(m: Memory, line: Any) -> None:
    top, one, lanes = 0, np.int64(1), np.int64(WIDTH)
    across, down = (line.step, one) if line.flipped else (one, line.step)
    while top < line.rows:
        bottom, following = _stretch(m, line, top)
        out, added = (line.out, lanes), (line.out if top else line.b, lanes)
        weights, senders = (
            (line.weights + top * down, across, down),
            (line.a + top * WIDTH, lanes, one),
        )
        size = line.columns, bottom - top, n_patterns(m)
        exact_product(m, out, added, weights, senders, size, (1.0, 1.0))
        top = following


@kernel
def learn(m: Memory, line: Any, rate: float) -> None:
    top, n, one, lanes = 0, n_patterns(m), np.int64(1), np.int64(WIDTH)
    for j in range(0, line.columns, NARROW):  # the errors, with a row for each pattern
        for lane in range(0, n, NARROW):
            keep_rolled()
            square = shifted(m, line.scratch + lane * line.step + j)
            transpose(square, line.step, shifted(m, line.b + j * WIDTH + lane), WIDTH, None)
    while top < line.rows:
        bottom, following = _stretch(m, line, top)
        weights, senders = (
            (line.out + top * line.step, line.step),
            (line.a + top * WIDTH, lanes, one),
        )
        errors, size = (line.scratch, line.step, one), (bottom - top, n, line.columns)
        exact_product(m, weights, weights, senders, errors, size, (rate, 1.0))
        top = following


@kernel
def learn_bias(m: Memory, line: Any, rate: float) -> None:
    for j in range(line.columns):
        keep_rolled()
        errors = where(load(m, OCCUPIED), load(m, line.a + j * WIDTH), splat(m, 0))
        m[line.out + line.rows * line.step + j] += rate * total(errors)


@kernel
def decay(m: Memory, line: Any, share: float) -> None:
    for j in range(0, line.rows * line.step if share else 0, length(load_line(m, 0))):
        keep_rolled()
        at = line.out + j
        store(m, at, load_line(m, at) - share * load_line(m, line.weights + j))
