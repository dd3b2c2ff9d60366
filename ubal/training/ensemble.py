"""Train many nets on one task: how many learn it, and how well?"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from threading import Event
from typing import Any

import numpy as np

from ubal._support import PathLike, arguments
from ubal.core import Network, Task
from ubal.core.architecture import checked_sd
from ubal.rules.rule import Rule
from ubal.training.jobs import Job, Setting, plan_jobs
from ubal.training.runs import Result, Runs
from ubal.training.scheduler import Finished, Scheduler
from ubal.training.settings import NOT_OF_THE_RULE, structure, with_settings
from ubal.training.single import DivergenceError
from ubal.training.study import NETS, Study
from ubal.training.watching import Measures, Validation

MOST_POINTS_ON_A_CURVE = 100


def train_many(
    rule: Rule,
    task: Task,
    hidden: int | Sequence[int] | None = None,
    n_nets: int | None = None,
    max_epochs: int = 5000,
    init_sd: float | str | None = None,
    seed: int | None = None,
    *,
    stop_when_solved: bool | None = None,
    both_directions: bool | None = None,
    streak: int | None = None,
    tolerance: float | None = None,
    validation: Validation = None,
    measure: Measures | None = None,
    score_every: int | None = None,
    batch_size: int | None = None,
    shuffle: bool | None = None,
    rate_decay: float | None = None,
    resume_decay: bool | None = None,
    start: Runs | Sequence[Network] | None = None,
    init: str | None = None,
    activation: str | None = None,
    output: str | None = None,
    input: str | None = None,
    keep_nets: bool = True,
    checkpoint: PathLike | None = None,
    n_jobs: int = -1,
    progress: bool = True,
    engine: str = "auto",
    cancel: Event | None = None,
) -> Runs:
    """Train `n_nets` nets, each until it solves `task` or has had `max_epochs` epochs.

    The defaults are 1,000 nets, 2 `hidden` units, seed 0 and sigmoid units (see `Network`). Initial
    weights are "normal", or "uniform" if `init` says so, with `init_sd` 0.5 or as in
    `Network.random`. `batch_size`, `shuffle`, `rate_decay` and `resume_decay` are as in `train`.

    A net is solved once every forward output is right; with `both_directions`, every backward
    output too; with `streak`, after so many epochs in a row. Right is on the target's side of 0.5
    or, if given, within `tolerance`. Real-valued targets without a tolerance are never solved.
    `stop_when_solved=False` trains every net to the end, and counts those that are solved then.

    With `start`, those nets go on instead. An earlier result also supplies the options that are
    left out. If the task and its test are the same, the calls add up: solved nets stay as they are,
    and epochs count on. On another task, or from a list of nets, epochs count from 0.

    Nets are scored at the end and, for `Runs.curves`, every `score_every` epochs. `validation` and
    `measure` are as in `train`; with either, curves have up to 100 points by default.

    Net k's result depends on `seed` and k alone, not on `n_nets` or on the `n_jobs` cores. Inside
    a `joblib.parallel_config`, its back end does the work. With a `checkpoint` folder, finished
    nets are kept there and never trained again. `keep_nets=False` saves the weights' memory.
    `engine` is as in `train`: compiled nets are float32, and NumPy's float64. Setting `cancel` from
    another thread ends the call with `concurrent.futures.CancelledError`.
    """
    options = dict(locals())  # the arguments by name, in the form that `sweep` varies
    if (validation is not None or measure) and score_every is None:
        every = -(-arguments.count("max_epochs", max_epochs) // MOST_POINTS_ON_A_CURVE)
        options["score_every"] = every
    [(job, found)] = ensembles([{}], options)
    study, found = job.study, {name: by_setting[0] for name, by_setting in found.items()}
    if diverged := int(found.pop("diverged").sum()):
        raise DivergenceError(
            f"{diverged} of {study.n_nets} nets diverged: their weights overflowed or became NaN. "
            "Lower learning_rate, or use ubal.sweep, which counts such nets as failed"
        )
    found |= {"score_epochs": study.score_epochs, "score_names": study.watched.names}
    found["solvable"] = study.stopping.solvable
    if study.start:
        found["started_from"] = study.start["weights"]
    if "states" in study.start and keep_nets:  # a compiled rule leaves them as they were
        found.setdefault("states", study.start["states"])
    record = [*(start.record if isinstance(start, Runs) else []), job.record("train_many", rule)]
    readout = rule if rule.has_readout else None
    return Runs(found, study.architecture, rule.recurrence, readout, record)


def ensembles(rows: list[dict[str, Any]], options: dict[str, Any]) -> Finished:
    """Train an ensemble for each row of settings, with `train_many`'s arguments in `options`.

    As soon as some rows have all their nets: one of their jobs, and the arrays by row and net.
    """
    arguments.instance("rule", options["rule"], Rule, "ubal.UBAL()")
    scheduler = Scheduler(options)
    results: dict[int, Result] = defaultdict(dict)
    counts: dict[int, int] = defaultdict(int)
    with closing(scheduler.run(_jobs(rows, options, scheduler.workers))) as finished:
        for job, result in finished:
            first, shape = job.settings[0].row, (len(job.settings), job.study.n_nets)
            for name, part in result.items():
                if name not in results[first]:
                    results[first][name] = np.empty(shape + part.shape[1:], part.dtype)
                by_setting = part.reshape(shape[0], -1, *part.shape[1:])
                results[first][name][:, job.nets.start : job.nets.stop] = by_setting
            counts[first] += len(job.nets)
            if counts[first] == job.study.n_nets:
                yield job, results.pop(first)


def _jobs(rows: list[dict[str, Any]], options: dict[str, Any], workers: int) -> list[Job]:
    rule, groups, studies = options["rule"], defaultdict(list), {}
    of_the_call = {*NOT_OF_THE_RULE} - vars(rule).keys()
    usual_sd = NETS["init_sd"] if options["init_sd"] is None else options["init_sd"]
    for k, row in enumerate(rows):
        own = with_settings(rule, row) if row else rule
        swept = {name: row[name] for name in row if name in of_the_call}
        init_sd = checked_sd(swept.get("init_sd", usual_sd))
        if options["start"] is None:  # nets of any SD can share lanes
            swept.pop("init_sd", None)
        if (key := (repr(swept), own.symmetric_start, own.bidirectional)) not in studies:
            studies[key] = Study(own, options | swept)
        own.check_sizes(studies[key].architecture.sizes)
        groups[studies[key], structure([*vars(own).values()])].append(Setting(k, own, init_sd))
    how = options["engine"], workers, len(rows)
    return [job for (study, _), group in groups.items() for job in plan_jobs(study, group, *how)]
