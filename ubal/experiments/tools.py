"""What each tool of the record buys, for three rules alike, on a short protocol (notebook 14)."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ubal import NUBAL, Backprop, KolenPollack
from ubal._support import PathLike
from ubal.experiments import images
from ubal.experiments.claims import Claim
from ubal.experiments.recipes import Recipe

DECAY = 2.5e-5  # shrinks the weights about as much in this short run as the record's does in its
RULES = {
    "NUBAL": NUBAL(drawing_rate=1e-4, decay=DECAY, nudge=0.1),
    "Kolen–Pollack": KolenPollack(decay=DECAY),
    "backprop": Backprop(decay=DECAY),
}
PLAIN = Recipe("", Backprop(), (256, 128), "fan-in", 100, 20, schedule="cosine", n_images=5000)
# Each step keeps the tools before it. The values are close to those of the record.
STEPS: dict[str, dict[str, Any]] = {
    "sigmoid units": {},
    "+ ReLU": {"activation": "relu"},
    "+ centring": {"centred": True},
    "+ dropout": {"input_dropout": 0.3, "hidden_dropout": 0.2},
    "+ smoothing": {"smoothing": 0.1},
}


def run(folder: PathLike, n_nets: int = 3, seed: int = 0) -> pd.DataFrame:
    epochs, seeds, tables = PLAIN.epochs, range(seed, seed + n_nets), []
    for name, rule in RULES.items():
        recipe = replace(PLAIN, rule=rule)
        for step, tool in STEPS.items():
            recipe = replace(recipe, method=step, **tool)
            hidden_rate = 0.003 if recipe.activation == "relu" else 0.03
            rates = {"learning_rate": 0.003, "hidden_rate": hidden_rate}
            rows, _ = images.study(recipe.with_settings(rates), [*rates], folder, epochs, seeds)
            tables.append(pd.DataFrame(rows).assign(study=name))
    return pd.concat(tables, ignore_index=True)


def claims(table: pd.DataFrame) -> list[Claim]:
    means = 100 * table[table.stage == "test"].groupby(["study", "method"]).accuracy.mean()
    first, *_, last = STEPS
    bought = (means[:, last] - means[:, first]).min()
    apart = means[:, last].max() - means[:, last].min()
    return [
        Claim(
            "the tools buy each rule more than separates the rules that have them all",
            bought > apart,
            f"at least {bought:.2f} points, against {apart:.2f}",
        )
    ]
