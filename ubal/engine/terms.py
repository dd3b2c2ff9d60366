"""What goes through the engine's door besides rules, nets and tasks."""

from concurrent.futures import Executor, wait
from typing import Any, NamedTuple

import numpy as np

from ubal._support import Array
from ubal.core import Criterion, Plan, Task


class Nets(NamedTuple):
    """Some nets of an ensemble, one a row. Training changes these arrays in place."""

    weights: Array  # as in `Network.flat`
    orders: Array  # as in `Network.order`
    numbers: Array  # the k of net k
    settings: Array  # which of the rules trains each net
    trained_before: Array  # epochs, before this call
    epochs: Array  # in this call
    streaks: Array  # solved epochs in a row
    solved_at: Array  # the first epoch with a long enough streak, or 0

    @classmethod
    def of(cls, weights: Array, orders: Array, numbers: Any, settings: Any) -> "Nets":
        counts = np.zeros((6, len(weights)), np.int64)
        counts[0], counts[1] = numbers, settings
        return cls(weights, orders, *counts)


class Stopping(NamedTuple):
    """When a net counts as solved, and when it stops. `train_many` documents the fields."""

    max_epochs: int
    stop_when_solved: bool
    streak: int
    both_directions: bool
    tolerance: float
    solvable: bool  # False for real-valued targets without a tolerance


class Course(NamedTuple):
    """What an ensemble's nets go through."""

    task: Task
    plan: Plan
    stopping: Stopping

    @property
    def test(self) -> Criterion:
        """To solve the task, a net needs every output right, and not only the largest."""
        return Criterion(True, False, self.stopping.tolerance)


def count_epoch(nets: Nets, row: Any, solved: bool, stopping: Stopping) -> bool:
    """Note whether the net is solved after one more epoch. Does it stop? Both engines run this."""
    row = np.uint64(row)  # so that compiled code need not look for a negative index
    nets.epochs[row] += 1
    nets.streaks[row] = (nets.streaks[row] + 1) * solved
    if nets.streaks[row] != stopping.streak or nets.solved_at[row]:
        return False
    nets.solved_at[row] = nets.epochs[row]
    return stopping.stop_when_solved


class Halt:
    """A flag that one thread sets to end another's work at once, inside compiled code too."""

    def __init__(self) -> None:
        self.flag = np.zeros(2, np.int64)  # a lone net counts its patterns beside it

    def set(self) -> None:
        self.flag[0] = 1

    def __bool__(self) -> bool:
        return bool(self.flag[0])

    def run(self, pool: Executor, pieces: list[Any], meanwhile: Any = lambda: None) -> None:
        """Do the work in other threads, so that this one sees Ctrl-C and can set the flag."""
        futures: list[Any] = []
        try:
            futures += (pool.submit(piece) for piece in pieces)
            while wait(futures, 0.1).not_done:  # an endless wait would hide Ctrl-C on Windows
                meanwhile()
        except BaseException:
            self.set()
            wait(futures)
            raise
        for future in futures:
            future.result()
