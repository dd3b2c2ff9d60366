"""Each exercise's right result, and the usual wrong ones with their hints."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from ubal.network import Network
from ubal.primitives import mix, sigmoid

SIGN = "The sign is wrong: every value should be negated."
TRANSPOSED = (
    "Something is transposed: rows belong to the sending layer, columns to the receiving one."
)
PHASES = "The phases are swapped: learning moves the net's own answer towards the taught one."
BIAS = "The bias is missing."
BETA = "You have β where 1 − β belongs: β weighs the forward prediction."
GAMMA = "You have γ where 1 − γ belongs: γ weighs the prediction, and 1 − γ the echo."
RATE = "The learning rate is missing."
SIGMOID = "The sigmoid is missing."
SENDER = "The sending unit's activation is taken from the wrong phase."


@dataclass(frozen=True)
class Function:
    inputs: Callable[[Any], tuple[Any, ...]]
    right: Callable[..., Any]
    mistakes: dict[str, Callable[..., Any]]


@dataclass(frozen=True)
class Choice:
    right: str
    hints: dict[str, str]


def cases() -> Iterator[SimpleNamespace]:
    """Fixed 5-3-4 and 2-6-3 nets, with two activations per layer. No two sizes are equal."""
    for seed, sizes in enumerate([(5, 3, 4), (2, 6, 3)]):
        rng, net = np.random.default_rng(seed), Network.random(sizes, 1, seed)
        (x, h, y), (_, h2, y2) = ([rng.random(size) for size in sizes] for _ in range(2))
        labels = np.eye(sizes[2])[rng.integers(sizes[2], size=11)]
        outputs = np.where(rng.random(labels.shape) < 0.25, 0.9 - 0.6 * labels, 0.1 + 0.7 * labels)
        outputs += 0.05 * rng.random(labels.shape)
        cues, rate, strength = 1.0 * (rng.random((11, sizes[0])) < 0.4), 0.3 + seed, 0.2 + seed / 2
        yield SimpleNamespace(**locals(), W=net.W, M=net.M, b=net.b, d=net.d)


EXERCISES: dict[str, Function | Choice] = {
    "layer": Function(
        lambda c: (c.x, c.W[0], c.b[0]),
        lambda x, W, b: sigmoid(x @ W + b),
        {BIAS: lambda x, W, b: sigmoid(x @ W), SIGMOID: lambda x, W, b: x @ W + b},
    ),
    "slow-rate": Choice(
        "c",
        {
            "a": "The steps are 100 times smaller, so 100 epochs do the work of about one.",
            "b": "All nets take steps 100 times smaller, not only the unlucky ones.",
        },
    ),
    "delta-rule": Function(
        lambda c: (c.h, c.y, c.y2, c.rate),
        lambda h, output, target, rate: rate * np.outer(h, target - output),
        {RATE: lambda h, output, target, rate: np.outer(h, target - output)},
    ),
    "input-delta": Function(
        lambda c: (c.x, c.W[0], c.h),
        lambda a, W, delta: W @ delta * a * (1 - a),
        {"The slope a (1 − a) is missing.": lambda a, W, delta: W @ delta},
    ),
    "transport": Choice(
        "c",
        {
            "a": "The sending unit's activation arrives at this very synapse.",
            "b": "The receiving unit's slope follows from its own activation.",
        },
    ),
    "generec": Function(
        lambda c: (c.h, c.h2, c.y, c.y2, c.rate),
        lambda i, ip, j, jp, rate: rate * np.outer(i, jp - j),
        {
            PHASES: lambda i, ip, j, jp, rate: rate * np.outer(ip, j - jp),
            SENDER: lambda i, ip, j, jp, rate: rate * np.outer(ip, jp - j),
            RATE: lambda i, ip, j, jp, rate: np.outer(i, jp - j),
        },
    ),
    "chl": Function(
        lambda c: (c.h, c.h2, c.y, c.y2, c.rate),
        lambda i, ip, j, jp, rate: rate * (np.outer(ip, jp) - np.outer(i, j)),
        {
            PHASES: lambda i, ip, j, jp, rate: rate * (np.outer(i, j) - np.outer(ip, jp)),
            "That is a product of differences; CHL is a difference of products.": (
                lambda i, ip, j, jp, rate: rate * np.outer(ip - i, jp - j)
            ),
        },
    ),
    "unrelated-feedback": Choice(
        "b",
        {
            "a": "The derivation needed M = Wᵀ. Without it the error goes through other weights.",
            "c": "180° would need M = −Wᵀ. An unrelated M is not an opposite one.",
        },
    ),
    "bal-backward": Function(
        lambda c: (c.h, c.h2, c.y, c.y2, c.rate),
        lambda hF, hB, yF, yB, rate: rate * np.outer(yB, hF - hB),
        {
            PHASES: lambda hF, hB, yF, yB, rate: rate * np.outer(yF, hB - hF),
            SENDER: lambda hF, hB, yF, yB, rate: rate * np.outer(yF, hF - hB),
        },
    ),
    "bal-stall": Choice(
        "b",
        {
            "a": "Look at the rule for W[0]: the output's error does not appear in it.",
            "c": "The change is proportional to h_B − h_F. What is that here?",
        },
    ),
    "target": Function(
        lambda c: (c.h, c.h2, c.strength),
        lambda FP, BP, beta: mix(beta, FP, BP),
        {BETA: lambda FP, BP, beta: mix(beta, BP, FP)},
    ),
    "estimate": Function(
        lambda c: (c.x, c.h, c.M[0], c.d[0], c.strength),
        lambda BP, FP, M, d, gamma: mix(gamma, BP, sigmoid(FP @ M + d)),
        {
            GAMMA: lambda BP, FP, M, d, gamma: mix(1 - gamma, BP, sigmoid(FP @ M + d)),
            BIAS: lambda BP, FP, M, d, gamma: mix(gamma, BP, sigmoid(FP @ M)),
            SIGMOID: lambda BP, FP, M, d, gamma: mix(gamma, BP, FP @ M + d),
        },
    ),
    "solved": Function(
        lambda c: (c.outputs, c.labels),
        lambda out, y: ((out > 0.5) == (y > 0.5)).all(1),
        {"Every output must be right, not just one.": lambda out, y: ((out > 0.5) == y).any(1)},
    ),
    "always": Choice(
        "b",
        {
            "a": "No finite sample can rule out rare failures.",
            "c": "If 5% failed, 1,000 nets would show about 50 failures.",
        },
    ),
    "thaw": Choice(
        "a",
        {
            "b": "The estimate now has some echo in it, so it no longer equals the target.",
            "c": "γF is the forward estimate's strength, and that estimate trains W.",
        },
    ),
    "bam": Function(
        lambda c: (c.cues, c.labels),
        lambda X, Y: (2 * X - 1).T @ (2 * Y - 1),
        {"Map the bits to ±1 first.": lambda X, Y: X.T @ Y},
    ),
    "many-to-one": Choice(
        "c",
        {
            "a": "Nothing in the backward pass says which of them to pick, and it is not random.",
            "b": "The order is reshuffled, and each update is small.",
        },
    ),
    "accuracy": Function(
        lambda c: (c.outputs, c.labels),
        lambda out, y: np.mean(out.argmax(1) == y.argmax(1)),
        {
            "Take the argmax over classes, which is axis 1.": (
                lambda out, y: np.mean(out.argmax(0) == y.argmax(0))
            ),
            "Return a share, not a count.": lambda out, y: np.sum(out.argmax(1) == y.argmax(1)),
        },
    ),
    "draw": Function(
        lambda c: (c.y, c.M[1], c.d[1], c.M[0], c.d[0]),
        lambda y, M1, d1, M0, d0: sigmoid(sigmoid(y @ M1 + d1) @ M0 + d0),
        {
            BIAS: lambda y, M1, d1, M0, d0: sigmoid(sigmoid(y @ M1) @ M0),
            f"{BIAS} Look at the lower layer.": lambda y, M1, d1, M0, d0: sigmoid(
                sigmoid(y @ M1 + d1) @ M0
            ),
            f"{BIAS} Look at the upper layer.": lambda y, M1, d1, M0, d0: sigmoid(
                sigmoid(y @ M1) @ M0 + d0
            ),
            SIGMOID: lambda y, M1, d1, M0, d0: sigmoid((y @ M1 + d1) @ M0 + d0),
        },
    ),
    "collapse": Choice(
        "a",
        {
            "b": "With β < γ the factor β − γ is negative, so h_FP moves towards h_BP.",
            "c": "The hidden error vanishes for every net only at β = γ = 1.",
        },
    ),
    "difference-target": Function(
        lambda c: (c.h, c.y, c.y2, c.M[1], c.d[1]),
        lambda h, out, y, M, d: h + sigmoid(y @ M + d) - sigmoid(out @ M + d),
        {
            PHASES: lambda h, out, y, M, d: h - sigmoid(y @ M + d) + sigmoid(out @ M + d),
            BIAS: lambda h, out, y, M, d: h + sigmoid(y @ M) - sigmoid(out @ M),
        },
    ),
    "decay": Function(
        lambda c: (c.W[1], c.h, c.y, c.strength),
        lambda W, pre, error, decay: np.outer(pre, error) - decay * W,
        {
            "Decay shrinks the weights: subtract it.": (
                lambda W, pre, error, decay: np.outer(pre, error) + decay * W
            ),
            "Return the change, not the new weights.": (
                lambda W, pre, error, decay: np.outer(pre, error) + (1 - decay) * W
            ),
        },
    ),
}
