"""Each exercise's right result, and the usual wrong ones with their hints.

A name never changes its meaning, since students hold copies that check against it. A reworded
exercise gets a new name, and the old one moves to `RETIRED`.
"""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace

import numpy as np

from ubal import Network, mix, sigmoid
from ubal._support import Array
from ubal.exercises.kinds import BIAS, OUTER, PHASES, PRODUCT, Choice, Function

BETA = "You have β where 1 − β belongs: β weighs the forward prediction."
GAMMA = "You have γ where 1 − γ belongs: γ weighs the prediction, and 1 − γ the echo."
SIGMOID = "The sigmoid is missing."
SENDER = "The sending unit's activation is taken from the wrong phase."


def cases(
    shapes: Sequence[tuple[int, ...]] = ((5, 3, 4), (2, 6, 3)), rows: int = 11
) -> Iterator[SimpleNamespace]:
    """Fixed nets, with two activations per layer. By default no two sizes are equal."""
    for seed, sizes in enumerate(shapes):
        rng, net = np.random.default_rng(seed), Network.random(sizes, 1, seed)
        (x, h, y), (_, h2, y2) = ([rng.random(size) for size in sizes] for _ in range(2))
        labels = np.eye(sizes[2])[rng.integers(sizes[2], size=rows)]
        outputs = np.where(rng.random(labels.shape) < 0.25, 0.9 - 0.6 * labels, 0.1 + 0.7 * labels)
        outputs += 0.05 * rng.random(labels.shape)
        cues, rate, strength = (
            1.0 * (rng.random((rows, sizes[0])) < 0.4),
            0.3 + seed,
            0.2 + seed / 2,
        )
        batch_FP, batch_BP = rng.random((2, rows, sizes[1]))
        yield SimpleNamespace(**locals(), W=net.W, M=net.M, b=net.b, d=net.d)


def _surprise(v: Array, echo: Array) -> Array:
    return np.asarray(-v * np.log(echo) - (1 - v) * np.log(1 - echo))


