"""Every rule on every task, with one way of tuning (notebook 14)."""

from collections.abc import Mapping
from dataclasses import fields, replace
from itertools import product

import pandas as pd

import ubal
from ubal._support import arguments, progress
from ubal._support.files import PathLike
from ubal.experiments import events, images, resuming, tuning
from ubal.experiments.claims import Claim
from ubal.experiments.events import Event
from ubal.experiments.recipes import rule_columns
from ubal.rules.rule import Rule

# The search sets every rate. All other settings are as written here.
RULES: dict[str, Rule] = {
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
}

SMALL: dict[str, Event] = {
    "encoder": events.Puzzle((2,), 1000, 256, "encoder"),
    "XOR": events.Puzzle((4,), 1000, 256, "XOR"),
    "parity": events.Puzzle((12,), 500, 256, "parity"),
}
MEDIUM: dict[str, Event] = {
    "arm": events.Reaching((50,), 10, 8, both_ways=False),
    "arm, both ways": events.Reaching((50,), 10, 8, both_ways=True),
    "digits": events.Digits((32,), 10, 8),
}
DEEP: dict[str, Event] = {
    f"digits, depth {n}": events.Digits((32,) * n, 10, 8) for n in range(2, 7)
}


def image_events(folder: PathLike, fashion: PathLike) -> dict[str, Event]:
    folders = {"MNIST": folder, "Fashion-MNIST": fashion}
    return {name: events.Images((100,), 3, 5, str(path), 5000) for name, path in folders.items()}


def _knobs(rule: Rule) -> list[str]:
    """What the search sets: every setting whose name ends in _rate, and the initial SD."""
    return [field.name for field in fields(rule) if field.name.endswith("_rate")] + ["init_sd"]


def _for_depth(rule: Rule, n_hidden: int) -> Rule:
    """UBAL's settings for one hidden layer, repeated for each of several."""
    if not isinstance(rule, ubal.UBAL) or len(rule.beta) != 3:
        return rule
    return replace(
        rule,
        beta=(rule.beta[0], *[rule.beta[1]] * n_hidden, rule.beta[2]),
        gamma_f=(*[rule.gamma_f[0]] * n_hidden, rule.gamma_f[1]),
        gamma_b=(rule.gamma_b[0], *[rule.gamma_b[1]] * n_hidden),
    )


def _tune_and_test(rule: Rule, event: Event, seed: int) -> resuming.Rows:
    rate, sd = event.lowest
    start = [
        dict.fromkeys(_knobs(rule), tuning.step(rate, k)) | {"init_sd": tuning.step(sd, j)}
        for k, j in product(range(4), range(2))
    ]
    # Rounded, so that the search does not chase gains too small to show.
    best, tried = tuning.climb(
        lambda settings: [round(float(m), 3) for m in event.merits(rule, settings, seed)], start
    )
    rows = [{"stage": "search", **setting, "merit": merit} for setting, merit in tried]
    return [*rows, {"stage": "test", **best, **event.test(rule, best, seed)}]


def play(
    rules: Mapping[str, Rule], events: Mapping[str, Event] = SMALL, seed: int = 0
) -> pd.DataFrame:
    """Tune and test each rule in each event: a row for each setting tried, and for each test."""
    arguments.instance("rules", rules, Mapping, '{"mine": ubal.BAL()}')
    for name, rule in rules.items():
        arguments.instance(f"rules[{name!r}]", rule, Rule, "ubal.BAL()")
    table = []
    with progress.bar(len(rules) * len(events), " entries", True) as bar:
        for (title, event), (name, given) in product(events.items(), rules.items()):
            if event.admits(rule := _for_depth(given, len(event.hidden))):
                path = resuming.file_for(rule, event, seed)
                labels: dict[str, object] = {"event": title, "measure": event.measure}
                labels |= {"method": name, "depth": len(event.hidden), "n_nets": event.n_nets}
                for row in resuming.once(path, _tune_and_test, rule, event, seed):
                    table.append(labels | rule_columns(given) | row)
            bar.update(1)
    return pd.DataFrame(table)


def retest(table: pd.DataFrame, events: Mapping[str, Event] = SMALL, seed: int = 0) -> pd.DataFrame:
    """The tests of `RULES` in these events, run again with the settings that won in `table`."""
    winners = table[(table.stage == "test") & table.event.isin(events)].to_dict("records")
    with progress.bar(len(winners), " entries", True) as bar:
        for row in winners:
            event = events[row["event"]]
            rule = _for_depth(RULES[row["method"]], len(event.hidden))
            setting = {name: row[name] for name in _knobs(rule)}
            row |= {"n_nets": event.n_nets, **event.test(rule, setting, seed)}
            bar.update(1)
    return pd.DataFrame(winners)


def run(
    folder: PathLike, fashion: PathLike, n_nets: int | None = None, seed: int = 0
) -> pd.DataFrame:
    images.require_data(folder, fashion)
    events.digits()  # a missing scikit-learn should stop the run before any work
    every = SMALL | MEDIUM | image_events(folder, fashion) | DEEP
    if n_nets:
        every = {name: replace(event, n_nets=n_nets) for name, event in every.items()}
    return play(RULES, every, seed)


def claims(table: pd.DataFrame) -> list[Claim]:
    tests = table[table.stage == "test"]
    mnist = tests[tests.event == "MNIST"].set_index("method").score
    ours, theirs = mnist["NUBAL"], mnist["Kolen–Pollack"]
    return [
        tuning.none_at_an_edge(table),
        Claim(
            "on MNIST, NUBAL is within a point of Kolen–Pollack",
            abs(ours - theirs) <= 1,
            f"{ours:.1f}% and {theirs:.1f}%",
        ),
    ]
