"""Searches that suit any rule, so that rivals get the same budget."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ubal import Rule, Task, sweep
from ubal._support import Array

Space = Mapping[str, tuple[float, float]]
Setting = dict[str, float]
Goal = Mapping[str, Any]  # arguments of `sweep`: the task, the hidden size and the test
# (settings, nets each) per round. Each round has seeds of its own, and none is ever reported.
ROUNDS = [(2000, 16), *[(200, 64)] * 8, (20, 1000)]
REFINING_ROUNDS = [(80, 16)] * 10 + [(80, 64)] * 10 + [(80, 128)] * 25
FIRST_SEED, ELITE = 1000, 10


def _setting(point: Array, space: Space) -> Setting:
    """Map the unit cube to a setting: evenly for a range from 0, and otherwise by ratios."""
    return {
        name: float(np.round(high * u, 2) if low == 0 else f"{low * (high / low) ** u:.2g}")
        for (name, (low, high)), u in zip(space.items(), point.clip(0, 1))
    }


def _point(setting: Setting, space: Space) -> list[float]:
    return [
        setting[name] / high if low == 0 else np.log(setting[name] / low) / np.log(high / low)
        for name, (low, high) in space.items()
    ]


def best_setting(
    rule: Rule, goals: Sequence[Goal], space: Space, seed: int, start: Setting | None = None
) -> Setting:
    """Sample at random, then mutate the best. Merit is the worst success rate, then speed.

    `start` is a known setting to include in the first sample.
    """
    rng = np.random.default_rng(seed)
    # Points beyond the cube land on its faces, where strengths are exactly 0 or 1.
    points = rng.uniform(-0.1, 1.1, (ROUNDS[0][0], len(space)))
    if start:
        points[0] = _point(start, space)
    for k, (n_settings, n_nets) in enumerate(ROUNDS):
        points = points[:n_settings]
        if 0 < k < len(ROUNDS) - 1:
            parents = points[rng.integers(ELITE, size=n_settings - ELITE)]
            mutants = parents + rng.normal(0, 0.2 * 0.8**k, parents.shape)
            points = np.vstack([points[:ELITE], mutants.clip(-0.1, 1.1)])
        settings, own = [_setting(point, space) for point in points], seed + FIRST_SEED + k
        tables = [sweep(rule, settings=settings, n_nets=n_nets, seed=own, **g) for g in goals]
        success = np.min([table.success_rate for table in tables], axis=0)
        epochs = np.sum([table.mean_epochs for table in tables], axis=0)
        points = points[np.lexsort((epochs, -success))]
    return _setting(points[0], space)


def refined(
    rule: Rule, aims: Mapping[float, Goal], space: Space, seed: int, start: Setting
) -> Setting:
    """Sample a Gaussian about `start`, move it to the best fifth of the samples, and repeat.

    It learns its own shape, so it can follow a ridge that is too narrow for mutations. `aims` maps
    a success rate to its goal, and each goal's failures count as a share of those that it allows.
    """
    rng, goals = np.random.default_rng(seed), aims.values()
    centre, covariance = np.array(_point(start, space)), 0.1**2 * np.eye(len(space))
    for k, (n_settings, n_nets) in enumerate(REFINING_ROUNDS, len(ROUNDS)):
        points = rng.multivariate_normal(centre, covariance, n_settings, method="cholesky")
        settings, own = [_setting(point, space) for point in points], seed + FIRST_SEED + k
        tables = [sweep(rule, settings=settings, n_nets=n_nets, seed=own, **g) for g in goals]
        failures = sum((1 - table.success_rate) / (1 - aim) for aim, table in zip(aims, tables))
        best = points[np.lexsort((tables[0].mean_epochs, failures))[: n_settings // 5]]
        steps = best.clip(-0.1, 1.1) - centre
        covariance = 0.7 * covariance + 0.3 * steps.T @ steps / len(steps)
        centre = centre + steps.mean(0)
    return _setting(centre, space)


def at_best_rate(
    rule: Rule,
    task: Task,
    rates: Sequence[float],
    n_nets: int = 1000,
    trial_nets: int = 64,
    **options: Any,
) -> dict[str, Any]:
    """Choose the learning rate on nets of another seed, then summarise `n_nets` fresh ones.

    `options` go to `sweep`.
    """
    trials = sweep(
        rule, task, {"learning_rate": rates}, n_nets=trial_nets, seed=FIRST_SEED, **options
    )
    ranked = trials.sort_values(["success_rate", "mean_epochs"], ascending=[False, True])
    fresh = sweep(rule, task, ranked[["learning_rate"]][:1], n_nets=n_nets, **options)
    return {str(name): value for name, value in fresh.iloc[0].items()}
