"""A job: some nets of a study, for one thread or one worker of a cluster."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ubal import engine
from ubal._support import Array, arguments
from ubal.core import streams
from ubal.engine import Course, Halt, Nets
from ubal.rules.rule import Rule
from ubal.training import records
from ubal.training.plain import PlainMachine, network_in
from ubal.training.runs import Result
from ubal.training.study import Study

JOB_BYTES = 2**26
LEAST_WORK = 2 * 10**8  # weights times patterns between two scores, to repay Python's share


class Setting(NamedTuple):
    row: int  # of the sweep's table
    rule: Rule
    init_sd: float | str


@dataclass(eq=False)
class Job:
    study: Study
    machine: Any  # compiled for these settings, or None for NumPy
    settings: Sequence[Setting]
    nets: range
    most_at_once: int  # for the memory that such jobs take
    running: Nets | None = None

    def __len__(self) -> int:
        return len(self.settings) * len(self.nets)

    def record(self, call: str, rule: Rule) -> dict[str, Any]:
        settings = self.study.settings(self.settings[0].init_sd)
        return records.of_call(call, rule, "compiled" if self.machine else "numpy", **settings)

    def share_done(self) -> float:
        """In nets, for a progress bar in another thread."""
        nets, last = self.running, self.study.stopping.max_epochs
        return 0 if nets is None else np.where(self._stopped(nets), 1, nets.epochs / last).sum()

    def run(self, halt: Halt) -> Result:
        study, start, rules = self.study, self.study.start, [each.rule for each in self.settings]
        course = Course(study.task, study.plan, study.stopping)
        self.running = nets = self._nets()
        states = np.full(len(self), {})
        if "states" in start:
            states[:] = [copy.deepcopy(start["states"][k] or {}) for k in nets.numbers]
        plain = PlainMachine(rules, study.architecture, study.plan.seed, states)
        machine = self.machine.for_settings(slice(None)) if self.machine else plain
        scores = np.full((len(self), len(study.pauses), len(study.watched.names)), np.nan)
        for point, until in enumerate(study.pauses):
            waiting = np.flatnonzero(~self._stopped(nets) & (until > 0))
            changed = waiting if point else np.arange(len(self))
            scores[:, point] = scores[:, point - 1]
            if halt or not len(changed):
                continue
            machine.train(nets, waiting, until, course, halt)
            for k, (data, test, backward) in study.tests.items():
                totals = machine.totals(nets, changed, data, test, backward, halt)
                targets = data.x if backward else data.y
                scores[changed, point, k : k + 2] = test.means(totals, targets)
            for row in changed if study.watched.measures else ():
                net = network_in(nets, row, study.architecture, rules[nets.settings[row]])
                net.state, alive = states[row], np.isfinite(nets.weights[row]).all() and not halt
                measured = study.watched.measured(net) if alive else np.nan
                scores[row, point, -len(study.watched.measures) :] = measured
        self.running = None
        return self._result(nets, scores, states)

    def _stopped(self, nets: Nets) -> Array:
        return (nets.solved_at > 0) & self.study.stopping.stop_when_solved

    def _result(self, nets: Nets, scores: Array, states: Array) -> Result:
        study = self.study
        diverged = ~(np.abs(nets.weights) <= np.finfo(np.float32).max).all(1)
        for k, (_, test, _) in study.tests.items():  # a diverged net counts as wrong everywhere
            failed = ~np.isfinite(scores[:, :, k])
            failed[:, -1] |= diverged
            scores[failed, k : k + 2] = np.inf, 0 if test.applies else np.nan
        epochs = study.epochs_before + np.where(nets.solved_at > 0, nets.solved_at, nets.epochs)
        if study.epochs_before:
            before = study.start["solved_at"][nets.numbers]
            epochs = np.where(before > 0, before, epochs)
        solved = (nets.streaks >= study.stopping.streak) & ~diverged
        result = {"solved": solved, "epochs": epochs, "diverged": diverged, "scores": scores}
        if study.keep_nets:
            result |= {"weights": nets.weights, "orders": nets.orders, "streaks": nets.streaks}
            result["trained"] = nets.trained_before + nets.epochs
            result |= {} if self.machine else {"states": states}
        return result

    def _nets(self) -> Nets:
        study, start, numbers = self.study, self.study.start, np.array(self.nets)
        shape, n_patterns = study.architecture, len(study.task)
        weights = np.empty((len(self), shape.n_weights), "f4" if self.machine else "f8")
        orders = np.tile(np.arange(n_patterns, dtype=np.int32), (len(self), 1))
        settings, places = np.divmod(np.arange(len(self)), len(numbers))
        nets = Nets.of(weights, orders, numbers[places], settings)
        if not start:
            uniform = study.init == "uniform"
            draws = streams.standard_draws(study.plan.seed, numbers, shape.n_weights, uniform)
            by_setting = weights.reshape(len(self.settings), *draws.shape)
            for init_sd in {each.init_sd for each in self.settings}:
                scaled = shape.initialise(draws.copy(), init_sd, study.symmetric).astype(np.float32)
                by_setting[[each.init_sd == init_sd for each in self.settings]] = scaled
            return nets
        weights[...] = start["weights"][nets.numbers]
        nets.trained_before[:] = start["trained"][nets.numbers]
        if study.plan.shuffle and start["orders"].shape[1] == n_patterns:
            orders[...] = start["orders"][nets.numbers]
        if study.epochs_before:  # a net that has lost its solution must find it again to stop
            nets.streaks[:] = start["streaks"][nets.numbers]
            holds = (nets.streaks >= study.stopping.streak) | (not study.stopping.stop_when_solved)
            nets.solved_at[:] = start["solved_at"][nets.numbers] * holds
        return nets


def plan_jobs(
    study: Study, settings: list[Setting], wanted: str, workers: int, n_rows: int
) -> Iterator[Job]:
    """Jobs for rules that differ only in their floats, and so can share lanes.

    `n_rows` counts all settings of the call, whose results take memory too.
    """
    shape, task, n_nets = study.architecture, study.task, study.n_nets
    drawing = 36 * shape.n_weights  # bytes: that is done in float64
    arguments.fits_in_memory(f"a net of sizes {shape.sizes}", drawing, "make it smaller")
    rules = [each.rule for each in settings]
    compile_all = partial(engine.for_ensemble, rules, shape, task, study.plan, n_nets)
    updates = n_nets * study.stopping.max_epochs * -(-len(task) // study.plan.batch_size)
    try:
        together = "compiled" if len(rules) > 1 and wanted == "auto" else wanted
        machine = engine.attempt(together, rules[0], compile_all, updates)
    except engine.NotCompilable:
        if len(rules) == 1:
            raise
        for each in settings:  # it may only branch on a setting
            yield from plan_jobs(study, [each], wanted, workers, n_rows)
        return
    lanes, least, fixed = 1, 1, 24 * shape.n_weights
    if machine:
        for data, *_ in study.tests.values():
            data.in_float32()  # here, so that no two threads make a copy each
        lanes, fixed = machine.program.lanes, machine.n_bytes
        between_scores = shape.n_weights * len(task) * next(filter(None, study.pauses))
        least = 32 * lanes if lanes > 1 else -(-LEAST_WORK // between_scores)
    # The memory of a net's result, and of its training.
    kept = (4 if machine else 8) * shape.n_weights + 4 * len(task) + 8
    scores = 18 + 8 * len(study.watched.names) * len(study.pauses)
    per_net = kept + scores + drawing
    results = n_nets * (scores + kept * study.keep_nets) + 8 * n_rows * scores
    remedy = "use fewer or smaller nets, pass keep_nets=False, or raise score_every"
    # Long enough to keep the lanes full, and short enough to share out and to lose.
    total = len(rules) * n_nets
    most = max(1, min(max(total // (8 * workers), least), 128 * lanes, JOB_BYTES // per_net))
    size = total / (workers * -(-total // (most * workers)))  # so that the workers finish together
    parts, step = min(n_nets, max(1, round(n_nets / size))), max(1, int(size / n_nets))
    needed = fixed + per_net * step * -(-n_nets // parts)
    arguments.fits_in_memory(f"{n_nets:,} nets of sizes {shape.sizes}", results + needed, remedy)
    for first in range(0, len(rules), step):
        some = slice(first, first + step)
        part = machine and machine.for_settings(some)
        for k in range(parts):
            nets = range(k * n_nets // parts, (k + 1) * n_nets // parts)
            yield Job(study, part, settings[some], nets, (arguments.MAX_BYTES - results) // needed)
