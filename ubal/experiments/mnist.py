"""UBAL as published, on MNIST, beside four other methods (notebook 08)."""

import pandas as pd

from ubal import BAL, UBAL, Backprop
from ubal._support import PathLike
from ubal.experiments import images, tuning
from ubal.experiments.claims import Claim
from ubal.experiments.recipes import Recipe

EPOCHS, SEARCH_EPOCHS = 30, 10
WIDE, RATES = ("learning_rate", "init_sd"), ("learning_rate", "hidden_rate")

# Where each search starts, and what it sets. The starts are the best of four earlier trials each.
# β = 0.9 at the output scales UBAL's error by 0.1, hence its tenfold rate.
STARTS = [
    (Recipe("UBAL", UBAL(0.4, (1, 1, 0.9), (1, 1), (1, 1)), (3000,), 0.45, 128, EPOCHS), WIDE),
    (Recipe("frozen features", Backprop(0.04, hidden_rate=0), (3000,), 0.45, 128, EPOCHS), WIDE),
    (Recipe("backprop", Backprop(0.01, 1), (800,), 0.05, 32, EPOCHS), RATES),
    (Recipe("BAL2", BAL(0.01, 1e-6), (300,), 0.3, 32, EPOCHS, "sigmoid"), RATES),
    (Recipe("linear", Backprop(0.03), (), 0.01, 32, EPOCHS), RATES[:1]),
]


def run(folder: PathLike, n_nets: int = 5, seed: int = 0) -> pd.DataFrame:
    rows, seeds = [], range(seed, seed + n_nets)
    for recipe, names in STARTS:
        rows += images.study(recipe, names, folder, SEARCH_EPOCHS, seeds, tuning.doubling)[0]
    return pd.DataFrame(rows)


def claims(table: pd.DataFrame) -> list[Claim]:
    mean = images.test_scores(table).accuracy
    ubal, frozen = mean["UBAL"], mean["frozen features"]
    return [
        Claim("UBAL's mean test accuracy is at least 96.0%", ubal >= 96, f"{ubal:.2f}%"),
        Claim(
            "UBAL is within 0.2 points of a delta rule on frozen random features",
            abs(ubal - frozen) <= 0.2,
            f"{ubal:.2f}% and {frozen:.2f}%",
        ),
        tuning.none_at_an_edge(images.upgraded(table), some_fixed=True),
    ]
