"""The two kinds of checked exercise, and the hints that many of them share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

SIGN = "The sign is wrong: every value should be negated."
TRANSPOSED = (
    "Something is transposed: rows belong to the sending layer, columns to the receiving one."
)
PHASES = "The phases are swapped: learning moves the net's own answer towards the taught one."
BIAS = "The bias is missing."
OUTER = (
    "You need an outer product. The formula is for one weight, and the matrix has one for every "
    "pair of a sending and a receiving unit."
)
PRODUCT = "`*` multiplies entry by entry. A sum over the senders is a matrix product: `@`."
POWER = "In Python `^` is not a power: write `a**2`."
RATE = "The learning rate is missing."


@dataclass(frozen=True)
class Function:
    """A missing `rate`, a wrong sign and a transposed matrix are found without being listed."""

    inputs: Callable[[Any], tuple[Any, ...]]
    right: Callable[..., Any]
    mistakes: dict[str, Callable[..., Any]]


class Choice:
    """The `right` letter or letters, and a hint for each of the others."""

    def __init__(self, right: str, **hints: str) -> None:
        self.right, self.hints = right, hints
