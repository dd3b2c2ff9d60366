"""Mistakes in a rule, or in its fit to a net and a task, each named before any training."""

import inspect
from collections.abc import Callable, Generator, Iterable, Sequence
from contextvars import ContextVar
from functools import lru_cache, partial
from types import UnionType
from typing import TYPE_CHECKING, Any

import numpy as np

from ubal._support import Array, arguments
from ubal.core import Activity, Addition, Architecture, Change, Circuit, Settling, Task
from ubal.core.architecture import KINDS
from ubal.core.primitives import MADE, UNITS

if TYPE_CHECKING:
    from ubal.rules.rule import Rule


def _nudge(name: str, value: Any) -> float:
    if not arguments.number(name, value):
        raise ValueError("nudge must be above 0: its effect is divided by it")
    return float(value)


# A setting of a built-in rule means the same in all that have it. Any other float is at least 0.
SETTINGS: dict[str, Callable[[str, Any], Any]] = {
    "decay": partial(arguments.number, most=1),
    "nudge": _nudge,
    "nudged_steps": arguments.count,
    "settling": partial(arguments.instance, kind=Settling, example="ubal.Settling(step=0.2)"),
    **dict.fromkeys(["beta", "gamma_f", "gamma_b"], arguments.strengths),
}


def check_settings(rule: "Rule") -> None:
    """Those that the rule has from a built-in class. Numbers become floats."""
    for name, (check, optional) in _checks_of(type(rule)).items():
        if not (optional and getattr(rule, name) is None):
            vars(rule)[name] = check(name, getattr(rule, name))


@lru_cache(maxsize=64)
def _checks_of(kind: type) -> dict[str, tuple[Any, bool]]:
    return {
        name: (SETTINGS.get(name, arguments.number), isinstance(form, UnionType))
        for base in reversed([*filter(is_built_in, kind.__mro__)])
        for name, form in inspect.get_annotations(base).items()
        if name in SETTINGS or form in (float, float | None)
    }


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("ubal.")


def check_task(architecture: Architecture, task: Task, name: str = "task") -> None:
    arguments.instance(name, task, Task, "ubal.Task(x, y)")
    sizes = architecture.sizes
    if (sizes[0], sizes[-1]) != (task.x.shape[1], task.y.shape[1]):
        raise ValueError(
            f"net has {sizes[0]} inputs and {sizes[-1]} outputs, but {name} has "
            f"{task.x.shape[1]} and {task.y.shape[1]}"
        )
    for table, units in (("x", architecture.input), ("y", architecture.output)):
        if not task.bounded and units != "linear":
            arguments.activations(table, getattr(task, table))


def checked_update(rule: "Rule", net: Circuit, x: Activity, y: Activity) -> list[Change | Addition]:
    name, made = f"{type(rule).__name__}.update", list[Any]()
    token = MADE.set(made)
    try:
        changes = _collected(name, net, rule.update(net, x, y) or ())
    finally:
        MADE.reset(token)
    if not changes or not all(isinstance(change, Change | Addition) for change in changes):
        raise TypeError(f"{name} must yield its changes, as in: yield ubal.dW(layer, pre, error)")
    for change, code, line in made:
        # A rule may well pick among the changes that its parent's update, or a generator, offers.
        offered = code.co_name == "update" or code.co_flags & inspect.CO_GENERATOR
        own = code is getattr(rule.update, "__code__", None)
        if change not in changes and (own or not offered):
            raise TypeError(
                f"{name} makes a change in line {line} and never yields it, so it would be lost. "
                "Put yield before it"
            )
    for addition in (change for change in changes if isinstance(change, Addition)):
        if not any(addition.array is a for a in (*net.W, *net.M, *net.b, *net.d, *_kept(net))):
            raise ValueError(f"{name}: add_to needs a whole array of the net or of net.state")
    return changes


def _collected(name: str, net: Circuit, offered: Iterable[Any]) -> list[Any]:
    changes = []
    for change in offered:
        try:
            if isinstance(change, Change):
                _check_shapes(name, net, change)
        except ValueError as error:
            if isinstance(offered, Generator):  # so that the traceback ends at the rule's own line
                offered.throw(error.with_traceback(None))
            raise
        changes.append(change)
    return changes


