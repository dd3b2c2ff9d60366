"""The arm of notebook 12, and its population codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ubal.experiments.arm import Arm
from ubal.plots.style import BLACK, BLUE, VERMILION


def workspace(ax: Axes, arm: Arm) -> None:
    """Shade where the hand can go."""
    ax.plot(*arm.hand(arm.poses(20_000)).T, "o", color="0.92", markersize=3, zorder=0)
    ax.set(aspect="equal", xlim=(-1.1, 1.1), ylim=(arm.hand_code.low[1] - 0.1, 1.1))
    ax.set(xlabel="x", ylabel="y", xticks=[-1, 0, 1], yticks=[0, 1])


def arm_poses(
    ax: Axes, arm: Arm, poses: ArrayLike, targets: ArrayLike | None = None, **style: Any
) -> None:
    """The arm in one pose or in several, and a cross on each target."""
    x, y = arm.points(poses).T
    ax.plot(x, y, **{"color": BLUE, "marker": "o", "linewidth": 2.5, **style})
    if targets is not None:
        ax.plot(*np.transpose(targets), "x", color=VERMILION, ms=10, mew=2, zorder=3)


def population(ax: Axes, activations: ArrayLike, names: Sequence[str], line: bool = False) -> None:
    """A bar for each unit, in one group for each of the coordinates in `names`."""
    groups = np.reshape(activations, (len(names), -1))
    places = np.arange(groups.size).reshape(groups.shape) + 3 * np.arange(len(names))[:, None]
    if line:
        ax.plot(places.T, groups.T, color=BLACK, linewidth=1.5)
    else:
        ax.bar(places.ravel(), groups.ravel(), color=BLUE, alpha=0.6)
    ax.set(xticks=places.mean(1), xticklabels=names, ylim=(0, 1.05), ylabel="activation")
    ax.tick_params(axis="x", length=0)
