"""Figures of the small tasks' tables. Bands and bars are 95% intervals."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ubal import PRESETS
from ubal.plots.intervals import AXES, band, success_curve, success_dots
from ubal.plots.style import BLACK, panels
from ubal.stats import wilson


def _success_and_epochs(table: pd.DataFrame, x: str, title: str) -> Figure:
    figure, (left, right) = plt.subplots(1, 2, figsize=(9.5, 3.8), sharex=True)
    success_curve(left, table, x)
    for label, rows in table.groupby("curve", sort=False):
        named = f"{label}, {rows.n_nets.max():,} nets"
        band(right, rows[x], rows.mean_epochs, rows.epochs_low, rows.epochs_high, named)
    right.set(xlabel=AXES[x], yscale="log", ylabel="mean epochs\n(unsolved nets at the cap)")
    right.yaxis.set_major_formatter("{x:,.0f}")
    figure.legend(handles=right.lines, loc="outside lower center", ncols=3)
    figure.suptitle(f"{title}; 95% intervals", size=11)
    return figure


def fig2(table: pd.DataFrame) -> Figure:
    return _success_and_epochs(table, "learning_rate", "4-2-4 encoder, at most 5,000 epochs")


def fig3(table: pd.DataFrame) -> Figure:
    return _success_and_epochs(table, "hidden", "XOR, λ = 0.2, at most 20,000 epochs")


def lasting(table: pd.DataFrame) -> Figure:
    """For each task, the share of nets that were ever solved, and the share that end solved."""
    ever = table.assign(success_rate=table.ever_solved)
    solved = (ever.success_rate * ever.n_nets).round()
    ever["success_low"], ever["success_high"] = wilson(solved, ever.n_nets)
    figure, axes = panels(2 * table.task.nunique(), 2, size=(5.3, 3.2))
    for task, left, right in zip(table.task.unique(), axes[::2], axes[1::2]):
        x = "learning_rate" if task == "encoder" else "hidden"
        success_curve(left, ever[ever.task == task], x)
        success_curve(right, table[table.task == task], x)
        left.set_title(f"{task}: solved after some epoch")
        right.set_title(f"the same {table.n_nets.max():,} nets, after the last epoch")
        right.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def published(table: pd.DataFrame) -> Figure:
    figure, ax = plt.subplots(figsize=(7, 1.2 + 0.55 * len(table)))
    success_dots(ax, table.set_index("row"), BLACK)
    theirs, places = table.published_success, np.arange(len(table)) + 0.25
    ax.hlines(places, *wilson(theirs * table.published_n, table.published_n), "0.6", linewidth=1)
    ax.plot(theirs, places, "D", color="0.4", markerfacecolor="white")
    ax.set_title("4-2-4 encoder: ours (●) and published (◇), with 95% intervals")
    return figure


def success_map(ax: Axes, rows: pd.DataFrame) -> Any:
    """Success over the columns `beta` and `gamma`, as a picture."""
    grid = rows.pivot(index="beta", columns="gamma", values="success_rate")
    ax.set(aspect="equal", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    return ax.pcolormesh(grid.columns, grid.index, grid, vmin=0, vmax=1, cmap="viridis")


def atlas(table: pd.DataFrame) -> Figure:
    maps = table.groupby(["plane", "task", "hidden"], sort=False)
    figure, axes = panels(len(maps), table.task.nunique(), size=(2.6, 2.6))
    for ax, ((plane, task, hidden), rows) in zip(axes, maps):
        mesh = success_map(ax, rows)
        ax.set(xlabel=f"γF into the {plane} layer", ylabel=f"β of the {plane} layer")
        ax.set_title(f"{task}, {hidden} hidden")
    figure.colorbar(mesh, ax=axes, label="nets solved", format=PercentFormatter(1), shrink=0.8)
    return figure


def settings(table: pd.DataFrame) -> Figure:
    """A panel for each goal, at the longest streak that the table has for it."""
    names, goals = table.setting.unique(), table.groupby("goal", sort=False)
    figure, axes = panels(len(goals), 3, size=(3.6, 1.2 + 0.4 * len(names)))
    for ax, (goal, rows) in zip(axes, goals):
        streak = rows.streak.max()
        hardest = rows[rows.streak == streak].set_index("setting").reindex(names)
        success_dots(ax, hardest.rename({name: f"UBAL, {name}" for name in PRESETS}))
        ax.set_title(f"{goal}\n{streak:,} epochs in a row" if streak > 1 else str(goal))
        ax.tick_params(labelleft=ax in axes[::3])
    return figure
