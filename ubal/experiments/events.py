"""The arena's events: how each kind of task scores settings. Units are sigmoid unless told."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ubal import Rule, Task, one_hot, stats, sweep
from ubal._support import arguments
from ubal.experiments import images
from ubal.experiments.arm import Arm
from ubal.experiments.recipes import Recipe
from ubal.experiments.tuning import Rows, Setting
from ubal.training import records

UPDATES = 8000  # by default, a reader's own data gets as many as the digits do
OPTIONS = ("activation", "input", "output", "batch_size", "rate_decay", "tolerance", "engine")


@dataclass(frozen=True)
class Event(ABC):
    """`epochs` of training for nets with these `hidden` layers.

    `n_nets` take the test, and a quarter as many score each setting in the search.
    """

    hidden: tuple[int, ...]
    epochs: int
    n_nets: int
    measure: str
    #: The lowest of the four rates, and of the two initial SDs, that a search starts with.
    lowest: tuple[float, float]

    both_ways = False

    @abstractmethod
    def scores(self, rule: Rule, settings: list[Setting], stage: str, seed: int) -> Rows:
        """Each setting's `merit`, and its `score` with the `low` and `high` of a 95% interval."""

    def described(self) -> dict[str, Any]:
        """For a table's record."""
        return vars(self)

    def _sweep(self, rule: Rule, task: Task, settings: Rows, **options: Any) -> pd.DataFrame:
        sizes = self.hidden, self.n_nets, self.epochs
        return sweep(rule, task, settings, *sizes, stop_when_solved=False, **options)


def _rows(merits: Iterable[float], shares: ArrayLike, **more: Any) -> Rows:
    table = pd.DataFrame(100 * np.array(shares, float), columns=["score", "low", "high"])
    # Rounded, so that the search does not chase gains too small to show.
    return table.assign(merit=[round(float(m), 3) for m in merits], **more).to_dict("records")


@dataclass(frozen=True)
class Patterns(Event):
    """`tasks()` gives what to train on, to choose by and to test on. `options` go to `sweep`."""

    tasks: Callable[[], Sequence[Task]] = field(repr=False)
    options: dict[str, Any] = field(default_factory=dict)

    def scores(self, rule: Rule, settings: list[Setting], stage: str, seed: int) -> Rows:
        training, validation, test = self.tasks()
        how = self.options | {"validation": validation if stage == "search" else test}
        table = self._sweep(rule, training, settings, seed=seed, **how)
        if self.measure == "nets solved":
            score = table[["success_rate", "success_low", "success_high"]]
            merit = table.success_rate + table.accuracy  # a guide even where no net is solved
        elif "accuracy" in self.measure:
            score, merit = table.filter(like="validation_accuracy"), table.validation_accuracy
        else:
            score = np.sqrt(table.filter(like="validation_error"))
            merit = -score.validation_error
        return _rows(merit, score, engine=table.attrs["ubal"]["engine"])

    def described(self) -> dict[str, Any]:
        training, validation, test = self.tasks()
        data = records.of_data(training, {"search": validation, "test": test})
        return vars(self) | {"tasks": data}


def puzzle(task: Task, hidden: int, epochs: int) -> Event:
    """A few patterns, which a net must all get right after its last epoch."""
    return Patterns((hidden,), epochs, 256, "nets solved", (0.1, 0.3), lambda: [task] * 3)


@cache
def digits() -> tuple[Task, Task, Task]:
    """scikit-learn's 8 × 8 digits, shuffled: 800 to train on, 400 to validate, 597 to test."""
    from sklearn.datasets import load_digits

    x, labels = load_digits(return_X_y=True)
    task = Task(x / 16, one_hot(labels))[np.random.default_rng(0).permutation(len(x))]
    return task[:800], task[800:1200], task[1200:]


def event_of(data: Any, seed: int, **options: Any) -> Event:
    """The event for a reader's data, as `arena.play` describes it."""
    sizes: dict[str, Any] = {
        name: (arguments.counts if name == "hidden" else arguments.count)(name, options.pop(name))
        for name in options.keys() & {"hidden", "epochs", "n_nets"}
    }
    for name in options:
        arguments.choice("each option", name, ("hidden", "epochs", "n_nets", *OPTIONS))
    if isinstance(data, Event):
        if options:
            raise TypeError(f"{', '.join(options)} can be set only for your own data")
        return replace(data, **sizes)
    alone = isinstance(data, Task)
    tasks = [data] * 3 if alone else data
    if not isinstance(tasks, tuple | list):
        from ubal.tables import Table  # here, since it needs scikit-learn

        tasks = data.split(seed) if isinstance(data, Table) else ()
    if [isinstance(task, Task) for task in tasks] != [True] * 3:
        raise TypeError(
            "an event must be a table from ubal.tables.read_table, a Task, or three Tasks to "
            f"train, validate and test on, not this {type(data).__name__}"
        )
    measure = "accuracy" if tasks[0].criterion(options.get("tolerance")).applies else "RMS error"
    measure = f"training {measure}" if alone else measure
    epochs = max(3, round(UPDATES / len(tasks[0])))
    event = Patterns((32,), epochs, 16, measure, (0.01, 0.3), lambda: tasks, options)
    return replace(event, **sizes)


@dataclass(frozen=True)
class Reaching(Event):
    """The arm, on 500 poses: the hand's error on 200 others, as a share of its reach.

    With `both_ways`, a net's error is the larger of its forward and its inverse error.
    """

    both_ways: bool = False

    def scores(self, rule: Rule, settings: list[Setting], stage: str, seed: int) -> Rows:
        arm = Arm()
        held_out = arm.poses(200, seed=1 if stage == "search" else 2)
        ways = [arm.forward_error, arm.inverse_error][: 1 + self.both_ways]
        miss = {"miss": lambda net: max(way(net, held_out) for way in ways)}
        table = self._sweep(rule, arm.task(arm.poses(500)), settings, seed=seed, measure=miss)
        # A net that diverged has no error, and no two hands are further apart than 2.
        return _rows(-table.miss.fillna(2), table.filter(like="miss"))


@dataclass(frozen=True)
class Images(Event):
    """The protocol of `images`, on the first 5,000 in `folder`, in batches of 50."""

    folder: str

    def scores(self, rule: Rule, settings: list[Setting], stage: str, seed: int) -> Rows:
        how = self.hidden, 1, 50, self.epochs, "sigmoid"
        recipe = Recipe("", rule, *how, schedule="constant", n_images=5000)
        recipes = [recipe.with_settings(each) for each in settings]
        runs = images.trials(recipes, self.folder, stage, range(seed, seed + self.n_nets))
        table = pd.DataFrame(runs).groupby(np.arange(len(runs)) // self.n_nets)
        intervals = [stats.mean_interval(accuracy) for _, accuracy in table.accuracy]
        return _rows(table.accuracy.mean(), intervals, cpu_seconds=table.cpu_seconds.median())
