"""What a result says of its making: enough for a methods paragraph."""

import platform
from functools import cache
from importlib import metadata
from typing import Any

from ubal._support import storage
from ubal.core import Task
from ubal.rules.rule import Rule


def of_call(call: str, rule: Rule, engine: str, **settings: Any) -> dict[str, Any]:
    """One entry of a `record`. `engine` is the one that did the work."""
    described = {"rule": repr(rule), "rule_settings": storage.settings_of(rule)}
    return storage.stamp(call, **described, **settings, engine=engine, libraries=libraries())


def appended(record: list[dict[str, Any]], entry: dict[str, Any]) -> list[dict[str, Any]]:
    """A net's record after `train`. Calls that add up to one long call share an entry."""
    *earlier, last = record or [{}]
    adds_up = entry["rate_decay"] == 1 or entry["resume_decay"]
    if adds_up and last | {"epochs": 0} == entry | {"epochs": 0}:
        return [*earlier, entry | {"epochs": last["epochs"] + entry["epochs"]}]
    return [
        *record[:1],
        *record[1:][-98:],
        {**entry},
    ]  # a stream of calls must not grow it for ever


def of_data(task: Task, validation: dict[str, Task]) -> dict[str, Any]:
    held_out = {name: _of_task(data) for name, data in validation.items()}
    return {"task": _of_task(task), "validation": held_out}


def _of_task(task: Task) -> dict[str, Any]:
    shape = {"patterns": len(task), "inputs": task.x.shape[1], "outputs": task.y.shape[1]}
    return shape | {"digest": task.digest, "origin": task.origin}


@cache
def libraries() -> dict[str, str]:
    installed = (
        each for name in ("numpy", "scipy", "numba") for each in metadata.distributions(name=name)
    )
    return {"python": platform.python_version()} | {each.name: each.version for each in installed}
