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
from ubal.experiments.claims import Claim, never, plateau
from ubal.experiments.encoder import all_curves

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
    return {
        "learning_rate": rule.learning_rate,
        "hidden": hidden,
        **pd.Series(runs.summary(), dtype=object)[:"success_high"],
        "ever_solved": np.mean(runs.solved | (runs.epochs < max_epochs)),
        "margin": np.median(margins) if margins else np.nan,
    }


def encoder_curve(rule: Rule, rates: Sequence[float], **options: Any) -> pd.DataFrame:
    rules, task = [replace(rule, learning_rate=rate) for rate in rates], tasks.encoder(4)
    return pd.DataFrame([point(each, task, 2, encoder.MAX_EPOCHS, **options) for each in rules])


def xor_curve(rule: Rule, sizes: Sequence[int], **options: Any) -> pd.DataFrame:
    return pd.DataFrame([point(rule, tasks.xor(), n, xor.MAX_EPOCHS, **options) for n in sizes])


def on_encoder(n_nets: int = 1000, seed: int = 0) -> pd.DataFrame:
    table = all_curves("Fig. 2", encoder_curve, encoder.CURVES, encoder.RATES, n_nets, seed=seed)
    return table.assign(task="encoder")


def run(n_nets: int = 1000, seed: int = 0) -> pd.DataFrame:
    on_xor = all_curves("Fig. 3", xor_curve, XOR_CURVES, SIZES, n_nets, seed=seed)
    return pd.concat([on_encoder(n_nets, seed), on_xor.assign(task="XOR")], ignore_index=True)


def encoder_claims(table: pd.DataFrame) -> list[Claim]:
    ours, rivals = table[table.curve == "UBAL"], table[table.curve != "UBAL"]
    return [
        plateau("UBAL's encoder lasts to the end", ours),
        never("BAL and Table 2 as printed, at the end", rivals, 0.9),
    ]


def xor_claims(table: pd.DataFrame) -> list[Claim]:
    is_ours = table.curve == next(iter(XOR_CURVES))
    wide = table[is_ours & (table.hidden >= 20)].set_index("hidden")
    return [
        Claim(
            "UBAL's XOR lasts, given width: at least 95% at the end with 50 units, 99% with 100",
            wide.success_rate[50] >= 0.95 and wide.success_rate[100] >= 0.99,
            xor.by_size(wide.success_rate),
        ),
        Claim(
            "and not narrowly: from 20 units, the nearest output is typically 0.1 or more from 0.5",
            bool((wide.margin >= 0.1).all()),
            xor.by_size(wide.margin, ".2f"),
        ),
        never("BAL, at either rate, and Table 3 as printed, at the end", table[~is_ours], 0.1),
    ]


def claims(table: pd.DataFrame) -> list[Claim]:
    return encoder_claims(table[table.task == "encoder"]) + xor_claims(table[table.task == "XOR"])
