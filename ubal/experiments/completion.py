"""One net that reads, completes and imagines, beside its rivals (notebook 15)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ubal._support import Array, PathLike
from ubal.completion import Completer, Recirculation, scattered
from ubal.core import Circuit, Task
from ubal.datasets import load_mnist
from ubal.experiments import tuning
from ubal.experiments.arm import Arm, distance
from ubal.experiments.claims import Claim
from ubal.experiments.images import nearest_neighbour_labels
from ubal.stats import angle, t_interval

SIDE, PIXELS, HALF = 28, 784, 392


@dataclass(frozen=True)
class ByBackprop(Recirculation):
    """The same net, masks and gains, with the signed error sent up through Mᵀ."""

    def difference(self, net: Circuit, a: Array, v: Array, echo: Array, unknown: Array) -> Array:
        return (a > 0) * ((self.weighted(unknown, self.emphasis) * (v - echo)) @ self.feedback(net))

    def feedback(self, net: Circuit) -> Array:
        return net.M[0].T


@dataclass(frozen=True)
class ByFeedbackAlignment(ByBackprop):
    """The same, through a fixed random matrix."""

    def initial_state(self, net: Circuit) -> dict[str, Any]:
        return {"feedback": net.rng.standard_normal(net.W[0].shape, np.float32) / SIDE}

    def feedback(self, net: Circuit) -> Array:
        return net.state["feedback"]


# Chosen on the last 10,000 training images and on other poses, with seed 100.
OURS, HIDDEN, EPOCHS, REDRAWS, PENALTY, FEWER = "recirculation", 1000, 24, 2, 100, 2
RULES = {
    OURS: Recirculation(130, 0.08, decay=1.5e-6),
    "backprop": ByBackprop(130, 0.08, decay=1.5e-6),
    "feedback alignment": ByFeedbackAlignment(130, 0.08, decay=1.5e-6),
}
ARM_HIDDEN, ARM_EPOCHS, ARM_RULE = 400, 60, Recirculation(hidden_rate=0.02, decay=0)
BASELINES = ("ridge regression", "nearest image", "test images")
# For each measure: the goal, its bounds, and whether the stored runs met it.
GOALS = {
    "wrong pixels": ("at most 7.7% of the top half's pixels are wrong", 0, 7.7, False),
    "accuracy": ("at least 98% of digits are named rightly", 98, 100, False),
    "80% missing": ("at least 90% are, with 80% of the pixels missing", 90, 100, False),
    "recognised": ("the judge recognises at least 90% of the drawings", 90, 100, True),
    "spread": ("the drawings have at least 90% of real digits' spread", 90, np.inf, True),
    "miss": ("the three-joint arm misses by at most 2.5% of its reach", 0, 2.5, True),
}


def patterns(task: Task) -> Array:
    """Each image in black and white, followed by its label."""
    return np.hstack([task.x > 0.5, task.y], dtype=np.float32)


def one_side(angles: ArrayLike, offsets: ArrayLike) -> Array:
    """The pixels beyond a straight line. Angle 0 is the bottom; an offset of 1 is the edge."""
    places = np.indices((SIDE, SIDE)).reshape(2, -1) / (SIDE - 1) * 2 - 1
    return np.stack([np.cos(angles), np.sin(angles)], -1) @ places > np.asarray(offsets)[..., None]


def image_masks(rng: np.random.Generator, rows: int, columns: int) -> Array:
    """Half the rows show one side of a line near the centre, at any angle. The others scatter."""
    side = one_side(rng.uniform(0, 2 * np.pi, rows), rng.uniform(-0.25, 0.25, rows))
    return np.where(rng.random((rows, 1)) < 0.5, side, scattered(rng, rows, columns))


def asked(rows: Array, shown: Array | bool) -> Array:
    """The rows with NaN for the label, and for each pixel that is not `shown`."""
    pixels = np.where(shown, rows[..., :PIXELS], np.nan)
    return np.concatenate([pixels, np.nan * rows[..., PIXELS:]], -1)


def reading(
    complete: Callable[[Array], Array], rows: Array, missing: Sequence[int] = (50, 80)
) -> dict[str, float]:
    """Wrong pixels of the top half on the last two fifths of the rows, and accuracies on all."""
    last = rows[len(rows) * 3 // 5 :]
    top = complete(asked(last, np.arange(PIXELS) >= HALF))[:, :HALF] > 0.5
    found = {"wrong pixels": (top != last[:, :HALF]).mean()}
    luck = np.random.default_rng(0).random((len(rows), PIXELS))
    for percent in (0, *missing):
        labels = complete(asked(rows, luck >= percent / 100))[:, PIXELS:]
        name = f"{percent}% missing" if percent else "accuracy"
        found[name] = (labels.argmax(1) == rows[:, PIXELS:].argmax(1)).mean()
    return {name: 100 * float(share) for name, share in found.items()}


def drawings(memory: Completer, each: int, **options: Any) -> Array:
    """So many patterns for each label in turn, from the label alone."""
    labels = np.eye(memory.classes).repeat(each, 0)
    return memory.sample(np.hstack([np.full((len(labels), PIXELS), np.nan), labels]), **options)


def differences(rows: Array, training: Array) -> Array:
    """In how many of its known pixels each row differs from each training image."""
    signs = np.nan_to_num(2 * rows[:, :PIXELS] - 1).astype(np.float32)
    return (signs > 0).sum(1, np.float32, keepdims=True) - signs @ training[:, :PIXELS].T


def judged(rows: Array, training: Array) -> dict[str, float]:
    """The share that the judge recognises, and in pixels: spread, ink, and the way to a copy."""
    x, labels = rows[:, :PIXELS].astype(np.float32), rows[:, PIXELS:].argmax(1)
    judge, parts = Task(*np.hsplit(training, [PIXELS])), np.array_split(x, -(-len(x) // 500))
    verdicts = np.concatenate([nearest_neighbour_labels(part, judge) for part in parts])
    nearest = np.concatenate([differences(part, training).min(1) for part in parts])
    # Twice a pixel's variance is the chance that two images differ there.
    spreads = [2 * x[labels == label].var(0, ddof=1).sum() for label in np.unique(labels)]
    found = {"recognised": 100 * (verdicts == labels).mean(), "spread": np.mean(spreads)}
    found |= {"ink": x.sum(1).mean(), "nearest": nearest.mean(), "nearest of all": nearest.min()}
    return {name: float(value) for name, value in found.items()}


def arm_patterns(arm: Arm, poses: Array) -> Array:
    """The code of each joint, followed by those of the hand's x and y."""
    return np.hstack([arm.pose_code.encode(poses), arm.hand_code.encode(arm.hand(poses))])


