"""Pictures of one net: its hidden codes, its settling, and what it computes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, cycle, islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.patches import Polygon, Rectangle
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike

from ubal import Network, Task
from ubal._support import Array
from ubal.experiments.completion import PIXELS
from ubal.plots.style import BLUE, CYCLE, colour
from ubal.stats import angle

UNKNOWN = "#BFE0F5"


def _span(*activations: Array) -> tuple[int, int]:
    """0..1, or the whole numbers around the activations of units that go beyond it."""
    values = np.concatenate([[0, 1], *map(np.ravel, activations)])
    return math.floor(values.min()), math.ceil(values.max())


def _plane(paths: Array) -> tuple[Any, tuple[str, str]]:
    """A map from hidden codes to the page, and the names of its two axes."""
    n_units = paths.shape[-1]
    if n_units == 1:
        levels = np.linspace(0, 1, paths.shape[1] + 2)[1:-1, None]
        return (
            lambda codes: np.concatenate(np.broadcast_arrays(codes, levels), -1),
            ("the hidden unit", "one row per pattern"),
        )
    if n_units == 2:
        return np.asarray, ("hidden unit 1", "hidden unit 2")
    centre = paths[-1].mean(0)
    widest = np.linalg.svd(paths[-1] - centre)[2][:2]
    return (
        lambda codes: 0.5 + (codes - centre) @ widest.T,
        (f"widest axis of {n_units} units", "second widest axis"),
    )


def hidden_codes(
    ax: Axes,
    codes: ArrayLike,
    title: str = "",
    backward: Any = None,
    names: Sequence[str] = (),
    zoom: bool = False,
) -> None:
    """The hidden activations for each pattern: dots, with paths if there is a first axis over time.

    Crosses mark the `backward` codes, and `names` label the patterns. More than two units are
    projected onto the plane in which the last codes vary most.
    `zoom` fits the view to the codes, and shades the area between them.
    """
    paths = np.array(codes, ndmin=3)
    n_units, (low, high) = paths.shape[-1], _span(paths)
    project, (xlabel, ylabel) = _plane(paths)
    paths = project(paths)
    crosses = np.empty((0, 2)) if backward is None else project(backward)
    tints = list(islice(cycle(CYCLE), paths.shape[1]))
    for k, tint in enumerate(tints):
        ax.plot(*paths[:, k].T, color=tint, linewidth=1, alpha=0.7)
        ax.plot(*paths[-1, k], "o", color=tint, markersize=8)
    for cross, tint in zip(crosses, tints):
        ax.plot(*cross, "x", color=tint, markersize=13)
    for k, (name, tint) in enumerate(zip(names, tints)):
        side = np.pi * (k + 0.5) / 2  # each on a side of its own, since codes may coincide
        offset = (17 * np.cos(side), 18 * np.sin(side))
        style: dict[str, Any] = {"color": tint, "ha": "center", "va": "center", "size": 9}
        style["path_effects"] = [withStroke(linewidth=3, foreground="white")]
        ax.annotate(name, paths[-1, k], offset, textcoords="offset points", **style)

    points = np.vstack([paths.reshape(-1, 2), crosses, *([] if zoom else [[low] * 2, [high] * 2])])
    middle = (points.min(0) + points.max(0)) / 2
    reach = max(np.ptp(points, axis=0).max(), 0.02) * (0.66 if names or zoom else 0.57)
    xlim, ylim = middle[:, None] + [-reach, reach]
    ax.set(xlim=xlim, ylim=ylim, aspect="equal", xlabel=xlabel, ylabel=ylabel, title=title)
    ax.locator_params(nbins=3)
    if n_units == 2:
        ax.add_patch(Rectangle((low, low), high - low, high - low, fill=False, color="0.8"))
        if zoom:
            for corners in combinations(paths[-1], 3):
                ax.add_patch(Polygon(corners, color="0.92", zorder=0))
        else:
            ax.set(xticks=[low, high], yticks=[low, high])
    elif n_units == 1:
        ax.set_yticks([])


def decision_surface(ax: Axes, net: Network, task: Task, title: str = "") -> None:
    """The first output over two inputs, from white (0) to blue (1), with a line at 0.5."""
    if net.sizes[0] != 2:
        raise ValueError(f"a decision surface needs a net with 2 inputs, not {net.sizes[0]}")
    axis = np.linspace(0, 1, 41 if net.settling else 161)  # a settled answer takes far longer
    outputs = net.forward(np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2))
    outputs = outputs[:, 0].reshape(len(axis), len(axis))
    style: dict[str, Any] = {"origin": "lower", "extent": (0, 1, 0, 1), "interpolation": "bilinear"}
    ax.imshow(outputs, "Blues", vmin=0, vmax=1.2, **style)
    if outputs.min() < 0.5 < outputs.max():
        ax.contour(axis, axis, outputs, [0.5], colors="black", linewidths=1)
    fills = [BLUE if on else "white" for on in task.y[:, 0] > 0.5]
    ax.scatter(task.x[:, 0], task.x[:, 1], 110, fills, edgecolors="black", zorder=3)
    ax.set(xlim=(-0.08, 1.08), ylim=(-0.08, 1.08), xticks=[0, 1], yticks=[0, 1])
    ax.set(xlabel="input 1", ylabel="input 2", title=title)


def settling(axes: Sequence[Axes], minus: Sequence[Array], plus: Sequence[Array]) -> None:
    """The lowest hidden layer's and the output's activations over steps, in the two phases."""
    low, high = _span(*minus, *plus)
    for ax, layer, k in zip(axes, ("hidden", "output"), (0, -1)):
        for before, after, tint in zip(minus[k].T, plus[k].T, cycle(CYCLE)):
            ax.plot(before, color=tint)
            ax.plot(after, "--", color=tint)
        ax.set(xlabel="settling step", title=f"{layer} units", yticks=np.linspace(low, high, 3))
        ax.set_ylim(low + np.array([-0.17, 1.03]) * (high - low))  # with room for the legend
    axes[0].set_ylabel("activation")
    axes[0].plot([], "k-", label="minus phase")
    axes[0].plot([], "k--", label="plus phase")
    axes[0].legend(loc="lower left", ncols=2, fontsize=9, columnspacing=1, borderpad=0)


def pictures(figure: FigureBase, rows: Mapping[str, ArrayLike], titles: Sequence[Any] = ()) -> None:
    """Labelled rows of patterns, each drawn as a square image: white is 0 and black is 1."""
    tables = [np.atleast_2d(row) for row in rows.values()]
    axes = figure.subplots(len(rows), len(tables[0]), squeeze=False)
    for label, table, row in zip(rows, tables, axes):
        for pattern, ax in zip(table, row):
            side = math.isqrt(len(pattern) - 1) + 1
            square = np.pad(1.0 * pattern, (0, side**2 - len(pattern)), constant_values=np.nan)
            ax.imshow(square.reshape(side, side), "Greys", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[])
            ax.spines[:].set(visible=True, color="0.8")
        row[0].set_ylabel(label, rotation=0, ha="right", va="center")
    for title, ax in zip(titles, axes[0]):
        ax.set_title(str(title))


def with_gaps(figure: Figure, rows: Mapping[str, Array], titles: Sequence[Any] = ()) -> None:
    """`pictures` of the patterns' pixels, in which the unknown ones are blue."""
    pictures(figure, {name: table[..., :PIXELS] for name, table in rows.items()}, titles)
    for ax in figure.axes:
        ax.set_facecolor(UNKNOWN)


def against_truth(axes: Iterable[Axes], changes: Mapping[str, Sequence[Array]]) -> None:
    """A panel per rule: each weight's change against the true one. `changes` holds the two."""
    for ax, (name, (own, true)) in zip(axes, changes.items()):
        ax.axline((0, 0), slope=1, color="0.8", zorder=0)
        ax.plot(true.ravel(), own.ravel(), "o", color=colour(name), markersize=6)
        verdict = "no change"
        if own.any() and true.any():
            length = np.linalg.norm(own) / np.linalg.norm(true)
            verdict = f"{angle(own, true):.1f}° off, and {length:.2f} times as long"
        ax.set(title=f"{name}\n{verdict}", xlabel="true change", ylabel="the rule's change")
        reach = 1.15 * max(np.abs(own).max(), np.abs(true).max()) or 1
        ax.set(xlim=(-reach, reach), ylim=(-reach, reach))
        ax.locator_params(nbins=5)
