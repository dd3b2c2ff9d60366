"""What each widget shows: a figure from the controls' values, with no other input or effect."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from ubal import UBAL, Network, Runs, Task, mix, plots, stats
from ubal._support import Array
from ubal.completion import Completer
from ubal.experiments.arm import Arm, distance
from ubal.experiments.completion import PIXELS, SIDE, asked
from ubal.experiments.nudges import nudged_changes
from ubal.experiments.watching import code_paths, damage, patterns_right, settling_paths
from ubal.plots.diagrams import GAP
from ubal.plots.nets import UNKNOWN

STAGES = ("FP", "FE", "BP", "BE", "targets", "estimates", "change")
ROW, COLUMN = np.indices((SIDE, SIDE)).reshape(2, -1) / SIDE
# A pixel is hidden once the hidden share passes its number.
ORDERS = {
    "top": ROW,
    "bottom": ROW[::-1],
    "left": COLUMN,
    "right": COLUMN[::-1],
    "scattered": np.random.default_rng(0).permutation(PIXELS) / PIXELS,
}


def _figure(width: float, height: float, **margins: float) -> Figure:
    # Fixed margins, since automatic layout would double the time to draw.
    figure = Figure((width, height), layout="none")  # type: ignore[arg-type]
    figure.subplots_adjust(**{"left": 0.09, "right": 0.98, "bottom": 0.16, "top": 0.88, **margins})
    return figure


def _scaled(net: Network, factor: float) -> Network:
    return Network.from_flat(net.sizes, factor * net.flat(), **net.architecture.units)


def words(figure: Figure) -> str:
    """A frame's titles and worked lines, for its alt text."""
    texts = (text.get_text() for ax in figure.axes for text in (ax.title, *ax.texts))
    return "; ".join(" ".join(text.split()) for text in texts if " " in text)


def worked_update(net: Network, rule: UBAL, x: Array, y: Array, i: int, j: int) -> list[str]:
    """For each stage, what it adds to the change of the weight from hidden i to output j.

    Each step starts from the rounded figures above it, so that a reader can redo it.
    """
    FP, BP = net.forward_pass(x), net.backward_pass(y)
    exact = [FP[1][i], BP[1][i], FP[2][j], y[j], net.up(1, BP[1])[j]]
    h_FP, h_BP, y_FP, y_BP, y_BE = np.round(exact, 3)

    def blend(name: str, strength: float, a: float, b: float) -> tuple[float, str]:
        value = round(mix(strength, a, b), 3)
        return value, f"{name} = {strength:g}·{a:.3f} + {1 - strength:g}·{b:.3f} = {value:.3f}"

    t_h, hidden_target = blend("t_h", rule.beta[1], h_FP, h_BP)
    t_y, output_target = blend("t_y", rule.beta[2], y_FP, y_BP)
    e_F, estimate = blend("e_F", rule.gamma_f[1], y_FP, y_BE)
    rate = rule.learning_rate
    return [
        f"h_FP = {h_FP:.3f}   y_FP = {y_FP:.3f}",
        f"h_FE = {net.down(1, FP[2])[i]:.3f}   (used by M, not by this weight)",
        f"h_BP = {h_BP:.3f}   y_BP = {y_BP:.3f}",
        f"y_BE = {y_BE:.3f}",
        f"{hidden_target}\n{output_target}",
        estimate,
        "Δw = λ·t_h·(t_y − e_F)\n"
        f"   = {rate:g}·{t_h:.3f}·({t_y:.3f} − {e_F:.3f}) = {rate * t_h * (t_y - e_F):+.3f}",
    ]


def phases(
    net: Network, rule: UBAL, task: Task, stage: str, pattern: int, hidden: int, output: int
) -> Figure:
    """Patterns and units count from 1, as the controls show them."""
    figure = _figure(8.8, 3.4, left=0.01, bottom=0.1)
    x, y = task.x[pattern - 1], task.y[pattern - 1]
    drawing, text = figure.subplots(1, 2)
    reached = STAGES.index(stage)
    plots.phases(drawing, net, x, y, stage if reached < 4 else "FP")
    ends = [(size + 1) / 2 - unit for size, unit in zip(net.sizes[1:], (hidden, output))]
    drawing.plot(
        [1 + GAP * (stage in ("FE", "BE")), 2], ends, color="black", linewidth=3, zorder=1.5
    )
    lines = worked_update(net, rule, x, y, hidden - 1, output - 1)[: reached + 1]
    text.text(-0.1, 0.98, "\n".join(lines), va="top", family="monospace", linespacing=1.7, size=10)
    text.set_title(f"the weight from hidden {hidden} to output {output}")
    text.axis("off")
    return figure


def settling(net: Network, task: Task, pattern: int, weight_scale: float, step: float) -> Figure:
    scaled, x, y = _scaled(net, weight_scale), task.x[pattern - 1], task.y[pattern - 1]
    figure = _figure(8, 3.2)
    paths = (settling_paths(scaled, x, clamped, step) for clamped in (None, y))
    plots.settling(figure.subplots(1, 2, sharey=True), *paths)
    return figure


