"""Every rule on every task, with one way of tuning (notebook 14; docs/arena.md)."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import ubal
from ubal._support import PathLike, arguments, storage
from ubal.experiments import tuning
from ubal.experiments.claims import Claim
from ubal.experiments.events import Event, Images, Patterns, Reaching, digits, event_of, puzzle
from ubal.experiments.recipes import rule_columns
from ubal.experiments.tuning import Rows, Setting
from ubal.training import random_settings, records, with_settings

DRAWS = 16  # random settings to start from, for each name in a rule's `tuned`


class TunedUBAL(ubal.UBAL):
    """UBAL with its seven strengths left to the search."""

    tuned = {name: [0, 0.25, 0.5, 0.75, 1] for name in rule_columns(ubal.UBAL()) if "[" in name}


RULES: dict[str, ubal.Rule] = {
    "backprop": ubal.Backprop(),
    "feedback alignment": ubal.FeedbackAlignment(),
    "direct feedback alignment": ubal.DirectFeedbackAlignment(),
    "Kolen–Pollack": ubal.KolenPollack(),
    "NUBAL": ubal.NUBAL(),
    "target propagation": ubal.TargetPropagation(),
    "predictive coding": ubal.PredictiveCoding(),
    "equilibrium propagation": ubal.EquilibriumPropagation(),
    "GeneRec": ubal.GeneRec(),
    "CHL": ubal.GeneRec(variant="chl"),
    "BAL": ubal.BAL(),
    "UBAL, encoder setting": ubal.PRESETS["paper-encoder"].rule,
    "UBAL, XOR setting": ubal.PRESETS["paper-xor"].rule,
    "UBAL, our xor-3": ubal.PRESETS["xor-3"].rule,
    "UBAL, β and γ tuned": TunedUBAL(),
    "Hebb": ubal.Hebb(),
    "node perturbation": ubal.NodePerturbation(),
}

SMALL = {
    "encoder": puzzle(ubal.tasks.encoder(4), 2, 1000),
    "XOR": puzzle(ubal.tasks.xor(), 4, 1000),
    "parity": puzzle(ubal.tasks.parity(4), 12, 500),
}
MEDIUM = {
    "arm": Reaching((50,), 10, 8, "error", (0.01, 0.1)),
    "arm, both ways": Reaching((50,), 10, 8, "error", (0.01, 0.1), both_ways=True),
    "digits": Patterns((32,), 10, 8, "accuracy", (0.01, 0.3), digits),
}
DEEP = {f"digits, depth {n}": replace(MEDIUM["digits"], hidden=(32,) * n) for n in range(2, 7)}


def image_events(folder: PathLike, fashion: PathLike) -> dict[str, Event]:
    folders = {"MNIST": str(folder), "Fashion-MNIST": str(fashion)}
    return {name: Images((100,), 3, 5, "accuracy", (0.003, 0.1), f) for name, f in folders.items()}


def play(
    rules: Mapping[str, ubal.Rule],
    events: Any = SMALL,
    seed: int = 0,
    *,
    rivals: Sequence[str] = (),
    **options: Any,
) -> pd.DataFrame:
    """Tune and test each rule in each event: a row for each setting tried, and for each test.

    `events` is one event or a dict of named ones. Besides the arena's own, an event may be a
    `Table`, three Tasks (to train, validate and test on), or one Task, which is scored on the
    patterns that it trains. `rivals` names entries of `RULES` that play too. `options` are
    `hidden`, `epochs`, `n_nets` and, for your own data, `events.OPTIONS`, as in `sweep`.

    The search sets the initial SD, each field that ends in `_rate`, and those in a rule's `tuned`.
    """
    arguments.instance("rules", rules, Mapping, '{"mine": ubal.BAL()}')
    for name, rule in rules.items():
        arguments.instance(f"rules[{name!r}]", rule, ubal.Rule, "ubal.BAL()")
    names = [rivals] if isinstance(rivals, str) else [*rivals]
    entries = {f"{name} (yours)" if name in names else name: rule for name, rule in rules.items()}
    entries |= {name: RULES[arguments.choice("each rival", name, RULES)] for name in names}
    named = events if isinstance(events, Mapping) else {"your data": events}
    events = {title: event_of(data, seed, **options) for title, data in named.items()}
    jobs = [
        (title, event, name, rule, seed)
        for (title, event), (name, rule) in product(events.items(), entries.items())
        if rule.bidirectional or not event.both_ways
    ]
    if not jobs:
        raise ValueError("the arena needs at least one rule, and one event that it can enter")
    record = storage.stamp(
        "arena.play",
        seed=seed,
        search_seed=seed + tuning.SEARCH_SEED_OFFSET,
        rules={name: {"rule": rule, "tuned": _choices(rule)} for name, rule in entries.items()},
        events={title: event.described() for title, event in events.items()},
        libraries=records.libraries(),
    )
    table = pd.DataFrame(tuning.run_all(_entry, jobs, " entries"))
    table.attrs["ubal"] = record
    return table


def _choices(rule: ubal.Rule) -> dict[str, list[Any]]:
    """The rule's `tuned`, checked."""
    tuned, where = rule.tuned, f"{type(rule).__name__}.tuned"
    arguments.instance(where, tuned, Mapping, '{"decay": [0, 0.001]}')
    for name, values in tuned.items():
        arguments.choice(f"each name in {where}", name, [*rule_columns(rule), "init_sd"])
        if np.ndim(values) != 1 or not len(values):
            raise ValueError(f"{where}[{name!r}] must list the values to try, not be {values!r}")
    return {name: [*values] for name, values in tuned.items()}


