"""A trained ensemble: its statistics, its nets and its file."""

import copy
from collections.abc import Collection, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from ubal import stats
from ubal._support import Array, PathLike, arguments, storage
from ubal.core import Architecture, Network, Settling, streams
from ubal.rules.rule import Rule

if TYPE_CHECKING:
    import pandas as pd


# Arrays with an entry for each net: "solved", "epochs" and "scores"; and, if the nets are kept,
# "weights", "orders", "trained", "streaks" and perhaps "states". docs/guide.md describes them.
Result = dict[str, Any]
STORED = ["solved", "epochs", "solvable", "scores", "score_epochs", "score_names", "started_from"]
STORED += ["weights", "orders", "trained", "streaks", "states"]


def summarise(solved: Array, epochs: Array, solvable: bool) -> dict[str, Any]:
    """Success and epochs over the last axis, which runs over nets."""
    n, n_solved = solved.shape[-1], solved.sum(-1)
    low, high = stats.wilson(n_solved, n)
    mean, earliest, latest = stats.t_interval(epochs, -1)
    columns = {"success_rate": n_solved / n, "success_low": low, "success_high": high}
    columns |= {"mean_epochs": mean, "epochs_low": np.maximum(earliest, 1), "epochs_high": latest}
    columns["median_epochs"] = np.median(epochs, axis=-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        columns["mean_epochs_solved"] = (epochs * solved).sum(-1) / n_solved
    shown = {name: values if solvable else np.nan * values for name, values in columns.items()}
    return {"n_nets": n, "n_solved": n_solved, **shown}


def score_bands(names: Sequence[str], scores: Array, measures: Collection[str]) -> dict[str, Array]:
    """Each score's mean and interval. `scores` runs over nets, points on a curve, and `names`."""
    ends, columns = dict(zip(("", "_low", "_high"), stats.t_interval(scores, -3))), {}
    for (k, name), (end, values) in product(enumerate(names), ends.items()):
        most = 1 if name.endswith("accuracy") else np.inf
        columns[name + end] = values[..., k] if name in measures else values[..., k].clip(0, most)
    return columns


class Runs:
    """What `train_many` found. `solved` and `epochs` have one entry per net."""

    def __init__(
        self, found: Result, shape: Architecture, settling: Any, readout: Any, record: Any
    ) -> None:
        #: Whether each net was solved when it stopped.
        self.solved: Array = found["solved"]
        #: The first epoch after which each net counted as solved; all the epochs if it never did.
        self.epochs: Array = found["epochs"]
        #: The version, seed and settings of each call that trained these nets.
        self.record: list[dict[str, Any]] = record
        #: Units in each layer.
        self.sizes: tuple[int, ...] = shape.sizes
        self._found, self._architecture = found, shape
        self._settling, self._readout = settling, readout
        self._solvable, self._scores = bool(found["solvable"]), found["scores"]
        self._names = [*map(str, found["score_names"])]

    @property
    def success_rate(self) -> float:
        """The share of nets that solved the task; NaN for real values without a `tolerance`."""
        return float(self.solved.mean()) if self._solvable else np.nan

    @property
    def success_interval(self) -> tuple[float, float]:
        """The 95% Wilson interval of `success_rate`."""
        low, high = stats.wilson(self.solved.sum(), len(self)) if self._solvable else [np.nan] * 2
        return float(low), float(high)

    def summary(self) -> dict[str, Any]:
        """Success, epochs and the means of `scores`, with 95% intervals.

        Only `mean_epochs_solved` omits unsolved nets.
        """
        values = summarise(self.solved, self.epochs, self._solvable)
        values |= {name: curve[-1] for name, curve in self._bands(self._scores[:, -1:]).items()}
        return {name: np.asarray(value).item() for name, value in values.items()}

    def scores(self) -> "pd.DataFrame":
        """One row per net: its final error (mean squared) and accuracy, forward and backward.

        With `validation`, the same on those rows. A score that does not apply is NaN. Each
        `measure` follows.
        """
        return self._table(dict(zip(self._names, self._scores[:, -1].T)), range(len(self)), "net")

    def curves(self) -> "pd.DataFrame":
        """One row per scored epoch: the means of `scores`, each with `_low` and `_high`.

        A net that has stopped keeps its last scores.
        """
        return self._table(self._bands(self._scores), self._found["score_epochs"], "epoch")

    def _bands(self, scores: Array) -> dict[str, Array]:
        return score_bands(self._names, scores, self.record[-1].get("measure", []))

    def _table(self, columns: dict[str, Array], index: Sequence[int], name: str) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame(columns, pd.Index(index, name=name))
        table.attrs["ubal"] = self.record[-1]
        return table

    def network(self, k: int) -> Network:
        """Net k as it was when it stopped."""
        nets, k = self._kept(), arguments.count("k", k, 0, len(self) - 1)
        net = self._network(nets["weights"][k])
        net.epochs, net.order = int(nets["trained"][k]), nets["orders"][k].copy()
        net.state = copy.deepcopy(nets["states"][k] or {}) if "states" in nets else {}
        net.readout = self._readout
        net.record = [*self.record[:-1], {**self.record[-1], "net": k}]
        return net

    def initial_network(self, k: int) -> Network:
        """Net k before this call's training."""
        k, made = arguments.count("k", k, 0, len(self) - 1), self.record[-1]
        if "started_from" in self._found:
            return self._network(self._found["started_from"][k])
        shape, uniform = self._architecture, made["init"] == "uniform"
        draws = streams.standard_draws(made["seed"], np.array([k]), shape.n_weights, uniform)[0]
        return self._network(
            shape.initialise(draws, made["init_sd"], made["symmetric"]).astype("f4")
        )

    def _network(self, flat: Array) -> Network:
        units = self._architecture.units
        return Network.from_flat(self.sizes, flat, settling=self._settling, **units)

    def _kept(self) -> Result:
        if "weights" not in self._found:
            raise ValueError("the nets were not kept: pass keep_nets=True to train_many")
        return self._found

    def save(self, path: PathLike) -> None:
        """Write an npz file to exactly `path`. If this is interrupted, an old file stays whole."""
        entries = storage.describe(self._architecture, self._settling, self._readout, self.record)
        entries |= storage.pack_nets(self._found)
        storage.write(path, ubal_runs_format=1, sizes=self.sizes, **entries)

    @classmethod
    def load(cls, path: PathLike, rule: Rule | None = None) -> "Runs":
        """Read a file that `save` wrote. Nets with a rule's own readout need that `rule`."""
        with storage.reading(path, "Runs.save", "ubal_runs_format", newest=1) as saved:
            units, settling, readout, record = storage.description(saved)
            shape = Architecture(tuple(saved["sizes"].tolist()), **units)
            arrays = storage.unpack_nets(saved)
            found = {name: arrays[name] for name in STORED if name in arrays}
            if "weights" in found:
                found.setdefault("streaks", 0 * found["trained"])
                _check_fit(found, shape)
            runs = cls(found, shape, Settling(*settling) if settling else None, None, record)
        runs._readout = storage.matching_readout(path, readout, rule)
        return runs

    def __len__(self) -> int:
        return len(self.solved)

    def __repr__(self) -> str:
        if not self._solvable:
            error = "{:.3g} ({:.3g} to {:.3g})".format(*stats.t_interval(self._scores[:, -1, 0], 0))
            return f"<{len(self)} nets on real-valued targets: mean squared error {error}>"
        low, high = self.success_interval
        return (
            f"<{self.solved.sum()} of {len(self)} nets solved: {self.success_rate:.1%} "
            f"({low:.1%} to {high:.1%}); median {np.median(self.epochs):g} epochs>"
        )


def _check_fit(nets: Result, shape: Architecture) -> None:
    """The compiled loops check no bounds, and a file may hold anything."""
    n, orders = len(nets["trained"]), nets["orders"]
    inside = not orders.size or 0 <= orders.min() <= orders.max() < orders.shape[-1]
    if (nets["weights"].shape, orders.shape[:-1]) != ((n, shape.n_weights), (n,)) or not inside:
        raise ValueError("the nets' arrays do not fit each other")
