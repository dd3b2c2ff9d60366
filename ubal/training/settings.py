"""Tables of settings for a sweep, and the rules that their rows stand for."""

import dataclasses
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ubal._support import arguments
from ubal._support.fields import attributes
from ubal.rules.rule import Rule

if TYPE_CHECKING:
    import pandas as pd

MAX_SETTINGS = 1_000_000
NOT_OF_THE_RULE = (
    *("hidden", "init_sd", "init", "activation", "output", "input"),
    *("batch_size", "shuffle", "rate_decay", "max_epochs", "streak", "tolerance"),
)


def random_settings(n: int, space: Mapping[str, Any], seed: int = 0) -> "pd.DataFrame":
    """`n` rows for `sweep`. Each value of `space` is a list of choices or a scipy distribution."""
    n = arguments.count("n", n, most=MAX_SETTINGS)
    rng = np.random.default_rng(arguments.count("seed", seed, least=0))

    def draw(name: str, source: Any) -> Any:
        if hasattr(source, "rvs"):
            return source.rvs(n, random_state=rng)
        options = _options(name, source)
        return [options[k] for k in rng.integers(len(options), size=n)]

    return table_of({name: draw(name, source) for name, source in space.items()}, n)


def table_of(columns: Mapping[str, Any], n: int) -> "pd.DataFrame":
    """A table in which None stays None, where pandas would make it NaN."""
    import pandas as pd

    def column(values: Any) -> "pd.Series":
        return pd.Series(values, dtype=object if any(v is None for v in values) else None)

    return pd.DataFrame({name: column(values) for name, values in columns.items()}, range(n))


def _options(name: str, values: Any) -> list[Any]:
    options = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if not options:
        raise ValueError(f"settings must give at least one value for {name}")
    return options


def rows_of(settings: Any) -> list[dict[str, Any]]:
    """A dict of lists is a grid; a data frame or a list of dicts gives its rows."""
    if isinstance(settings, Mapping):
        axes = [_options(name, values) for name, values in settings.items()]
        arguments.count("the grid's size", math.prod(map(len, axes)), most=MAX_SETTINGS)
        return [dict(zip(settings, values)) for values in itertools.product(*axes)]
    rows = settings.to_dict("records") if hasattr(settings, "columns") else settings
    if not isinstance(rows, Sequence) or not rows or not all(isinstance(r, Mapping) for r in rows):
        raise ValueError(
            "settings must be a dict of lists, a list of dicts or a data frame, and not empty"
        )
    return [dict(row) for row in rows]


def with_settings(rule: Rule, row: Mapping[str, Any]) -> Rule:
    """A copy of `rule` with the row's values. A name such as "beta[1]" sets one element."""
    known = {
        field.name: getattr(rule, field.name) for field in dataclasses.fields(rule) if field.init
    }
    values = dict(known)
    for key, value in row.items():
        if key in known:
            values[key] = value
        elif (element := re.fullmatch(r"(\w+)\[(\d+)]", str(key))) and element[1] in known:
            name, k = element[1], int(element[2])
            if not np.iterable(values[name]) or k >= len(values[name]):
                raise ValueError(f"settings names {key}, but {name} is {values[name]!r}")
            values[name] = (*values[name][:k], value, *values[name][k + 1 :])
        elif key not in NOT_OF_THE_RULE:
            raise ValueError(
                f"settings names {key!r}, which {type(rule).__name__} lacks. It should be one "
                f"of {', '.join([*known, *NOT_OF_THE_RULE])}"
            )
    new = dataclasses.replace(rule, **values)
    if others := attributes(rule).keys() - known.keys():  # those set by hand, as in rule.gain = 1
        remade = vars(dataclasses.replace(rule))
        for name in others:
            if name not in remade or repr(remade[name]) != repr(vars(rule)[name]):
                vars(new)[name] = vars(rule)[name]
    return new


def structure(value: Any) -> Any:
    """What rules must have in common to share lanes: everything but their floats."""
    if isinstance(value, float):
        return float
    if isinstance(value, tuple | list):
        return tuple(map(structure, value))
    try:
        hash(value)
    except TypeError:
        return id(value)
    return value
