"""A net without its weights: the layers, their units, and how weights start."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from ubal._support import Array, arguments

KINDS = {
    "input": ("sigmoid", "linear"),
    "activation": ("sigmoid", "tanh", "relu", "hard-sigmoid"),
    "output": ("sigmoid", "softmax", "linear", "hard-sigmoid"),
}
# How much a hidden layer shrinks the signal. Weights from it start larger by as much.
GAINS = {"sigmoid": 4.0, "tanh": 1.0, "relu": 2**0.5, "hard-sigmoid": 2**0.5}


def checked_sd(init_sd: Any) -> float | str:
    if isinstance(init_sd, str):
        return arguments.choice("init_sd, if not a number,", init_sd, ["fan-in"])
    return arguments.number("init_sd", init_sd)


@dataclass(frozen=True)
class Architecture:
    sizes: tuple[int, ...]
    input: str = "sigmoid"
    activation: str = "sigmoid"
    output: str = "sigmoid"

    def __post_init__(self) -> None:
        if len(self.sizes) < 2:
            raise ValueError(
                f"sizes must list at least an input and an output layer, not {self.sizes}"
            )
        for name, options in KINDS.items():
            arguments.choice(name, getattr(self, name), options)
        if self.output == "softmax" and self.sizes[-1] < 2:
            raise ValueError(
                "output='softmax' needs at least 2 output units: one alone is always 1"
            )

    @property
    def units(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in KINDS}

    def connections(self) -> Iterator[tuple[str, int, int, int]]:
        """Each matrix as (name, layer, senders, receivers), in the order of `Network.flat`."""
        for layer, (below, above) in enumerate(pairwise(self.sizes)):
            yield "W", layer, below, above
            yield "M", layer, above, below

    @property
    def n_weights(self) -> int:
        """The number of weights and biases, in both directions."""
        return sum((senders + 1) * receivers for *_, senders, receivers in self.connections())

    def split(self, flat: Array) -> tuple[list[Array], ...]:
        """Views of W, M, b and d in a flat vector, or in a table with one such row per net."""
        blocks, start = [], 0
        for *_, senders, receivers in self.connections():
            end = start + (senders + 1) * receivers
            blocks.append(flat[..., start:end].reshape(*flat.shape[:-1], senders + 1, receivers))
            start = end
        weights, biases = [b[..., :-1, :] for b in blocks], [b[..., -1, :] for b in blocks]
        return weights[::2], weights[1::2], biases[::2], biases[1::2]

    def initialise(self, draws: Array, init_sd: float | str, symmetric: bool) -> Array:
        """Turn flat draws with SD 1 into starting weights, in place."""
        W, M, b, d = self.split(draws)
        if not isinstance(init_sd, str):
            draws *= init_sd
        else:
            for p in range(len(W)):
                self._scale_by_fan_in(W[p], b[p], from_hidden=p > 0)
                self._scale_by_fan_in(M[p], d[p], from_hidden=p + 1 < len(W))
        for forward, backward in zip(W, M) if symmetric else ():
            backward[...] = forward.swapaxes(-1, -2)
        return draws

    def _scale_by_fan_in(self, weights: Array, bias: Array, from_hidden: bool) -> None:
        weights *= (GAINS[self.activation] if from_hidden else 1) / weights.shape[-2] ** 0.5
        # Sigmoid senders rest at 0.5, and the bias cancels what they send then.
        bias[...] = -0.5 * weights.sum(-2) if from_hidden and self.activation == "sigmoid" else 0
