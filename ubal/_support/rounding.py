"""Keeping a tiny decay from being rounded away in float32.

A decay under QUANTUM is applied as QUANTUM in that share of the steps. A phase that turns by the
golden ratio picks those steps evenly, and needs no memory, so training can resume anywhere.
"""

from typing import Any

import numpy as np

QUANTUM = 2.0**-16
PERIOD = 2**22  # so that float32 holds each phase exactly
TURN = 2_592_223


def quantum(dtype: Any) -> float:
    return QUANTUM if dtype == np.float32 else 0.0


def phase(clock: Any) -> Any:
    return clock % PERIOD * TURN % PERIOD / PERIOD


def visible_decay(decay: Any, clock: int, dtype: Any) -> Any:
    least = quantum(dtype)
    due = abs(decay) > phase(clock + 1) * least
    return np.where(abs(decay) < least, np.sign(decay) * least * due, decay).astype(dtype)
