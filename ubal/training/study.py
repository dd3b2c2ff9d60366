"""What the nets of an ensemble share, checked once for `train_many` and `sweep` alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ubal._support import arguments, storage
from ubal.core import Architecture, Network, Plan, Task, learning
from ubal.core.architecture import KINDS
from ubal.engine import Stopping
from ubal.rules._checks import check_task
from ubal.rules.rule import Rule
from ubal.training import records
from ubal.training.runs import Result, Runs
from ubal.training.watching import Watched

# The defaults of the arguments that `start` can supply instead.
NETS: dict[str, Any] = {"hidden": (2,), "n_nets": 1000, "init_sd": 0.5, "init": "normal"}
NETS |= dict.fromkeys(KINDS, "sigmoid")
PLAN = {name: value for name, value in vars(Plan()).items() if name not in ("schedule", "dropout")}
TEST: dict[str, Any] = {"streak": 1, "both_directions": False, "tolerance": None}
HOW: dict[str, Any] = PLAN | TEST | {"stop_when_solved": True}


class Study:
    """`options` has a value for each argument of `train_many`."""

    def __init__(self, rule: Rule, options: Mapping[str, Any]) -> None:
        self.task = task = options["task"]
        arguments.instance("task", task, Task, "ubal.Task(x, y)")
        #: The nets that go on, if any do, and the epochs that they have had on this task and test.
        self.start: Result = {}
        self.epochs_before = 0
        chosen = {name: options[name] for name in NETS | HOW if options.get(name) is not None}
        if options["start"] is None:
            chosen = NETS | HOW | chosen
            hidden = arguments.counts("hidden", chosen["hidden"])
            units = {name: chosen[name] for name in KINDS}
            self.architecture = Architecture((task.x.shape[1], *hidden, task.y.shape[1]), **units)
        else:
            chosen = self._go_on(options["start"], rule, chosen)
        check_task(self.architecture, task)
        self.watched = Watched(options["validation"], options["measure"], self.architecture)
        self.n_nets = arguments.count("n_nets", chosen["n_nets"])
        self.init = arguments.choice("init", chosen["init"], ("normal", "uniform"))
        self.symmetric, self.keep_nets = rule.symmetric_start, bool(options["keep_nets"])
        self.plan = Plan(**{name: chosen[name] for name in PLAN})

        both, tolerance = bool(chosen["both_directions"]), chosen["tolerance"]
        if both and not rule.bidirectional:
            name = type(rule).__name__
            raise ValueError(f"both_directions must be False: {name} trains no backward pass")
        last = arguments.count("max_epochs", options["max_epochs"], most=2**61)
        self.stopping = Stopping(
            last,
            bool(chosen["stop_when_solved"]),
            arguments.count("streak", chosen["streak"], most=2**61 if self.epochs_before else last),
            both,
            task.criterion(tolerance).tolerance,
            all(task.criterion(tolerance, backward).applies for backward in {False, both}),
        )
        every = arguments.count("score_every", options["score_every"] or last)
        arguments.count("the points on a curve", last // every, 0, most=10**6)
        first = 0 if self.watched.from_start and options["score_every"] else every
        #: The epochs of this call after which the nets are scored.
        self.pauses = [*range(first, last, every), last]
        self.score_epochs = self.epochs_before + np.array(self.pauses)
        #: By the column of an error, which its accuracy follows: the data, the way and the judge.
        self.tests = {}
        for k, data in enumerate((task, *self.watched.tasks.values())):
            for backward in (False, True)[: 1 + rule.bidirectional]:
                own, trained = (each.criterion(tolerance, backward) for each in (data, task))
                self.tests[4 * k + 2 * backward] = data, own.shared_with(trained), backward

    def _go_on(self, source: Any, rule: Rule, given: dict[str, Any]) -> dict[str, Any]:
        """Take over the nets in `source`, and return the options, with what they supply."""
        self.architecture, self.start = shape, nets = _nets_in(source)
        fixed = {"hidden": shape.sizes[1:-1], "n_nets": len(nets["weights"]), **shape.units}
        for name in fixed.keys() & given.keys():
            value = arguments.counts(name, given[name]) if name == "hidden" else given[name]
            if value != fixed[name]:
                raise ValueError(f"{name} is {value!r}, but the nets in start have {fixed[name]!r}")
        record = source.record if isinstance(source, Runs) else [{}]
        for name in {"init_sd", "init"} & given.keys():
            if given[name] != record[0].get(name):
                raise ValueError(
                    f"{name} is {given[name]!r}, but the nets in start have their weights already: "
                    f"leave out {name}"
                )
        last = record[-1]
        how = {name: last[name] for name in HOW if name in last}
        how |= {"tolerance": how.get("tolerance") or None, "decayed": 0}
        chosen = NETS | HOW | fixed | how | given
        if not isinstance(last.get("task"), dict) or last["task"]["digest"] != self.task.digest:
            return chosen
        same_decay = chosen["rate_decay"] == last["rate_decay"]
        if same_decay and not last["resume_decay"] and "resume_decay" not in given:
            chosen["decayed"] = last["decayed"] + last["max_epochs"]  # it is one decay that goes on
        readouts = source._readout, rule if rule.has_readout else None
        ways = [each and (type(each).__name__, storage.readout_settings(each)) for each in readouts]
        answer_alike = ways[0] == ways[1] and source._settling == rule.recurrence
        if answer_alike and all(last[name] == chosen[name] for name in TEST):
            self.epochs_before = last.get("epochs_before", 0) + last["max_epochs"]
            ever = source.solved | (source.epochs < self.epochs_before)
            self.start = nets | {"solved_at": source.epochs * ever}
        return chosen

    def settings(self, init_sd: Any) -> dict[str, Any]:
        """For a result's record."""
        drawn = {"init_sd": init_sd, "init": self.init, "symmetric": self.symmetric}
        nets = {"epochs_before": self.epochs_before, "start": True} if self.start else drawn
        nets |= {"n_nets": self.n_nets, **vars(self.architecture)}
        plan = {name: getattr(self.plan, name) for name in PLAN}
        test = self.stopping._asdict() | {"tolerance": self.stopping.tolerance or None}
        data = records.of_data(self.task, self.watched.tasks)
        return data | nets | plan | test | {"measure": [*self.watched.measures]}


def _nets_in(start: Any) -> tuple[Architecture, Result]:
    if isinstance(start, Runs):
        return start._architecture, start._kept()
    nets = list(start) if np.iterable(start) else [start]
    if not nets or not all(isinstance(net, Network) for net in nets):
        raise TypeError("start must be what train_many returned, or a list of Networks")
    nets = [net._checked() for net in nets]
    if len({net.architecture for net in nets}) > 1:
        raise ValueError("the nets in start must all have the same layers and units")
    n_patterns = 0 if nets[0].order is None else len(nets[0].order)
    return nets[0].architecture, {
        "weights": np.array([net.flat() for net in nets]),
        "orders": np.array([learning.order_so_far(net, n_patterns, True) for net in nets]),
        "trained": np.array([net.epochs for net in nets]),
        "states": np.array([net.state for net in nets]),
    }
