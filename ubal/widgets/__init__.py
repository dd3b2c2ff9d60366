"""Controls for the notebooks. `frames` has the pictures, as pure functions of the controls."""

from ubal.widgets.controls import blend, phases, recall, settling, training
from ubal.widgets.live import playground

__all__ = ["blend", "phases", "playground", "recall", "settling", "training"]
