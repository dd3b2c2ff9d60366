"""One net that fills in whatever part of a pattern is unknown. Notebook 15 derives its rule."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ubal._support import Array, PathLike, arguments, storage
from ubal.core import Change, Circuit, Network, Task, dM, dW
from ubal.core.primitives import sigmoid, softmax
from ubal.rules.rule import Rule
from ubal.training import train

# masks(rng, rows, columns) is a table that is True where a value is shown to the net.
Masks = Callable[[np.random.Generator, int, int], Array]
BATCH, CUE_LENGTH, LABEL_STRENGTH, LABEL_RATE = 200, 8, 4, 3
RULE_SETTINGS = ("learning_rate", "hidden_rate", "nudge", "emphasis", "decay")


def scattered(rng: np.random.Generator, rows: int, columns: int) -> Array:
    """Each row shows its own share of the columns, most often a small one."""
    return rng.random((rows, columns), np.float32) < rng.random((rows, 1)) ** 2


def scattered_or_block(rng: np.random.Generator, rows: int, columns: int) -> Array:
    """The default masks. Half the rows hide a run of neighbouring columns, which may wrap round."""
    start, length = rng.integers(columns, size=(2, rows, 1))
    outside = (np.arange(columns) - start) % columns > length
    return np.where(rng.random((rows, 1)) < 0.5, outside, scattered(rng, rows, columns))


@dataclass(frozen=True)
class Recirculation(Rule):
    """Hinton and McClelland's (1988) rule, with part of each pattern hidden. For `Completer`.

    `learning_rate` is for M and `hidden_rate` for W. A hidden unit divides both by running means
    of its own, so that they suit any data. `emphasis` multiplies the label's nudge.
    """

    learning_rate: float = 100.0
    hidden_rate: float = 0.03
    nudge: float = 0.005
    emphasis: float = 40.0
    decay: float = 1e-6
    #: `Completer` sets these two.
    classes: int = field(default=0, repr=False)
    masks: Masks = field(default=scattered_or_block, repr=False)

    def update(self, net: Circuit, x: Array, y: Array) -> Iterator[Change]:
        known = self.shown(net.rng, *x.shape)
        cue, a, h, echo = self.circulate(net, x, known)
        difference = self.difference(net, a, x, echo, ~known)
        own = net.state
        own["activity"] += 0.1 * ((h**2).mean(0) - own["activity"])
        own["difference"] += 0.05 * ((difference**2).mean(0) - own["difference"])
        rate_W = self.hidden_rate / BATCH / (np.sqrt(own["difference"]) + 1e-6)
        rate_M = self.learning_rate / BATCH / h.shape[1] / (own["activity"] + 0.05)
        yield dW(0, cue, rate_W * difference, decay=self.decay)
        yield dM(0, rate_M * h, self.weighted(~known, LABEL_RATE) * (x - echo), False, self.decay)

    def circulate(self, net: Circuit, v: Array, known: Array) -> tuple[Array, Array, Array, Array]:
        """Up and down once: the cue, the hidden net input and activity, and the echo."""
        n = v.shape[1] - self.classes
        cue = np.where(known, v - net.state["mean"], 0) * net.state["strength"]
        cue[:, :n] /= np.sqrt(known[:, :n].mean(1, np.float32, keepdims=True) + 0.05)
        a = cue @ net.W[0] + net.b[0]
        h = np.maximum(a, 0)
        heard = h @ net.M[0] + net.d[0]
        echo = sigmoid(heard)
        if self.classes:
            echo[:, n:] = softmax(heard[:, n:])
        return cue, a, h, echo

    def difference(self, net: Circuit, a: Array, v: Array, echo: Array, unknown: Array) -> Array:
        """(h⁺ − h⁻) / ε: what the truth does to the hidden layer, less what the echo does."""
        sent = self.nudge * self.weighted(unknown, self.emphasis)
        plus, minus = (
            np.maximum(a + (sent * (values - net.state["mean"])) @ net.W[0], 0)
            for values in (v, echo)
        )
        return (plus - minus) / self.nudge

    def weighted(self, unknown: Array, label: float) -> Array:
        """How much each visible unit counts: 0 if it is known, and otherwise 1 or `label`."""
        weights = unknown.astype(np.float32)
        weights[:, weights.shape[1] - self.classes :] *= label
        return weights

    def shown(self, rng: np.random.Generator, rows: int, columns: int) -> Array:
        """What a batch shows. A label is shown whole or not at all, and sometimes asked alone."""
        shape = rows, columns - self.classes
        known = np.asarray(self.masks(rng, *shape))
        if known.shape != shape or known.dtype != bool:
            raise ValueError(
                f"masks must return True or False in shape {shape}, "
                f"not {known.dtype} in shape {known.shape}"
            )
        if not self.classes:
            return known
        luck = rng.random((rows, 1))
        return np.hstack([known | (luck < 0.15), np.repeat(luck > 0.8, self.classes, 1)])

    def respond(self, net: Circuit, x: Array) -> Array:
        return np.zeros((len(x), 1), x.dtype)  # the whole pattern is in x: there is no output


class Completer:
    """Learns patterns in 0..1, and then fills in the values that are NaN.

    With `classes`, the last so many columns are a one-hot label. `epochs` defaults to enough for
    2,000 batches of 200 rows, and to 10 at least. A fitted one has its `net`.
    """

    net: Network

    def __init__(
        self,
        hidden: int = 500,
        seed: int = 0,
        *,
        classes: int = 0,
        epochs: int | None = None,
        rule: Recirculation = Recirculation(),  # noqa: B008 (it is frozen)
    ) -> None:
        arguments.instance("rule", rule, Recirculation, "Recirculation(hidden_rate=0.05)")
        self.hidden = arguments.count("hidden", hidden)
        self.seed = arguments.count("seed", seed, least=0)
        self.classes = arguments.count("classes", classes, least=2) if classes else 0
        self.epochs = None if epochs is None else arguments.count("epochs", epochs)
        self.rule = replace(rule, classes=self.classes)

    def fit(
        self, patterns: ArrayLike, masks: Masks = scattered_or_block, *, progress: bool = True
    ) -> Self:
        """Train a new net on whole patterns, one a row.

        It learns the questions that it is asked: `masks(rng, rows, columns)` returns True for the
        values to show, and should hide what will be unknown later. It does not cover the label.
        """
        v = _numbers("patterns", patterns, np.float32).clip(0, 1)
        if np.isnan(v).any():
            raise ValueError("patterns must be whole: leave out the rows that hold NaN")
        if v.ndim != 2 or len(v) < 2 or v.shape[1] < max(2, self.classes + 1):
            raise ValueError(
                "patterns must be a table of at least 2 rows and 2 columns, and more columns "
                f"than classes, but has shape {v.shape}"
            )
        self._check_label("patterns", v)
        net, rule = self._start(v), replace(self.rule, masks=masks)
        v = np.tile(v, (-(-BATCH // len(v)), 1)) if len(v) < BATCH else v
        batches = len(v) / BATCH
        epochs = self.epochs or max(10, round(2000 / batches))

        def schedule(t: float) -> float:  # a short rise, while the running means fill; a long fall
            return min(1, (t * batches + 1) / 50) * np.cos(np.pi / 2 * t / epochs) ** 2

        task = Task(v, np.zeros(len(v)))
        options: dict[str, Any] = {"seed": self.seed, "schedule": schedule, "progress": progress}
        train(net, rule, task, epochs, BATCH, engine="numpy", **options)
        net.state["scatter"] = _scatter(net, rule, v)
        self.net, self.rule = net, rule
        return self

    def _start(self, v: Array) -> Network:
        """A random net whose cues have the same length on any data, and whose echo is the mean."""
        n, mean = v.shape[1], v.mean(0, float).astype(np.float32)
        sizes = n, self.hidden, 1
        net = Network.random(sizes, 1, self.seed, activation="relu", dtype=np.float32)
        net.W[0] *= 0.3 / CUE_LENGTH
        net.M[0] *= 0.1 / self.hidden**0.5
        net.d[0][:] = np.log((mean + 1e-3) / (1 - mean + 1e-3))
        strength = np.full(n, CUE_LENGTH / (np.sqrt(v.var(0).sum()) + 1e-3), np.float32)
        strength[n - self.classes :] = LABEL_STRENGTH
        # A threshold keeps the code sparse, but a unit that never fires would never learn.
        drive = (strength * (v[:: -(-len(v) // 5000)] - mean)) @ net.W[0]
        net.b[0][:] = -np.minimum(0.5, 0.7 * drive.max(0))
        net.state = {"mean": mean, "strength": strength}
        net.state |= {
            name: np.zeros(self.hidden, np.float32) for name in ("activity", "difference")
        }
        return net

    def complete(self, rows: ArrayLike) -> Array:
        """Replace each NaN by its expected value, in one pass. Known values stay."""
        return self._filled(rows, lambda v: self._echo(v, ~np.isnan(v)))

    def sample(self, rows: ArrayLike, seed: int = 0, *, steps: int = 64, redraws: int = 0) -> Array:
        """Replace the NaNs by one of the many right answers. Known values stay.

        The net commits to a few values at a time, in `steps` passes, and to the label first. Each
        of the `redraws` then takes back most of them and draws them again, which tidies the answer
        but makes it more typical. A column that held only 0 and 1 gets only those.
        """
        rng = np.random.default_rng(arguments.count("seed", seed, least=0))
        steps, redraws = arguments.count("steps", steps), arguments.count("redraws", redraws, 0)

        def drawn(v: Array) -> Array:
            n, unknown = v.shape[1] - self.classes, np.isnan(v)
            if self.classes:
                shares = self._echo(v, ~unknown)[:, n:].cumsum(1)
                label = (shares[:, :-1] < rng.random((len(v), 1))).sum(1)
                v[:, n:] = np.where(unknown[:, n:], np.eye(self.classes)[label], v[:, n:])
                unknown[:, n:] = False
            self._commit(v, unknown, steps, rng)
            for _ in range(redraws):
                self._commit(v, unknown & (rng.random(v.shape) < 0.85), -(-steps // 8), rng)
            return v

        return self._filled(rows, drawn)

    def _commit(self, v: Array, unknown: Array, steps: int, rng: np.random.Generator) -> None:
        """Draw the unknown values in a random order: one at first, since it decides the most."""
        rank = np.where(unknown, rng.random(v.shape), 2).argsort(1).argsort(1)
        share = rank / np.maximum(unknown.sum(1, keepdims=True), 1)
        turn = np.where(unknown, np.minimum(rank, (steps * share**0.5).astype(int)), -1)
        for step in np.unique(turn[unknown]):
            now = turn == step
            mean = self._echo(v, turn < step)[now].astype(float).clip(1e-6, 1 - 1e-6)
            scatter = self.net.state["scatter"][now.nonzero()[1]]
            size = 1 / scatter.clip(1e-6, 0.999) - 1
            graded = rng.beta(size * mean, size * (1 - mean))
            v[now] = np.where(scatter == 1, rng.random(len(mean)) < mean, graded)

    def _echo(self, v: Array, known: Array) -> Array:
        return self.rule.circulate(self.net, v, known)[-1]

    def _filled(self, rows: ArrayLike, guess: Callable[[Array], Array]) -> Array:
        filled = _numbers("rows", rows, np.float64)
        n, shape = self._fitted().sizes[0], filled.shape
        if filled.ndim not in (1, 2) or shape[-1] != n:
            raise ValueError(
                f"rows must be one pattern of {n} values or a table with {n} columns, "
                f"but has shape {shape}"
            )
        self._check_label("rows", filled := filled.reshape(-1, n))
        for start in range(0, len(filled), 2000):  # which keeps the hidden activations small
            block = filled[start : start + 2000]
            np.copyto(block, guess(block.astype(np.float32)), where=np.isnan(block))
        return filled.reshape(shape)

    def _check_label(self, name: str, v: Array) -> None:
        label = v[:, v.shape[1] - self.classes :]
        one_hot = (label == 1).any(1) & ((label != 0).sum(1) == 1)
        if not (one_hot | np.isnan(label).all(1)).all():
            raise ValueError(
                f"the last {self.classes} columns of {name} must be a one-hot label, "
                "or all NaN if it is unknown"
            )

    def _fitted(self) -> Network:
        if not hasattr(self, "net"):
            raise ValueError("this Completer has learned nothing yet: call fit(patterns) first")
        return self.net

    def save(self, path: PathLike) -> None:
        """Write an npz file to exactly `path`. If this is interrupted, an old file stays whole."""
        net = self._fitted()
        rule = {name: getattr(self.rule, name) for name in RULE_SETTINGS}
        own = {name: getattr(self, name) for name in ("hidden", "seed", "classes", "epochs")}
        entries = {"settings": json.dumps([own, rule, net.record]), **storage.pack_state(net.state)}
        entries |= {name: getattr(net, name)[0] for name in "WMbd"}
        storage.write(path, completer_format=1, **entries)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file that `save` wrote. It holds no code, so no masks and no rule of your own."""
        with storage.reading(path, "Completer.save", "completer_format", newest=1) as saved:
            own, rule, record = json.loads(str(saved["settings"]))
            memory = cls(**own, rule=Recirculation(**rule))
            net = memory._start(np.zeros((1, len(saved["d"]))))
            for name in "WMbd":
                getattr(net, name)[0] = saved[name]
            net.state, net.record = storage.unpack_state(saved), record
            memory.net = net._checked()
        return memory


def _numbers(name: str, values: ArrayLike, dtype: type) -> Array:
    try:
        v: Array = np.array(values, dtype, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers and NaN, in equal rows ({error})") from None
    if (np.abs(v - 0.5) > 0.5 + 1e-6).any():  # scaling may overshoot by a rounding error
        raise ValueError(
            f"{name} must lie in 0..1, but spans {np.nanmin(v):g}..{np.nanmax(v):g}: "
            "scale each column to that range"
        )
    return v


def _scatter(net: Network, rule: Recirculation, v: Array) -> Array:
    """For each column, its variance about the echo, as a share of that of a coin with that mean."""
    rng = np.random.default_rng(0)
    some = v[rng.integers(len(v), size=2000)]
    echo = rule.circulate(net, some, known := rule.shown(rng, *some.shape))[-1]
    found, most = ((~known * a).sum(0) + 1e-6 for a in ((some - echo) ** 2, echo * (1 - echo)))
    return np.where(((v == 0) | (v == 1)).all(0), 1, np.minimum(found / most, 0.99))
