"""Train an ensemble for each of many settings, with the settings sharing the lanes."""

import inspect
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from ubal.core import Task
from ubal.rules.rule import Rule
from ubal.training.ensemble import ensembles, train_many
from ubal.training.jobs import Job
from ubal.training.runs import Result, score_bands, summarise
from ubal.training.settings import rows_of, table_of

if TYPE_CHECKING:
    import pandas as pd

_TRAIN_MANY = inspect.signature(train_many)


def sweep(
    rule: Rule,
    task: Task,
    settings: Any,
    hidden: int | Sequence[int] | None = None,
    n_nets: int | None = None,
    max_epochs: int = 5000,
    init_sd: float | str | None = None,
    seed: int | None = None,
    **options: Any,
) -> "pd.DataFrame":
    """One row per setting: its values, then what `train_many(...).summary()` gives for it.

    `settings` is a dict of lists (a grid), or a data frame or list of dicts (see
    `random_settings`). Its names are the rule's fields, elements such as "beta[1]", and "hidden",
    "init_sd", "init", "activation", "output", "input", "batch_size", "shuffle", "rate_decay",
    "max_epochs", "streak" and "tolerance". `options` are those of `train_many`.

    A net that diverges counts in `n_diverged`, as unsolved, and with accuracy 0 and error ∞.
    With `score_every`, each setting has a row for each scored `epoch`: its learning curves. Each
    `measure` has a column too.
    """
    import pandas as pd

    call = _TRAIN_MANY.bind(rule, task, hidden, n_nets, max_epochs, init_sd, seed, **options)
    call.apply_defaults()
    options, rows = call.arguments | {"keep_nets": False}, rows_of(settings)
    summaries, kinds = [], {}
    with closing(ensembles(rows, options)) as finished:
        for job, found in finished:
            summaries.append(_summary(job, found, curves=bool(options["score_every"])))
            kinds[job.settings[0].row] = job
    columns = {name: np.concatenate([each[name] for each in summaries]) for name in summaries[0]}
    results = pd.DataFrame(columns).set_index("row")

    names = dict.fromkeys(name for row in rows for name in row)
    table = table_of({name: [row.get(name, np.nan) for row in rows] for name in names}, len(rows))
    table = table.rename(columns={name: f"{name}_setting" for name in names if name in columns})
    table = table.join(results.sort_index(kind="stable")).reset_index(drop=True)
    table.attrs["ubal"] = _record(rule, [kinds[row] for row in sorted(kinds)], [*names])
    return table


def _record(rule: Rule, jobs: list[Job], varied: list[str]) -> dict[str, Any]:
    """Where the rows differ in something that the table does not show, all values are listed."""
    kinds = {(job.study, not job.machine): job for job in jobs}.values()
    each = [job.record("sweep", rule) for job in kinds]
    record: dict[str, Any] = {"varied": varied}
    for name in (name for name in each[0] if name not in varied):
        distinct = [*{repr(entry[name]): entry[name] for entry in each}.values()]
        record[name] = distinct[0] if len(distinct) == 1 else distinct
    fixed = {k: v for k, v in record["rule_settings"].items() if k not in varied}
    for name in (name for name, values in fixed.items() if isinstance(values, list)):
        fixed[name] = [None if f"{name}[{k}]" in varied else v for k, v in enumerate(fixed[name])]
    return record | {"rule": type(rule).__name__, "rule_settings": fixed}


def _summary(job: Job, found: Result, curves: bool) -> dict[str, Any]:
    """The table's columns for the job's settings, from all of their nets."""
    study, rows = job.study, [each.row for each in job.settings]
    outcome = summarise(found["solved"], found["epochs"], study.stopping.solvable)
    outcome |= {"n_diverged": found["diverged"].sum(-1), "row": rows}
    columns = {"epoch": np.tile(study.score_epochs, len(rows))} if curves else {}
    for name, values in outcome.items():
        columns[name] = np.broadcast_to(values, len(rows)).repeat(len(study.score_epochs))
    scores = score_bands(study.watched.names, found["scores"], study.watched.measures)
    return columns | {name: values.ravel() for name, values in scores.items()}
