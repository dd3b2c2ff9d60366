"""Controls for the notebooks. `frames` has the pictures, as pure functions of the controls."""

from ubal.widgets.controls import blend, hiding, nudging, phases, reach, recall, settling, training
from ubal.widgets.live import playground

__all__ = [
    "blend",
    "hiding",
    "nudging",
    "phases",
    "playground",
    "reach",
    "recall",
    "settling",
    "training",
]
