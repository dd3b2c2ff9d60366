"""One table for a figure that has a curve for each rule."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from ubal.rules.rule import Rule


def all_curves(
    curve: Callable[..., pd.DataFrame], rules: Mapping[str, Rule], **options: Any
) -> pd.DataFrame:
    """`curve(rule, **options)` for each rule, with the rule's name in the column `curve`."""
    tables = {name: curve(rule, **options) for name, rule in rules.items()}
    return pd.concat(tables, names=["curve"]).reset_index("curve").reset_index(drop=True)
