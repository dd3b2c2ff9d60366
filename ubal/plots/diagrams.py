"""Drawings of the ideas: a net, a rule's phases, one synapse's view, and the line of rules."""

from collections.abc import Collection, Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from ubal import Network
from ubal._support import Array, arguments
from ubal.plots.style import BLUE, GREEN, GREY, VERMILION, colour

PHASES = {
    "FP": "forward prediction",
    "FE": "forward echo",
    "BP": "backward prediction",
    "BE": "backward echo",
}
GAP = 0.16  # in an echo, a hidden layer is drawn twice, this far to each side
# Each rule, and the step that led to it. Then what each needs and does.
STEPS = {
    "backprop": "",
    "GeneRec": "two phases in\nplace of errors",
    "BAL": "two sweeps, one\nin each direction",
    "UBAL": "echoes and\nshared targets",
}
TRAITS = {
    "a channel for\nerror signals": ("needed", "dropped", "–", "–"),
    "backward weights that\ncopy forward ones": ("needed", "dropped", "–", "–"),
    "time to settle": ("–", "needed", "dropped", "–"),
    "also maps y back to x": ("no", "no", "yes", "yes"),
    "learns the 4-2-4 encoder": ("nearly always", "mostly", "half the time", "always"),
}


def unit_heights(size: int) -> Array:
    """Where a layer's units are drawn. Layer k stands at x = k."""
    return (size - 1) / 2 - np.arange(size)


def _wires(ax: Axes, ends: Sequence[float], weights: Array, tint: str, shift: float = 0) -> None:
    """A line for each entry of a matrix: as thick as it is strong, and dashed if it is negative."""
    lower, upper = (unit_heights(size) + shift for size in weights.shape)
    for (i, j), weight in np.ndenumerate(weights):
        style = {"lw": 0.3 + min(abs(weight), 3) / 2, "ls": "--" if weight < 0 else "-"}
        ax.plot(ends, [lower[i], upper[j]], color=tint, alpha=0.6, zorder=1, **style)


def _matrix(ax: Axes, net: Network, name: str, p: int, ends: Sequence[float], low: bool) -> None:
    """W[p] or M[p], with its name above it or, if it is `low`, a little lower and named below."""
    weights, tint = (net.W[p], BLUE) if name == "W" else (net.M[p].T, VERMILION)
    _wires(ax, ends, weights, tint, shift=-0.09 * low)
    label, top = f"W[{p}] →" if name == "W" else f"← M[{p}]", max(net.sizes) / 2
    ax.text(sum(ends) / 2, -top if low else top - 0.1, label, color=tint, ha="center", size=9)


def _units(ax: Axes, net: Network, at: float, values: Array, held: bool) -> None:
    """One layer's activations: darker if further from 0, and square if they are `held`."""
    heights, scale = unit_heights(len(values)), min(1, 5 / max(net.sizes))
    style: dict[str, Any] = {"cmap": "Greys", "vmin": 0, "vmax": 1, "ec": "black", "zorder": 2}
    style["marker"] = "s" if held else "o"
    ax.scatter([at] * len(values), heights, 620 * scale**2, abs(values), **style)
    for value, level in zip(values, heights if scale > 0.6 else []):
        ink = "white" if abs(value) > 0.55 else "black"
        ax.text(at, level, f"{value:.2f}", color=ink, ha="center", va="center", size=8 * scale)


def _drawing(
    ax: Axes,
    net: Network,
    layers: Sequence[Array],
    up: Collection[int] = (),
    down: Collection[int] = (),
    clamped: Collection[int] = (),
) -> None:
    """Each layer's activations, with the W of the pairs in `up` and the M of those in `down`."""
    for name, p in [*product("W", up), *product("M", down)]:
        _matrix(ax, net, name, p, (p, p + 1), low=name == "M" and p in up)
    for k, values in enumerate(layers):
        _units(ax, net, k, values, k in clamped)
    _frame(ax, net.sizes)


def _echo(ax: Axes, net: Network, predictions: Sequence[Array], forward: bool) -> None:
    """Each pair of layers by itself: a prediction, and the echo that it causes one layer away."""
    letters, ticks = ["x", *"h" * (net.depth - 1), "y"], {}
    for p in range(net.depth):
        ends = {p: p + GAP * (p > 0), p + 1: p + 1 - GAP * (p + 1 < net.depth)}
        source, goal, way = (p + 1, p, "F") if forward else (p, p + 1, "B")
        echo = (net.down if forward else net.up)(p, predictions[source])
        _matrix(ax, net, "M" if forward else "W", p, [*ends.values()], low=False)
        for k, values, kind in ((source, predictions[source], "P"), (goal, echo, "E")):
            _units(ax, net, ends[k], values, held=k == source)
            ticks[ends[k]] = f"${letters[k]}^{{{way}{kind}}}$"
    _frame(ax, net.sizes)
    ax.set_xticks([*ticks], [*ticks.values()])


