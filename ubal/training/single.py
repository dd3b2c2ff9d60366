"""Train one net."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ubal import engine as compiled
from ubal._support import arguments
from ubal._support import progress as progress_bars
from ubal._support.cores import one_blas_thread
from ubal.core import Criterion, History, Network, Plan, Task
from ubal.rules._checks import check_task
from ubal.rules._purity import Reach
from ubal.rules.rule import Rule
from ubal.training import records
from ubal.training.plain import PlainStep
from ubal.training.watching import Measures, Validation, Watched

if TYPE_CHECKING:
    import pandas as pd


class DivergenceError(FloatingPointError):
    """Weights became infinite or NaN."""


DIVERGED = (
    "training diverged: the weights overflowed or became NaN. The net is as it was before. "
    "Lower learning_rate, or look for a division by zero in the rule"
)


def train(
    net: Network,
    rule: Rule,
    task: Task,
    epochs: int = 100,
    batch_size: int = 1,
    shuffle: bool = True,
    seed: int = 0,
    *,
    rate_decay: float = 1.0,
    resume_decay: bool = False,
    schedule: Callable[[float], float] | None = None,
    dropout: float | tuple[float, float] = 0.0,
    validation: Validation = None,
    measure: Measures | None = None,
    tolerance: float | None = None,
    after_epoch: Callable[[Network], object] | None = None,
    progress: bool = True,
    engine: str = "auto",
) -> "pd.DataFrame":
    """Train `net` in place, and return a table with one row per epoch.

    A batch sums its updates. Each epoch's updates are `rate_decay` times the last one's; with
    `resume_decay`, that counts from the net's first epoch ever and not from this call's.
    `schedule(t)` also scales each batch's updates, where t is the net's epochs so far, such as
    2.5. `dropout` is the share of hidden units that each pattern silences, or a pair of shares:
    of inputs, and of hidden units. `after_epoch(net)` may change the weights, as by clipping.

    `engine="auto"` compiles the rule if it can. Otherwise it says why, and runs the rule's text in
    NumPy, as `engine="numpy"` does. `engine="compiled"` raises `NotCompilable` instead.

    The columns `error` (mean squared) and `accuracy` score each pattern just before the net
    learns from it. Accuracy is defined by `Task.correct`: NaN for real-valued targets without
    `tolerance`. After each epoch, `validation_error` and `validation_accuracy` score `validation`.
    That may also name several tasks, as in {"A": a, "B": b}, for `A_error` and so on.
    `measure={"name": f}` adds a column of the numbers `f(net)`. With names in either, the table
    begins with epoch 0, the net as this call found it.

    Several calls with one seed equal one long call. After an interrupt, `net` holds the progress
    so far. If the weights diverge, `DivergenceError` is raised and `net` is as before the call.
    """
    import pandas as pd

    arguments.instance("net", net, Network, "ubal.Network.random((4, 2, 4))")
    arguments.instance("rule", rule, Rule, "ubal.UBAL()")
    work = net._checked()
    check_task(work.architecture, task)
    rule.check_sizes(work.sizes)
    criterion, watched = task.criterion(tolerance), Watched(validation, measure, work.architecture)
    epochs = arguments.count("epochs", epochs)
    plan = Plan(batch_size, shuffle, seed, rate_decay, resume_decay, schedule, dropout)  # type: ignore[arg-type]
    rule._prepare(work, plan.seed, 0)
    pauses = bool(watched.tasks or watched.measures or after_epoch)
    choose = partial(_trainer, rule, work, task, plan, engine, epochs, pauses)
    (trainer, used), reach = choose(), Reach("self", rule)
    settings = records.of_data(task, watched.tasks) | vars(plan) | vars(work.architecture)
    settings |= {"tolerance": tolerance, "after_epoch": after_epoch}
    stamp, totals = records.of_call("train", rule, used, **settings), np.zeros((epochs, 2))
    before = net._checked(copied=pauses)  # without pauses, the net itself is the way back

    def advance(history: History, first: int) -> None:
        """`net` gets what comes of it, even after an interrupt, unless it diverges."""
        later = replace(plan, decayed=0 if plan.resume_decay else first)
        try:
            with np.errstate(all="ignore"):  # reported as divergence
                trainer.train_one(work, task, later, history)
        finally:
            if finite := all(np.isfinite(a).all() for a in (history.totals, *work.arrays())):
                stamp.update(engine=used, epochs=work.epochs - before.epochs)
                work.record = records.appended(before.record, stamp)
                _copy_into(net, work)
        if not finite:
            _copy_into(net, before)
            raise DivergenceError(DIVERGED)

    def look(net: Network) -> list[float]:
        tests = [(t, criterion.shared_with(t.criterion(tolerance))) for t in watched.tasks.values()]
        return [value for test in tests for value in _score(net, *test)] + watched.measured(net)

    seen = [look(work)] if watched.from_start else []
    with progress_bars.bar(epochs * len(task), " patterns", progress) as bar, one_blas_thread():
        for first, part in enumerate(totals[:, None] if pauses else [totals]):
            advance(History(criterion, part, bar.update), first)
            if after_epoch is not None:
                after_epoch(net)
                _take_changes(work, net._checked())
                if used == "compiled" and Reach("self", rule).changed_since(reach):
                    (trainer, used), reach = choose(), Reach("self", rule)
            seen.append(look(net))

    index = pd.RangeIndex(1, epochs + 1, name="epoch")
    history = pd.DataFrame(criterion.means(totals, task.y), index, ["error", "accuracy"])
    if watched.from_start:
        history = history.reindex(pd.RangeIndex(epochs + 1, name="epoch"))
    scores = [f"{name}_{end}" for name in watched.tasks for end in history]
    if names := [*scores, *watched.measures]:
        history[names] = seen
    history.attrs["ubal"] = stamp
    return history


def score(net: Network, task: Task, tolerance: float | None = None) -> tuple[float, float]:
    """The mean squared error and the accuracy of `net.forward` on `task`.

    The accuracy is NaN for real-valued targets, unless `tolerance` says how close is right.
    """
    arguments.instance("task", task, Task, "ubal.Task(x, y)")
    return _score(net, task, task.criterion(tolerance))


def _score(net: Network, task: Task, criterion: Criterion) -> tuple[float, float]:
    outputs = net.forward(task.x)
    if outputs.shape != task.y.shape:
        raise ValueError(f"net has {outputs.shape[1]} outputs, but task has {task.y.shape[1]}")
    error, accuracy = criterion.means(criterion.totals(outputs, task.y), task.y)
    return float(error), float(accuracy)


def _trainer(
    rule: Rule, net: Network, task: Task, plan: Plan, engine: str, epochs: int, pauses: bool
) -> tuple[Any, str]:
    """What trains this net, if that fits into memory, and the name of its engine."""
    machine = compiled.attempt(engine, rule, partial(compiled.for_one_net, rule, net, task, plan))
    size = sum(array.nbytes for array in net.arrays())
    # NumPy holds each change, and a batch's activations.
    plain = 2 * size + 128 * min(plan.batch_size, len(task)) * sum(net.sizes)
    needed = (2 + 2 * pauses) * size + (machine.n_bytes if machine else plain) + 128 * epochs
    remedy = "use smaller layers or batches, or fewer epochs"
    arguments.fits_in_memory(f"training a net of sizes {net.sizes}", needed, remedy)
    return (machine, "compiled") if machine else (PlainStep(rule, responds=True), "numpy")


def _take_changes(work: Network, changed: Network) -> None:
    if changed.architecture != work.architecture:
        raise ValueError("after_epoch may change a net's weights, but not its layers or units")
    for own, new in zip(work.arrays(), changed.arrays()):
        own[...] = new
    work.state = changed.state


def _copy_into(net: Network, source: Network) -> None:
    for name in ("settling", "readout", "epochs", "record"):
        setattr(net, name, getattr(source, name))
    net.order, net.state = copy.deepcopy((source.order, source.state))
    for name in "WMbd":
        arrays = getattr(net, name)
        for layer, new in enumerate(getattr(source, name)):
            old = arrays[layer]
            if (
                isinstance(old, np.ndarray)
                and old.flags.owndata
                and old.flags.writeable
                and (old.dtype, old.shape) == (new.dtype, new.shape)
            ):
                old[...] = new
            else:  # a user's list, or a view such as W.T, through which we must not write
                arrays[layer] = new.copy()
