"""Checks on what users pass. Each error names the argument and what it should be."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ubal._support import Array

MAX_BYTES = 4 * 2**30


def count(name: str, value: Any, least: int = 1, most: int = 2**62) -> int:
    if not isinstance(value, Real) or not least <= float(value) <= most or value % 1:
        limit = f" and at most {most:,}" if isinstance(value, Real) and float(value) > most else ""
        raise ValueError(f"{name} must be a whole number of at least {least}{limit}, not {value!r}")
    return int(value)  # type: ignore[call-overload]


def counts(name: str, values: Any) -> tuple[int, ...]:
    """Layer sizes. A lone number stands for one layer."""
    sizes = values if np.iterable(values) and not isinstance(values, str) else [values]
    return tuple(count(f"each size in {name}", size) for size in sizes)


def number(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    if not isinstance(value, Real) or not least <= float(value) <= most or math.isinf(value):
        bounds = f"of at least {least}" if math.isinf(most) else f"in {least}..{most}"
        raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}")
    return float(value)


def strengths(name: str, values: Any) -> tuple[float, ...]:
    if not np.iterable(values) or isinstance(values, str):
        raise ValueError(f"{name} must be a sequence of numbers in 0..1, not {values!r}")
    return tuple(number(f"each value of {name}", value, most=1) for value in values)


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}")
    return value


def instance(name: str, value: Any, kind: type, example: str) -> Any:
    if not isinstance(value, kind):
        given = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise TypeError(f"{name} must be a {kind.__name__}, such as {example}, not {given}")
    return value


def floats(name: str, values: ArrayLike) -> Array:
    """A finite array: float32 stays float32, and anything else becomes float64."""
    try:
        array = np.asarray(values)
        if array.dtype != np.float32:
            if array.dtype.kind == "c":
                raise TypeError("complex numbers")
            array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must hold only numbers, none missing, in rows of equal length ({error}). "
            "For class labels, use ubal.one_hot(labels)"
        ) from None
    if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        raise ValueError(f"{name} must be finite, but holds NaN or infinity")
    return array


def activations(name: str, values: ArrayLike) -> Array:
    array = floats(name, values)
    # Scaling to 0..1 may overshoot by a rounding error.
    if array.size and (array.min() < -1e-6 or array.max() > 1 + 1e-6):
        raise ValueError(
            f"{name} must lie in 0..1, as a unit's activation does, but spans "
            f"{array.min():g}..{array.max():g}. Divide pixels by 255, map ±1 to 0 and 1, "
            "and turn class labels into rows with ubal.one_hot(labels). Other values need "
            "ubal.Task(x, y, bounded=False) and a net whose input or output is 'linear'"
        )
    return array


def fits_in_memory(what: str, n_bytes: float, remedy: str) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB of memory, and the limit is "
            f"{MAX_BYTES // 2**30} GiB: {remedy}"
        )
