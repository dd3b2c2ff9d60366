"""A recipe: everything that decides one training run on images, apart from the data and seed."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.linalg import polar

from ubal import Network, Rule, Task, train
from ubal._support import Array, arguments
from ubal._support.progress import bar
from ubal.training import with_settings

# A geometric schedule falls to this share of its start, however long the run is.
FINAL_RATE = 0.04
WARM_UP = 1 / 3  # epochs over which a cosine schedule first rises from 0
# Each takes a table of uniform numbers in ±1 to a weight matrix.
STARTS: dict[object, Callable[[Array], Array]] = {
    "glorot": lambda draws: draws * np.sqrt(6 / sum(draws.shape)),
    "uniform 0.3": lambda draws: 0.3 * draws,
    "orthogonal": lambda draws: polar(draws)[0],
    "zero": lambda draws: 0 * draws,
}


@dataclass(frozen=True)
class Recipe:
    """`method` is a label. Vary a recipe with `dataclasses.replace`.

    `centred` nets learn from pixels minus their means. `schedule` is "geometric", "cosine" or
    "constant". `n_images`, if given, keeps only the first training images. `smoothing` is the
    share of each target that is spread over all classes. `first_pass`, if given, is a rule that
    sees all the images before `rule` does, in each epoch. `init_sd` may name one of `STARTS`, and
    only then does M start as Wᵀ for a rule that asks for it. The other fields are those of
    `Network.random` and `train`.
    """

    method: str
    rule: Rule
    hidden: tuple[int, ...]
    init_sd: float | str
    batch_size: int
    epochs: int
    output: str = "softmax"
    activation: str = "sigmoid"
    centred: bool = False
    input_dropout: float = 0.0
    hidden_dropout: float = 0.0
    schedule: str = "geometric"
    n_images: int | None = None
    smoothing: float = 0.0
    shuffle: bool = True
    first_pass: Rule | None = None

    def __post_init__(self) -> None:
        arguments.instance("rule", self.rule, Rule, "ubal.NUBAL()")
        arguments.count("epochs", self.epochs)
        arguments.choice("schedule", self.schedule, ("geometric", "cosine", "constant"))
        arguments.number("smoothing", self.smoothing, most=0.5)
        if self.n_images is not None:
            arguments.count("n_images", self.n_images)

    @property
    def rate_decay(self) -> float:
        return round(FINAL_RATE ** (1 / self.epochs), 4) if self.schedule == "geometric" else 1.0

    def _cosine(self, epochs: float) -> float:
        return min(1, epochs / WARM_UP) * (1 + math.cos(math.pi * epochs / self.epochs)) / 2

    def with_settings(self, values: Mapping[str, float]) -> "Recipe":
        """A copy with new values for some of the rule's settings, or for `init_sd`."""
        init_sd = values.get("init_sd", self.init_sd)
        return replace(self, rule=with_settings(self.rule, values), init_sd=init_sd)

    def sizes(self, task: Task) -> tuple[int, ...]:
        return (task.x.shape[1], *self.hidden, task.y.shape[1])

    def new_net(self, task: Task, seed: int) -> Network:
        start = STARTS.get(self.init_sd)
        net = Network.random(
            self.sizes(task),
            0 if start else self.init_sd,
            seed,
            activation=self.activation,
            output=self.output,
            input="linear" if self.centred else "sigmoid",
            dtype=np.float32,
        )
        if start:
            rng = np.random.default_rng(seed)
            back = STARTS["glorot"] if self.init_sd == "zero" else start
            for W, M in zip(net.W, net.M):
                W[...] = start(rng.uniform(-1, 1, W.shape))
                M[...] = W.T if self.rule.symmetric_start else back(rng.uniform(-1, 1, M.shape))
            net.record[0] |= {"init_sd": self.init_sd, "symmetric": self.rule.symmetric_start}
        return net

    def train(
        self,
        training: Task,
        seed: int = 0,
        watch: Callable[[Network], object] | None = None,
        progress: bool = True,
    ) -> Network:
        """A trained net, which takes and draws plain pixels.

        `watch(net)` sees the net before the first epoch and after each one.
        """
        task = training[: self.n_images] if self.n_images else training
        mean = task.x.mean(0) if self.centred else 0
        if self.centred or self.smoothing:
            y = (1 - self.smoothing) * task.y + self.smoothing / task.y.shape[1]
            task = Task(task.x - mean if self.centred else task.x, y, bounded=not self.centred)
        net = self.new_net(task, seed)

        def for_plain_pixels(net: Network) -> Network:
            if self.centred:  # the biases take over the subtraction, and undo it in a drawing
                net = net.copy()
                net.b[0] -= mean @ net.W[0]
                net.d[0] += mean
            return net

        how: dict[str, Any] = {
            "rate_decay": self.rate_decay,
            "resume_decay": True,
            "schedule": self._cosine if self.schedule == "cosine" else None,
            "dropout": (self.input_dropout, self.hidden_dropout),
            "progress": progress,
        }
        rules = [self.first_pass, self.rule] if self.first_pass else [self.rule]
        at_once = 1 if watch or self.first_pass else self.epochs
        if watch:
            watch(for_plain_pixels(net))
        with bar(self.epochs * len(rules) * len(task), " patterns", progress):
            for done in range(0, self.epochs, at_once):
                for rule in rules:
                    net.epochs = done  # two passes count as one epoch
                    train(net, rule, task, at_once, self.batch_size, self.shuffle, seed, **how)
                if watch:
                    watch(for_plain_pixels(net))
        return for_plain_pixels(net)

    def columns(self, task: Task) -> dict[str, Any]:
        """The settings for a table's row: each has a column, and so has each of the rule's."""
        own = {name: value for name, value in vars(self).items() if name != "hidden"}
        own |= {"sizes": "-".join(map(str, self.sizes(task))), "rate_decay": self.rate_decay}
        rules = {"rule": repr(self.rule), "first_pass": self.first_pass and repr(self.first_pass)}
        return rule_columns(self.rule) | own | rules


def rule_columns(rule: Rule) -> dict[str, Any]:
    """The rule's plain settings by name. A sequence's are named as in `sweep`: "beta[1]"."""
    found: dict[str, Any] = {}
    for field in fields(rule):
        value = getattr(rule, field.name)
        if isinstance(value, tuple):
            found |= {f"{field.name}[{k}]": each for k, each in enumerate(value)}
        elif value is None or isinstance(value, int | float | str):
            found[field.name] = value
    return found
