"""The Python side of the compiled loops: their memory, their arguments and their slices."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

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


class OneNet:
    """Trains one net, a pattern at a time. The net's arrays become views of the engine's memory."""

    def __init__(
        self, trace: Trace, net: Network, task: Task, plan: Plan, cores: Cores, spare: int
    ) -> None:
        self.cores, self.settles = cores, trace.settles
        dtype, self.net, self.halt = net.W[0].dtype, net, Halt()
        self.program, constants = assemble(trace, 1, min(plan.batch_size, len(task)) > 1, True)
        arguments.fits_in_memory(
            f"training a net of sizes {net.sizes}",
            spare + self.program.size * dtype.itemsize,
            f"use smaller layers. Each is padded to a multiple of {WIDTH} units",
        )
        x, y = tables(task, net.sizes[0], net.sizes[-1], dtype)
        self.data = loops.Data(x, y, min(plan.batch_size, len(task)), plan.shuffle)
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
    scorer: Program | None  # with a pattern in each lane
    _converted: dict[Task, tuple[Array, Array]] = field(default_factory=dict)

    dtype = FLOAT

    @classmethod
    def of(cls, trace: Trace, n_nets: int, batched: bool) -> "CompiledEnsemble":
        weights = trace.architecture.n_weights
        # A full set of lanes costs about as much as this many nets, one at a time.
        in_lanes = weights <= layout.MOST_WEIGHTS_IN_LANES and n_nets > 10 + weights / 100
        # Larger products are summed in halves, and a score must have the same bits either way.
        small = all(
            a * (b + WIDTH) < layout.SHARED_FROM for *_, a, b in trace.architecture.connections()
        )
        scorer = assemble(trace, WIDTH, False, one_net=True)[0] if small else None
        return cls(*assemble(trace, WIDTH if in_lanes else 1, batched), scorer)

    @property
    def at_once(self) -> int:
        """How many nets train side by side."""
        return self.program.lanes

    @property
    def n_bytes(self) -> int:
        return max(self.program.size, self.scorer.size if self.scorer else 0) * FLOAT.itemsize

    def for_settings(self, settings: slice) -> "CompiledEnsemble":
        """A copy for some of the settings, and for one thread."""
        scorer = self.scorer and _writable(self.scorer)
        return CompiledEnsemble(_writable(self.program), self.constants[settings].copy(), scorer)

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
            self.constants,
            streams.order_counters(plan.seed, nets.numbers, trained, len(task)),
            plan.gain(nets.epochs, nets.trained_before),
            plan.rate_decay,
            until,
        )
        program, lanes = self.program, loops.Lanes.idle(self.at_once, len(task))
        given = _arrays(program, FLOAT, halt), program, self._data(task, plan)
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
        data, totals = self._data(task, Plan()), np.zeros((len(nets.weights), 2))
        program, score = self.program, loops.score_nets
        rows: tuple[Array, ...] = ()
        cues = (data.y if backward else data.x)[:: 1 + len(task) // 16]
        # Patterns side by side are faster, unless they are few or have many zeros to skip.
        if (
            self.scorer
            and len(task) >= 2 * WIDTH
            and (self.at_once > 1 or cues.astype(bool).mean() > 0.25)
        ):
            program, score = self.scorer, loops.score_patterns
            rows = (np.arange(len(task) + WIDTH, dtype=np.int32) % len(task),)
        asked = _arrays(program, FLOAT, halt), program, data, criterion, backward, nets
        with first_use("scores", score):
            score(*asked, self.constants, totals[:0], *rows)
        score(*asked, self.constants, totals, *rows)
        return totals

    def resume(self, states: Iterable[dict[str, Any]]) -> None:
        """A compiled rule keeps no state."""

    def states_kept(self) -> dict[str, Array]:
        return {}

    def _data(self, task: Task, plan: Plan) -> loops.Data:
        if task not in self._converted:
            blocks = self.program.blocks
            self._converted[task] = tables(task, blocks[0, 1] - 1, blocks[-2, 2], FLOAT)
        return loops.Data(*self._converted[task], min(plan.batch_size, len(task)), plan.shuffle)


def _writable(program: Program) -> Program:
    """Arrays from another process may be read-only, for which numba would compile again."""
    return Program._make(a.copy() if isinstance(a, np.ndarray) else a for a in program)
