"""Fig. 3: XOR against the size of the hidden layer (notebook 06)."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ubal import BAL, PRESETS, Rule, sweep, tasks
from ubal.experiments.claims import Claim, never
from ubal.experiments.encoder import all_curves

SIZES = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20)
MAX_EPOCHS = 20_000
CURVES = {
    "UBAL, γ → 1 − γ (our reading)": PRESETS["paper-xor"].rule,
    "UBAL, Table 3 as printed": PRESETS["paper-xor-as-printed"].rule,
    "BAL": BAL(learning_rate=0.2),
}


def curve(rule: Rule, sizes: Sequence[int] = SIZES, **options: Any) -> pd.DataFrame:
    """One rule's row per hidden size. `options` go to `sweep`."""
    return sweep(rule, tasks.xor(), {"hidden": sizes}, max_epochs=MAX_EPOCHS, **options)


def run(
    n_nets: int = 1000, seed: int = 0, sizes: Sequence[int] = SIZES, **options: Any
) -> pd.DataFrame:
    """All three curves. `options` are `rival_nets`, if those get fewer, and those of `sweep`."""
    return all_curves("Fig. 3", curve, CURVES, sorted(set(sizes)), n_nets, seed=seed, **options)


def claims(table: pd.DataFrame) -> list[Claim]:
    ours, printed, bal = (table[table.curve == name].set_index("hidden") for name in CURVES)
    success, wide = ours.success_rate, ours.success_rate[ours.index >= 16]
    return [
        Claim(
            "with γ → 1 − γ, UBAL converges on XOR: at least 99% with 16 hidden units or more",
            wide.min() >= 0.99,
            by_size(wide),
        ),
        Claim(
            "width matters: under 50% at the least size, and none clearly worse than a smaller one",
            success.iloc[0] < 0.5 and bool((ours.success_high >= ours.success_low.cummax()).all()),
            by_size(success.iloc[::2]),
        ),
        never("unlike UBAL, BAL does not converge at λ = 0.2", bal, 0.5),
        never("Table 3 as printed does not converge", printed, 0.1),
    ]


def by_size(values: pd.Series, form: str = ".1%") -> str:
    return ", ".join(f"{v:{form}} with {size}" for size, v in values.items()) or "no such size ran"
