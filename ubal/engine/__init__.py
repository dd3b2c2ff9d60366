"""The one door to compiled speed. docs/engine.md explains what lies behind it.

Nothing outside this folder imports anything but this module. Numba loads on first use.
"""
# ruff: noqa: F401  (what is imported here goes through the door)

import importlib
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ubal._support import arguments, progress
from ubal.core import Architecture, Network, Plan, Task
from ubal.engine.graph import NotCompilable
from ubal.engine.program import MOST_WEIGHTS_IN_LANES, WIDTH, Assembler
from ubal.engine.terms import Course, Halt, Nets, Stopping, count_epoch
from ubal.engine.trace import trace
from ubal.rules.rule import Rule

# BLAS repays Python's overhead from about this many weights times patterns in a batch.
BLAS_WORK = 400_000
MOST_UNASKED_UPDATES = 10**8  # in NumPy, about an hour of one core
_told: weakref.WeakKeyDictionary[type, set[str]] = weakref.WeakKeyDictionary()


def attempt(engine: str, rule: Rule, make: Callable[[], Any], updates: int = 0) -> Any:
    """What `make` compiles; or None, if NumPy is to give the same results more slowly.

    `updates` is the most that an ensemble may make.
    """
    if arguments.choice("engine", engine, ("auto", "compiled", "numpy")) == "numpy":
        return None
    try:
        return make() if _numba_works() else None
    except NotCompilable as refusal:
        name, reason = type(rule).__name__, str(refusal)
    refused = f"{name} cannot be compiled: {reason}\n"
    if engine == "compiled":
        raise NotCompilable(f'{refused}Pass engine="numpy" to run it as written, more slowly.')
    if updates > MOST_UNASKED_UPDATES:
        raise NotCompilable(
            f"{refused}In NumPy, up to {updates:,} updates may take hours. Lower n_nets or "
            'max_epochs, or pass engine="numpy" to run them all.'
        )
    if reason not in _told.setdefault(type(rule), set()):
        _told[type(rule)].add(reason)
        progress.say(f"{name} runs in NumPy, more slowly: {reason}.")
    return None


@cache
def _numba_works() -> bool:
    try:
        return not importlib.import_module("numba").config.DISABLE_JIT
    except ImportError:
        return False


def for_one_net(rule: Rule, net: Network, task: Task, plan: Plan) -> Any:
    """What has `train_one` and `n_bytes`: a whole loop, or a step for each batch of Python's."""
    from ubal.engine.batched import Batched
    from ubal.engine.machine import Machine

    recorded, dtype = trace([rule], net.architecture, task, plan), net.W[0].dtype
    batch_size = min(plan.batch_size, len(task))
    wide = batch_size >= 4 and batch_size * net.architecture.n_weights >= BLAS_WORK
    if wide or plan.schedule or any(plan.dropout):
        return Batched(recorded, batch_size, dtype)
    program = Assembler(recorded, 1, gathers=batch_size > 1).program(watch_output=True)
    return Machine(net.sizes, program, recorded.graph.table_of_constants(), dtype)


def for_ensemble(rules: list[Rule], shape: Architecture, task: Task, plan: Plan, n: int) -> Any:
    """One `Machine` for n nets of each rule. The rules may differ only in their floats."""
    from ubal.engine.machine import Machine

    recorded, weights = trace(rules, shape, task, plan), shape.n_weights
    # A full set of lanes costs about as much as this many nets, one at a time.
    fills_lanes = weights <= MOST_WEIGHTS_IN_LANES and len(rules) * n > 4 + weights / 100
    gathers = min(plan.batch_size, len(task)) > 1
    program = Assembler(recorded, WIDTH if fills_lanes else 1, gathers=gathers).program()
    return Machine(shape.sizes, program, recorded.graph.table_of_constants(), np.dtype("f4"))
