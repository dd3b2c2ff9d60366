"""A planar arm as a task: poses in, hand positions out, both in population codes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ubal import Network, Task
from ubal._support import Array, arguments


@dataclass(frozen=True, eq=False)
class PopulationCode:
    """`curves` Gaussian tuning curves for each coordinate, from its `low` to its `high`.

    A curve's SD is `width` times the distance between neighbouring centres.
    """

    low: Array
    high: Array
    curves: int
    width: float

    def _tuning(self, shares: Array) -> Array:
        distances = shares[..., None] * (self.curves - 1) - np.arange(self.curves)
        return np.exp(-0.5 * (distances / self.width) ** 2)

    def encode(self, values: ArrayLike) -> Array:
        """The units' activations for one row of coordinates, or for each row of a table."""
        rows = _rows("values", values, len(self.low))
        return self._tuning((rows - self.low) / (self.high - self.low)).reshape(
            *rows.shape[:-1], -1
        )

    def decode(self, activations: ArrayLike) -> Array:
        """For each coordinate, the value whose code has the most similar shape (by cosine).

        It lies in `low`..`high`, on a grid of 1,001 values.
        """
        rows = _rows("activations", activations, len(self.low) * self.curves)
        shares = np.linspace(0, 1, 1001)
        codes = self._tuning(shares)
        codes /= np.linalg.norm(codes, axis=1, keepdims=True)
        best = (rows.reshape(-1, self.curves) @ codes.T).argmax(1)
        return self.low + shares[best].reshape(*rows.shape[:-1], -1) * (self.high - self.low)


def _rows(name: str, values: ArrayLike, length: int) -> Array:
    rows = arguments.floats(name, values)
    if rows.shape[-1:] != (length,):
        raise ValueError(f"{name} must have {length} values a row, but has shape {rows.shape}")
    return rows


@dataclass(frozen=True)
class Arm:
    """Links of equal length that reach 1 in all, so a distance is a share of the reach.

    A pose is one angle per joint. The shoulder turns from 0 (pointing right) to π. Every other
    joint bends one way, from 0 (straight) to 0.8π. `curves` and `width` are as in `PopulationCode`.
    """

    joints: int = 2
    curves: int = 16
    width: float = 1.5

    def __post_init__(self) -> None:
        arguments.count("joints", self.joints, least=2, most=10)
        arguments.count("curves", self.curves, least=2, most=1000)
        if arguments.number("width", self.width) < 0.1:
            raise ValueError("width must be at least 0.1, or most values excite no unit")

    @property
    def joint_names(self) -> list[str]:
        further = (f"joint {k + 1}" for k in range(3, self.joints))
        return ["shoulder", "elbow", "wrist", *further][: self.joints]

    @property
    def pose_code(self) -> PopulationCode:
        limits = np.pi * np.array([1] + [0.8] * (self.joints - 1))
        return PopulationCode(0 * limits, limits, self.curves, self.width)

    @property
    def hand_code(self) -> PopulationCode:
        lowest = 1 / self.joints - 1  # the first link never points down
        return PopulationCode(np.array([-1, lowest]), np.ones(2), self.curves, self.width)

    def poses(self, n: int, seed: int = 0) -> Array:
        """Random poses, uniform in each joint's range."""
        rng = np.random.default_rng(arguments.count("seed", seed, least=0))
        n = arguments.count("n", n, most=100_000)
        return rng.random((n, self.joints)) * self.pose_code.high

    def points(self, poses: ArrayLike) -> Array:
        """The (x, y) of the shoulder, each further joint and the hand, on the last two axes."""
        directions = _rows("poses", poses, self.joints).cumsum(-1)
        links = np.stack([np.cos(directions), np.sin(directions)], -1) / self.joints
        return np.concatenate([0 * links[..., :1, :], links.cumsum(-2)], -2)

    def hand(self, poses: ArrayLike) -> Array:
        """Where the hand really is."""
        return self.points(poses)[..., -1, :]

    def task(self, poses: ArrayLike) -> Task:
        """The poses' codes as inputs, and their hands' codes as outputs."""
        return Task(self.pose_code.encode(poses), self.hand_code.encode(self.hand(poses)))

    def predict(self, net: Network, poses: ArrayLike) -> Array:
        """Where the net's forward pass expects the hand."""
        return self.hand_code.decode(net.forward(self.pose_code.encode(poses)))

    def reach(self, net: Network, targets: ArrayLike) -> Array:
        """The pose that the net's backward pass gives for each target."""
        return self.pose_code.decode(net.backward(self.hand_code.encode(targets)))

    def forward_error(self, net: Network, poses: ArrayLike) -> float:
        """The mean distance from the expected hand to the real one."""
        return float(distance(self.predict(net, poses), self.hand(poses)).mean())

    def inverse_error(self, net: Network, poses: ArrayLike) -> float:
        """The mean distance by which the arm misses, when it reaches for these poses' hands."""
        targets = self.hand(poses)
        return float(distance(self.hand(self.reach(net, targets)), targets).mean())


def distance(a: Array, b: Array) -> Array:
    return np.asarray(np.linalg.norm(a - b, axis=-1))
