"""Find all that a rule's code names outside itself, and whether each is known to be pure.

A rule is recorded once, so whatever differs between its calls would be frozen. It cannot differ
if it names only plain values and functions without a memory, and a call leaves those as they were.
"""

import builtins
import dataclasses
import dis
import functools
import itertools
import math
import operator
import re
import sys
import sysconfig
import uuid
import zlib
from abc import ABC
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import Enum
from pickle import PicklingError
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ubal._support.fields import attributes, private_copy
from ubal.core import Architecture, Network, Task, learning, streams
from ubal.rules._checks import watched_update
from ubal.rules.rule import Rule

PLAIN = int | float | complex | str | bytes | np.generic | np.dtype | range | slice | Enum | None
ARRAY_FUNCTIONS = np.ufunc | type(np.where)
_BUILT_INS = "abs all any bool dict divmod enumerate filter float int len list map max min pow"
_BUILT_INS += " range reversed round sorted sum super tuple zip AssertionError TypeError ValueError"
_BUILT_INS += " NotImplementedError"
PURE = (
    *(getattr(builtins, name) for name in _BUILT_INS.split()),
    *(*vars(math).values(), *vars(operator).values()),
    *(functools.partial, functools.reduce, dataclasses.replace),
    *(itertools.accumulate, itertools.chain, itertools.pairwise, itertools.product),
    *(np.arange, np.array, np.asarray, np.eye, np.full, np.ones, np.zeros, np.float32, np.float64),
)
# These have no memory either, but can tell the tracer's stand-ins from arrays.
PRYING = (getattr, hasattr, isinstance, type, vars, np.ndarray)
BASES, CONTAINERS = (object, ABC, SimpleNamespace), (list, dict, set, np.ndarray)
ASSIGNED = object()  # stands for a global or nonlocal variable that is written to
LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def impurity(rule: Rule, architecture: Architecture, task: Task, schedule: Any) -> str | None:
    """Why the rule may differ from call to call, if it may."""
    reach = Reach("self", rule)
    if reach.doubts:
        name = re.sub(r"(?<!\[)'+(\[\d+])*$", "", next(iter(reach.doubts)))  # without our marks
        return f"it uses {name}, which is not known to be pure"
    if Reach("schedule", schedule).may_change(reach):
        return "its schedule may change what it reads"
    changed, keeps_state = _rehearse(rule, architecture, task)
    if keeps_state:
        return "it keeps state in net.state"
    return f"it changes {changed[0]} from call to call" if changed else None


def _rehearse(rule: Rule, architecture: Architecture, task: Task) -> tuple[list[str], bool]:
    """Run a copy in NumPy, where a plain bug shows as itself: what changed, and is there state?"""
    rule, sd = private_copy(rule), 1 / max(architecture.sizes) ** 0.5
    net = Network.random(architecture.sizes, sd, **architecture.units)
    rule._prepare(net, 0, 0)
    net.stream = streams.Noise.of(0, 0, 0, 1)
    x, y = learning.patterns(net, task, np.arange(1))
    weights = SimpleNamespace(W=net.W, M=net.M, b=net.b, d=net.d)
    roots = {"self": rule, "net": weights}
    before = {name: Reach(name, root) for name, root in roots.items()}
    with np.errstate(all="ignore"), before["self"].undone():
        watched_update(rule, net, x, y)
        if rule.has_readout:
            rule.respond(net, x), rule.draw(net, y)
        changes = [Reach(name, root).changed_since(before[name]) for name, root in roots.items()]
    return sum(changes, []), bool(net.state)


