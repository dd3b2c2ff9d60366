"""The fast way to train one wide net: a batch at a time."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
from numba.extending import get_cython_function_address

from ubal._support import Array, rounding
from ubal._support.cores import allowed_threads
from ubal.core import History, Network, Plan, Task, learning, streams
from ubal.engine import loops, machine
from ubal.engine.batch_kernels import Batches, run_lines
from ubal.engine.caching import compile_once
from ubal.engine.graph import Op
from ubal.engine.program import CONSTANTS, GAIN, OCCUPIED, PHASE, STREAMS, WIDTH, Assembler, Program
from ubal.engine.terms import Halt
from ubal.engine.trace import Trace

# Threads share a batch's patterns if each gets so many, and the batch this many multiplications.
LEAST_PATTERNS, LEAST_WORK = 50, 10**8
UPDATES = (Op.SUM_FRAMES, Op.DECAY, Op.LEARN, Op.LEARN_BIAS)
BLAS = "scipy.linalg.cython_blas"


class Batched:
    """Trains one net with a `learning.Step`. Its arrays become views of the engine's memory."""

    def __init__(self, trace: Trace, batch_size: int, dtype: np.dtype) -> None:
        self.trace, self.dtype, shape = trace, dtype, trace.architecture
        self.program = Assembler(trace, 1, batch_size).program(watch_output=True)
        # The cut depends on the work alone, since it changes the rounding.
        work = batch_size * shape.n_weights * (20 if trace.settles else 1)
        fitting = [n for n in (2, 4, 8) if batch_size >= n * LEAST_PATTERNS and work >= LEAST_WORK]
        self.cuts = np.linspace(0, batch_size, 1 + max(fitting, default=1), dtype=int).tolist()
        # Besides the program: a batch's dropout masks and outputs.
        n_floats = self.program.size + 3 * batch_size * sum(shape.sizes)
        self.n_bytes = n_floats * dtype.itemsize

    def train_one(self, net: Network, task: Task, plan: Plan, history: History) -> None:
        program, self.halt = self.program, Halt()
        gemm = get_cython_function_address(BLAS, "sgemm" if self.dtype == np.float32 else "dgemm")
        x, y = machine.tables(task, net.sizes, self.dtype)
        n_classes = y.shape[1] if task.has_classes and y.shape[1] < self.cuts[1] else 0
        shared = x, y, y.argmax(1), n_classes, gemm
        memory, self.frames = machine.allocate(program, self.dtype, self.halt)
        self._move_in(net, memory[0])
        self.passes, self.updates = [], []
        for part, first in enumerate(self.cuts[:-1]):
            own = Batches(*shared, np.zeros(7, np.int32), np.zeros(2, self.dtype))
            start = first * program.frame
            own_frames = memory[0][start:], *memory[1:]
            self.passes.append(partial(run_lines, own_frames, _passes(program, start), own))
            some_columns = _updates(program, start, part, len(self.cuts) - 1)
            self.updates.append(partial(run_lines, memory, some_columns, own))
        no_rows = np.zeros(0, np.int32)
        compile_once((run_lines, self.dtype), partial(self.passes[0], no_rows, True))
        with ThreadPoolExecutor(allowed_threads()) as self.pool:  # threads start only when asked
            learning.train_and_score(net, task, plan, history, self._step, reshuffled=_reshuffled)

    def _move_in(self, net: Network, floats: Array) -> None:
        constants = self.trace.graph.table_of_constants().repeat(WIDTH)
        self.frames[:, CONSTANTS : CONSTANTS + len(constants)] = constants
        self.frames[:, OCCUPIED : OCCUPIED + WIDTH] = 1
        for k, (start, rows, columns, step) in enumerate(self.program.blocks):
            weights, biases = (net.M, net.d) if k % 2 else (net.W, net.b)
            block = floats[start:][: rows * step].reshape(rows, step)[:, :columns]
            block[:-1], block[-1] = weights[k // 2], biases[k // 2]
            weights[k // 2], biases[k // 2] = block[:-1], block[-1]

    def _step(self, net: Network, task: Task, rows: Array, gain: float, clock: int) -> Array:
        frames = self.frames[: len(rows)]
        for layer, (mask, _) in net.dropped.items():
            if start := self.program.masks[layer]:
                frames[:, start : start + mask.shape[1]] = mask
        frames[:, STREAMS : STREAMS + WIDTH].view(np.uint64)[:, 0] = net.stream.counters
        frames[0, GAIN : GAIN + WIDTH] = gain
        frames[0, PHASE : PHASE + WIDTH] = rounding.phase(clock)
        if self.trace.settles or len(self.passes) > 1:
            parts = zip(self.passes, pairwise(self.cuts))
            self.halt.run(self.pool, [partial(run, rows[a:b], True) for run, (a, b) in parts])
            # An update is never halted halfway.
            Halt().run(self.pool, [partial(run, rows, False) for run in self.updates])
        else:
            self.passes[0](rows, True)
            self.updates[0](rows, False)
        return frames[:, self.program.forward_output :][:, : task.y.shape[1]]


def _reshuffled(order: Array, seed: int, net: int, epoch: int) -> Array:
    """`streams.reshuffled`, compiled."""
    order = order.astype(np.int32)
    loops.reshuffle_one(order, streams.order_counters(seed, net, epoch, len(order))[0])
    return order


def _passes(program: Program, start: int) -> Program:
    """The lines before the updates, for the frames from address `start` on."""
    lines = program.learn[~np.isin(program.learn["op"], UPDATES)]
    lines["weights"] -= start
    lines["a"][lines["op"] == Op.BIAS] -= start
    return program._replace(learn=lines)


def _updates(program: Program, start: int, part: int, n_parts: int) -> Program:
    """The updates of one part of every matrix's columns, with the spare room of frame `start`."""
    lines = program.learn[np.isin(program.learn["op"], UPDATES)]
    panels = -(-lines["columns"] // WIDTH)
    first, last = (panels * k // n_parts * WIDTH for k in (part, part + 1))
    lines["columns"] = np.minimum(lines["columns"], last) - first
    for field in ("out", "a", "b", "weights"):
        is_sender = (lines["op"] == Op.LEARN) & (field == "a")
        lines[field] += start * (lines[field] == program.spare) + first * ~is_sender
    return program._replace(learn=lines[lines["columns"] > 0], spare=program.spare + start)
