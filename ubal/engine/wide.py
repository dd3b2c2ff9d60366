"""Matrix kernels for one net, whose speed is set by passes over memory.

A weight update is held back and applied to each row when that row is next read, which saves a
pass. Two products with one matrix share a pass, and half of a large pass is offered to a second
thread. None of this changes the result.

After a matrix's rows and its bias come the held error, two second-half sums and the held pre.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ubal.engine.program import DISMISSED, HALF, MOST_WEIGHTS_IN_LANES, NARROW, SHARED_FROM, WIDTH
from ubal.engine.simd import (
    Memory,
    add_scaled,
    compare_and_swap,
    count_bits,
    keep_rolled,
    kernel,
    load,
    load_half,
    load_narrow,
    lowest_bit,
    non_zero_lanes,
    pasted,
    peek,
    routine,
    shifted,
    splat,
    store,
    total,
    transpose,
)

# A mailbox starts with one of these states, and then the product's arguments.
IDLE, POSTED, TAKEN = 0, 1, 2
ROWS_FROM_CACHE, ROWS_FROM_MEMORY = 128, 8  # that a dense pass reads side by side
Pair = tuple[int, int]


@kernel
def _held(weights: int, rows: int, span: int) -> tuple[int, int]:
    return weights + (rows + 4) * span, weights + (rows + 1) * span


@kernel
def _second_sums(weights: int, rows: int, span: int) -> int:
    return weights + (rows + 2) * span


@kernel
def _non_zeros(m: Memory, values: int, block: int, first: int, last: int) -> int:
    """A bit for each value from `block` on that is not 0, and lies from `first` to `last`."""
    wanted = (1 << min(last - block, WIDTH)) - (1 << max(first - block, 0))
    return non_zero_lanes(load(m, values + block)) & wanted


@kernel
def _add_rows(
    m: Memory, out: int, pre: int, weights: int, rows: int, span: int, first: int, last: int
) -> None:
    held_pre, held_error = _held(weights, rows, span)
    for block in range(first & -WIDTH, last, WIDTH):
        bits = _non_zeros(m, pre, block, first, last)  # most pixels and sparse bits are 0
        while bits:
            i, bits = block + lowest_bit(bits), bits & bits - 1
            sender, row = splat(m, m[pre + i]), weights + i * span
            if m[held_pre + i] == 0:
                add_scaled(m, out, row, sender, span)
                continue
            held, m[held_pre + i] = splat(m, m[held_pre + i]), 0
            for j in range(0, span, WIDTH):
                keep_rolled()
                weight = load(m, row + j) + held * load(m, held_error + j)
                store(m, row + j, weight)
                store(m, out + j, load(m, out + j) + sender * weight)


def _strip(read: Callable[..., Any], twice: bool, holding: bool) -> Any:
    """Some rows of one vector's columns. The sums stay in registers."""

    @kernel
    def strip(m: Memory, outs: Pair, pres: Pair, matrix: Any, j: int, top: int, n: int) -> None:
        weights, rows, span, _ = matrix
        held_pre, held_error = _held(weights, rows, span)
        senders = shifted(m, pres[0] + top), shifted(m, pres[1] + top)
        held, column = shifted(m, held_pre + top), shifted(m, weights + top * span + j)
        one, other, error = read(m, outs[0] + j), read(m, outs[1] + j), read(m, held_error + j)
        for i in range(n):
            keep_rolled()
            weight = read(column, i * span)
            if holding:
                weight = weight + held[i] * error
                store(column, i * span, weight)
            one = one + senders[0][i] * weight
            if twice:
                other = other + senders[1][i] * weight
        store(m, outs[0] + j, one)
        if twice:
            store(m, outs[1] + j, other)

    return strip


def _dense_pass(twice: bool, holding: bool) -> Any:
    """One or two products, with or without a held update."""
    whole, half = _strip(load, twice, holding), _strip(load_half, twice, holding)

    @kernel
    def dense_pass(m: Memory, outs: Pair, pres: Pair, matrix: Any, first: int, last: int) -> None:
        weights, rows, span, columns = matrix
        at_once = ROWS_FROM_MEMORY if rows * span >= SHARED_FROM else ROWS_FROM_CACHE
        for top in range(first, last, at_once):
            for j in range(0, span, WIDTH):
                if columns - j > HALF:
                    whole(m, outs, pres, matrix, j, top, min(at_once, last - top))
                else:
                    half(m, outs, pres, matrix, j, top, min(at_once, last - top))
        for i in range(first, last * holding):
            m[_held(weights, rows, span)[0] + i] = 0

    return dense_pass


_once, _once_holding, _twice, _twice_holding = (
    _dense_pass(twice, holding) for twice in (False, True) for holding in (False, True)
)


@kernel
def _is_dense(m: Memory, values: int, first: int, last: int) -> bool:
    n = 0
    for block in range(first & -WIDTH, last, WIDTH):
        keep_rolled()
        n += count_bits(_non_zeros(m, values, block, first, last))
    return 3 * n > last - first


@kernel
def _apply_held(m: Memory, weights: int, rows: int, span: int, first: int, last: int) -> None:
    held_pre, held_error = _held(weights, rows, span)
    for block in range(first & -WIDTH, last, WIDTH):
        bits = _non_zeros(m, held_pre, block, first, last)
        while bits:
            i, bits = block + lowest_bit(bits), bits & bits - 1
            add_scaled(m, weights + i * span, held_error, splat(m, m[held_pre + i]), span)
            m[held_pre + i] = 0


