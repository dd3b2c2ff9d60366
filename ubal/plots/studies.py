"""Figures of the long studies' stored tables: on images, the arm, the arena and completion."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure, SubFigure

from ubal.experiments.completion import GOALS, OURS
from ubal.experiments.images import test_scores
from ubal.experiments.reaching import WAYS, tested
from ubal.plots.intervals import band, dots
from ubal.plots.style import colour, panels
from ubal.stats import t_interval

COLUMNS = 5
MEASURES = {
    "wrong pixels": "wrong pixels in the top half, %",
    "accuracy": "accuracy, %",
    "80% missing": "accuracy with 80% of pixels missing, %",
    "recognised": "drawings recognised, %",
}


def _dots_by_study(figure: Figure | SubFigure, table: pd.DataFrame) -> None:
    studies = table.groupby("study", sort=False)
    methods = table.method.unique()
    axes = figure.subplots(1, len(studies), sharey=True, squeeze=False)[0]
    for ax, (study, rows) in zip(axes, studies):
        scores = test_scores(rows).reindex(methods)
        dots(ax, methods, scores.accuracy, scores.low, scores.high, "{:.2f}%")
        ax.set(title=str(study), xlabel="test accuracy, % (mean, 95% interval)", xmargin=0.15)


def _final_runs(table: pd.DataFrame) -> pd.DataFrame:
    return table[table.stage == "test"].assign(study=table.get("study", "MNIST"))


def accuracies(table: pd.DataFrame) -> Figure:
    """Each method's mean test accuracy and its 95% interval, with a panel for each `study`."""
    tested = _final_runs(table)
    size = (3.5 + 3.2 * tested.study.nunique(), 1.2 + 0.42 * tested.method.nunique())
    figure = plt.figure(figsize=size)
    _dots_by_study(figure, tested)
    return figure


def hidden_learning(table: pd.DataFrame) -> Figure:
    """The study "MNIST" epoch by epoch, above the `accuracies` of every study."""
    figure = plt.figure(figsize=(10.5, 6.6))
    above, below = figure.subfigures(2, height_ratios=(4, 3), hspace=0.04, squeeze=False).flat
    measures = {
        "error": "test error, %",
        "gradient_angle": "ΔW[0] to the gradient, degrees",
        "weight_angle": "W[1] to M[1]ᵀ, degrees",
    }
    runs = _final_runs(table).query("study == 'MNIST'")
    runs = runs.assign(error=100 * (1 - runs.accuracy).where(runs.epoch > 0))
    for ax, (measure, title) in zip(above.subplots(1, 3), measures.items()):
        for method, rows in runs.groupby("method", sort=False):
            if (method, measure) == ("backprop", "weight_angle"):  # it has no use for M
                continue
            values = rows.groupby("epoch")[measure]
            mean = values.mean()
            band(ax, mean.index, mean, values.min(), values.max(), str(method), marker="")
        ax.set(xlabel="epoch", ylabel=title)
        ax.locator_params("x", integer=True, nbins=5)
    above.axes[0].legend()
    above.suptitle("MNIST: the mean over seeds, and their range", size=11)
    _dots_by_study(below, _final_runs(table))
    return figure


def _entries(table: pd.DataFrame) -> pd.DataFrame:
    """In joined tables, a second entry of one name in an event is numbered, and not dropped."""
    tests = table[table.stage == "test"].reset_index(drop=True)
    nth = 1 + tests.groupby(["event", "method"]).cumcount()
    return tests.assign(method=[f"{m}, no. {n}" if n > 1 else m for m, n in zip(tests.method, nth)])


