"""The npz entries that saved nets and saved ensembles share. docs/guide.md lists them."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ubal._support import PathLike
from ubal._support.fields import attributes
from ubal._support.files import replacing
from ubal._support.version import __version__

DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError)


def stamp(call: str, **settings: Any) -> dict[str, Any]:
    """What traces a result to its source, as values that JSON can hold."""
    plain = json.loads(json.dumps(settings, default=_plain))
    return {"version": __version__, "call": call, **plain}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if is_dataclass(value) and not isinstance(value, type):
        return {type(value).__name__: settings_of(value)}
    return getattr(value, "__name__", None) or re.sub(r" at 0x\w+", "", repr(value))


def settings_of(rule: Any) -> dict[str, Any]:
    """A rule's fields and whatever else was set on it, as values that JSON can hold."""
    return json.loads(json.dumps(attributes(rule), default=_plain, skipkeys=True))


def write(path: PathLike, **entries: Any) -> None:
    with replacing(path) as file:
        np.savez(file, **entries)


@contextmanager
def reading(path: PathLike, writer: str, key: str, newest: int) -> Iterator[Mapping[str, Any]]:
    with Path(path).expanduser().open("rb") as file:
        try:
            saved = np.lib.npyio.NpzFile(file, allow_pickle=False)
            if (version := int(saved[key])) <= newest:
                yield saved
                return
        except DAMAGE as error:
            raise ValueError(
                f"{path} is not a whole file from {writer}: it is cut off, damaged "
                f"or of another kind ({error})"
            ) from None
    raise ValueError(
        f"{path} has format version {version}, and this release reads up to version {newest}: "
        "upgrade ubal"
    )


def describe(shape: Any, settling: Any, readout: Any, record: Any) -> dict[str, Any]:
    return {
        **shape.units,
        "settling": np.array(astuple(settling) if settling else (), float),
        "readout": "" if readout is None else type(readout).__name__,
        "readout_settings": json.dumps({} if readout is None else readout_settings(readout)),
        "record": json.dumps(record),
    }


def description(saved: Mapping[str, Any]) -> tuple[dict[str, str], list[Any], Any, Any]:
    """The inverse of `describe`, with defaults for the entries that a file may lack."""
    units = {name: str(saved.get(name, "sigmoid")) for name in ("input", "activation")}
    units["output"] = str(saved["output"])
    record = json.loads(str(saved.get("record", "[]")))
    readout = str(saved.get("readout", "")), json.loads(str(saved.get("readout_settings", "{}")))
    return units, saved["settling"].tolist(), readout, record


def readout_settings(rule: Any) -> dict[str, Any]:
    """The rule's settings, without the rate."""
    return {k: v for k, v in settings_of(rule).items() if k != "learning_rate"}


def matching_readout(path: PathLike, readout: tuple[str, dict[str, Any]], rule: Any) -> Any:
    name, settings = readout
    if name and type(rule).__name__ != name:
        raise ValueError(
            f"{path} is read out by the rule {name}, and a file holds no code: "
            f"pass rule={name}(...) to load"
        )
    given = readout_settings(rule) if name else {}
    for key in settings.keys() & given.keys():
        if json.dumps(settings[key]) != json.dumps(given[key]):
            raise ValueError(
                f"{path} was saved with {name}'s {key} at {settings[key]!r}, not {given[key]!r}, "
                "so the net might answer differently: pass the rule with the saved value"
            )
    return rule if name else None


def pack_state(state: Mapping[str, Any], prefix: str = "state") -> dict[str, Any]:
    for name, value in state.items():
        if not isinstance(name, str) or not isinstance(
            value, np.ndarray | np.number | np.bool_ | int | float
        ):
            raise ValueError(
                f"net.state[{name!r}] cannot be saved: give each array or number its own name"
            )
        if np.asarray(value).dtype.hasobject:
            raise ValueError(f"net.state[{name!r}] cannot be saved: it must hold numbers")
    entries = {f"{prefix}_{k}": value for k, value in enumerate(state.values())}
    kinds = [type(value).__name__ for value in state.values()]
    entries |= {prefix: json.dumps([*state]), f"{prefix}_kinds": json.dumps(kinds)}
    return entries if state else {}


def unpack_state(saved: Mapping[str, Any], prefix: str = "state") -> dict[str, Any]:
    state, kinds = {}, json.loads(str(saved.get(f"{prefix}_kinds", "[]")))
    for k, name in enumerate(json.loads(str(saved.get(prefix, "[]")))):
        value, kind = saved[f"{prefix}_{k}"], kinds[k] if kinds else "float"
        if not value.ndim and kind != "ndarray":
            value = value.item() if kind in ("bool", "int", "float") else value[()]
        state[name] = value
    return state


def pack_nets(nets: Mapping[str, Any]) -> dict[str, Any]:
    """An ensemble's arrays, of which "states" holds a dict for each net."""
    entries = {name: values for name, values in nets.items() if name != "states"}
    for k, state in enumerate(nets.get("states", ())):
        entries |= pack_state(state or {}, f"state{k}")
    return entries


def unpack_nets(saved: Mapping[str, Any]) -> dict[str, Any]:
    nets = {name: saved[name] for name in saved if not name.startswith("state")}
    if len(nets) < len(saved):
        nets["states"] = np.array(
            [unpack_state(saved, f"state{k}") for k in range(len(nets["solved"]))]
        )
    return nets
