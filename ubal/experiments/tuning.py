"""A search on a ladder of values, whose winner never lies at the edge of its range."""

import math
from collections.abc import Callable, Sequence

import pandas as pd

from ubal.experiments.claims import Claim

Setting = dict[str, float]
Ladder = Callable[[float, int], float]


def step(value: float, rungs: int) -> float:
    """The value that lies `rungs` higher on the ladder …, 0.1, 0.3, 1, 3, …"""
    power, is_three = divmod(round(2 * math.log10(value)) + rungs, 2)
    return float(f"{3 if is_three else 1}e{power}")


def doubling(value: float, rungs: int) -> float:
    """A finer ladder."""
    return value * 2.0**rungs


def neighbours(setting: Setting, ladder: Ladder) -> list[Setting]:
    """The settings that differ in one value, by one rung."""
    return [{**setting, name: ladder(setting[name], way)} for name in setting for way in (-1, 1)]


def climb(
    merits: Callable[[list[Setting]], Sequence[float]],
    start: Sequence[Setting],
    ladder: Ladder = step,
) -> tuple[Setting, list[tuple[Setting, float]]]:
    """From the best of `start`, move to the best neighbour until none has more merit.

    Returns the winner, and every setting that was tried with its merit. Of equals, the first wins.
    """
    tried: list[tuple[Setting, float]] = []
    new = list(start)
    while new:
        tried += zip(new, merits(new), strict=True)
        best = max(tried, key=lambda pair: pair[1])[0]
        known = [setting for setting, _ in tried]
        new = [setting for setting in neighbours(best, ladder) if setting not in known]
    return best, tried


def at_an_edge(table: pd.DataFrame, some_fixed: bool = False) -> list[tuple[str, ...]]:
    """The entries whose winner has the lowest or highest value tried of some setting.

    A rate or an initial SD that was never varied counts too, unless the search left `some_fixed`.
    """
    found = []
    for key, rows in table.groupby([*table.filter(["event", "study", "method"])], sort=False):
        values = rows.filter(regex="_rate$|^init_sd$|^decay$")
        required = values.notna().all() & (values.columns != "decay") & (not some_fixed)
        varied = values.loc[:, required | (values.nunique() > 1)]
        winner = varied[rows.stage == "test"].iloc[0]
        if ((winner == varied.min()) | (winner == varied.max())).any():
            found.append(key)
    return found


def none_at_an_edge(table: pd.DataFrame, some_fixed: bool = False) -> Claim:
    edges = at_an_edge(table, some_fixed)
    entries = table.filter(["event", "study", "method"])[table.stage == "search"].drop_duplicates()
    return Claim(
        "no winner lies at the edge of a range", not edges, f"{len(edges)} of {len(entries)}"
    )