def arena(table: pd.DataFrame) -> Figure:
    """A panel for each event, with each rule's test score and its 95% interval."""
    tests = _entries(table)
    methods, events = tests.method.unique(), tests.groupby(["event", "measure"], sort=False)
    columns = min(len(events), COLUMNS)
    size = (2.2 + min(2.6 * columns, 9)) / columns, 0.9 + 0.33 * len(methods)
    figure, axes = panels(len(events), columns, size)
    for ax, ((event, measure), found) in zip(axes, events):
        scores = found.set_index("method").reindex(methods)
        dots(ax, methods, scores.score, scores.low, scores.high, "{:.1f}")
        ax.set(title=event, xlabel=f"{measure}, %" + " (less is better)" * ("error" in measure))
        ax.tick_params(labelleft=axes.index(ax) % columns == 0)
        ax.margins(x=0.12)
        if measure == "nets solved":
            ax.set(xlim=(-10, 110), xticks=range(0, 101, 25))
    return figure


def depth(table: pd.DataFrame) -> Figure:
    """A panel for each rule: its accuracy on the digits against depth, beside the first rule's."""
    rules = [*_entries(table[table.event.str.startswith("digits")]).groupby("method", sort=False)]
    name, reference = rules[0]
    figure, axes = panels(len(rules), COLUMNS, (2.1, 2))
    for ax, (method, found) in zip(axes, rules):
        band(ax, found.depth, found.score, found.low, found.high, str(method))
        ax.plot(reference.depth, reference.score, ":", color=colour(str(name)), linewidth=1)
        ax.set(xticks=found.depth, ylim=(0, 102))
        ax.set_title(str(method), size=10)
    figure.supxlabel(f"hidden layers (dotted: {name}; bands: 95% intervals)", size=10)
    figure.supylabel("test accuracy on the digits, %", size=10)
    return figure


def completion_scores(table: pd.DataFrame) -> Figure:
    """Each method on MNIST, with a 95% interval if it has several seeds, and each goal."""
    figure, axes = panels(len(MEASURES), columns=2, size=(4.9, 2.5))
    for ax, (measure, label) in zip(axes, MEASURES.items()):
        runs = table[table.study == "MNIST"].dropna(subset=measure).groupby("method", sort=False)
        found = {name: t_interval(rows[measure].to_numpy(), 0) for name, rows in runs}
        mean, low, high = zip(*found.values())
        dots(ax, list(found), mean, low, high, "{:.2f}")
        _, least, most, _ = GOALS[measure]
        ax.axvline(least or most, color="0.6", linestyle=":")
        ax.set(xlabel=label)
        ax.margins(x=0.12)
    figure.suptitle(f"MNIST: means and 95% intervals. Dotted: the goal for {OURS}", size=11)
    return figure


def arm_errors(table: pd.DataFrame) -> Figure:
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), sharex=True, sharey=True)
    errors = 100 * tested(table)
    for ax, way in zip(axes, WAYS):
        ax.axvline(1, color="0.6", linestyle=":")
        dots(ax, errors.index, errors[way], errors[f"{way}_low"], errors[f"{way}_high"], "{:.2f}%")
        ax.set(xscale="log", xlabel=f"{way} error, % of the reach", xticks=[0.3, 1, 3, 10])
        ax.xaxis.set_major_formatter("{x:g}")
        ax.margins(x=0.1)
    figure.suptitle("Held-out poses: the mean over nets, with 95% intervals", size=11)
    return figure


def relatives(table: pd.DataFrame) -> Figure:
    """Each rule's test accuracy epoch by epoch, over the range of seeds, and its published one."""
    methods = table[table.epoch > 0].groupby("method", sort=False)
    figure, axes = panels(len(methods), 2, size=(4.2, 2.5))
    for ax, (method, runs) in zip(axes, methods):
        percent, first = (100 * runs.accuracy).groupby(runs.epoch), runs.iloc[0]
        mean = percent.mean()
        band(ax, mean.index, mean, percent.min(), percent.max(), str(method), marker=".")
        ax.axhline(first.published, color="0.3", linestyle="--", linewidth=1)
        ax.set(
            title=f"{method}: {first.epochs} of {first.published_epochs} epochs",
            xlabel="epoch",
            ylabel="test accuracy, %",
            ylim=(min(90, mean.max() - 2), 99),
        )
        ax.locator_params("x", integer=True)
    figure.suptitle("MNIST: our runs, and the published figures (dashed)", size=11)
    return figure
