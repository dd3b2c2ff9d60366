"""Matrix kernels for one net, whose speed is set by passes over memory.

A weight update is held back and applied to each row when that row is next read, which saves a
pass. A large product is offered, half of it, to a second thread. Neither changes the result.

After a matrix's rows and its bias come the held error, the second half's sum and the held pre.
"""

from typing import Any

from ubal.engine.simd import (
    WIDTH,
    Memory,
    add_scaled,
    compare_and_swap,
    kernel,
    load,
    peek,
    routine,
    splat,
    store,
    total,
)

SHARED_FROM = 100_000  # weights
# A mailbox holds one of these states, then the product's arguments, then a flag that ends `assist`.
IDLE, POSTED, TAKEN = 0, 1, 2
STOP, MAILBOX_SIZE = 7, 8


@kernel
def _held(weights: int, rows: int, span: int) -> tuple[int, int]:
    return weights + (rows + 3) * span, weights + (rows + 1) * span


@routine
def _add_rows(
    m: Memory, out: int, pre: int, weights: int, rows: int, span: int, first: int, last: int
) -> None:
    held_pre, held_error = _held(weights, rows, span)
    for i in range(first, last):
        if m[pre + i] == 0:  # as most pixels and sparse bits are
            continue
        sender, held, row = splat(m, m[pre + i]), splat(m, m[held_pre + i]), weights + i * span
        if m[held_pre + i] == 0:
            add_scaled(m, out, row, sender, span)
            continue
        m[held_pre + i] = 0
        for j in range(0, span, WIDTH):
            weight = load(m, row + j) + held * load(m, held_error + j)
            store(m, row + j, weight)
            store(m, out + j, load(m, out + j) + sender * weight)


@kernel
def _second_half(m: Memory, pre: int, weights: int, rows: int, span: int) -> None:
    out = weights + (rows + 2) * span
    for j in range(0, span, WIDTH):
        store(m, out + j, splat(m, 0))
    _add_rows(m, out, pre, weights, rows, span, rows // 2, rows)


@kernel
def product(
    m: Memory, mailbox: Any, out: int, pre: int, weights: int, added: int, rows: int, span: int
) -> None:
    for j in range(0, span, WIDTH):
        store(m, out + j, load(m, added + j))
    if rows * span < SHARED_FROM:
        _add_rows(m, out, pre, weights, rows, span, 0, rows)
        return
    mailbox[1], mailbox[2], mailbox[3], mailbox[4] = pre, weights, rows, span
    compare_and_swap(mailbox, IDLE, POSTED)
    _add_rows(m, out, pre, weights, rows, span, 0, rows // 2)
    if compare_and_swap(mailbox, POSTED, IDLE):  # nobody took it
        _second_half(m, pre, weights, rows, span)
    while peek(mailbox, 0) != IDLE:
        pass
    add_scaled(m, out, weights + (rows + 2) * span, splat(m, 1), span)


@kernel
def assist(m: Memory, mailbox: Any) -> None:
    while not peek(mailbox, STOP):
        if peek(mailbox, 0) == POSTED and compare_and_swap(mailbox, POSTED, TAKEN):
            _second_half(m, mailbox[1], mailbox[2], mailbox[3], mailbox[4])
            compare_and_swap(mailbox, TAKEN, IDLE)


@routine
def flush(m: Memory, weights: int, rows: int, span: int) -> None:
    """Apply what is still held."""
    held_pre, held_error = _held(weights, rows, span)
    for i in range(rows):
        if m[held_pre + i] != 0:
            add_scaled(m, weights + i * span, held_error, splat(m, m[held_pre + i]), span)
            m[held_pre + i] = 0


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
    whole = columns & -WIDTH  # the padding after the last column must stay out of the sum
    for i in range(rows):
        row, sums = weights + i * span, splat(m, 0)
        for j in range(0, whole, WIDTH):
            sums = sums + load(m, pre + j) * load(m, row + j)
        net_input = total(sums)
        for j in range(whole, columns):
            net_input += m[pre + j] * m[row + j]
        m[out + i] = net_input