def fit_arm(arm: Arm, memory: Completer, poses: Array, **options: Any) -> Completer:
    """Train with each joint, and less often the hand, hidden as a whole."""

    def masks(rng: np.random.Generator, rows: int, columns: int) -> Array:
        shown = rng.random((rows, arm.joints + 1)) < [0.5] * arm.joints + [0.9]
        return shown.repeat([arm.curves] * arm.joints + [2 * arm.curves], 1)

    return memory.fit(arm_patterns(arm, poses), masks, **options)


def reach(arm: Arm, memory: Completer, targets: Array, last: ArrayLike | None = None) -> Array:
    """A pose for each target, by committing to one joint at a time, from the hand inwards.

    `last` holds the angles to give the last joint. By default the net chooses that too.
    """
    poses = np.full((len(targets), arm.joints), np.nan)
    for joint in reversed(range(arm.joints)):
        told = last is not None and joint == arm.joints - 1
        poses[:, joint] = last if told else read_joints(arm, memory, targets, poses)[:, joint]
    return poses


def read_joints(arm: Arm, memory: Completer, targets: Array, poses: Array) -> Array:
    """Every joint in one pass, given the targets and the angles in `poses` that are not NaN."""
    joints = arm.pose_code.encode(np.nan_to_num(poses))
    joints[np.isnan(poses).repeat(arm.curves, 1)] = np.nan
    echo = memory.complete(np.hstack([joints, arm.hand_code.encode(targets)]))
    return arm.pose_code.decode(echo[:, : joints.shape[1]])


def misses(arm: Arm, memory: Completer, targets: Array) -> dict[str, float]:
    """The mean distance from hand to target, in % of the reach."""
    at_once = read_joints(arm, memory, targets, np.full((len(targets), arm.joints), np.nan))
    ways = {"miss": reach(arm, memory, targets), "miss, all at once": at_once}
    return {way: 100 * float(distance(arm.hand(p), targets).mean()) for way, p in ways.items()}


