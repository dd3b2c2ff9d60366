"""Figures of the tables that `experiments.arena` makes."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from ubal.plots.intervals import band, dots
from ubal.plots.style import colour

COLUMNS = 5


def arena(table: pd.DataFrame) -> Figure:
    """A panel for each event, with each rule's test score and its 95% interval."""
    tests = table[table.stage == "test"]
    methods, events = tests.method.unique(), tests.groupby("event", sort=False)
    columns = min(len(events), COLUMNS)
    rows = -(-len(events) // columns)
    size = 2.2 + min(2.6 * columns, 9), rows * (0.9 + 0.33 * len(methods))
    figure, axes = plt.subplots(rows, columns, figsize=size, sharey=True, squeeze=False)
    for ax, (event, found) in zip(axes.flat, events):
        scores = found.drop_duplicates("method", keep="last").set_index("method").reindex(methods)
        measure = found.measure.iloc[0]
        dots(ax, methods, scores.score, scores.low, scores.high, "{:.1f}")
        ax.set(
            title=str(event), xlabel=f"{measure}, %" + " (less is better)" * (measure == "error")
        )
        ax.margins(x=0.12)
        if measure == "nets solved":
            ax.set(xlim=(-10, 110), xticks=range(0, 101, 25))
    for ax in axes.flat[len(events) :]:
        ax.remove()
    return figure


def depth(table: pd.DataFrame) -> Figure:
    """A panel for each rule: its accuracy on the digits against depth, beside the first rule's."""
    tests = table[(table.stage == "test") & table.event.str.startswith("digits")]
    rules = dict(list(tests.groupby("method", sort=False)))
    name, reference = next(iter(rules.items()))
    rows = -(-len(rules) // 5)
    figure, axes = plt.subplots(rows, 5, figsize=(10.5, 0.6 + 1.8 * rows), sharey=True)
    for ax, (method, found) in zip(axes.flat, rules.items()):
        ax.plot(reference.depth, reference.score, ":", color=colour(str(name)), linewidth=1)
        band(ax, found.depth, found.score, found.low, found.high, str(method))
        ax.set(xticks=found.depth, ylim=(0, 102))
        ax.set_title(str(method), size=10)
    for ax in axes.flat[len(rules) :]:
        ax.remove()
    figure.supxlabel(f"hidden layers (dotted: {name}; bands: 95% intervals)", size=10)
    figure.supylabel("test accuracy on the digits, %", size=10)
    return figure
