"""What a net is asked to learn: pairs of input and output patterns."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ubal._support import Array, arguments
from ubal.core.scores import Criterion


class Task:
    """Inputs `x` and outputs `y`, one pattern a row, with values in 0..1.

    A 1-D `y` is one output unit. Both are copied and then read-only. `bounded=False` admits any
    finite values, for nets whose `input` or `output` is "linear".
    """

    x: Array
    y: Array
    bounded: bool
    #: Where the patterns come from, such as a table's split. It goes into each result's record.
    origin: dict[str, Any]

    def __init__(self, x: ArrayLike, y: ArrayLike, *, bounded: bool = True) -> None:
        checked = arguments.activations if bounded else arguments.floats
        x, y = checked("x", x), checked("y", y)
        for name, table in (("x", x), ("y", y)):
            if not table.size:
                raise ValueError(f"{name} is empty: a task needs at least one pattern and one unit")
        if y.ndim == 1:
            y = y[None] if x.shape[:-1] == (1,) else y[:, None]
        for name, table in (("x", x), ("y", y)):
            if table.ndim != 2:
                raise ValueError(
                    f"{name} must have one row per pattern, but has shape {table.shape}. "
                    f"Write [{name}] for one pattern, or reshape to (patterns, -1)"
                )
        if len(x) != len(y):
            raise ValueError(
                f"x and y must have one row per pattern, but their shapes are {x.shape} and "
                f"{y.shape}. Is one of them transposed?"
            )
        own = self._holding(np.array(x, order="C"), np.array(y, order="C"), bounded)
        vars(self).update(vars(own))

    @staticmethod
    def _holding(x: Array, y: Array, bounded: bool = True) -> "Task":
        """A task of tables that need no check and no copy."""
        task = object.__new__(Task)
        x.flags.writeable = y.flags.writeable = False
        vars(task).update(x=x, y=y, bounded=bounded, origin={})
        return task

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("x", "y"):
            raise AttributeError(
                f"a task's {name} cannot be replaced. Take some rows with task[:1000], or make "
                "a new one with ubal.Task(x, y)"
            )
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: slice | ArrayLike) -> "Task":
        """Some of the patterns, as in `task[:100]`. They are judged as the whole task is."""
        chosen = np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]
        if chosen.ndim != 1 or not len(chosen):
            raise ValueError(f"a task needs at least one pattern, in a flat list, not {rows!r:.60}")
        # Neighbouring rows are read-only, so they need no copy.
        taken: Any = rows if isinstance(rows, slice) and rows.step is None else chosen
        part = Task._holding(self.x[taken], self.y[taken], self.bounded)
        vars(part)["_criteria"] = self._criteria
        which = range(len(self))[rows] if isinstance(rows, slice) else f"{len(chosen)} chosen"
        part.origin = {"rows": f"{which} of {len(self)}", "from": self.origin}
        return part

    def __repr__(self) -> str:
        return f"<Task of {len(self)} patterns, {self.x.shape[1]} -> {self.y.shape[1]} units>"

    @cached_property
    def digest(self) -> str:
        """The start of the SHA-256 of the shapes, and of x and y in float32."""
        digest = hashlib.sha256(repr((self.x.shape, self.y.shape)).encode())
        for table in (self.x, self.y):
            for rows in np.array_split(table, 1 + table.size // 2**20):
                digest.update(rows.astype("<f4", copy=False).data)
        return digest.hexdigest()[:16]

    def in_float32(self) -> tuple[Array, Array]:
        """x and y. If that takes a copy, all callers share it."""
        if "_float32" not in vars(self):
            self._float32 = self.x.astype("f4", copy=False), self.y.astype("f4", copy=False)
        return self._float32

    @cached_property
    def _criteria(self) -> tuple[Criterion, Criterion]:
        return Criterion.of(self.y), Criterion.of(self.x)

    def criterion(self, tolerance: float | None = None, backward: bool = False) -> Criterion:
        """What counts as a right output; with `backward`, as a right input."""
        if tolerance is None:
            return self._criteria[backward]
        if arguments.number("tolerance", tolerance) == 0:
            raise ValueError("tolerance must be above 0: no output is ever exact")
        return Criterion(True, False, float(tolerance))

    @property
    def has_classes(self) -> bool:
        """Whether every output pattern has exactly one of several units on."""
        return self.criterion().classes

    def correct(
        self, outputs: Array, rows: slice | Array = slice(None), tolerance: float | None = None
    ) -> Array:
        """Per pattern: is the right class largest or, without classes, each output right?

        An output is right on its target's side of 0.5 or, with `tolerance`, that close to it.
        """
        criterion = self.criterion(tolerance)
        if not criterion.applies:
            raise ValueError("y takes more than two values, so pass a tolerance for what is right")
        return criterion.correct(outputs, self.y[rows])


def one_hot(labels: ArrayLike, classes: ArrayLike | None = None) -> Array:
    """One row per label and one column per class. `classes` defaults to the sorted labels."""
    import pandas as pd

    labels = np.asarray(labels, dtype=object if isinstance(labels, list) else None)
    if labels.ndim != 1 or pd.isna(labels).any():
        raise ValueError("labels must be one flat sequence, with none missing")
    try:
        known = np.unique(labels) if classes is None else np.asarray(classes)
    except TypeError:
        raise ValueError("labels must be of one kind: all numbers or all text") from None
    columns = pd.Index(known).get_indexer(pd.Index(labels))
    if (columns < 0).any():
        raise ValueError(f"labels holds {labels[columns < 0][0]!r}, which is not in classes")
    arguments.fits_in_memory("the rows", 4 * len(labels) * len(known), "are these really classes?")
    return (columns[:, None] == np.arange(len(known))).astype(np.float32)
