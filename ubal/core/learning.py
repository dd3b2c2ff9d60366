"""What training means, in plain NumPy. Every faster path is tested against this loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ubal._support import Array, arguments, rounding
from ubal.core import streams
from ubal.core.network import Network
from ubal.core.primitives import Addition, Change
from ubal.core.scores import Criterion
from ubal.core.task import Task

# step(net, task, rows, gain, clock) learns from one batch. `clock` counts the net's batches.
Step = Callable[[Network, Task, Array, float, int], object]


@dataclass(frozen=True)
class Plan:
    """How the patterns are shown. `ubal.train` documents the fields."""

    batch_size: int = 1
    shuffle: bool = True
    seed: int = 0
    rate_decay: float = 1.0
    resume_decay: bool = False
    schedule: Callable[[float], float] | None = None
    dropout: tuple[float, float] = (0.0, 0.0)
    decayed: int = 0  # epochs for which the rate has fallen in earlier calls

    def __post_init__(self) -> None:
        dropout = self.dropout if np.iterable(self.dropout) else (0, self.dropout)
        vars(self).update(
            batch_size=arguments.count("batch_size", self.batch_size),
            shuffle=bool(self.shuffle),
            seed=arguments.count("seed", self.seed, least=0),
            rate_decay=arguments.number("rate_decay", self.rate_decay, most=1),
            resume_decay=bool(self.resume_decay),
            dropout=arguments.strengths("dropout", dropout),
        )
        if len(self.dropout) != 2 or 1 in self.dropout:
            raise ValueError("dropout must be two shares under 1: of inputs, and of hidden units")
        if self.schedule is not None and not callable(self.schedule):
            raise TypeError("schedule must be a function, such as lambda epochs: 1 - epochs / 10")

    def fallen(self, trained_before: Any) -> Any:
        """The epochs for which the rate has fallen before this call."""
        return self.decayed + trained_before * self.resume_decay

    def gain(self, epoch: int, trained_before: int) -> float:
        """What scales the updates in this epoch of a call, counted from 0."""
        return self.rate_decay ** (epoch + self.fallen(trained_before))


class History(NamedTuple):
    """Where one net's training reports to."""

    criterion: Criterion
    totals: Array  # a row for each epoch
    advance: Callable[[int], object]  # by so many patterns


def train_epoch(
    net: Network,
    task: Task,
    plan: Plan,
    gain: float,
    step: Step,
    k: int,
    reshuffled: Callable[[Array, int, int, int], Array] = streams.reshuffled,
) -> None:
    """Show net number k each pattern once. The engine brings a compiled `reshuffled`."""
    order = order_so_far(net, len(task), plan.shuffle)
    if plan.shuffle:
        order = reshuffled(order, plan.seed, k, net.epochs)
    net.rng = np.random.default_rng([plan.seed, k, net.epochs])
    starts = range(0, len(task), plan.batch_size)
    counters = streams.Noise.of(plan.seed, k, net.epochs * len(task), len(task)).counters
    for batch, start in enumerate(starts):
        rows = order[start : start + plan.batch_size]
        net.stream = streams.Noise(counters[start : start + plan.batch_size])
        share = plan.schedule(net.epochs + start / len(task)) if plan.schedule else 1
        drop_units(net, len(rows), plan.dropout)
        step(net, task, rows, float(gain * share), net.epochs * len(starts) + batch)
    net.epochs, net.order, net.dropped, net.stream = net.epochs + 1, order, {}, None


def train_and_score(
    net: Network, task: Task, plan: Plan, history: History, step: Step, **options: Any
) -> None:
    """An epoch for each row of the history. `step` returns the outputs from before its update."""
    outputs, trained_before = np.empty(task.y.shape, net.W[0].dtype), net.epochs

    def scored_step(net: Network, task: Task, rows: Array, gain: float, clock: int) -> None:
        outputs[rows] = step(net, task, rows, gain, clock)
        history.advance(len(rows))

    for epoch, totals in enumerate(history.totals):
        train_epoch(net, task, plan, plan.gain(epoch, trained_before), scored_step, 0, **options)
        totals += history.criterion.totals(outputs, task.y.astype(outputs.dtype, copy=False))
        if not np.isfinite(totals).all():
            break


def patterns(net: Network, task: Task, rows: Array) -> tuple[Array, Array]:
    """A batch's x and y, as the net sees them."""
    x, y = (table[rows].astype(net.W[0].dtype, copy=False) for table in (task.x, task.y))
    return x * net.dropped.pop(0)[0] if 0 in net.dropped else x, y


def learn(net: Network, changes: list[Change | Addition], gain: float, clock: int) -> None:
    """Apply a rule's changes together: each is computed from the weights before any of them."""
    for array, amount in amounts(net, changes, gain, clock):
        array += amount


def amounts(
    net: Network, changes: list[Change | Addition], gain: float = 1, clock: int | None = None
) -> list[tuple[Array, Array]]:
    """The meaning of `dW`, `dM` and `add_to`: each array, and what is added to it."""
    found = []
    for change in changes:
        if isinstance(change, Addition):
            found.append((change.array, gain * np.asarray(change.amount)))
            continue
        weights, bias = net.connection(change.matrix, change.layer)
        pre, error = (np.asarray(part, weights.dtype) for part in (change.pre, change.error))
        found.append((weights, pre.T @ (gain * error)))  # one outer product per pattern, summed
        if change.bias:
            found.append((bias, gain * error.sum(0)))
        if np.any(change.decay):
            decay = gain * np.broadcast_to(change.decay, error.shape).sum(0)
            if clock is not None:
                decay = rounding.visible_decay(decay, clock, weights.dtype)
            found.append((weights, -decay * weights))
    return found


def order_so_far(net: Network, n_patterns: int, shuffle: bool) -> Array:
    """The order that the next shuffle starts from: the last epoch's, if that fits this task."""
    rows = np.arange(n_patterns, dtype=np.int32)
    fits = shuffle and net.order is not None and np.array_equal(np.sort(net.order), rows)
    return np.array(net.order, np.int32) if fits else rows


def drop_units(net: Network, n_patterns: int, dropout: tuple[float, float]) -> None:
    """Choose the inputs and hidden units that each pattern of this batch silences."""
    net.dropped = {}
    for layer, size in enumerate(net.sizes[:-1] if any(dropout) else ()):
        if share := dropout[layer > 0]:
            luck = net.rng.integers(2**16, size=(n_patterns, size), dtype=np.uint16)
            mask = (luck >= math.ceil(share * 2**16)).astype(net.W[0].dtype)
            mask *= 1 / (1 - share)
            net.dropped[layer] = mask, 1 - share