def training(runs: Mapping[str, list[Network]], task: Task, every: int, epoch: int) -> Figure:
    """Decision surfaces if the task has two inputs, and otherwise the hidden codes."""
    epoch -= epoch % every
    figure = _figure(3.6 * len(runs), 3.5, left=0.14 / len(runs))
    for ax, (name, nets) in zip(figure.subplots(1, len(runs), squeeze=False)[0], runs.items()):
        so_far = nets[: epoch // every + 1]
        title = f"{name}: {patterns_right(so_far[-1], task)} of {len(task)} right"
        if task.x.shape[1] == 2:
            plots.decision_surface(ax, so_far[-1], task, f"{title}\nepoch {epoch}")
        else:
            plots.hidden_codes(ax, code_paths(so_far, task), f"{title}\nepoch {epoch}")
    figure.subplots_adjust(top=0.85)
    return figure


def recall(net: Network, task: Task, pair: int, removed: int, added: int) -> Figure:
    x, y = task.x[pair - 1], task.y[pair - 1]
    cue = damage(x, removed, added)
    output = net.forward(cue)
    wrong = ((output > 0.5) != (y > 0.5)).sum()
    figure = _figure(8, 2.3, left=0.02, bottom=0.04, top=0.86)
    titles = ["stored input", "damaged cue", f"recall: {wrong} bits wrong", "stored output"]
    plots.pictures(figure, {"": [x, cue, output, y]}, titles)
    return figure


def blend(net: Network, first: int, second: int, share: float) -> Figure:
    a, b = np.eye(net.sizes[-1])[[first, second]]
    figure = _figure(6.5, 2.4, left=0.02, bottom=0.04, top=0.86)
    titles = [
        f"label {first}",
        f"{1 - share:.0%} of {first}, {share:.0%} of {second}",
        f"label {second}",
    ]
    plots.pictures(figure, {"": net.backward([a, mix(share, b, a), b])}, titles)
    return figure


def reach(arm: Arm, net: Network, x: float, y: float) -> Figure:
    """The pose that the backward pass gives for a target, and where the forward pass expects it."""
    target, figure = np.array([x, y]), _figure(8.6, 3.4, left=0.06)
    pose = arm.reach(net, target)
    space, units = figure.subplots(1, 2)
    plots.workspace(space, arm)
    plots.arm_poses(space, arm, pose, target)
    space.plot(*arm.predict(net, pose), "o", color="black", markersize=13, markerfacecolor="none")
    space.set_title(f"the hand misses by {distance(arm.hand(pose), target):.1%} of the reach")
    plots.population(units, net.backward(arm.hand_code.encode(target)), arm.joint_names)
    units.set_title("the pose units, driven backward")
    return figure


def nudging(
    net: Network, x: Array, y: Array, nudge: float, steps: int, weight_scale: float
) -> Figure:
    figure = _figure(8, 3.6, left=0.1, wspace=0.35, top=0.84)
    changes = nudged_changes(_scaled(net, weight_scale), x, y, nudge, steps)
    plots.against_truth(figure.subplots(1, 2), changes)
    return figure


def ensemble(name: str, runs: Runs, epochs_run: int, max_epochs: int) -> Figure:
    """The share of nets solved by each epoch, as far as they have been trained."""
    epochs = np.unique(np.geomspace(1, epochs_run, 60).round())
    solved = (runs.solved & (runs.epochs <= epochs[:, None])).sum(1)
    figure = _figure(6.4, 3.2, left=0.12)
    ax = figure.subplots()
    ax.plot(epochs, solved / len(runs), color=plots.colour(name))
    ax.fill_between(epochs, *stats.wilson(solved, len(runs)), color=plots.colour(name), alpha=0.2)
    ax.set(
        xscale="log", xlim=(1, max_epochs), ylim=(-0.03, 1.03), xlabel="epoch", ylabel="nets solved"
    )
    ax.xaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    low, high = runs.success_interval
    ax.set_title(
        f"{name}: {runs.success_rate:.1%} ({low:.1%} to {high:.1%}) of {len(runs):,} nets "
        f"by epoch {epochs_run:,}"
    )
    return figure


def hiding(memory: Completer, rows: Array, hidden: int, where: str, digit: int) -> Figure:
    whole = rows[digit - 1]
    cue = asked(whole, ORDERS[where] >= hidden / 100)
    mean = memory.complete(cue)
    shown = [("the digit", whole), ("the net sees", cue), ("it expects", mean)]
    shown += [(f"a guess: {row[PIXELS:].argmax()}", row) for row in memory.sample([cue] * 3)]
    figure = _figure(9.5, 1.9, left=0.01, bottom=0.22, top=0.85, wspace=0.1)
    *axes, gap, bars = figure.subplots(1, 8, width_ratios=[1] * 6 + [0.2, 1.6])
    for ax, (title, row) in zip(axes, shown):
        ax.imshow(row[:PIXELS].reshape(SIDE, SIDE), "Greys", vmin=0, vmax=1)
        ax.set(title=title, xticks=[], yticks=[], facecolor=UNKNOWN)
        ax.spines[:].set(visible=True, color="0.8")
    gap.remove()
    label = mean[PIXELS:]
    bars.bar(range(len(label)), label)
    bars.set(title=f"it reads {label.argmax()}: {label.max():.0%} sure", xlabel="label")
    bars.set(xticks=range(len(label)), ylim=(0, 1), yticks=[0, 1])
    return figure
