"""Means with their intervals, in the colour of the rule that each label names."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from ubal._support import arguments
from ubal.plots.style import colour

AXES = {"learning_rate": "learning rate λ", "hidden": "hidden units"}
DASHES = ["-", "--", ":", "-."]


def band(ax: Axes, x: Any, middle: Any, low: Any, high: Any, label: str, **style: Any) -> None:
    """A line and its band. A rule's variants share its colour, so each gets the next dash."""
    tint = style.pop("color", None) or colour(label)
    dash = DASHES[[line.get_color() for line in ax.lines].count(tint) % len(DASHES)]
    style = {"marker": "o", "ls": dash, **style}
    ax.plot(x, middle, label=label, color=tint, **style)
    ax.fill_between(x, low, high, color=tint, alpha=0.2, linewidth=0)


def dots(
    ax: Axes, labels: Any, middle: Any, low: Any, high: Any, text: str, tint: str = ""
) -> None:
    for k, (label, value, left, right) in enumerate(zip(labels, middle, low, high)):
        ax.plot([left, right], [k, k], color=tint or colour(label))
        ax.plot(value, k, "o", color=tint or colour(label), markersize=6)
        ax.annotate(
            text.format(value), (value, k), (0, 6), textcoords="offset points", ha="center", size=9
        ).set_bbox({"color": "white", "pad": 0, "linewidth": 0})  # over any line that marks an aim
    ax.set(yticks=range(len(labels)), yticklabels=list(labels), ylim=(len(labels) - 0.5, -0.8))
    ax.grid(axis="y", alpha=0.25)


def learning_curves(
    ax: Axes, curves: Mapping[str, pd.DataFrame], score: str = "validation_accuracy"
) -> None:
    """A line and its 95% band for each named `Runs.curves()`, or one-setting `sweep` by epoch."""
    for name, table in curves.items():
        arguments.choice("score", score, [c for c in table.columns if f"{c}_low" in table])
        epochs = pd.Index(table.get("epoch", table.index))
        if epochs.has_duplicates:
            raise ValueError(f"{name} holds several settings: pass the rows of one")
        mean, low, high = (table[score + end] for end in ("", "_low", "_high"))
        band(ax, epochs, mean, low, high, name, marker="" if len(table) > 1 else "o")
    ax.set(xlabel="epoch", ylabel=score.replace("validation", "held-out").replace("_", " "))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if score.endswith("accuracy"):
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def success_curve(ax: Axes, table: pd.DataFrame, x: str, label: str = "", **style: Any) -> None:
    """A sweep's success rate against its column `x`; with no `label`, a line for each `curve`."""
    for name, rows in [(label, table)] if label else table.groupby("curve", sort=False):
        interval = rows.success_low, rows.success_high
        band(ax, rows[x], rows.success_rate, *interval, str(name), **style)
    ax.set(ylim=(-0.03, 1.03), ylabel="nets solved", xlabel=AXES.get(x, x))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if x in AXES:
        ax.set_xscale("log")
        ax.xaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    if x == "hidden":
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))


def success_dots(ax: Axes, rows: pd.DataFrame | Mapping[str, Any], tint: str = "") -> None:
    """A dot for each row of a table, or for each of some named summaries from `Runs.summary`."""
    table = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(dict(rows)).T
    dots(ax, table.index, table.success_rate, table.success_low, table.success_high, "{:.1%}", tint)
    ax.set(xlim=(-0.09, 1.09), xlabel="nets solved")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
