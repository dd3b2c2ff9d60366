"""Five ways to learn the arm in both directions, each with the same tuning (notebook 12)."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import loguniform

from ubal import BAL, NUBAL, UBAL, Backprop, DivergenceError, Rule, Runs, train_many
from ubal._support import Array, arguments
from ubal.core import Activity, Change, Circuit, Task, dM
from ubal.experiments.arm import Arm
from ubal.experiments.claims import Claim
from ubal.experiments.tuning import Rows, Setting, run_all, tune_and_test
from ubal.stats import t_interval
from ubal.training import random_settings, with_settings


@dataclass(frozen=True)
class BackpropPair(Backprop):
    """Two backprop nets that share nothing: W maps x to y, and M maps y to x."""

    bidirectional = True

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        yield from super().update(net, x, y)
        a = net.backward_pass(y)
        delta = x - a[0]
        for p in range(net.depth):
            if p > 0:
                delta = net.times_slope(p, delta @ net.M[p - 1].T, a[p])
            yield dM(p, a[p + 1], self.rate(net, net.depth - 1 - p) * delta, decay=self.decay)


RATE, HIDDEN_RATE = loguniform(0.003, 0.5), loguniform(1e-5, 0.3)
SHARED = {"activation": ["sigmoid", "tanh"], "init_sd": loguniform(0.2, 1), "learning_rate": RATE}
GAMMAS = {f"gamma_{way}[{p}]": [0.5, 1.0] for way in "fb" for p in (0, 1)}
METHODS: dict[str, tuple[Rule, dict[str, Any]]] = {
    "UBAL": (UBAL(), {"beta[1]": [0.25, 0.5, 0.75], **GAMMAS}),
    "BAL": (BAL(), {}),
    "BAL, two rates": (BAL(), {"hidden_rate": HIDDEN_RATE}),
    "NUBAL": (NUBAL(), {"hidden_rate": HIDDEN_RATE, "drawing_rate": RATE}),
    "backprop pair": (BackpropPair(), {"hidden_rate": HIDDEN_RATE}),
}
HIDDEN, POSES, HELD_OUT, EPOCHS, FINAL_RATE = 400, 5000, 1000, 30, 0.03
ROUNDS = [(80, 3), (8, EPOCHS)]  # settings, and the epochs that each is given
WAYS = ["forward", "inverse"]


def learn(
    method: str, setting: Mapping[str, Any], task: Task, n_nets: int, epochs: int, **options: Any
) -> Runs:
    """Train by one of `METHODS` at a falling rate. `options` go to `train_many`."""
    rule, space = METHODS[arguments.choice("method", method, METHODS)]
    rule = with_settings(rule, {name: setting[name] for name in SHARED | space})
    usual = {"hidden": HIDDEN, "rate_decay": FINAL_RATE ** (1 / epochs)}
    usual |= {name: setting[name] for name in ("activation", "init_sd")}
    return train_many(rule, task, n_nets=n_nets, max_epochs=epochs, **usual | options)


def errors(arm: Arm, runs: Runs, poses: Array) -> pd.DataFrame:
    """Each net's forward and inverse error, as shares of the reach."""
    nets = map(runs.network, range(len(runs)))
    rows = [(arm.forward_error(net, poses), arm.inverse_error(net, poses)) for net in nets]
    return pd.DataFrame(rows, columns=WAYS)


def _trial(method: str, setting: Setting, n_nets: int, epochs: int, seed: int) -> pd.DataFrame:
    arm = Arm()
    poses, held_out = np.split(arm.poses(POSES + HELD_OUT, seed), [POSES])
    try:
        runs = learn(method, setting, arm.task(poses), n_nets, epochs, seed=seed)
    except DivergenceError:
        return pd.DataFrame(np.inf, range(n_nets), WAYS)
    return errors(arm, runs, held_out)


def _study(method: str, n_nets: int, seed: int) -> Rows:
    def trials(settings: list[Setting], stage: str, seed: int, epochs: int = EPOCHS) -> Rows:
        labels = {"method": method, "stage": stage, "epochs": epochs}
        sizes = n_nets if stage == "test" else 1, epochs
        return [
            labels | found | setting | {"merit": -max(found.values())}
            for setting in settings
            for found in _trial(method, setting, *sizes, seed).to_dict("records")
        ]

    def in_rounds(merits: Callable[..., list[float]]) -> Setting:
        drawn = random_settings(ROUNDS[0][0], SHARED | METHODS[method][1], seed)
        # Rounded, so that the stored table gives back the very settings.
        rounded = drawn.map(lambda v: v if isinstance(v, str) else float(f"{v:.2g}"))
        settings = rounded.to_dict("records")
        for n_settings, epochs in ROUNDS:
            worst = np.negative(merits(settings[:n_settings], epochs))
            settings = [settings[k] for k in worst.argsort(kind="stable")]
        return settings[0]

    return tune_and_test(in_rounds, trials, "merit", seed)[0]


def run(n_nets: int = 10, seed: int = 0) -> pd.DataFrame:
    """Choose each method's setting by its worse direction; test it on other poses and nets."""
    rows = run_all(_study, [(method, n_nets, seed) for method in METHODS], " methods")
    return pd.DataFrame(rows).drop(columns="merit")


def tuned(table: pd.DataFrame) -> pd.DataFrame:
    """The setting that each method was tested with."""
    tests = table[table.stage == "test"].drop_duplicates("method").set_index("method")
    return tests[list(SHARED | {k: v for _, space in METHODS.values() for k, v in space.items()})]


def tested(table: pd.DataFrame) -> pd.DataFrame:
    """Each method's mean errors, with their intervals over the nets."""
    methods = table[table.stage == "test"].groupby("method", sort=False)
    found = {method: np.ravel(t_interval(rows[WAYS].to_numpy(), 0)) for method, rows in methods}
    return pd.DataFrame(found, [way + end for end in ("", "_low", "_high") for way in WAYS]).T


def claims(table: pd.DataFrame) -> list[Claim]:
    local = tested(table).drop("backprop pair")
    best = local.loc[local[WAYS].max(axis=1).idxmin()]
    return [
        Claim(
            "a local rule's mean error is at most 1% of the reach, in both directions",
            bool(best[WAYS].max() <= 0.01),
            f"{best.name}: {best.forward:.2%} forward and {best.inverse:.2%} inverse",
        )
    ]
