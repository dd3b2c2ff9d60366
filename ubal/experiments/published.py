"""Published 4-2-4 results beside ours (notebooks 02 and 03).

A row agrees if a two-sided test that allows for both sample sizes gives p ≥ ALPHA: Fisher's exact
test for success, and a bootstrap for the solved nets' mean epochs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from ubal import BAL, AlmeidaPineda, Backprop, GeneRec, Rule, tasks, train_many
from ubal._support import Array
from ubal.experiments.claims import Claim

ALPHA = 0.01
VERDICTS, UNTESTED = {True: "agrees", False: "DIFFERS"}, "–"
KNOWN_TO_DIFFER = {  # see docs/reproduction.md
    ("Almeida–Pineda", "epochs"),
    ("GeneRec, midpoint", "solved"),
    ("BAL 2013, λ = 0.9", "solved"),
}


class Row(NamedTuple):
    name: str
    rule: Rule
    solved: int
    n_nets: int
    epochs: float  # 0 if not published
    protocol: dict[str, Any]


# O'Reilly (1996), second-hand from Csiba's thesis. His initial weights and criterion are unknown
# to us: we draw uniformly in ±0.5 and stop at 3,000 epochs.
OREILLY = {"init": "uniform", "init_sd": 12**-0.5, "max_epochs": 3000}
GENEREC_ROWS = [
    Row("backprop", Backprop(2.4), 50, 50, 60, OREILLY),
    Row("Almeida–Pineda", AlmeidaPineda(2.8), 50, 50, 54, OREILLY),
    Row("GeneRec", GeneRec(0.6, "plain"), 45, 50, 418, OREILLY),
    Row("GeneRec, symmetric", GeneRec(1.4, "symmetric"), 28, 50, 88, OREILLY),
    Row("GeneRec, midpoint", GeneRec(2.4, "midpoint"), 46, 50, 60, OREILLY),
    Row("CHL", GeneRec(1.2, "chl"), 28, 50, 77, OREILLY),
]

# Farkaš and Rebrová (2013), second-hand and read off a figure; and Csiba (2014), who states 10,000
# nets for the two-rate row. We assume as many for his one-rate row.
FARKAS = {"init_sd": 0.45, "max_epochs": 5000}
CSIBA = {"init_sd": 2.3, "max_epochs": 100_000}
BAL_ROWS = [
    Row("BAL 2013, λ = 0.9", BAL(0.9), 65, 100, 0, FARKAS),
    Row("BAL 2013, λ = 2.3", BAL(2.3), 0, 100, 0, FARKAS),
    Row("BAL 2014", BAL(0.9), 6270, 10_000, 5136, CSIBA),
    Row("BAL2 2014", BAL(500, hidden_rate=0.0002), 9312, 10_000, 5845, CSIBA),
]


def epochs_p_value(ours: Array, their_mean: float, their_n: int) -> float:
    """How often two samples from our nets, of both sizes, have means as far apart as these."""
    rng = np.random.default_rng(0)
    gaps = np.array(
        [rng.choice(ours, their_n).mean() - rng.choice(ours, len(ours)).mean() for _ in range(2000)]
    )
    below = (gaps <= their_mean - ours.mean()).mean()
    return float(min(1, 2 * min(below, 1 - below)))


def _compared(row: Row, **options: Any) -> dict[str, Any]:
    runs = train_many(row.rule, tasks.encoder(4), **row.protocol | options)
    ours = runs.epochs[runs.solved]
    counts = [[len(ours), len(runs) - len(ours)], [row.solved, row.n_nets - row.solved]]
    testable = row.epochs and len(ours) > 1
    return {
        "row": row.name,
        "published_n": row.n_nets,
        "published_success": row.solved / row.n_nets,
        "published_epochs": row.epochs or np.nan,
        **runs.summary(),
        "p_success": fisher_exact(counts).pvalue,
        "p_epochs": epochs_p_value(ours, row.epochs, row.solved) if testable else np.nan,
    }


def compare(rows: Sequence[Row], n_nets: int = 1000, seed: int = 0, **changed: Any) -> pd.DataFrame:
    """Run each row, with any `changed` options of `train_many`, and test it."""
    return pd.DataFrame(_compared(row, n_nets=n_nets, seed=seed, **changed) for row in rows)


def verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """A table from `compare`, as text to read."""
    rows = table.set_index("row").rename_axis(None)
    epochs = rows[["published_epochs", "mean_epochs_solved"]].map("{:,.0f}".format, "ignore")
    verdict = rows[["p_success", "p_epochs"]].map(lambda p: VERDICTS[p >= ALPHA], "ignore")
    columns = {
        "solved: published": (100 * rows.published_success).map("{:.4g}%".format),
        "solved: ours": rows.success_rate.map("{:.1%}".format),
        "95% interval": (100 * rows.success_low).combine(rows.success_high, "{:.1f}–{:.1%}".format),
        "solved: verdict": verdict.p_success,
        "epochs: published": epochs.published_epochs,
        "epochs: ours": epochs.mean_epochs_solved,
        "epochs: verdict": verdict.p_epochs,
    }
    return pd.DataFrame(columns, dtype=object).fillna(UNTESTED)


def claims(table: pd.DataFrame) -> list[Claim]:
    return [
        Claim(
            f"{name}: {measure} as published",
            p >= ALPHA,
            f"published {line[f'{measure}: published']}, ours {line[f'{measure}: ours']}"
            + (f" ({line['95% interval']})" if measure == "solved" else ""),
            recorded=(name, measure) not in KNOWN_TO_DIFFER,
            miss="differs",
        )
        for (name, line), *ps in zip(verdicts(table).iterrows(), table.p_success, table.p_epochs)
        for measure, p in zip(("solved", "epochs"), ps)
        if not np.isnan(p)
    ]
