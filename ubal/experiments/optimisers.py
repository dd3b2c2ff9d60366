"""The adaptive optimisers that the relatives' published runs put on top of their rules."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ubal import Backprop, Rule, add_to
from ubal._support import Array
from ubal.core import Activity, Addition, learning

Average = Callable[[str, float, Any], Any]


def running_mean(state: dict[str, Any], array: str, name: str, memory: float, new: Any) -> Any:
    """It starts at 0, and has a name of its own in `state`, so that the net can be saved."""
    key = f"{array} {name}"
    state[key] = memory * state.get(key, 0.0) + (1 - memory) * new
    return state[key]


def rmsprop(change: Array, average: Average) -> Array:
    """Tieleman and Hinton's RMSprop, with Torch's constants."""
    return change / (np.sqrt(average("square", 0.99, change * change)) + 1e-8)


def adam(change: Array, average: Average) -> Array:
    """Kingma and Ba's Adam, with their constants. The running mean of 1 undoes a start at 0."""
    mean = average("mean", 0.9, change) / average("mean's weight", 0.9, 1)
    square = average("square", 0.999, change * change) / average("square's weight", 0.999, 1)
    return mean / (np.sqrt(square) + 1e-8)


def centred_rmsprop(change: Array, average: Average) -> Array:
    """RMSprop on the variance and with momentum, with the constants of Lee et al.'s code."""
    variance = average("square", 0.95, change * change) - average("mean", 0.95, change) ** 2
    return average("velocity", 0.9, change / np.sqrt(variance + 1e-3)) / (1 - 0.9)


OPTIMISERS = {each.__name__: each for each in (rmsprop, adam, centred_rmsprop)}


@dataclass(frozen=True)
class Optimised(Rule):
    """Treat the change that `rule` asks for as minus a gradient. It runs in NumPy.

    `learning_rate` is the optimiser's rate for W and b, and `backward_rate` for M and d.
    The arrays named in `frozen`, such as "W0", do not learn.
    """

    rule: Rule = Backprop()
    optimiser: str = "adam"
    backward_rate: float = 0.0
    frozen: tuple[str, ...] = ()

    bidirectional = False

    def update(self, net: Any, x: Activity, y: Activity) -> Iterator[Addition]:
        # First of all, so that the engine sees at once that this rule keeps state.
        net.state["updates"] = net.state.get("updates", 0) + 1
        asked = defaultdict(list)
        for array, amount in learning.amounts(net, list(self.rule.update(net, x, y))):
            asked[id(array)].append(amount)
        for name in "WbMd":
            rate = self.learning_rate if name in "Wb" else self.backward_rate
            for p, array in enumerate(getattr(net, name)):
                if (amounts := asked[id(array)]) and f"{name}{p}" not in self.frozen:
                    average = partial(running_mean, net.state, f"{name}{p}")
                    change = sum(amounts[1:], amounts[0])
                    yield add_to(array, rate * OPTIMISERS[self.optimiser](change, average))
