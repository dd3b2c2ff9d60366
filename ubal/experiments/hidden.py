"""NUBAL beside three rivals, at equal size and budget (notebook 10)."""

import pandas as pd

from ubal._support.files import PathLike
from ubal.experiments import images, tuning
from ubal.experiments.claims import Claim
from ubal.experiments.recipes import Recipe
from ubal.rules.backprop import Backprop, FeedbackAlignment, KolenPollack
from ubal.rules.nubal import NUBAL

RULES = {
    "NUBAL": NUBAL,
    "Kolen–Pollack": KolenPollack,
    "backprop": Backprop,
    "feedback alignment": FeedbackAlignment,
}
EPOCHS = 20


def starts(hidden: tuple[int, ...], hidden_rate: float) -> list[tuple[Recipe, list[str]]]:
    """Every rule's search starts at the same place, and sets both rates and the decay."""
    start = {"learning_rate": 0.01, "hidden_rate": hidden_rate, "decay": 1e-6}
    return [
        (Recipe(method, rule(**start), hidden, 0.05, 32, EPOCHS), [*start])
        for method, rule in RULES.items()
    ]


SHALLOW, DEEP = starts((800,), 1), starts((500, 300), 0.3)


def run(folder: PathLike, fashion: PathLike, n_nets: int = 5, seed: int = 0) -> pd.DataFrame:
    """MNIST on `n_nets` seeds; Fashion-MNIST and two hidden layers on the first three of them."""
    images.require_data(folder, fashion)
    seeds = range(seed, seed + n_nets)
    searched, best = images.search(SHALLOW, folder, 10, seed)
    deep_searched, deep_best = images.search(DEEP, folder, 6, seed)
    studies = {
        "MNIST": [searched, images.final(best, folder, seeds, watch=True)],
        "Fashion-MNIST": [images.final(best, fashion, seeds[:3])],
        "two hidden layers": [deep_searched, images.final(deep_best, folder, seeds[:3])],
    }
    tables = [table.assign(study=name) for name, parts in studies.items() for table in parts]
    return pd.concat(tables, ignore_index=True)


def claims(table: pd.DataFrame) -> list[Claim]:
    mnist = table[table.study == "MNIST"]
    mean = images.test_scores(mnist).accuracy["NUBAL"]
    drawn = mnist[(mnist.method == "NUBAL") & (mnist.stage == "test")].drawn_right.dropna()
    return [
        Claim("NUBAL's mean test accuracy is at least 98.0%", mean >= 98, f"{mean:.2f}%"),
        Claim(
            "a nearest-neighbour judge recognises at least 90% of its drawings",
            drawn.mean() >= 9,
            f"{drawn.sum():.0f} of {10 * len(drawn)}",
        ),
        tuning.none_at_an_edge(images.upgraded(table), some_fixed=True),
    ]
