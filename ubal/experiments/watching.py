"""Follow one net as it trains or settles, and damage its cues."""

from typing import Any

import numpy as np

from ubal import Network, Rule, Settling, Task, train
from ubal._support import Array


def snapshots(net: Network, rule: Rule, task: Task, epochs: int, **options: Any) -> list[Network]:
    """Copies of `net` before training and after each epoch. `net` itself is left as it is."""
    nets = [net.copy()]
    train(
        net.copy(), rule, task, epochs, after_epoch=lambda now: nets.append(now.copy()), **options
    )
    return nets


def patterns_right(net: Network, task: Task) -> int:
    """How many patterns have every output on the right side of 0.5, the course's test."""
    return int(task.criterion().right(net.forward(task.x), task.y).sum())


def code_paths(nets: list[Network], task: Task) -> Array:
    """The forward hidden codes, indexed by snapshot, pattern and unit."""
    return np.array([net.up(0, task.x) for net in nets])


def settling_paths(
    net: Network, x: Array, y: Array | None, step: float, steps: int = 30
) -> list[Array]:
    """Each layer above the input after 1, 2, ... `steps` steps of settling."""
    states = [net.settle(Settling(step, 0, n), x, y)[1:] for n in range(1, steps + 1)]
    return [np.array(layer) for layer in zip(*states)]


def damage(patterns: Array, removed: int, added: int, seed: int = 0) -> Array:
    """Binary patterns, each with `removed` of its on bits off and `added` of its off bits on."""
    on, luck = patterns > 0.5, np.random.default_rng(seed).random(patterns.shape)

    def chosen(among: Array, n: int) -> Array:
        return among & (np.where(among, luck, 2).argsort(-1).argsort(-1) < n)

    return (on & ~chosen(on, removed) | chosen(~on, added)).astype(float)
