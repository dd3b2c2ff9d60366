"""The compiled form of each instruction, and the loop that runs a table of them.

`m` points to the program's memory. Nothing here checks bounds: every address comes from
the assembler, after the trace has checked every shape.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.extending import register_jitable

from ubal._support import Array, rounding
from ubal.core import streams
from ubal.engine import simd
from ubal.engine.caching import cached_c_function, kernel
from ubal.engine.graph import Op
from ubal.engine.program import (
    GAIN,
    LINE,
    MOST_WEIGHTS_IN_LANES,
    MOVING,
    OCCUPIED,
    PHASE,
    QUANTUM,
    STREAMS,
    WIDTH,
)
from ubal.engine.simd import Memory, greater, keep_rolled, load, shifted, splat, store, total, where

# Activations stop at about 4e-18. Products of smaller ones would be subnormal, which is slow.
LARGEST_NET_INPUT = 40.0
PHASE_STEP = rounding.TURN / rounding.PERIOD

register_jitable(streams.scramble)
scramble, normal = kernel(streams.scramble), kernel(streams.normal)


@kernel
def span_of(width: int, lanes: int) -> int:
    return (width * lanes + WIDTH - 1) & -WIDTH


@kernel
def sigmoid(z: Any) -> Any:
    above, below = simd.exp_fraction(z, splat(z, -1), splat(z, LARGEST_NET_INPUT))
    return below / (below + above)


@kernel
def squash(m: Memory, out: int, z: int, span: int) -> None:
    for j in range(0, span, WIDTH):
        store(m, out + j, sigmoid(load(m, z + j)))


@kernel
def copy(m: Memory, out: int, a: int, span: int) -> None:
    for j in range(0, span, WIDTH):
        store(m, out + j, load(m, a + j))


@kernel
def add_scaled(m: Memory, out: int, source: int, scale: Any, span: int) -> None:
    for j in range(0, span, WIDTH):
        store(m, out + j, load(m, out + j) + scale * load(m, source + j))


@kernel
def combine(m: Memory, out: int, a: int, b: int, first: Any, second: Any, span: int) -> None:
    for j in range(0, span, WIDTH):
        store(m, out + j, first * load(m, a + j) + second * load(m, b + j))


@kernel
def exp(m: Memory, z: Any, limit: float) -> Any:
    above, below = simd.exp_fraction(z, splat(m, 1), splat(m, limit))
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
    for j in range(0, span, WIDTH):
        step = rate * load(m, error + j)
        for i in range(rows):
            at = weights + i * span + j
            store(m, at, load(m, at) + load(m, pre + i * WIDTH) * step)


@kernel
def non_zeros(m: Memory, values: int, left: int) -> int:
    """A bit for each of the next WIDTH values that is not 0, of which only `left` may count."""
    return simd.non_zero_lanes(load(m, values)) & (1 << min(left, WIDTH)) - 1


@kernel
def product_of_one(out: Memory, senders: Memory, weights: Memory, plus: Memory, shape: Any) -> None:
    """This and the next skip senders that are 0, as most pixels are."""
    rows, columns, step = shape
    for top in range(0, rows, WIDTH):
        active, block = non_zeros(senders, top, rows - top), shifted(weights, top * step)
        for j in range(0, columns, WIDTH):
            sums, bits = load(out, j) if top else splat(out, 0), active
            while bits:
                keep_rolled()
                i, bits = simd.lowest_bit(bits), bits & bits - 1
                sums = sums + senders[top + i] * load(block, i * step + j)
            store(out, j, sums if top + WIDTH < rows else sums + load(plus, j))


@kernel
def learn_of_one(weights: Memory, senders: Memory, errors: Memory, rate: Any, shape: Any) -> None:
    rows, columns, step = shape
    for top in range(0, rows, WIDTH):
        bits = non_zeros(senders, top, rows - top)
        while bits:
            i, bits = top + simd.lowest_bit(bits), bits & bits - 1
            sender, row = splat(senders, senders[i]), shifted(weights, i * step)
            for j in range(0, columns, WIDTH):
                store(row, j, load(row, j) + sender * (rate * load(errors, j)))


@kernel
def transposed_product_of_one(m: Memory, line: Any, span: int) -> None:
    # A small matrix's sums run in the lanes' order, and padding must stay out of any sum.
    whole = line.columns & -WIDTH if line.rows * line.columns > MOST_WEIGHTS_IN_LANES else 0
    for i in range(line.rows):
        row, sums = shifted(m, line.weights + i * span), splat(m, 0)
        for j in range(0, whole, WIDTH):
            keep_rolled()
            sums = sums + load(m, line.a + j) * load(row, j)
        found = total(sums) if whole else m[line.b]
        for j in range(whole, line.columns):
            keep_rolled()
            found += m[line.a + j] * row[j]
        m[line.out + i] = found


@kernel
def visible_decay(m: Memory, decay: Any) -> Any:
    """As in _support/rounding.py."""
    least, size = load(m, QUANTUM), abs(decay)
    due = least * greater(size, load(m, PHASE) * least)
    return where(greater(least, size), where(greater(decay, splat(m, 0)), due, 0 - due), decay)


@kernel
def decay(m: Memory, line: Any, span: int) -> None:
    rate, shares, size = load(m, line.scale_a) * load(m, GAIN), shifted(m, line.b), splat(m, 0)
    for j in range(0, span, WIDTH):
        share = visible_decay(m, rate * load(m, line.a + j))
        store(shares, j, share)
        size = size + abs(share)
    for i in range(line.rows if total(size) != 0 else 0):
        new, old = shifted(m, line.out + i * line.step), shifted(m, line.weights + i * line.step)
        for j in range(0, span, WIDTH):
            store(new, j, load(new, j) - load(shares, j) * load(old, j))


@kernel
def draw_noise(m: Memory, line: Any, lanes: int) -> None:
    """As in `streams.Noise`."""
    for lane in range(lanes):
        keep_rolled()
        counter = scramble(np.uint64(simd.integers(m, STREAMS)[lane]))
        counter += np.uint64(line.drawn) * streams.GOLDEN
        for j in range(line.columns):
            keep_rolled()
            counter += streams.GOLDEN
            m[line.out + j * lanes + lane] = normal(counter)


@kernel
def tick(m: Memory, lanes: int) -> None:
    phase = load(m, PHASE) + PHASE_STEP
    store(m, PHASE, phase - (1 - greater(splat(m, 1), phase)))
    for lane in range(lanes):
        simd.integers(m, STREAMS)[lane] += np.int64(streams.GOLDEN)


@kernel
def settle_step(m: Memory, line: Any, lanes: int) -> None:
    """Move the lanes that are not yet at rest, and note which still move (1) or rest (0)."""
    old, new, change, moving = line.out, line.a, splat(m, 0), load(m, MOVING)
    for j in range(0, new - old, WIDTH):
        before, after = load(m, old + j), load(m, new + j)
        change = simd.maximum(
            simd.maximum(after - before, before - after), change
        )  # NaN is at rest
        store(m, old + j, where(moving, after, before))
    large = 1 - greater(load(m, line.scale_a), change)
    store(m, MOVING, moving * (large if lanes > 1 else splat(m, total(large) > 0)))


@kernel
def unit(m: Memory, layer: int, j: int, lanes: int) -> Any:
    """Unit j in each net's lane or, for one net, in all lanes."""
    return load(m, layer + j * WIDTH) if lanes > 1 else splat(m, m[layer + j])


