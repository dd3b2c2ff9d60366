"""The compiled form of each instruction, and the loop that runs a table of them.

`m` points to the program's memory. Nothing here checks bounds: every address comes from
`program.assemble`, after the trace has checked every shape.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, types

from ubal._support import rounding
from ubal._support.arguments import Array
from ubal.engine import shared, wide
from ubal.engine.caching import cached_c_function
from ubal.engine.graph import Op
from ubal.engine.program import (
    CACHED_VALUES,
    GAIN,
    INTERPRETER,
    LINE,
    NARROW,
    OCCUPIED,
    PHASE,
    QUANTUM,
    WIDTH,
)
from ubal.engine.simd import (
    Memory,
    add_scaled,
    call,
    exp_fraction,
    first_lane,
    greater,
    keep_rolled,
    kernel,
    load,
    load_narrow,
    maximum,
    peek,
    pointer,
    record,
    shifted,
    splat,
    store,
    total,
    where,
)

# Activations stop at about 4e-18. Products of smaller ones would be subnormal, which is slow.
LARGEST_NET_INPUT = 40.0
PHASE_STEP = rounding.TURN / rounding.PERIOD


@kernel
def span_of(width: int, lanes: int) -> int:
    return (width * lanes + WIDTH - 1) & -WIDTH


@kernel
def sigmoid(z: Any) -> Any:
    above, below = exp_fraction(z, splat(z, -1), splat(z, LARGEST_NET_INPUT))
    return below / (below + above)


@kernel
def squash(m: Memory, out: int, z: int, span: int) -> None:
    for j in range(0, span, WIDTH):
        store(m, out + j, sigmoid(load(m, z + j)))


@kernel
def copy(m: Memory, out: int, a: int, span: int) -> None:
    for j in range(0, span, WIDTH):
        keep_rolled()
        store(m, out + j, load(m, a + j))


@kernel
def combine(m: Memory, out: int, a: int, b: int, first: Any, second: Any, span: int) -> None:
    for j in range(0, span, WIDTH):
        keep_rolled()
        store(m, out + j, first * load(m, a + j) + second * load(m, b + j))


@kernel
def exp(m: Memory, z: Any, limit: float) -> Any:
    above, below = exp_fraction(z, splat(m, 1), splat(m, limit))
    return above / below


@kernel
def product_in_lanes(
    m: Memory, out: int, pre: int, weights: int, added: int, shape: Any, strides: Any
) -> None:
    for j in range(shape[1]):
        at = weights + j * strides[1]
        net_input = load(m, pre) * load(m, at)
        for i in range(1, shape[0]):
            keep_rolled()
            net_input = net_input + load(m, pre + i * WIDTH) * load(m, at + i * strides[0])
        store(m, out + j * WIDTH, net_input + load(m, added + j * WIDTH))


@kernel
def learn_in_lanes(
    m: Memory, weights: int, pre: int, error: int, rate: Any, rows: int, span: int
) -> None:
    if rows * span > CACHED_VALUES:  # then it pays to go through memory in order
        for i in range(rows):
            sender, row = load(m, pre + i * WIDTH), shifted(m, weights + i * span)
            for j in range(0, span, WIDTH):
                keep_rolled()
                store(row, j, load(row, j) + sender * (rate * load(m, error + j)))
        return
    for j in range(0, span, WIDTH):
        step = rate * load(m, error + j)
        for i in range(rows):
            keep_rolled()
            at = weights + i * span + j
            store(m, at, load(m, at) + load(m, pre + i * WIDTH) * step)


def _softmax(read: Callable[..., Any], lanes: int) -> Any:
    """`read` gives a unit's value in each of its lanes or, for one net, in all of them."""

    @kernel
    def softmax(m: Memory, out: int, z: int, width: int) -> None:
        largest, span = read(m, z), span_of(width, lanes)
        for j in range(1, width):
            keep_rolled()
            largest = maximum(read(m, z + j * lanes), largest)
        for j in range(0, span, WIDTH):
            keep_rolled()
            store(m, out + j, exp(m, load(m, z + j) - largest, LARGEST_NET_INPUT))
        norm = read(m, out)
        for j in range(1, width):
            keep_rolled()
            norm = norm + read(m, out + j * lanes)
        for j in range(0, span, WIDTH):
            keep_rolled()
            store(m, out + j, load(m, out + j) / norm)

    return softmax