def ridge(training: Array, rows: Array) -> Array:
    """Linear regression from the known columns of `rows`, which must be the same in each."""
    known, mean = ~np.isnan(rows[0]), training.mean(0)
    centred = training - mean
    products = (centred[:, known].T @ centred).astype(float)
    weights = np.linalg.solve(products[:, known] + PENALTY * np.eye(known.sum()), products)
    return (rows - mean)[:, known] @ weights + mean


def nearest(training: Array, rows: Array) -> Array:
    """The training pattern that differs least in the known pixels."""
    parts = np.array_split(rows, -(-len(rows) // 500))
    return training[np.concatenate([differences(part, training).argmin(1) for part in parts])]


def _measured(study: str, method: str, folder: str, seed: int) -> list[dict[str, Any]]:
    if study == "arm":
        arm = Arm(joints=3)
        poses, held_out = np.split(arm.poses(21_000, seed), [20_000])
        memory = Completer(ARM_HIDDEN, seed, epochs=ARM_EPOCHS, rule=ARM_RULE)
        found = misses(arm, fit_arm(arm, memory, poses, progress=False), arm.hand(held_out))
    else:
        training, test = map(patterns, load_mnist(folder))
        found = _on_images(method, training, test, seed)
    return [{"study": study, "method": method, "seed": seed, **found}]


def _on_images(method: str, training: Array, test: Array, seed: int) -> dict[str, float]:
    if method == "test images":
        return judged(test[:2000], training)
    if method == "ridge regression":  # one regression cannot serve rows with different gaps
        return reading(partial(ridge, training), test, missing=[])
    if method == "nearest image":
        return reading(partial(nearest, training), test, missing=[80])
    memory = Completer(HIDDEN, seed, classes=10, epochs=EPOCHS, rule=RULES[method])
    net = memory.fit(training, image_masks, progress=False).net
    plain, tidied = (
        judged(drawings(memory, 200, seed=seed, redraws=n), training) for n in (0, REDRAWS)
    )
    found = reading(memory.complete, test) | tidied | {"angle": angle(net.W[0], net.M[0].T)}
    return found | {f"{name}, no redraw": value for name, value in plain.items()}


def run(folder: PathLike, fashion: PathLike, n_nets: int = 5, seed: int = 0) -> pd.DataFrame:
    """One row for each net and baseline. The rivals and Fashion-MNIST get fewer seeds."""
    seeds = range(seed, seed + n_nets)
    jobs = [("arm", OURS, "", k) for k in seeds]
    for study, path in (("MNIST", str(folder)), ("Fashion-MNIST", str(fashion))):
        for method in RULES if study == "MNIST" else [OURS]:
            n = n_nets if (study, method) == ("MNIST", OURS) else FEWER
            jobs += [(study, method, path, k) for k in seeds[:n]]
        jobs += [(study, method, path, 0) for method in BASELINES]
    return pd.DataFrame(tuning.run_all(_measured, jobs, " runs"))


def scores(table: pd.DataFrame, study: str) -> pd.DataFrame:
    """Each method's number of runs, and the mean of each measure that applies to the study."""
    runs = table[table.study == study].groupby("method", sort=False)
    means = runs.mean(numeric_only=True).filter(regex="^(?!seed|ubal_)").dropna(axis=1, how="all")
    return runs.size().to_frame("runs").join(means)


def claims(table: pd.DataFrame) -> list[Claim]:
    """The goals, which were fixed before any run. A miss is recorded as one."""
    ours = table[(table.method == OURS) & (table.study != "Fashion-MNIST")]
    ours = ours.assign(spread=100 * ours.spread / scores(table, "MNIST").spread["test images"])
    found = []
    for measure, (statement, low, high, recorded) in GOALS.items():
        mean, *ends = t_interval(values := ours[measure].dropna().to_numpy(), 0)
        evidence = "{:.2f}% ({:.2f} to {:.2f}), {} nets".format(mean, *ends, len(values))
        found.append(Claim(statement, bool(low <= mean <= high), evidence, recorded))
    return found
