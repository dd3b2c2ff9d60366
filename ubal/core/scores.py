"""What it means for an output to be right. Both engines use these definitions."""

from typing import Any, NamedTuple

import numpy as np

from ubal._support import Array


def margin(outputs: Any, targets: Any, tolerance: float) -> Any:
    """Above 0 where an output is right: within `tolerance` or, at 0, on the right side of 0.5."""
    if tolerance > 0:
        return tolerance - abs(outputs - targets)
    return (outputs - 0.5) * (targets - 0.5)


class Criterion(NamedTuple):
    """How outputs are judged. Nothing `applies` to real-valued targets without a tolerance."""

    applies: bool
    classes: bool
    tolerance: float

    @classmethod
    def of(cls, targets: Array) -> "Criterion":
        """The 0.5 test, if the targets take one value on each side of it, such as 0.1 and 0.9."""
        if not (_two_valued(targets[:100]) and _two_valued(targets)):  # most fail at once
            return cls(False, False, 0.0)
        low, high = targets.min(), targets.max()
        applies = bool(low < 0.5 < high or low == high and abs(low - 0.5) > 0.25)
        one_on = targets.shape[1] > 1 and ((targets > 0.5).sum(1) == 1).all()
        return cls(applies, bool(applies and one_on), 0.0)

    def shared_with(self, other: "Criterion") -> "Criterion":
        """For held-out rows, which may be too few to show what kind of targets they are."""
        return Criterion(
            self.applies and other.applies, self.classes and other.classes, self.tolerance
        )

    def right(self, outputs: Array, targets: Array) -> Array:
        """Per pattern: is every output right? A net that manages this for all is solved."""
        return np.asarray((margin(outputs, targets, self.tolerance) > 0).all(-1))

    def correct(self, outputs: Array, targets: Array) -> Array:
        """Per pattern: is the right class largest or, without classes, every output right?"""
        if self.classes:
            return np.asarray(outputs.argmax(-1) == targets.argmax(-1))
        return self.right(outputs, targets)

    def totals(self, outputs: Array, targets: Array) -> Array:
        """The summed squared error, and the number of correct patterns."""
        error = np.square(outputs - targets).sum(dtype=float)
        return np.array([error, self.correct(outputs, targets).sum()])

    def means(self, totals: Array, targets: Array) -> Array:
        """From `totals` on the last axis: the mean squared error, and the accuracy or NaN."""
        return totals / np.array([targets.size, len(targets) if self.applies else np.nan])


def _two_valued(targets: Array) -> bool:
    return bool(((targets == targets.min()) | (targets == targets.max())).all())
