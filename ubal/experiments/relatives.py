"""The relatives' published MNIST figures, under the protocols in published code.

docs/reproduction.md lists where each run differs from its source.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from ubal import (
    DirectFeedbackAlignment,
    EquilibriumPropagation,
    PredictiveCoding,
    TargetPropagation,
)
from ubal._support import PathLike
from ubal.core import Activity, Change, Circuit, Settling
from ubal.experiments import images
from ubal.experiments.claims import Claim
from ubal.experiments.optimisers import Optimised
from ubal.experiments.recipes import Recipe


class InversesOnly(TargetPropagation):
    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        a = net.forward_pass(x)
        for p in range(1, net.depth - self.transport):
            yield from self.learn_inverse(net, p, a[p], a[p + 1])


class WithoutInverses(TargetPropagation):
    def learn_inverse(self, *_: object) -> Iterator[Change]:  # type: ignore[override]
        return iter(())


_protocol = partial(Recipe, schedule="constant", n_images=50_000)
# The sources average over a batch where we sum, and their squared errors have no factor ½.
EQUILIBRIUM = _protocol(
    "equilibrium propagation",
    EquilibriumPropagation(
        learning_rate=2 * 0.05 / 20,
        hidden_rate=2 * 0.1 / 20,
        nudge=0.5,
        two_sided=True,
        nudged_steps=4,
        settling=Settling(0.5, 0, 20),
    ),
    hidden=(500,),
    init_sd="glorot",
    batch_size=20,
    epochs=25,
    output="hard-sigmoid",
    activation="hard-sigmoid",
    shuffle=False,
)
PREDICTIVE = _protocol(
    "predictive coding",
    Optimised(0.001, PredictiveCoding(settling=Settling(1 / 20, 0, 20)), "adam"),
    hidden=(512, 512),
    init_sd="uniform 0.3",
    batch_size=250,
    epochs=100,
    output="linear",
)
_TARGET_STEP = 0.327736 / 100
TARGET = _protocol(
    "target propagation",
    Optimised(
        0.0148893,
        WithoutInverses(1 / 100, 2 * _TARGET_STEP / 100, nudge=_TARGET_STEP, transport=True),
        "centred_rmsprop",
        frozen=("W5", "b4"),  # the source's list of updates leaves these out
    ),
    first_pass=Optimised(
        rule=InversesOnly(inverse_rate=2 / 100, noise=0.35983, transport=True),
        optimiser="centred_rmsprop",
        backward_rate=0.00501149,
    ),
    hidden=(240,) * 7,
    init_sd="orthogonal",
    batch_size=100,
    epochs=100,
    activation="tanh",
    shuffle=False,
)
DIRECT = _protocol(
    "direct feedback alignment",
    Optimised(2e-4, DirectFeedbackAlignment(1 / 64), "rmsprop"),
    hidden=(800, 800),
    init_sd="zero",
    batch_size=64,
    epochs=300,
    output="sigmoid",
    n_images=None,
    activation="tanh",
)
PROTOCOLS = (EQUILIBRIUM, TARGET, DIRECT, PREDICTIVE)

# Test accuracy in percent. Equilibrium propagation's is the low end of a range, 97 to 98.
PUBLISHED = dict(zip((protocol.method for protocol in PROTOCOLS), (97.0, 98.06, 98.26, 98.03)))
# Two standard errors of an accuracy near 98% on 10,000 images. A range needs no margin.
MARGINS = dict.fromkeys(PUBLISHED, 0.3) | {EQUILIBRIUM.method: 0.0}
# This stored run stops short of its source's cap, at an epoch that was set by its cost alone.
SHORT_EPOCHS = {DIRECT.method: 33}


def run(
    folder: PathLike, n_nets: int = 1, seed: int = 0, full_length: bool = False
) -> pd.DataFrame:
    """Test accuracy after each epoch. Nothing is tuned."""
    allowed = {protocol.method: protocol.epochs for protocol in PROTOCOLS}
    epochs = allowed if full_length else allowed | SHORT_EPOCHS
    recipes = [replace(protocol, epochs=epochs[protocol.method]) for protocol in PROTOCOLS]
    table = pd.DataFrame(images.trials(recipes, folder, "test", range(seed, seed + n_nets), True))
    # These angles would compare an optimiser's step, or a recurrent net's, with a plain gradient.
    table = table[table.epoch > 0].drop(columns=["gradient_angle", "weight_angle", "cpu_seconds"])
    return table.assign(
        published=table.method.map(PUBLISHED), published_epochs=table.method.map(allowed)
    )


def claims(table: pd.DataFrame) -> list[Claim]:
    """For each rule: does the mean after the last epoch come within the margin of its source?"""
    found = []
    for method, runs in table[table.epoch == table.epochs].groupby("method", sort=False):
        accuracy, needed = 100 * runs.accuracy.mean(), PUBLISHED[str(method)] - MARGINS[str(method)]
        first = runs.iloc[0]
        evidence = (
            f"{accuracy:.2f}% after {first.epochs} of {first.published_epochs} epochs "
            f"(seeds: {len(runs)}); published {first.published:g}%"
        )
        reached = round(accuracy - needed, 6) >= 0
        found.append(Claim(f"{method} reaches {needed:.2f}%", reached, evidence))
    return found
