"""Making a rule's attributes mean what they look like, where Python would ignore or share them."""

import copy
import dataclasses
import inspect
from functools import cached_property
from typing import Any

import numpy as np


def annotate_new_defaults(cls: Any) -> None:
    """Let `learning_rate = 0.01` in a subclass set the default, as it would with an annotation."""
    annotations = inspect.get_annotations(cls)
    bases = filter(dataclasses.is_dataclass, cls.__bases__)
    for field in (f for base in bases for f in dataclasses.fields(base)):
        if field.name in vars(cls) and field.name not in annotations:
            annotations[field.name] = field.type
            if field.kw_only and not isinstance(
                default := vars(cls)[field.name], dataclasses.Field
            ):
                setattr(cls, field.name, dataclasses.field(default=default, kw_only=True))
    cls.__annotations__ = annotations


def make_dataclass_if_forgotten(cls: Any) -> None:
    for each in reversed(cls.__mro__):
        own = vars(each)
        if not hasattr(each, "__dataclass_fields__") or "__dataclass_fields__" in own:
            continue
        settings = {k: kind for k, kind in inspect.get_annotations(each).items() if k in own}
        if settings and "__init__" not in own:
            each.__annotations__ = settings
            dataclasses.dataclass(frozen=True)(each)
            del each.__setattr__, each.__delattr__  # a plain subclass may keep attributes


def attributes(value: Any) -> dict[str, Any]:
    """What is set on `value`, without what a cached property has left there."""
    cached = {
        name for name in vars(value) if isinstance(getattr(type(value), name, 0), cached_property)
    }
    return {name: vars(value)[name] for name in vars(value) if name not in cached}


def private_copy(rule: Any) -> Any:
    """A copy that shares nothing that the rule may keep on itself or on its class."""
    private = copy.deepcopy(rule)
    for kind in type(rule).__mro__:
        for name, value in vars(kind).items():
            if isinstance(value, list | dict | set | np.ndarray) and not name.startswith("__"):
                vars(private).setdefault(name, copy.deepcopy(value))
    return private
