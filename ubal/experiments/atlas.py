"""Maps of UBAL's success over β and γ (notebook 09)."""

import numpy as np
import pandas as pd

from ubal import UBAL, sweep, tasks
from ubal.experiments.claims import Claim, never

BASE, INIT_SD, MAX_EPOCHS = UBAL(1.0, (1, 0.875, 0), (0.5, 0.5), (0.5, 0.5)), 1.0, 2000
# Each map varies one layer's target strength and forward estimate strength around BASE.
PLANES = {"hidden": ("beta[1]", "gamma_f[0]"), "output": ("beta[2]", "gamma_f[1]")}
# The task, its hidden units, and its nets per setting: fewer where a net costs more.
TASKS = {
    "encoder": (tasks.encoder(4), 2, 720),
    "XOR": (tasks.xor(), 3, 720),
    "3-bit parity": (tasks.parity(3), 6, 224),
    "4-bit parity": (tasks.parity(4), 16, 96),
}


def one_map(task: str, plane: str, steps: int, n_nets: int, seed: int) -> pd.DataFrame:
    """Success on a grid of `steps` × `steps` strengths."""
    problem, hidden, _ = TASKS[task]
    grid = dict.fromkeys(PLANES[plane], np.linspace(0, 1, steps))
    table = sweep(BASE, problem, grid, hidden, n_nets, MAX_EPOCHS, INIT_SD, seed)
    table = table.rename(columns=dict(zip(grid, ("beta", "gamma"))))
    kept = ["beta", "gamma", "n_nets", "n_solved", "success_rate", "success_low", "success_high"]
    return table[kept].assign(task=task, plane=plane, hidden=hidden, seed=seed)


def run(n_nets: int | None = None, seed: int = 0) -> pd.DataFrame:
    maps = [one_map(t, plane, 17, n_nets or TASKS[t][2], seed) for plane in PLANES for t in TASKS]
    return pd.concat(maps, ignore_index=True)


def claims(table: pd.DataFrame) -> list[Claim]:
    xor = table[(table.task == "XOR") & (table.plane == "hidden")]
    attracted = xor[xor.beta < xor.gamma].success_rate.mean()
    repelled = xor[xor.beta > xor.gamma].success_rate.mean()
    silent = table[(table.plane == "output") & (table.beta == 1)]
    return [
        Claim(
            "XOR needs β ≥ γF on the hidden layer: ten times the success above the diagonal",
            repelled > 10 * attracted,
            f"{repelled:.1%} above and {attracted:.1%} below",
        ),
        never("with β = 1 on the output, which hides the label, no task is learnt", silent, 0.05),
    ]