def _start(rule: ubal.Rule, event: Event, seed: int) -> list[Setting]:
    """Four rates at two initial SDs; and random settings, if the rule has more to tune."""
    rates = [tuning.step(event.lowest[0], k) for k in range(4)]
    sds = [tuning.step(event.lowest[1], k) for k in range(2)]
    space = {field.name: rates for field in fields(rule) if field.name.endswith("_rate")}
    choices, own = _choices(rule), rule_columns(rule)
    held = {name: own[name] if own.get(name) in v else v[0] for name, v in choices.items()}
    start = [dict.fromkeys(space, r) | {"init_sd": sd} | held for r, sd in product(rates, sds)]
    if choices:
        drawn = random_settings(DRAWS * len(choices), space | {"init_sd": sds} | choices, seed)
        start += drawn.to_dict("records")
    return [setting for k, setting in enumerate(start) if setting not in start[:k]]


def _entry(title: str, event: Event, name: str, rule: ubal.Rule, seed: int) -> Rows:
    tuner = partial(tuning.climb, start=_start(rule, event, seed), choices=_choices(rule))
    rows, _ = tuning.tune_and_test(tuner, partial(_trials, rule, event), "merit", seed)
    labels = {"event": title, "measure": event.measure, "method": name}
    sizes = {"depth": len(event.hidden), "n_nets": event.n_nets}
    return [labels | sizes | rule_columns(rule) | row for row in rows]


def _trials(rule: ubal.Rule, event: Event, settings: list[Setting], stage: str, seed: int) -> Rows:
    columns = ["score", "low", "high", "cpu_seconds", "engine"]
    if stage == "search":
        event, columns = replace(event, n_nets=max(1, event.n_nets // 4)), ["merit"]
    deep = [each | _for_depth(with_settings(rule, each), len(event.hidden)) for each in settings]
    return [
        {"stage": stage, **setting, **{name: found[name] for name in columns if name in found}}
        for setting, found in zip(settings, event.scores(rule, deep, stage, seed))
    ]


def _for_depth(rule: ubal.Rule, n_hidden: int) -> Setting:
    """UBAL's strengths for one hidden layer, repeated for each of several."""
    if not isinstance(rule, ubal.UBAL) or len(rule.beta) != 3:
        return {}
    return {
        "beta": (rule.beta[0], *[rule.beta[1]] * n_hidden, rule.beta[2]),
        "gamma_f": (*[rule.gamma_f[0]] * n_hidden, rule.gamma_f[1]),
        "gamma_b": (rule.gamma_b[0], *[rule.gamma_b[1]] * n_hidden),
    }


def retest(table: pd.DataFrame, events: Mapping[str, Event] = SMALL, seed: int = 0) -> pd.DataFrame:
    """The tests of `RULES` in these events, run again with the settings that won in `table`."""

    def again(row: Setting) -> Rows:
        rule, event = RULES[row["method"]], events[row["event"]]
        setting = {name: row[name] for name in _start(rule, event, seed)[0]}
        return [row | {"n_nets": event.n_nets} | _trials(rule, event, [setting], "test", seed)[0]]

    winners = table[(table.stage == "test") & table.event.isin(events)].to_dict("records")
    return pd.DataFrame(tuning.run_all(again, [[row] for row in winners], " entries"))


def run(folder: PathLike, fashion: PathLike, seed: int = 0, **options: Any) -> pd.DataFrame:
    return play(RULES, SMALL | MEDIUM | image_events(folder, fashion) | DEEP, seed, **options)


def claims(table: pd.DataFrame) -> list[Claim]:
    mnist = table.query("stage == 'test' and event == 'MNIST'").set_index("method").score
    ours, theirs = mnist["NUBAL"], mnist["Kolen–Pollack"]
    return [
        tuning.none_at_an_edge(table),
        Claim(
            "on MNIST, NUBAL is within a point of Kolen–Pollack",
            abs(ours - theirs) <= 1,
            f"{ours:.1f}% and {theirs:.1f}%",
        ),
    ]
