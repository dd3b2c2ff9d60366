"""NUBAL with today's tools, against the best local rules that we found published (notebook 14).

`RECIPES["MNIST"].train(training)` repeats one run and returns its net.
"""

from dataclasses import replace

import pandas as pd

from ubal import NUBAL, Backprop, KolenPollack
from ubal._support import PathLike
from ubal.experiments import images
from ubal.experiments.claims import Claim
from ubal.experiments.recipes import Recipe

# Fixed beforehand. The best that we found published are 98.75% and 89.90%.
TARGETS = {"MNIST": 98.8, "Fashion-MNIST": 90.5}
MISSED = {"MNIST"}  # as docs/reproduction.md records
# The seeds before these were spent on recipes that missed; see docs/reproduction.md.
FIRST_SEEDS = {"MNIST": 10, "Fashion-MNIST": 5}

_MNIST = Recipe(
    "NUBAL",
    NUBAL(0.004, 0.004, drawing_rate=1e-4, decay=8e-7, nudge=0.1),
    hidden=(1024, 512),
    init_sd="fan-in",
    batch_size=100,
    epochs=50,
    activation="relu",
    centred=True,
    input_dropout=0.35,
    hidden_dropout=0.3,
    schedule="cosine",
)
_FASHION = replace(
    _MNIST,
    rule=NUBAL(0.003, 0.003, drawing_rate=3e-5, decay=6e-7, nudge=0.1),
    hidden=(768, 384),
    epochs=45,
    input_dropout=0.1,
    hidden_dropout=0.2,
    smoothing=0.1,
)
RECIPES = {"MNIST": _MNIST, "Fashion-MNIST": _FASHION}


def rivals(recipe: Recipe) -> list[Recipe]:
    """Kolen–Pollack and backprop, with all of NUBAL's tools, rates and decay."""
    shared = {name: vars(recipe.rule)[name] for name in ("learning_rate", "hidden_rate", "decay")}
    rules = {"Kolen–Pollack": KolenPollack(**shared), "backprop": Backprop(**shared)}
    return [replace(recipe, method=name, rule=rule) for name, rule in rules.items()]


def run(folder: PathLike, fashion: PathLike, n_nets: int = 5, seed: int = 0) -> pd.DataFrame:
    """NUBAL on `n_nets` seeds, and its rivals on the first three of them."""
    tables = []
    for (name, recipe), data in zip(RECIPES.items(), (folder, fashion)):
        seeds = range(FIRST_SEEDS[name] + seed, FIRST_SEEDS[name] + seed + n_nets)
        rows = images.trials([recipe], data, "test", seeds)
        rows += images.trials(rivals(recipe), data, "test", seeds[:3])
        tables.append(pd.DataFrame(rows).assign(study=name))
    return pd.concat(tables, ignore_index=True)


def claims(table: pd.DataFrame) -> list[Claim]:
    found = []
    for name, target in TARGETS.items():
        runs = table[(table.study == name) & (table.method == "NUBAL")]
        mean, drawn = 100 * runs.accuracy.mean(), runs.drawn_right.fillna(0)
        found += [
            Claim(
                f"NUBAL's mean on {name} is at least {target}%",
                mean >= target,
                f"{mean:.2f}%",
                recorded=name not in MISSED,
            ),
            Claim(
                f"a nearest-neighbour judge recognises at least 80% of its {name} drawings",
                drawn.mean() >= 8,
                f"{drawn.sum():.0f} of {10 * len(drawn)}",
            ),
        ]
    return found