CURRENT: dict[str, Function | Choice] = {
    "layer": Function(
        lambda c: (c.x, c.W[0], c.b[0]),
        lambda x, W, b: sigmoid(x @ W + b),
        {BIAS: lambda x, W, b: sigmoid(x @ W), SIGMOID: lambda x, W, b: x @ W + b},
    ),
    "slow-rate": Choice(
        right="c",
        a="The steps are 100 times smaller, so 100 epochs do the work of about one.",
        b="All nets take steps 100 times smaller, not only the unlucky ones.",
    ),
    "hebb": Function(
        lambda c: (c.x, c.h, c.W[0], c.rate),
        lambda x, y, W, rate: rate * y * (x[:, None] - W),
        {
            "Nothing stops those weights from growing: the − w is missing.": (
                lambda x, y, W, rate: rate * np.outer(x, y)
            ),
            "A weight shrinks only while its receiver is on: y multiplies both terms.": (
                lambda x, y, W, rate: rate * (np.outer(x, y) - W)
            ),
        },
    ),
    "smaller-nudge": Choice(
        right="b",
        a="We divide by the nudge, but what happens to the reward?",
        c="The noise comes from the other units' guesses, and those shrink just as much.",
    ),
    "delta-rule": Function(
        lambda c: (c.h, c.y, c.y2, c.rate),
        lambda h, output, target, rate: rate * np.outer(h, target - output),
        {},
    ),
    "tanh-delta": Function(
        lambda c: (2 * c.x - 1, c.W[0], c.h),
        lambda a, W, delta: W @ delta * (1 - a**2),
        {
            "The slope of tanh is missing.": lambda a, W, delta: W @ delta,
            "That is the sigmoid's slope, and tanh has another.": (
                lambda a, W, delta: W @ delta * a * (1 - a)
            ),
            "`a` is already tanh(η): do not apply tanh again.": (
                lambda a, W, delta: W @ delta * (1 - np.tanh(a) ** 2)
            ),
        },
    ),
    "which-local": Choice(
        right="b",
        a="Look again at the delta rule of step 1. Which other weights does it read?",
        c="The first matrix is the furthest from the outputs, where the errors arise.",
    ),
    "generec": Function(
        lambda c: (c.h, c.h2, c.y, c.y2, c.rate),
        lambda i, ip, j, jp, rate: rate * np.outer(i, jp - j),
        {
            PHASES: lambda i, ip, j, jp, rate: rate * np.outer(ip, j - jp),
            SENDER: lambda i, ip, j, jp, rate: rate * np.outer(ip, jp - j),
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
    "weak-feedback": Choice(
        right="c",
        a="An angle does not depend on length, and M still points the way of Wᵀ.",
        b="Step 3 treats the sigmoid as straight between η⁻ and η⁺. How far apart are they?",
    ),
    "bal-batch": Function(
        lambda c: (c.batch_FP, c.batch_BP, c.labels, c.rate),
        lambda hF, hB, y, rate: rate * y.T @ (hF - hB),
        {
            "A batch sums its changes; you took their mean.": (
                lambda hF, hB, y, rate: rate * y.T @ (hF - hB) / len(y)
            ),
            "That is the first pattern's change alone.": (
                lambda hF, hB, y, rate: rate * np.outer(y[0], hF[0] - hB[0])
            ),
            PRODUCT: lambda hF, hB, y, rate: rate * y.T * (hF - hB),
            "Multiply for each pattern first, and then sum.": (
                lambda hF, hB, y, rate: rate * np.outer(y.sum(0), (hF - hB).sum(0))
            ),
        },
    ),
    "bal-roomier": Choice(
        right="c",
        a="Three codes span a flat triangle. How easily does a fourth land on it, in space?",
        b="In a plane, a triangle has an inside. What about a triangle in a cube?",
    ),
    "hidden-target": Function(
        lambda c: (c.x, c.y, c.W[0], c.b[0], c.M[1], c.d[1], c.strength),
        lambda x, y, W, b, M, d, beta: mix(beta, sigmoid(x @ W + b), sigmoid(y @ M + d)),
        {
            BETA: lambda x, y, W, b, M, d, beta: mix(beta, sigmoid(y @ M + d), sigmoid(x @ W + b)),
            BIAS: lambda x, y, W, b, M, d, beta: mix(beta, sigmoid(x @ W), sigmoid(y @ M)),
            SIGMOID: lambda x, y, W, b, M, d, beta: mix(beta, x @ W + b, y @ M + d),
            "Blend the activations, not the net inputs.": (
                lambda x, y, W, b, M, d, beta: sigmoid(mix(beta, x @ W + b, y @ M + d))
            ),
        },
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
    "hundred-nets": Choice(
        right="b",
        a="If 1 net in 100 failed, a run of 100 would often show no failure.",
        c="If 1 net in 5 failed, a run of 100 would show about 20 failures.",
    ),
    "thaw": Choice(
        right="a",
        b="The estimate now has some echo in it, so it no longer equals the target.",
        c="γF is the forward estimate's strength, and that estimate trains W.",
    ),
    "bam-recall": Function(
        lambda c: (2 * c.labels[0] - 1, c.W[0] @ c.W[1]),
        lambda y, W: np.sign(W @ y),
        {
            "Those are the net inputs: keep only their signs.": lambda y, W: W @ y,
            "BAM's bits are −1 and +1, not 0 and 1.": lambda y, W: 1.0 * (W @ y > 0),
        },
    ),
    "uneven-blend": Choice(
        right="b",
        a="Once in four, the weights are still told that this bit is off.",
        c="The weights hear from A three times as often as from B.",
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
    "almost-frozen": Choice(
        right="a",
        b="The second term is zero at γF = 1. What is the sign of β − γF?",
        c="Both terms vanish only if β is 1 as well.",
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
            "The decay is a share ε of each weight: multiply by W.": (
                lambda W, pre, error, decay: np.outer(pre, error) - decay
            ),
            "The decay's rate ε is missing.": lambda W, pre, error, decay: np.outer(pre, error) - W,
            OUTER: lambda W, pre, error, decay: pre * error - decay * W,
            "Return the change, not the new weights.": (
                lambda W, pre, error, decay: np.outer(pre, error) + (1 - decay) * W
            ),
        },
    ),
    "centre-of-mass": Function(
        lambda c: (c.batch_FP, c.h),
        lambda a, centres: a @ centres / a.sum(1),
        {
            "Divide by the row's total activation.": lambda a, centres: a @ centres,
            "Each row has a total of its own: sum over axis 1.": lambda a, c: a @ c / a.sum(),
            "Divide by the total activation, not by the number of units.": (
                lambda a, centres: a @ centres / len(centres)
            ),
        },
    ),
    "habit": Choice(
        right="a",
        b="The misses came from mixing poses. How many fit one point, given the habit?",
        c="The habit leaves the arm fewer poses, and the targets come from those poses too.",
    ),
    "equilibrium": Function(
        lambda c: (c.h, c.h2, c.y, c.y2, c.strength, c.rate),
        lambda i, ip, j, jp, beta, rate: rate / beta * (np.outer(ip, jp) - np.outer(i, j)),
        {
            PHASES: lambda i, ip, j, jp, beta, rate: (
                rate / beta * (np.outer(i, j) - np.outer(ip, jp))
            ),
            "That is CHL's change, which fades away with the nudge.": (
                lambda i, ip, j, jp, beta, rate: rate * (np.outer(ip, jp) - np.outer(i, j))
            ),
            "A weaker nudge has a smaller effect, so divide by it.": (
                lambda i, ip, j, jp, beta, rate: rate * beta * (np.outer(ip, jp) - np.outer(i, j))
            ),
            "The nudge moves the senders too: use both of their phases.": (
                lambda i, ip, j, jp, beta, rate: rate / beta * np.outer(i, jp - j)
            ),
        },
    ),
    "lopsided": Choice(
        right="b",
        a="Steps 2 and 3 rest on an energy. Has a net with M ≠ Wᵀ got one?",
        c="The nudge still comes down through M, and M has much in common with Wᵀ.",
    ),
    "predictive": Function(
        lambda c: (4 * c.x - 2, 4 * c.h - 2, c.W[0], c.b[0], c.rate),
        lambda u, v, W, b, rate: rate * np.outer(sigmoid(u), v - sigmoid(u) @ W - b),
        {
            BIAS: lambda u, v, W, b, rate: rate * np.outer(sigmoid(u), v - sigmoid(u) @ W),
            "A unit sends its activation, which is the sigmoid of its value.": (
                lambda u, v, W, b, rate: rate * np.outer(u, v - u @ W - b)
            ),
            "The error is right. The other factor is the sender's activation, not its value.": (
                lambda u, v, W, b, rate: rate * np.outer(u, v - sigmoid(u) @ W - b)
            ),
            "The error compares net inputs: neither the value nor its prediction is squashed.": (
                lambda u, v, W, b, rate: (
                    rate * np.outer(sigmoid(u), sigmoid(v) - sigmoid(sigmoid(u) @ W + b))
                )
            ),
        },
    ),
    "no-decay": Choice(
        right="a",
        b="The gap M − Wᵀ stays as it is, but W and M themselves keep growing.",
        c="An angle of 0° needs M = Wᵀ. What would remove the gap that they start with?",
    ),
    "unknown-loss": Function(
        lambda c: (c.labels, c.outputs, c.outputs[::-1] > 0.14),
        lambda v, echo, known: _surprise(v, echo)[~known].sum(),
        {
            "Leave out the known units.": lambda v, echo, known: _surprise(v, echo).sum(),
            "You have kept the known units, and it is the others that count.": (
                lambda v, echo, known: _surprise(v, echo)[known].sum()
            ),
            "Return the sum, not the mean.": lambda v, e, known: _surprise(v, e)[~known].mean(),
            "A unit that should be off counts too: the term with 1 − v is missing.": (
                lambda v, echo, known: -(v * np.log(echo))[~known].sum()
            ),
        },
    ),
    "commit": Function(
        lambda c: (c.cues[:, 0], c.batch_FP[:, 0], c.outputs[:, 0] > 0.13, c.batch_BP[:, 0]),
        lambda v, echo, chosen, luck: np.where(chosen, luck < echo, v),
        {
            "Only the chosen units change.": lambda v, echo, chosen, luck: 1.0 * (luck < echo),
            "A unit with a large echo should usually come on: turn the comparison round.": (
                lambda v, echo, chosen, luck: np.where(chosen, luck > echo, v)
            ),
            "That gives the same answer every time. Compare the echo with luck.": (
                lambda v, echo, chosen, luck: np.where(chosen, echo > 0.5, v)
            ),
            "The echo is still a mean. Commit to 0 or 1.": (
                lambda v, echo, chosen, luck: np.where(chosen, echo, v)
            ),
        },
    ),
    "one-step": Choice(
        right="b",
        a="In one step, can any pixel know how another one came out?",
        c="Each pixel is still drawn as 0 or 1, by its own luck.",
    ),
}

# In copies of release 0.1.0 only.
RETIRED: dict[str, Function | Choice] = {
    "input-delta": Function(
        lambda c: (c.x, c.W[0], c.h),
        lambda a, W, delta: W @ delta * a * (1 - a),
        {"The slope a (1 − a) is missing.": lambda a, W, delta: W @ delta},
    ),
    "transport": Choice(
        right="c",
        a="The sending unit's activation arrives at this very synapse.",
        b="The receiving unit's slope follows from its own activation.",
    ),
    "unrelated-feedback": Choice(
        right="ab",  # it does not say which approximation, and the first never uses M
        c="180° would need M = −Wᵀ. An unrelated M is not an opposite one.",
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
        right="b",
        a="Look at the rule for W[0]: the output's error does not appear in it.",
        c="The change is proportional to h_B − h_F. What is that here?",
    ),
    "target": Function(
        lambda c: (c.h, c.h2, c.strength),
        lambda FP, BP, beta: mix(beta, FP, BP),
        {BETA: lambda FP, BP, beta: mix(beta, BP, FP)},
    ),
    "always": Choice(
        right="b",
        a="No finite sample can rule out rare failures.",
        c="If 5% failed, 1,000 nets would show about 50 failures.",
    ),
    "bam": Function(
        lambda c: (c.cues, c.labels),
        lambda X, Y: (2 * X - 1).T @ (2 * Y - 1),
        {"Map the bits to ±1 first.": lambda X, Y: X.T @ Y},
    ),
    "many-to-one": Choice(
        right="c",
        a="Nothing in the backward pass says which of them to pick, and it is not random.",
        b="The order is reshuffled, and each update is small.",
    ),
    "collapse": Choice(
        right="a",
        b="With β < γ the factor β − γ is negative, so h_FP moves towards h_BP.",
        c="The hidden error vanishes for every net only at β = γ = 1.",
    ),
}

EXERCISES = CURRENT | RETIRED
