"""The Python side of the compiled loops: their memory, their arguments and their slices."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ubal import learning, streams
from ubal._support import arguments, progress, rounding
from ubal._support.arguments import Array
from ubal.engine import kernels, loops
from ubal.engine import program as layout
from ubal.engine.caching import first_use
from ubal.engine.cores import Cores
from ubal.engine.program import WIDTH, Program, assemble
from ubal.engine.terms import Halt, Nets, Stopping
from ubal.engine.trace import Trace
from ubal.learning import Plan
from ubal.network import Network
from ubal.scores import Criterion
from ubal.tasks import Task

FLOAT = np.dtype(np.float32)


def _arrays(program: Program, dtype: np.dtype, halt: Halt) -> tuple[Array, Array, Array]:
    mailbox = np.zeros(layout.MAILBOX_SIZE, np.int64)
    with first_use("interpreter", dtype):
        mailbox[layout.INTERPRETER] = kernels.interpreter(dtype).address
    return layout.allocate(program, dtype), mailbox, halt.flag


def tables(task: Task, inputs: int, outputs: int, dtype: np.dtype) -> tuple[Array, Array]:
    """x and y as one array type, whatever users pass, so that numba compiles once."""
    x, y = (np.ascontiguousarray(table, dtype).view() for table in (task.x, task.y))
    x.flags.writeable = y.flags.writeable = False
    if (x.shape, y.shape) != ((len(x), inputs), (len(x), outputs)):  # the loops check no bounds
        raise ValueError(f"the task's x and y were reshaped, to {x.shape} and {y.shape}")
    return x, y


def _data(task: Task, plan: Plan, program: Program, dtype: np.dtype) -> loops.Data:
    x, y = tables(task, program.blocks[0, 1] - 1, program.blocks[-2, 2], dtype)
    return loops.Data(x, y, min(plan.batch_size, len(x)), plan.shuffle)


class OneNet:
    """Trains one net, a pattern at a time. The net's arrays become views of the engine's memory."""

    def __init__(
        self, trace: Trace, net: Network, task: Task, plan: Plan, cores: Cores, spare: int
    ) -> None:
        self.cores = cores
        dtype, self.net, self.halt = net.W[0].dtype, net, Halt()
        self.program, constants = assemble(trace, 1, min(plan.batch_size, len(task)) > 1, True)
        arguments.fits_in_memory(
            f"training a net of sizes {net.sizes}",
            spare + self.program.size * dtype.itemsize,
            f"use smaller layers. Each is padded to a multiple of {WIDTH} units",
        )
        self.data, self.settles = _data(task, plan, self.program, dtype), trace.settles
        self.arrays = _arrays(self.program, dtype, self.halt)
        memory = self.arrays[0]
        with np.errstate(over="ignore"):  # a rate too large for float32 is reported as divergence
            memory[self.program.constants :][: constants.size * WIDTH] = constants.repeat(WIDTH)
        memory[layout.OCCUPIED :][:WIDTH] = 1
        memory[layout.PHASE :][:WIDTH] = rounding.phase(net.epochs * len(task))
        for k, (start, rows, columns, step) in enumerate(self.program.blocks):
            weights, biases = (net.M, net.d) if k % 2 else (net.W, net.b)
            for offset in (self.program.to_next_weights, 0):
                block = memory[start + offset :][: rows * step].reshape(rows, step)[:, :columns]
                block[:-1], block[-1] = weights[k // 2], biases[k // 2]
            weights[k // 2], biases[k // 2] = block[:-1], block[-1]
        net.order = learning.order_so_far(net, len(task), plan.shuffle)
        self.counter = streams.order_counters(plan.seed, 0, net.epochs, len(task))
        if max(weights.size for weights in net.W) >= layout.SHARED_FROM:
            mailbox = self.arrays[1]
            cores.employ([partial(loops.assist, memory, mailbox)], mailbox[layout.DISMISSED :])
        self.slices = progress.slices(self.program.size)

    def train(
        self,
        gains: Array,
        criterion: Criterion,
        totals: Array,
        tick: Callable[[int], None],
    ) -> None:
        """One epoch for each of `gains`, with its scores added to that row of `totals`."""
        given = self.arrays, self.program, self.data, criterion, self.net.order, self.counter
        advance, n_patterns = partial(loops.train_one, *given, gains, totals), len(self.data.x)
        with first_use("one net", self.data.x.dtype):
            advance(0, 0)
        done, end, before = 0, len(gains) * n_patterns, self.net.epochs
        while done < end:
            first, last = done, min(done + next(self.slices), end)
            done = self.cores.call(
                partial(advance, first, last), self.halt if self.settles else None
            )
            self.net.epochs = before + done // n_patterns
            tick(done - first)


@dataclass(frozen=True)
class CompiledEnsemble:
    """Trains and scores `Nets`. It holds arrays and no rule, so it travels to any worker."""

    program: Program
    constants: Array

    dtype = FLOAT

    @classmethod
    def of(cls, trace: Trace, n_nets: int, batched: bool) -> "CompiledEnsemble":
        weights = trace.architecture.n_weights
        # A full set of lanes costs about as much as this many nets, one at a time.
        in_lanes = weights <= layout.MOST_WEIGHTS_IN_LANES and n_nets > 10 + weights / 100
        return cls(*assemble(trace, WIDTH if in_lanes else 1, batched))

    @property
    def at_once(self) -> int:
        """How many nets train side by side."""
        return self.program.lanes

    @property
    def n_bytes(self) -> int:
        return self.program.size * FLOAT.itemsize

    def for_settings(self, settings: slice) -> "CompiledEnsemble":
        return CompiledEnsemble(self.program, self.constants[settings])

    def train(
        self,
        nets: Nets,
        waiting: Array,
        until: int,
        task: Task,
        plan: Plan,
        stopping: Stopping,
        halt: Halt,
        on_finished: Callable[[int], None],
    ) -> None:
        """Take the `waiting` rows of `nets` to epoch `until`, or until they stop."""
        trained = nets.trained_before + nets.epochs
        queue = loops.Queue(
            waiting,
            self.constants.copy(),  # one that came from another process may be read-only
            streams.order_counters(plan.seed, nets.numbers, trained, len(task)),
            plan.gain(nets.epochs, nets.trained_before),
            plan.rate_decay,
            until,
        )
        program, lanes = self._writable(), loops.Lanes.idle(self.at_once, len(task))
        given = _arrays(program, FLOAT, halt), program, _data(task, plan, program, FLOAT)
        finished = 0
        for steps in progress.slices(program.size):
            if halt or finished == len(waiting):
                break
            with first_use("queue"):
                loops.train_queue(*given, stopping, nets, queue, lanes, steps)
            on_finished(int(lanes.cursor[loops.FINISHED]) - finished)
            finished = int(lanes.cursor[loops.FINISHED])

    def totals(
        self, nets: Nets, task: Task, criterion: Criterion, backward: bool, halt: Halt
    ) -> Array:
        """`Criterion.totals` for each net."""
        program, totals = self._writable(), np.zeros((len(nets.weights), 2))
        given = _arrays(program, FLOAT, halt), program, _data(task, Plan(), program, FLOAT)
        asked = *given, criterion, backward, nets, self.constants.copy()
        with first_use("scores"):
            loops.score_nets(*asked, totals[:0])
        loops.score_nets(*asked, totals)
        return totals

    def _writable(self) -> Program:
        """Arrays from another process may be read-only, for which numba would compile again."""
        return Program._make(a.copy() if isinstance(a, np.ndarray) else a for a in self.program)
