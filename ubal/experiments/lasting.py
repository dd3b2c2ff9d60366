"""Figs. 2 and 3 without stopping early: which nets are solved after the last epoch?

Stopping at the first solved epoch also counts a net that only flickers through the right answer.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ubal import BAL, Rule, Task, tasks, train_many
from ubal.experiments import encoder, xor
from ubal.experiments.claims import Claim
from ubal.experiments.curves import all_curves

SIZES = (2, 4, 8, 12, 16, 20, 30, 50, 100)
XOR_CURVES = {**xor.CURVES, "BAL, λ = 5": BAL(learning_rate=5)}


def point(rule: Rule, task: Task, hidden: int, max_epochs: int, **options: Any) -> dict[str, Any]:
    """Success after all the epochs, beside the share of the same nets that were ever solved.

    `margin` is the median, over the nets that end solved, of the nearest output's distance to 0.5.
    """
    runs = train_many(rule, task, hidden, max_epochs=max_epochs, stop_when_solved=False, **options)
    margins = [
        abs(runs.network(k).forward(task.x) - 0.5).min()
        for k in np.flatnonzero(runs.solved).tolist()
    ]
    low, high = runs.success_interval
    return {
        "learning_rate": rule.learning_rate,
        "hidden": hidden,
        "n_nets": len(runs),
        "n_solved": len(margins),
        "success_rate": runs.success_rate,
        "success_low": low,
        "success_high": high,
        "ever_solved": np.mean(runs.solved | (runs.epochs < max_epochs)),
        "margin": np.median(margins) if margins else np.nan,
    }


def encoder_curve(rule: Rule, rates: Sequence[float], **options: Any) -> pd.DataFrame:
    rules, task = [replace(rule, learning_rate=rate) for rate in rates], tasks.encoder(4)
    return pd.DataFrame([point(each, task, 2, encoder.MAX_EPOCHS, **options) for each in rules])


def xor_curve(rule: Rule, sizes: Sequence[int], **options: Any) -> pd.DataFrame:
    return pd.DataFrame([point(rule, tasks.xor(), n, xor.MAX_EPOCHS, **options) for n in sizes])


def on_encoder(n_nets: int = 1000, seed: int = 0) -> pd.DataFrame:
    label = "Fig. 2, all epochs"
    table = all_curves(label, encoder_curve, encoder.CURVES, encoder.RATES, n_nets, seed=seed)
    return table.assign(task="encoder")


def on_xor(n_nets: int = 1000, seed: int = 0) -> pd.DataFrame:
    table = all_curves("Fig. 3, all epochs", xor_curve, XOR_CURVES, SIZES, n_nets, seed=seed)
    return table.assign(task="XOR")


def run(n_nets: int = 1000, seed: int = 0) -> pd.DataFrame:
    return pd.concat([on_encoder(n_nets, seed), on_xor(n_nets, seed)], ignore_index=True)


def encoder_claims(table: pd.DataFrame) -> list[Claim]:
    ours, rivals = table[table.curve == "UBAL"], table[table.curve != "UBAL"]
    always = ours.n_solved == ours.n_nets
    return [
        Claim(
            "UBAL's encoder lasts: every net is solved at the end, at 3 neighbouring rates",
            bool((always.rolling(3).sum() == 3).any()),
            f"every net at λ = {', '.join(f'{rate:g}' for rate in ours.learning_rate[always])}",
        ),
        Claim(
            "BAL and Table 2 as printed end under 90% at every rate",
            rivals.success_rate.max() < 0.9,
            _best(rivals),
        ),
    ]


def xor_claims(table: pd.DataFrame) -> list[Claim]:
    is_ours = table.curve == next(iter(XOR_CURVES))
    ours, rivals = table[is_ours].set_index("hidden"), table[~is_ours]
    success, margin = ours.success_rate, ours.margin[ours.index >= 20]
    return [
        Claim(
            "UBAL's XOR lasts, given width: at least 95% at the end with 50 units, 99% with 100",
            success[50] >= 0.95 and success[100] >= 0.99,
            ", ".join(f"{success[size]:.1%} with {size}" for size in (20, 50, 100)),
        ),
        Claim(
            "and not narrowly: from 20 units, the nearest output is typically 0.1 or more from 0.5",
            bool((margin >= 0.1).all()),
            ", ".join(f"{margin[size]:.2f} with {size}" for size in (20, 50, 100)),
        ),
        Claim(
            "BAL, at either rate, and Table 3 as printed end under 10% at every size",
            rivals.success_rate.max() < 0.1,
            _best(rivals),
        ),
    ]


def _best(rivals: pd.DataFrame) -> str:
    best = rivals.groupby("curve", sort=False).success_rate.max()
    return "at best " + "; ".join(f"{rate:.1%} ({name})" for name, rate in best.items())


def claims(table: pd.DataFrame) -> list[Claim]:
    return encoder_claims(table[table.task == "encoder"]) + xor_claims(table[table.task == "XOR"])
