"""The protocol that every long run on images follows.

Each method searches its settings on a validation split with a seed of its own. The best setting
is then trained afresh on all training images, once per seed, and scored on the test set.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product

import numpy as np
import pandas as pd

from ubal import Backprop, DivergenceError, Network, Rule, Task, score, stats
from ubal._support import Array, PathLike
from ubal.datasets import load_mnist
from ubal.experiments import tuning
from ubal.experiments.recipes import Recipe
from ubal.experiments.tuning import Rows, Setting


def split(training: Task) -> tuple[Task, Task]:
    """The first five sixths to fit and the rest to validate: 50,000 and 10,000 in MNIST."""
    n = len(training) * 5 // 6
    return training[:n], training[n:]


def nearest_neighbour_labels(images: Array, reference: Task, k: int = 5) -> Array:
    """The majority label of each image's k nearest reference images: a judge with no net in it."""
    distances = np.einsum("ij,ij->i", reference.x, reference.x) - 2 * images @ reference.x.T
    return reference.y[np.argpartition(distances, k, axis=1)[:, :k]].sum(1).argmax(1)


def drawn_right(net: Network, reference: Task) -> int:
    """How many of the net's drawings, one per class, the judge assigns to that class."""
    n = net.sizes[-1]
    return int((nearest_neighbour_labels(net.backward(np.eye(n)), reference) == np.arange(n)).sum())


def angles(net: Network, rule: Rule, sample: Task) -> dict[str, float]:
    """Degrees from the change in W[0] to the true gradient, and from the top W to its Mᵀ."""
    if hasattr(rule, "decay"):
        rule = replace(rule, decay=0)  # type: ignore[call-arg]
    own, true = (r.changes(net, sample.x, sample.y).W[0] for r in (rule, Backprop()))
    pairs = {"gradient_angle": (own, true), "weight_angle": (net.W[-1], net.M[-1].T)}
    # A net can start at 0 or, with outputs that are clipped, have no error left at all.
    return {k: stats.angle(a, b) if a.any() and b.any() else np.nan for k, (a, b) in pairs.items()}


@lru_cache(maxsize=2)
def _load(folder: str, stage: str) -> tuple[Task, Task]:
    """What to train on, and what to score on."""
    training, test = load_mnist(folder)
    return split(training) if stage == "search" else (training, test)


def _run(recipe: Recipe, folder: str, stage: str, seed: int, watch: bool) -> Rows:
    training, test = _load(folder, stage)
    rows: Rows = []

    def measure(net: Network) -> None:
        found = angles(net, recipe.rule, training[:500]) if watch else {}
        rows.append({"epoch": net.epochs, "accuracy": score(net, test)[1], **found})

    start = time.process_time()
    try:
        net = recipe.train(training, seed, measure if watch else None, progress=False)
    except DivergenceError:
        rows.append({"epoch": recipe.epochs, "accuracy": 0.0, "cpu_seconds": np.nan})
    else:
        seconds = round(time.process_time() - start, 2)
        if not watch:
            measure(net)
        rows[-1]["cpu_seconds"] = seconds
        if recipe.rule.bidirectional:
            rows[-1]["drawn_right"] = drawn_right(net, training)
    labels = {"stage": stage, "method": recipe.method, "seed": seed}
    return [labels | row | recipe.columns(training) for row in rows]


def trials(
    recipes: list[Recipe], folder: PathLike, stage: str, seeds: Iterable[int], watch: bool = False
) -> Rows:
    """The accuracy for each recipe and seed; with `watch`, that and the angles at every epoch.

    The "search" scores on the validation split. A net that diverges scores 0.
    """
    jobs = [(recipe, str(folder), stage, seed, watch) for recipe, seed in product(recipes, seeds)]
    # One process per core: batches this small do not keep a threaded BLAS busy.
    return tuning.run_all(_run, jobs, " nets", n_jobs=-1)


def study(
    recipe: Recipe,
    names: Sequence[str],
    folder: PathLike,
    search_epochs: int,
    seeds: range,
    ladder: tuning.Ladder = tuning.step,
    watch: bool = False,
) -> tuple[Rows, Recipe]:
    """Climb from the recipe's named settings, and test the winner: all rows, and the winner."""

    def runs(settings: list[Setting], stage: str, seed: int) -> Rows:
        recipes = [recipe.with_settings(each) for each in settings]
        if stage == "test":
            return trials(recipes, folder, stage, seeds, watch)
        return trials([replace(r, epochs=search_epochs) for r in recipes], folder, stage, [seed])

    start = {name: (vars(recipe) | vars(recipe.rule))[name] for name in names}
    tuner = partial(tuning.climb, start=[start], ladder=ladder)
    rows, best = tuning.tune_and_test(tuner, runs, "accuracy", seeds.start)
    return rows, recipe.with_settings(best)


def test_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Each method's final test accuracy in percent, with its 95% interval over seeds."""
    last = table[(table.stage == "test") & (table.epoch == table.epochs)]
    rows = {
        method: (runs.sizes.iloc[0], len(runs), *stats.mean_interval(100 * runs.accuracy))
        for method, runs in last.groupby("method", sort=False)
    }
    columns = ["sizes", "seeds", "accuracy", "low", "high"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def upgraded(table: pd.DataFrame) -> pd.DataFrame:
    """A table of any release. Those of 0.1.0 have a rule's rates only in its text."""
    names = {"learning_rate", "hidden_rate", "drawing_rate", "decay"} - set(table)
    found = {name: table.rule.str.extract(rf"\b{name}=([\d.e+-]+)")[0] for name in sorted(names)}
    return table.assign(**{name: text.astype(float) for name, text in found.items()})


def chosen_rates(table: pd.DataFrame) -> pd.DataFrame:
    """For each method that has a hidden rate: the rates that it tried, and the one that won."""
    rates = upgraded(table).dropna(subset="hidden_rate").groupby(["method", "stage"]).hidden_rate
    listed = rates.agg(lambda some: ", ".join(map(str, sorted(some.unique())))).unstack()
    return listed.set_axis(["hidden rates tried", "chosen"], axis=1)
