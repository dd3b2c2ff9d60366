"""Fig. 2: the 4-2-4 encoder against the learning rate (notebook 05)."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from typing import Any

import pandas as pd

from ubal import BAL, UBAL, Rule, dM, dW, mix, sweep, tasks
from ubal._support import progress
from ubal.core import Activity, Change, Circuit
from ubal.experiments.claims import Claim, never, plateau

RATES = (0.003, 0.01, 0.03, 0.1, 0.2, 0.5, 1, 2, 3, 5, 7, 10, 20)
MAX_EPOCHS = 5000


class PrintedUBAL(UBAL):
    """UBAL with Table 2's backward target as printed: FE where FP belongs."""

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        FP, BP = net.forward_pass(x), net.backward_pass(y)
        for p in range(net.depth):
            q = p + 1
            FE, BE = net.down(p, FP[q]), net.up(p, BP[p])
            t_F, t_B = mix(self.beta[q], FP[q], BP[q]), mix(self.beta[p], FE, BP[p])
            yield dW(p, t_B, self.learning_rate * (t_F - mix(self.gamma_f[p], FP[q], BE)))
            yield dM(p, t_F, self.learning_rate * (t_B - mix(self.gamma_b[p], BP[p], FE)))


CURVES = {"UBAL": UBAL(), "UBAL, Table 2 as printed": PrintedUBAL(), "BAL": BAL()}


def curve(rule: Rule, rates: Sequence[float] = RATES, **options: Any) -> pd.DataFrame:
    """One rule's row per rate. `options` go to `sweep`."""
    return sweep(rule, tasks.encoder(4), {"learning_rate": rates}, max_epochs=MAX_EPOCHS, **options)


def all_curves(
    label: str,
    curve: Callable[..., pd.DataFrame],
    rules: Mapping[str, Rule],
    points: Sized,
    n_nets: int,
    rival_nets: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """`curve` at `points` for each rule, under one bar. Rules after the first get `rival_nets`."""
    nets = [n_nets] + [rival_nets or n_nets] * (len(rules) - 1)
    with progress.bar(len(points) * sum(nets), " nets", True, label):
        tables = [curve(r, points, n_nets=n, **options) for r, n in zip(rules.values(), nets)]
    return pd.concat(tables, keys=[*rules], names=["curve"]).reset_index(0).reset_index(drop=True)


def run(n_nets: int = 1000, seed: int = 0, **options: Any) -> pd.DataFrame:
    """All three curves. `options` are `rival_nets`, if those get fewer, and those of `sweep`."""
    return all_curves("Fig. 2", curve, CURVES, RATES, n_nets, seed=seed, **options)


def claims(table: pd.DataFrame) -> list[Claim]:
    ours, printed, bal = (table[table.curve == name] for name in CURVES)
    ends = ours.success_rate.iloc[[0, -1]]
    return [
        plateau("UBAL always converges at a reasonable rate", ours),
        Claim(
            "the rate can be too small or too large: under 90% at both ends of the range",
            bool((ends < 0.9).all()),
            f"{ends.iloc[0]:.1%} at λ = {RATES[0]}, {ends.iloc[1]:.1%} at λ = {RATES[-1]}",
        ),
        never("BAL does not always converge", bal, 0.9),
        never("Table 2 as printed cannot give the paper's result", printed, 0.9),
    ]