def _frame(ax: Axes, sizes: Sequence[int]) -> None:
    top, names = max(sizes) / 2, ["input x", *["hidden h"] * (len(sizes) - 2), "output y"]
    ax.set(xlim=(-0.3, len(sizes) - 0.7), ylim=(-top - 0.1, top + 0.3))
    ax.set(xticks=range(len(sizes)), xticklabels=names, yticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def network(ax: Axes, net: Network, x: Array, title: str = "") -> None:
    """A small net answering the pattern `x`. Dashed weights are negative."""
    _drawing(ax, net, net.forward_pass(x), up=range(net.depth), clamped=[0])
    ax.set_title(title)


def phases(ax: Axes, net: Network, x: Array, y: Array, phase: str) -> None:
    """One of UBAL's four phases on a drawn net. Activity starts from the squares."""
    FP, BP, pairs = net.forward_pass(x), net.backward_pass(y), range(net.depth)
    if arguments.choice("phase", phase, PHASES) == "FP":
        _drawing(ax, net, FP, up=pairs, clamped=[0])
    elif phase == "BP":
        _drawing(ax, net, BP, down=pairs, clamped=[net.depth])
    else:
        _echo(ax, net, FP if phase == "FE" else BP, forward=phase == "FE")
    ax.set_title(f"{phase}: {PHASES[phase]}")


def two_phases(
    axes: Sequence[Axes], net: Network, minus: Sequence[Array], plus: Sequence[Array]
) -> None:
    """GeneRec's settled states in a three-layer net, given each layer's activations."""
    _drawing(axes[0], net, minus, up=[0, 1], down=[1], clamped=[0])
    axes[0].set_title("minus phase: the net gives its own answer")
    _drawing(axes[1], net, plus, up=[0], down=[1], clamped=[0, 2])
    axes[1].set_title("plus phase: the right answer is clamped")


def synapse(ax: Axes) -> None:
    """What the weight from an input to a hidden unit can sense, and what backprop asks of it."""
    sizes = (5, 4, 3)
    inputs, hidden, outputs = map(unit_heights, sizes)
    i, j = inputs[1], hidden[1]
    for p in (0, 1):
        _wires(ax, (p, p + 1), np.zeros(sizes[p : p + 2]), GREY)
    for k, heights in enumerate((inputs, hidden, outputs)):
        ax.scatter([k] * len(heights), heights, 620, "white", ec="0.6", zorder=2)

    def unit(k: int, height: float, name: str, tint: str) -> None:
        ax.scatter(k, height, 620, "white", ec=tint, linewidths=2.5, zorder=3)
        ax.text(k, height, name, ha="center", va="center", size=12)

    slant = np.degrees(np.arctan(j - i))
    ax.add_patch(Ellipse((0.5, (i + j) / 2), 1.65, 0.8, angle=slant, color=GREEN, alpha=0.13, lw=0))
    ax.plot([0, 1], [i, j], color=GREEN, linewidth=4, zorder=1)
    ax.text(0.5, (i + j) / 2 + 0.14, "$w_{ij}$", ha="center", size=12)
    unit(0, i, "$x_i$", GREEN)
    unit(1, j, "$h_j$", GREEN)
    for height in outputs:
        ax.plot([1, 2], [j, height], "--", color=VERMILION, linewidth=2, zorder=1)
        unit(2, height, r"$\delta_k$", VERMILION)
    ax.text(1.5, (j + outputs[0]) / 2 + 0.16, "$w_{jk}$", ha="center", size=12)
    ax.text(0.5, 2.5, "within reach of $w_{ij}$", color=GREEN, ha="center", weight="bold")
    ax.text(1.65, 2.5, "needed, but out of reach", color=VERMILION, ha="center", weight="bold")
    _frame(ax, sizes)


def lineage(ax: Axes) -> None:
    """The course's four rules from left to right, and what each needs and does."""
    centred: dict[str, Any] = {"ha": "center", "va": "center"}
    for k, (name, step) in enumerate(STEPS.items()):
        box = {"boxstyle": "round,pad=0.5", "facecolor": "white", "ec": colour(name), "lw": 2}
        ax.text(k, 0.2, name, bbox=box, weight="bold", size=11, **centred)
        if step:
            ax.arrow(k - 0.66, 0.2, 0.27, 0, head_width=0.15, head_length=0.06, color="black")
            ax.text(k - 0.5, 1.1, step, size=9, **centred)
    for row, (trait, words) in enumerate(TRAITS.items(), 1):
        ax.text(-0.42, -row, trait, ha="right", va="center", size=9)
        ax.axhline(0.5 - row, color="0.88", linewidth=1)
        for k, word in enumerate(words):
            style: Any = {"color": GREEN, "weight": "bold"} if word == "dropped" else {}
            ax.text(k, -row, word, **style, **centred)
    ax.set(xlim=(-1.45, 3.4), ylim=(-len(TRAITS) - 0.5, 1.6))
    ax.axis("off")