softmax, softmax_in_lanes = (
    _softmax(kernel(lambda m, at: splat(m, m[at])), 1),
    _softmax(load, WIDTH),
)


@kernel
def settle_step(m: Memory, old: int, new: int, tolerance: Any, moving: Any, lanes: int) -> Any:
    """Move the lanes that are not yet at rest, and return which still move (1) or rest (0)."""
    change = splat(m, 0)
    for j in range((new - old) // WIDTH):
        before, after = load(m, old + j * WIDTH), load(m, new + j * WIDTH)
        change = maximum(maximum(after - before, before - after), change)  # NaN is at rest
        store(m, old + j * WIDTH, where(moving, after, before))
    large = 1 - greater(tolerance, change)
    return moving * large if lanes > 1 else splat(m, total(large) > 0)


@kernel
def visible_decay(m: Memory, decay: Any) -> Any:
    """As in _support/rounding.py."""
    least, size = load(m, QUANTUM), abs(decay)
    due = least * greater(size, load(m, PHASE) * least)
    return where(greater(least, size), where(greater(decay, splat(m, 0)), due, 0 - due), decay)


@kernel
def ran_narrow(m: Memory, line: Any) -> bool:
    """The commonest instructions for one net's small layer, which fits a short vector."""
    op, out, a, rows = line.op, line.out, line.a, line.rows
    first = load_narrow(m, a)
    if op == Op.PRODUCT:
        sums, weights = splat(first, 0), line.weights
        for i in range(rows):
            sums = sums + m[a + i] * load_narrow(m, weights + i * WIDTH)
        store(m, out, sums + load_narrow(m, line.b))
    elif op == Op.SIGMOID:
        store(m, out, sigmoid(first))
    elif op == Op.COMBINE:
        second = load_narrow(m, line.scale_b) * load_narrow(m, line.b)
        store(m, out, load_narrow(m, line.scale_a) * first + second)
    elif op == Op.LEARN:
        step = load_narrow(m, line.scale_a) * load_narrow(m, GAIN) * load_narrow(m, line.b)
        for i in range(rows):
            at = out + i * WIDTH
            store(m, at, load_narrow(m, at) + m[a + i] * step)
    elif op == Op.LEARN_BIAS:
        at, rate = out + rows * WIDTH, load_narrow(m, line.scale_a) * load_narrow(m, GAIN)
        store(m, at, load_narrow(m, at) + rate * first)
    else:
        return False
    return True


@kernel
def run_shared(m: Memory, line: Any) -> None:
    op, rate = line.op, 1.0 * m[line.scale_a] * m[GAIN]
    if op == Op.SPREAD:
        shared.spread(m, line)
    elif op == Op.SHARED_PRODUCT:
        shared.product(m, line)
    elif op == Op.SHARED_LEARN:
        shared.learn(m, line, rate)
    elif op == Op.SHARED_LEARN_BIAS:
        shared.learn_bias(m, line, rate)
    else:
        shared.decay(m, line, first_lane(visible_decay(m, splat(m, shared.n_patterns(m) * rate))))


def run(m: Memory, mailbox: Any, halt: Any, lines: Any, n_lines: int, lanes: int) -> None:
    """Run the instructions. If `halt` is set while settling, give up before any update."""
    moving, steps, k = splat(m, 1), 0, 0
    while k < n_lines:
        line = record(lines, k)
        op, out, a, b, rows, columns = line.op, line.out, line.a, line.b, line.rows, line.columns
        span = span_of(columns, lanes)
        k += 1
        if lanes == 1 and columns <= NARROW and ran_narrow(m, line):
            continue
        if op == Op.PRODUCT:
            if lanes > 1:
                product_in_lanes(m, out, a, line.weights, b, (rows, columns), (span, WIDTH))
                if line.fused:
                    squash(m, record(lines, k).out, out, span)
                    k += 1
            else:
                k += line.fused
                partner = record(lines, k - 1)
                outs, pres, added = (out, partner.out), (a, partner.a), (b, partner.b)
                wide.products(m, mailbox, outs, pres, added, (line.weights, rows, span, columns))
        elif op == Op.PRODUCT_T:
            if lanes > 1:
                product_in_lanes(m, out, a, line.weights, b, (columns, rows), (WIDTH, span))
            else:
                wide.product_t(m, out, a, line.weights, rows, columns, span)
        elif op == Op.SIGMOID:
            squash(m, out, a, span)
        elif op == Op.COMBINE:
            combine(m, out, a, b, load(m, line.scale_a), load(m, line.scale_b), span)
        elif op == Op.LEARN:
            rate = load(m, line.scale_a) * load(m, GAIN)
            if lanes > 1:
                learn_in_lanes(m, out, a, b, rate, rows, span)
                if line.fused:
                    for j in range(0, span, WIDTH):
                        keep_rolled()
                        at = out + rows * span + j
                        store(m, at, load(m, at) + rate * load(m, b + j))
                    k += 1
            else:
                wide.learn(m, out, a, b, rate, rows, span)
        elif op == Op.FLUSH:
            wide.flush(m, line.weights, rows, span)
            wide.forget(m, line.weights, rows, span)
        elif op == Op.LEARN_BIAS:
            add_scaled(m, out + rows * span, a, load(m, line.scale_a) * load(m, GAIN), span)
        elif op == Op.TURN_PHASE:
            phase = load(m, PHASE) + PHASE_STEP
            store(m, PHASE, phase - (1 - greater(splat(m, 1), phase)))
        elif op == Op.DECAY:
            decay = visible_decay(m, load(m, line.scale_a) * load(m, GAIN))
            if total(abs(decay)) != 0:
                add_scaled(m, out, line.weights, 0 - decay, rows * span)
        elif op == Op.COPY:
            copy(m, out, a, span)
            for j in range(columns * lanes, span):  # so that padding never counts as movement
                m[out + j] = 0
        elif op == Op.START_LOOP:
            moving, steps = load(m, OCCUPIED), 0
        elif op == Op.END_LOOP:
            moving = settle_step(m, out, a, load(m, line.scale_a), moving, lanes)
            steps += 1
            if peek(halt, 0):
                return
            if steps < line.max_steps and total(moving) > 0:
                k = line.loop_start
        elif op == Op.SOFTMAX and lanes > 1:
            softmax_in_lanes(m, out, a, columns)
        elif op == Op.SOFTMAX:
            softmax(m, out, a, columns)
        elif op >= Op.SPREAD:
            run_shared(m, line)
        else:
            elementwise(m, op, out, a, b, span)


@kernel
def elementwise(m: Memory, op: int, out: int, a: int, b: int, span: int) -> None:
    for j in range(0, span, WIDTH):
        store(m, out + j, _value(m, op, load(m, a + j), load(m, b + j)))


@kernel
def _value(m: Memory, op: int, a: Any, b: Any) -> Any:
    if op == Op.MULTIPLY:
        return a * b
    if op == Op.MASK:
        return where(greater(b, splat(m, 0)), a, splat(m, 0))
    if op == Op.DIVIDE:
        return a / b
    if op == Op.MAXIMUM:
        return maximum(a, b)
    if op == Op.GREATER:
        return greater(a, b)
    return exp(m, a, 80.0)


@cache
def interpreter(dtype: np.dtype) -> Any:
    """`run`, compiled for memory of this type."""
    pointers = (types.CPointer(from_dtype(np.dtype(kind))) for kind in (dtype, "i8", "i8", LINE))
    return cached_c_function(run, types.void(*pointers, types.int64, types.int64))


@kernel
def execute(machine: Any, lines: Array, lanes: int) -> None:
    """`machine` holds pointers to the memory, the mailbox and the halt flag."""
    m, mailbox, halt = machine
    call(mailbox[INTERPRETER], (m, mailbox, halt, pointer(lines), len(lines), np.int64(lanes)))