def _kept(net: Circuit) -> list[Array]:
    return [value for value in net.state.values() if isinstance(value, np.ndarray)]


def _check_shapes(name: str, net: Circuit, change: Change) -> None:
    matrix = f"{change.matrix}[{change.layer}]"
    if change.layer not in range(-net.depth, net.depth):
        raise ValueError(f"{name} changes {matrix}, which a net of sizes {net.sizes} lacks")
    wanted = net.connection(change.matrix, change.layer)[0].shape
    given = tuple(getattr(part, "shape", ())[1:] for part in (change.pre, change.error))
    if given != ((wanted[0],), (wanted[1],)):
        raise ValueError(
            f"{name}: for {matrix}, pre must have {wanted[0]} columns and error "
            f"{wanted[1]}, but their rows have shapes {given[0]} and {given[1]}"
        )
    decay = change.decay
    if isinstance(decay, np.ndarray) and decay.ndim and isinstance(change.error, np.ndarray):
        rows, columns = np.atleast_2d(decay).shape[-2:]
        if rows not in (1, len(change.error)) or columns not in (1, wanted[1]):
            raise ValueError(
                f"{name}: the decay of {matrix} must be a number, or have one value per receiving "
                f"unit, but has shape {decay.shape}. For any other form, use ubal.add_to"
            )


_SEEN: ContextVar[list[Array] | None] = ContextVar("seen", default=None)


class _Watched(np.ndarray):
    """An array that notes what is computed from it, while a watch is on."""

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = tuple(map(_plain, options["out"]))
        return _note(getattr(ufunc, method)(*map(_plain, operands), **options), operands)

    def __array_function__(self, function: Any, kinds: Any, operands: Any, options: Any) -> Any:
        return _note(super().__array_function__(function, kinds, operands, options), operands)


def _plain(value: Any) -> Any:
    return value.view(np.ndarray) if isinstance(value, _Watched) else value


def _note(result: Any, operands: Sequence[Any]) -> Any:
    seen = _SEEN.get()
    if seen is None or len(seen) > 3000 or not isinstance(result, np.ndarray):  # settling is long
        return _plain(result)
    seen += [_plain(value) for value in (result, *operands) if isinstance(value, np.ndarray)]
    return result.view(_Watched)


def watched_update(rule: "Rule", net: Circuit, x: Array, y: Array) -> list[Change | Addition]:
    """`checked_update`, refusing a rule whose units are not those that the net is scored by."""
    if is_built_in(type(rule)) or rule.has_readout or net.settling or net.dropped:
        return checked_update(rule, net, x, y)
    seen: list[Array] = []
    layers, token = net.forward_pass(x), _SEEN.set(seen)
    try:
        changes = checked_update(rule, net, x.view(_Watched), y.view(_Watched))
    finally:
        _SEEN.reset(token)

    def was_computed(values: Array) -> bool:
        alike = (other for other in seen if other.shape == values.shape)
        return any(np.allclose(other, values, rtol=1e-4, atol=1e-6) for other in alike)

    for layer in range(1, net.depth + 1):
        product = layers[layer - 1] @ net.W[layer - 1]
        net_input, on_top = product + net.b[layer - 1], layer == net.depth
        if not (was_computed(net_input) or product.any() and was_computed(product)):
            break
        # A perceptron's threshold gives the same verdicts as the sigmoid.
        threshold = on_top and net.output == "sigmoid" and was_computed(1.0 * (net_input > 0))
        if was_computed(layers[layer]) or threshold and not was_computed(np.maximum(net_input, 0)):
            continue
        option = "output" if on_top else "activation"
        fitting = [kind for kind in KINDS[option] if was_computed(UNITS[kind](net_input))]
        raise ValueError(
            f"{type(rule).__name__} computes its own units in layer {layer}, but the net would be "
            f"scored with {net.units(layer)} units there. "
            + (f"Pass {option}={fitting[0]!r}, or give" if fitting else "Give")
            + " the rule a method respond(self, net, x) that returns its output"
        )
    return changes
