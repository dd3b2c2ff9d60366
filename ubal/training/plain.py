"""The NumPy engine: the reference loop, for one net or for an ensemble."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ubal._support import Array
from ubal._support.fields import private_copy
from ubal.core import Architecture, Criterion, History, Network, Plan, Task, learning
from ubal.engine import Course, Halt, Nets, count_epoch
from ubal.rules._checks import checked_update, watched_update
from ubal.rules.rule import Rule


class PlainStep:
    """A `learning.Step` that runs the rule's text. If it `responds`, it returns the old outputs."""

    def __init__(self, rule: Rule, responds: bool = False) -> None:
        self.rule, self.responds, self.update, self.halt = rule, responds, watched_update, Halt()

    def __call__(self, net: Network, task: Task, rows: Array, gain: float, clock: int) -> Any:
        if self.halt:
            raise CancelledError
        x, y = learning.patterns(net, task, rows)
        outputs = self.rule.respond(net, x) if self.responds else None
        net.stream.drawn = 0  # the update's noise is the same with or without an answer
        learning.learn(net, self.update(self.rule, net, x, y), gain, clock)
        self.update = checked_update  # one look at the rule's units is enough
        return outputs

    def train_one(self, net: Network, task: Task, plan: Plan, history: History) -> None:
        net._check(copied=True)
        learning.train_and_score(net, task, plan, history, self)


@dataclass(frozen=True)
class PlainMachine:
    """The counterpart of the engine's `Machine`: one net at a time, in float64."""

    rules: list[Rule]
    architecture: Architecture
    seed: int
    #: By row of `Nets`: each net's `state`, and its own copy of the rule.
    states: Array
    steps: dict[int, PlainStep] = field(default_factory=dict)

    def train(self, nets: Nets, waiting: Array, until: int, course: Course, halt: Halt) -> None:
        task, plan, stopping = course
        test = course.test
        for row in waiting:
            with self._net(nets, row) as net:
                self.steps[row].halt = halt
                while nets.epochs[row] < until:
                    gain = plan.gain(nets.epochs[row], nets.trained_before[row])
                    learning.train_epoch(net, task, plan, gain, self.steps[row], nets.numbers[row])
                    solved = stopping.solvable and all(
                        test.right(*_answers(net, task, backward)).all()
                        for backward in range(1 + stopping.both_directions)
                    )
                    if count_epoch(nets, row, solved, stopping):
                        break
                nets.weights[row], nets.orders[row] = net.flat(), net.order

    def totals(
        self, nets: Nets, rows: Array, task: Task, test: Criterion, back: bool, _: Halt
    ) -> Array:
        totals = np.zeros((len(rows), 2))
        for row, sums in zip(rows, totals):
            with self._net(nets, row) as net:
                sums += test.totals(*_answers(net, task, back))
        return totals

    @contextmanager
    def _net(self, nets: Nets, row: int) -> Iterator[Network]:
        if row not in self.steps:
            self.steps[row] = PlainStep(private_copy(self.rules[nets.settings[row]]))
        net = network_in(nets, row, self.architecture, rule := self.steps[row].rule)
        net.state = self.states[row]
        rule._prepare(net, self.seed, nets.numbers[row])
        with np.errstate(all="ignore"):  # reported as divergence
            yield net
        self.states[row] = net.state


def network_in(nets: Nets, row: Any, shape: Architecture, rule: Rule) -> Network:
    """A copy of one net, NaN and all."""
    net = Network.from_flat(shape.sizes, np.zeros(shape.n_weights), **shape.units)
    net.W, net.M, net.b, net.d = shape.split(nets.weights[row].copy())
    net.settling, net.readout = rule.recurrence, rule if rule.has_readout else None
    net.epochs, net.order = int(nets.trained_before[row] + nets.epochs[row]), nets.orders[row]
    return net


def _answers(net: Network, task: Task, backward: int) -> tuple[Array, Array]:
    return (net.backward(task.y), task.x) if backward else (net.forward(task.x), task.y)
