"""NUBAL beside three rivals, at equal size and budget (notebook 10)."""

import pandas as pd

from ubal import NUBAL, Backprop, FeedbackAlignment, KolenPollack
from ubal._support import PathLike
from ubal.experiments import images, tuning
from ubal.experiments.claims import Claim
from ubal.experiments.recipes import Recipe

RULES = {
    "NUBAL": NUBAL,
    "Kolen–Pollack": KolenPollack,
    "backprop": Backprop,
    "feedback alignment": FeedbackAlignment,
}
EPOCHS, SHALLOW, DEEP = 20, (800,), (500, 300)
# Every rule's search starts at the same place, and sets both rates and the decay.
START = {"learning_rate": 0.01, "hidden_rate": 1, "decay": 1e-6}


def run(folder: PathLike, fashion: PathLike, n_nets: int = 5, seed: int = 0) -> pd.DataFrame:
    """MNIST on `n_nets` seeds; Fashion-MNIST and two hidden layers on the first three of them."""
    seeds, tables = range(seed, seed + n_nets), []
    for method, rule in RULES.items():
        shallow = Recipe(method, rule(**START), SHALLOW, 0.05, 32, EPOCHS)
        deep = Recipe(method, rule(**START | {"hidden_rate": 0.3}), DEEP, 0.05, 32, EPOCHS)
        searched, best = images.study(shallow, [*START], folder, 10, seeds, watch=True)
        studies = {
            "MNIST": searched,
            "Fashion-MNIST": images.trials([best], fashion, "test", seeds[:3]),
            "two hidden layers": images.study(deep, [*START], folder, 6, seeds[:3])[0],
        }
        tables += [pd.DataFrame(rows).assign(study=name) for name, rows in studies.items()]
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
