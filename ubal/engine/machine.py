"""The Python side of the compiled loops: their memory and their arguments."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ubal._support import Array, rounding
from ubal.core import Criterion, History, Network, Plan, Task, learning, streams
from ubal.engine import kernels, loops
from ubal.engine.caching import compile_once
from ubal.engine.program import QUANTUM, WIDTH, Program
from ubal.engine.terms import Course, Halt, Nets, Stopping

Memory = tuple[Array, Array, int]  # see `kernels.machine_of`
BRIEF_WORK = 10**8  # floats times steps that end too soon to need a thread for Ctrl-C


def allocate(program: Program, dtype: np.dtype, halt: Halt) -> tuple[Memory, Array]:
    """Memory in which no vector straddles a cache line, and a view with a row for each frame."""
    interpreter = partial(kernels.interpreter, dtype, program.lanes)
    compile_once((dtype, program.lanes), interpreter)
    block = np.zeros(program.size + WIDTH, dtype)
    floats = block[-block.ctypes.data % 64 // block.itemsize :][: program.size]
    frames = floats[: program.weights].reshape(-1, program.frame)
    frames[:, program.ones : program.ones + program.widest] = 1
    frames[:, QUANTUM : QUANTUM + WIDTH] = rounding.quantum(dtype)
    return (floats, halt.flag, interpreter().address), frames


def tables(task: Task, sizes: Sequence[int], dtype: np.dtype) -> tuple[Array, Array]:
    """x and y as one array type, whatever users pass, so that numba compiles once."""
    given = task.in_float32() if dtype == np.float32 else (task.x, task.y)
    x, y = (np.ascontiguousarray(table, dtype).view() for table in given)
    x.flags.writeable = y.flags.writeable = False
    if (x.shape, y.shape) != ((len(x), sizes[0]), (len(x), sizes[-1])):  # no loop checks bounds
        raise ValueError(f"the task's x and y were reshaped, to {x.shape} and {y.shape}")
    return x, y


@dataclass(frozen=True)
class Machine:
    """Trains and scores `Nets`. It holds arrays and no rule, so it travels to any worker."""

    sizes: tuple[int, ...]
    program: Program
    constants: Array
    dtype: np.dtype

    @property
    def n_bytes(self) -> int:
        return self.program.size * self.dtype.itemsize

    def for_settings(self, settings: slice) -> "Machine":
        """A copy. Arrays from another process may be read-only, for which numba compiles again."""
        program = Program._make(a.copy() if isinstance(a, np.ndarray) else a for a in self.program)
        return replace(self, program=program, constants=self.constants[settings].copy())

    def train(self, nets: Nets, waiting: Array, until: int, course: Course, halt: Halt) -> None:
        """Take the `waiting` rows of `nets` to epoch `until`, or until they stop."""
        work = self._work(course.task, course.plan, course.test, waiting, np.zeros((0, 2)))
        self._training(work, nets, until, course, halt)()

    def train_one(self, net: Network, task: Task, plan: Plan, history: History) -> None:
        """`learning.train_and_score`, as an ensemble of one. The net gets new arrays."""
        order, totals = learning.order_so_far(net, len(task), plan.shuffle), history.totals
        nets, halt, shown = Nets.of(net.flat()[None], order[None], 0, 0), Halt(), 0
        nets.trained_before[0] = net.epochs
        work = self._work(task, plan, history.criterion, np.arange(1), totals)
        never = Stopping(len(totals), False, 1, False, 0.0, False)
        training = self._training(work, nets, len(totals), Course(task, plan, never), halt)

        def watch() -> None:
            nonlocal shown
            history.advance(new := int(halt.flag[1]) - shown)
            shown += new
            if not np.isfinite(totals[nets.epochs[0] - 1]).all():
                halt.set()

        steps = len(totals) * len(task) * (1.0 + self.program.learn["max_steps"].sum())
        try:
            if steps * self.program.size < BRIEF_WORK:
                training()
            else:
                with ThreadPoolExecutor(1) as pool:
                    pool.submit(int)  # a pool waits for no thread whose start was interrupted
                    halt.run(pool, [training], watch)
            watch()
        finally:
            net.W, net.M, net.b, net.d = net.architecture.split(nets.weights[0])
            net.epochs, net.order = net.epochs + int(nets.epochs[0]), order

    def totals(
        self, nets: Nets, rows: Array, task: Task, test: Criterion, back: bool, halt: Halt
    ) -> Array:
        """`Criterion.totals` for each of these rows of `nets`."""
        work = self._work(task, Plan(), test, rows, np.zeros((len(rows), 2)))
        self._ready(loops.score_nets, halt, work, nets, back)()
        return work.totals

    def _work(self, task: Task, plan: Plan, test: Criterion, rows: Array, totals: Array) -> Any:
        x, y = tables(task, self.sizes, self.dtype)
        how = min(plan.batch_size, len(task)), plan.shuffle, plan.rate_decay
        return loops.Work(x, y, *how, test, self.constants, rows, totals)

    def _training(self, work: Any, nets: Nets, until: int, course: Course, halt: Halt) -> Any:
        trained, n, seed = nets.trained_before + nets.epochs, len(work.x), course.plan.seed
        clocks = loops.Clocks(
            streams.order_counters(seed, nets.numbers, trained, n),
            streams.noise_counters(seed, nets.numbers, trained * n),
            rounding.phase(trained * n),
            course.plan.fallen(nets.trained_before),
            until,
        )
        return self._ready(loops.train_queue, halt, work, nets, clocks, course.stopping)

    def _ready(self, loop: Any, halt: Halt, work: loops.Work, *more: Any) -> Callable[[], None]:
        """The loop with its arguments, compiled."""
        given = partial(loop, allocate(self.program, self.dtype, halt)[0], self.program)
        no_nets = work._replace(waiting=work.waiting[:0])
        compile_once((loop, self.dtype), partial(given, no_nets, *more))
        return partial(given, work, *more)