class Reach:
    """Walks from `root` through the user's own code and values. Libraries are not entered."""

    def __init__(self, name: str, root: Any) -> None:
        self.package = str(getattr(root, "__module__", "")).partition(".")[0]  # it may be installed
        #: Each value's content, by the name under which it was found.
        self.values: dict[str, Any] = {}
        #: What is not known to be pure.
        self.doubts: dict[str, Any] = {}
        self._met: dict[int, Any] = {}  # held, so that an id is not used again
        self._shares = False
        self._visit(name, root)

    def changed_since(self, before: "Reach") -> list[str]:
        names = before.values | self.values
        return [name for name in names if before.values.get(name) != self.values.get(name)]

    @property
    def is_self_contained(self) -> bool:
        """Whether a copy in another process would do: nothing is hidden, or can be written to."""
        return not self._shares and all(id(v) in map(id, PRYING) for v in self.doubts.values())

    def may_change(self, other: "Reach") -> bool:
        """Whether this code assigns an outer variable, or holds a mutable value of `other`'s."""
        shared = (value for key, value in self._met.items() if key in other._met)
        mutable = any(isinstance(value, (*CONTAINERS, Rule, SimpleNamespace)) for value in shared)
        return mutable or any(value is ASSIGNED for value in self.doubts.values())

    def fingerprint(self) -> str:
        """A hash that changes with the code and the values, in any process."""
        import joblib

        hidden = [*self.doubts.values()]
        with suppress(TypeError, PicklingError):
            # A pickle holds only the name of a module, a class or a wrapped function.
            if not any(isinstance(v, ModuleType) or self._is_users(v) for v in hidden):
                return joblib.hash((repr(self.values), hidden))
        return uuid.uuid4().hex  # nothing can be known to be the same

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Afterwards, the user's lists, dicts, sets and arrays hold what they held before."""
        kept = [(each, each.copy()) for each in self._met.values() if type(each) in CONTAINERS]
        try:
            yield
        finally:
            for container, content in kept:
                if isinstance(container, dict | set):
                    container.clear()
                    container.update(content)
                elif isinstance(container, list) or container.flags.writeable:
                    container[... if isinstance(container, np.ndarray) else slice(None)] = content

    def _visit(self, name: str, value: Any) -> None:
        while name in self.values:
            name += "'"
        self.values[name] = _content(value)
        self._shares |= type(value) in CONTAINERS and not name.startswith("self.")
        known, self._met[id(value)] = id(value) in self._met, value
        if known or _is_pure(value):
            return
        parts = self._parts(name, value)
        if parts is None:
            self.doubts[name] = value
        for part in parts or ():
            self._visit(*part)

    def _parts(self, name: str, value: Any) -> list[tuple[str, Any]] | None:
        """What `value` consists of; None if we cannot see inside."""
        if type(value) is dict:
            return [(f"{name}[{key!r}]", item) for key, item in value.items()]
        if type(value) in (list, tuple, set, frozenset):
            return [(f"{name}[{k}]", item) for k, item in enumerate(value)]
        if isinstance(value, functools.partial):
            return [(name, (value.func, value.args, *value.keywords.items()))]
        if isinstance(value, property | functools.cached_property):
            return [(name, value.fget if isinstance(value, property) else value.func)]
        if isinstance(value, MethodType | staticmethod | classmethod):
            return [(name, (value.__func__, getattr(value, "__self__", None)))]
        if isinstance(value, FunctionType) and self._is_users(value):
            return [*_named_by(value)]
        kind = value if isinstance(value, type) else type(value)
        if not all(
            self._is_users(base) or _is_pure(base) or base in BASES for base in kind.__mro__
        ):
            return None
        bases = [*filter(self._is_users, kind.__mro__)]
        generated = "__" if dataclasses.is_dataclass(kind) else ("__init__", "__new__")
        members = [
            (f"{base.__name__}.{key}", member)
            for base in bases
            for key, member in vars(base).items()
            if key in ("__call__", "__getattr__")
            or not key.startswith(generated if callable(member) else ("__", "_abc"))
            and (key != "tuned" or not issubclass(kind, Rule))
        ]
        if value is kind:  # the code may call it, and we have not looked into its constructor
            made = any(vars(base).keys() & {"__init__", "__new__"} for base in bases)
            return None if made and not issubclass(kind, Rule) else members
        if not hasattr(value, "__dict__"):
            return None
        return members + [(f"{name}.{key}", item) for key, item in attributes(value).items()]

    def _is_users(self, value: Any) -> bool:
        module = getattr(value, "__module__", "builtins") or "__main__"
        package = module.partition(".")[0]
        if package in ("ubal", "builtins"):
            return False
        if package == "abc":  # from which a rule's class that was made by `type` claims to come
            return dataclasses.is_dataclass(value)
        file = getattr(sys.modules.get(module), "__file__", None) or LIBRARY_FOLDERS[0]
        return package in ("__main__", self.package) or not file.startswith(LIBRARY_FOLDERS)


def _is_pure(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    if isinstance(value, type | FunctionType) and str(value.__module__).startswith("ubal."):
        is_rule = isinstance(value, type) and issubclass(value, Rule)
        return is_rule or value.__module__.startswith(
            ("ubal.rules.", "ubal.core.primitives", "ubal.stats")
        )
    return isinstance(value, PLAIN | ARRAY_FUNCTIONS | CodeType) or id(value) in map(id, PURE)


def _content(value: Any) -> Any:
    """What changes if `value` does, apart from its parts. It is the same in another process."""
    if isinstance(value, PLAIN):
        return repr(value)
    if isinstance(value, np.ndarray):
        return value.shape, zlib.crc32(value.tobytes())
    if isinstance(value, list | tuple | dict | set | frozenset):
        return len(value)
    if isinstance(value, CodeType):
        constants = [_content(c) if isinstance(c, CodeType) else repr(c) for c in value.co_consts]
        return value.co_code, value.co_names, constants
    if isinstance(value, Iterator):
        return object()  # it does not show where it stands, so it counts as changed
    return getattr(value, "__name__", type(value).__name__)


def _named_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """A function's code and defaults, and what it takes from its closure, globals and imports."""
    name, code = function.__name__, function.__code__
    attached = (function.__kwdefaults__ or {}) | vars(function)
    yield name, (code, function.__defaults__, *attached.items())
    cells = zip(code.co_freevars, function.__closure__ or ())
    closure = {key: cell.cell_contents for key, cell in cells if "empty" not in repr(cell)}
    scope = vars(builtins) | function.__globals__
    for kind, variable, *members in _names(code):
        source = {"LOAD_DEREF": closure, "STORE_DEREF": {}, "IMPORT_NAME": sys.modules}
        if kind == "PUSH_EXC_INFO":  # it would swallow the tracer's refusals
            yield f"try or with, in {name}", getattr
        elif kind == "STORE_GLOBAL" or kind == "STORE_DEREF" and variable in code.co_freevars:
            yield f"the outer variable {variable}", ASSIGNED
        elif variable in (known := source.get(kind, scope)) or kind == "IMPORT_NAME":
            value = known.get(variable, sys)
            while members and isinstance(value, ModuleType):
                member = members.pop(0)
                variable, value = f"{variable}.{member}", getattr(value, member, None)
            yield variable, value


@functools.lru_cache(maxsize=256)
def _names(code: CodeType) -> list[list[str]]:
    """Each use of an outer name: the instruction, the name, and the attributes that follow it."""
    found: list[list[str]] = []
    chain: list[str] = []
    for step in dis.get_instructions(code):
        if step.opname.endswith(("_GLOBAL", "_DEREF", "IMPORT_NAME", "PUSH_EXC_INFO")):
            found.append(chain := [step.opname, step.argval])
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            chain = []
    return sum((_names(c) for c in code.co_consts if isinstance(c, CodeType)), found)