@routine
def _sum_rows(m: Memory, outs: Pair, pres: Pair, matrix: Any, first: int, last: int) -> None:
    weights, rows, span, _ = matrix
    n = 1 if outs[0] == outs[1] else 2
    for k in range(n):
        for j in range(0, span, WIDTH):
            store(m, outs[k] + j, splat(m, 0))
    dense = _is_dense(m, pres[0], first, last), n == 2 and _is_dense(m, pres[1], first, last)
    if dense[0] or dense[1]:
        holding = _is_dense(m, _held(weights, rows, span)[0], first, last)
        if not holding:
            _apply_held(m, weights, rows, span, first, last)
        out, pre = (outs, pres) if dense[0] else (outs[::-1], pres[::-1])
        if dense[0] and dense[1] and holding:
            _twice_holding(m, out, pre, matrix, first, last)
        elif dense[0] and dense[1]:
            _twice(m, out, pre, matrix, first, last)
        elif holding:
            _once_holding(m, out, pre, matrix, first, last)
        else:
            _once(m, out, pre, matrix, first, last)
    for k in range(n):
        if not dense[k]:
            _add_rows(m, outs[k], pres[k], weights, rows, span, first, last)


@pasted
def _second_half(m: Memory, mailbox: Any) -> None:
    weights, rows, span = mailbox[1], mailbox[2], mailbox[3]
    outs, pres = (mailbox[4], mailbox[5]), (mailbox[6], mailbox[7])
    _sum_rows(m, outs, pres, (weights, rows, span, span), rows // 2, rows)


@pasted
def products(m: Memory, mailbox: Any, outs: Pair, pres: Pair, added: Pair, matrix: Any) -> None:
    """Two products with one matrix in one pass; or just one, if both `outs` are the same."""
    weights, rows, span, _ = matrix
    n, shared = 1 if outs[0] == outs[1] else 2, rows * span >= SHARED_FROM
    spare = _second_sums(weights, rows, span)
    if shared:
        mailbox[1], mailbox[2], mailbox[3] = weights, rows, span
        mailbox[4], mailbox[5] = spare, spare + (n - 1) * span
        mailbox[6], mailbox[7] = pres
        compare_and_swap(mailbox, IDLE, POSTED)
    _sum_rows(m, outs, pres, matrix, np.int64(0), rows // 2 if shared else rows)
    if shared and compare_and_swap(mailbox, POSTED, IDLE):  # nobody took it
        _second_half(m, mailbox)
    while peek(mailbox, 0) != IDLE:
        pass
    for k in range(n):
        if shared:
            add_scaled(m, outs[k], spare + k * span, splat(m, 1), span)
        add_scaled(m, outs[k], added[k], splat(m, 1), span)


@kernel
def assist(m: Memory, mailbox: Any) -> None:
    while not peek(mailbox, DISMISSED):
        if peek(mailbox, 0) == POSTED and compare_and_swap(mailbox, POSTED, TAKEN):
            _second_half(m, mailbox)
            compare_and_swap(mailbox, TAKEN, IDLE)


@routine
def flush(m: Memory, weights: int, rows: int, span: int) -> None:
    """Apply what is still held."""
    _apply_held(m, weights, rows, span, 0, rows)


@kernel
def forget(m: Memory, weights: int, rows: int, span: int) -> None:
    """Clear the held error, so that one net's NaN cannot reach the next net."""
    for j in range(0, span, WIDTH):
        store(m, _held(weights, rows, span)[1] + j, splat(m, 0))


@kernel
def learn(m: Memory, weights: int, pre: int, error: int, rate: Any, rows: int, span: int) -> None:
    flush(m, weights, rows, span)
    held_pre, held_error = _held(weights, rows, span)
    for i in range(0, rows, WIDTH):
        store(m, held_pre + i, load(m, pre + i))
    for j in range(0, span, WIDTH):
        store(m, held_error + j, rate * load(m, error + j))


@kernel
def product_t(
    m: Memory, out: int, pre: int, weights: int, rows: int, columns: int, span: int
) -> None:
    flush(m, weights, rows, span)
    # The padding after the last column must stay out of the sum.
    whole = columns & -WIDTH if rows * columns > MOST_WEIGHTS_IN_LANES else 0
    for i in range(0, rows, WIDTH):
        store(m, out + i, splat(m, 0))
    for i in range(rows if whole else 0):
        row, sums = weights + i * span, splat(m, 0)
        for j in range(0, whole, WIDTH):
            sums = sums + load(m, pre + j) * load(m, row + j)
        m[out + i] = total(sums)
    # The other columns are summed in order, for NARROW rows at once. Surplus rows end in padding.
    square = shifted(m, _second_sums(weights, rows, span))
    for first in range(whole, columns, NARROW):
        for i in range(0, rows, NARROW):
            transpose(square, NARROW, shifted(m, weights + i * span + first), span, None)
            some = load_narrow(m, out + i)
            for j in range(min(NARROW, columns - first)):
                keep_rolled()
                some = some + m[pre + first + j] * load_narrow(square, j * NARROW)
            store(m, out + i, some)
