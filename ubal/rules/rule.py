"""What every learning rule provides."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ubal._support import arguments, fields
from ubal.core import learning, streams
from ubal.core.circuit import Circuit
from ubal.core.network import Network
from ubal.core.primitives import Activity, Addition, Change, Settling
from ubal.core.task import Task
from ubal.rules._checks import check_settings, check_task, checked_update


@dataclass(frozen=True)
class Rule(ABC):
    """Subclass this and write `update`. Settings are the fields of a frozen dataclass."""

    learning_rate: float = 1.0

    #: Whether the rule trains the backward pass, so that success in both directions makes sense.
    bidirectional = True
    #: Whether `train_many` starts each M as the transpose of its W.
    symmetric_start = False
    #: Other settings than rates for the arena to tune, with their values: {"nudge": [0.1, 1]}.
    tuned: ClassVar[Mapping[str, Sequence[Any]]] = MappingProxyType({})

    @abstractmethod
    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change | Addition]:
        """Yield `dW(...)` and `dM(...)` for the patterns `x` and `y`. They are applied together."""

    def respond(self, net: Circuit, x: Activity) -> Activity:
        """The output that is scored. Override this if the rule computes its own units."""
        return net.respond(x)

    def draw(self, net: Circuit, y: Activity) -> Activity:
        """The same for the backward direction."""
        return net.backward_pass(y)[0]

    def initial_state(self, net: Circuit) -> dict[str, Any]:
        """Arrays that each net gets in `net.state`: velocities, say, or matrices from `net.rng`."""
        return {}

    @property
    def recurrence(self) -> Settling | None:
        """How this rule's nets settle to give an output, if they do."""
        return None

    def check_sizes(self, sizes: Sequence[int]) -> None:  # noqa: B027
        """Raise ValueError if the settings do not fit a net with these layers."""

    def changes(self, net: Network, x: ArrayLike, y: ArrayLike, seed: int | None = None) -> Network:
        """What one update would add to each weight, summed over the patterns. `net` is kept.

        A rule with noise draws new noise in each call, unless `seed` is given.
        """
        seed = secrets.randbits(62) if seed is None else arguments.count("seed", seed, least=0)
        task, net = Task(np.atleast_2d(x), y, bounded=False), net._checked(copied=True)
        check_task(net.architecture, task)
        self.check_sizes(net.sizes)
        self._prepare(net, 0, 0)
        net.rng, net.stream = np.random.default_rng(seed), streams.Noise.of(seed, 0, 0, len(task))
        found = learning.amounts(net, checked_update(self, net, task.x, task.y))
        for array in net.arrays():
            array[...] = 0
        for array, amount in found:
            array += amount
        return Network(net.W, net.M, net.b, net.d)

    @property
    def has_readout(self) -> bool:
        """Whether `respond` or `draw` is overridden."""
        return (type(self).respond, type(self).draw) != (Rule.respond, Rule.draw)

    def _prepare(self, net: Network, seed: int, k: int) -> None:
        """Make net number k the kind of net that this rule trains."""
        net.settling, net.readout = self.recurrence, self if self.has_readout else None
        net.rng = np.random.default_rng([seed, k, 0, 1])  # apart from every epoch's noise
        net.state = self.initial_state(net) | net.state

    def __post_init__(self) -> None:
        check_settings(self)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        fields.annotate_new_defaults(cls)

    def __new__(cls, *_: Any, **__: Any) -> Self:
        fields.make_dataclass_if_forgotten(cls)
        return super().__new__(cls)


@dataclass(frozen=True)
class LayeredRule(Rule):
    """What backprop and its relatives share: a rate for the top layer, one below, and decay."""

    hidden_rate: float | None = None
    decay: float = 0.0

    bidirectional = False

    def rate(self, net: Circuit, p: int) -> float:
        """The learning rate of the weights between layers p and p + 1."""
        on_top = p == net.depth - 1
        return self.learning_rate if on_top or self.hidden_rate is None else self.hidden_rate