@kernel
def sum_of_units(m: Memory, layer: int, width: int, lanes: int) -> Any:
    found = unit(m, layer, 0, lanes)
    for j in range(1, width):
        keep_rolled()
        found = found + unit(m, layer, j, lanes)
    return found


@kernel
def softmax(m: Memory, out: int, z: int, width: int, lanes: int) -> None:
    largest, span = unit(m, z, 0, lanes), span_of(width, lanes)
    for j in range(1, width):
        keep_rolled()
        largest = simd.maximum(unit(m, z, j, lanes), largest)
    for j in range(0, span, WIDTH):
        store(m, out + j, exp(m, load(m, z + j) - largest, LARGEST_NET_INPUT))
    norm = sum_of_units(m, out, width, lanes)
    for j in range(0, span, WIDTH):
        store(m, out + j, load(m, out + j) / norm)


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
        return simd.maximum(a, b)
    if op == Op.GREATER:
        return greater(a, b)
    return exp(m, a, 80.0)


def _interpreter(side_by_side: bool) -> Callable[..., None]:
    """Numba drops the branches of the other layout, so neither waits for the other's compile."""
    lanes = WIDTH if side_by_side else 1

    def run(m: Memory, halt: Any, lines: Any, first: int, last: int) -> None:
        """Run these instructions. If `halt` is set while settling, give up before any update."""
        steps, k = 0, first
        while k < last:
            line = simd.record(lines, k)
            op, out, a, b = line.op, line.out, line.a, line.b
            rows, columns = line.rows, line.columns
            span, shape = span_of(columns, lanes), (rows, columns, line.step)
            k += 1
            if op == Op.PRODUCT:
                if side_by_side:
                    product_in_lanes(m, out, a, line.weights, b, (rows, columns), (span, WIDTH))
                else:
                    weights = shifted(m, line.weights)
                    product_of_one(shifted(m, out), shifted(m, a), weights, shifted(m, b), shape)
            elif op == Op.PRODUCT_T:
                if side_by_side:
                    product_in_lanes(m, out, a, line.weights, b, (columns, rows), (WIDTH, span))
                else:
                    transposed_product_of_one(m, line, span)
            elif op == Op.SIGMOID:
                squash(m, out, a, span)
            elif op == Op.COMBINE:
                combine(m, out, a, b, load(m, line.scale_a), load(m, line.scale_b), span)
            elif op == Op.LEARN:
                rate = load(m, line.scale_a) * load(m, GAIN)
                if side_by_side:
                    learn_in_lanes(m, out, a, b, rate, rows, span)
                else:
                    learn_of_one(shifted(m, out), shifted(m, a), shifted(m, b), rate, shape)
            elif op == Op.LEARN_BIAS:
                rate = load(m, line.scale_a) * load(m, GAIN)
                add_scaled(m, out + rows * line.step, a, rate, span)
            elif op == Op.DECAY:
                decay(m, line, span)
            elif op == Op.TICK:
                tick(m, lanes)
            elif op == Op.NOISE:
                draw_noise(m, line, lanes)
            elif op == Op.COPY:
                copy(m, out, a, span)
                for j in range(columns * lanes, span):  # so that padding never counts as movement
                    keep_rolled()
                    m[out + j] = 0
            elif op == Op.START_LOOP:
                store(m, MOVING, load(m, OCCUPIED))
                steps = 0
            elif op == Op.END_LOOP:
                settle_step(m, line, lanes)
                steps += 1
                if halt[0]:
                    return
                if steps < line.max_steps and line.loop_start >= first and total(load(m, MOVING)):
                    k = line.loop_start
            elif op == Op.SOFTMAX:
                softmax(m, out, a, columns, lanes)
            elif op == Op.SUM:
                store(m, out, sum_of_units(m, a, columns, lanes))
            elif op == Op.SPREAD:
                for j in range(0, span, WIDTH):
                    store(m, out + j, unit(m, a, 0, lanes))
            else:
                elementwise(m, op, out, a, b, span)

    return run


@cache
def interpreter(dtype: np.dtype, lanes: int) -> Any:
    """The interpreter, compiled for memory of this type and layout."""
    pointers = (types.CPointer(from_dtype(np.dtype(kind))) for kind in (dtype, "i8", LINE))
    return cached_c_function(
        _interpreter(lanes > 1), types.void(*pointers, types.int64, types.int64)
    )


@kernel
def machine_of(memory: tuple[Array, Array, int]) -> Any:
    """Pointers to the floats and to the halt flag, and the interpreter's address."""
    return simd.pointer(memory[0]), simd.pointer(memory[1]), memory[2]


@kernel
def execute(machine: Any, lines: Array) -> None:
    m, halt, address = machine
    simd.call(address, (m, halt, simd.pointer(lines), np.int64(0), len(lines)))
