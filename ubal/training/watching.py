"""What is followed through training besides the task: held-out tasks, and measures of a net."""

from collections.abc import Callable, Mapping
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from ubal.core import Architecture, Network, Task
from ubal.rules._checks import check_task
from ubal.training.runs import summarise

Validation = Task | Mapping[str, Task] | None
Measures = Mapping[str, Callable[[Network], float]]
SCORES = ("error", "accuracy", "backward_error", "backward_accuracy")


@cache
def _other_columns() -> tuple[str, ...]:
    """Those that a sweep's table has besides the scores."""
    return "epoch", "row", "n_diverged", *summarise(np.ones(1), np.ones(1), True)


class Watched:
    def __init__(self, validation: Validation, measure: Any, architecture: Architecture) -> None:
        named = isinstance(validation, Mapping)
        lone: Any = {} if validation is None else {"validation": validation}
        measures = {} if measure is None else measure
        if not isinstance(measures, Mapping) or not all(map(callable, measures.values())):
            raise TypeError('measure must name functions of a net, as in measure={"angle": f}')
        self.tasks = dict(validation if isinstance(validation, Mapping) else lone)
        self.measures = dict(measures)
        if not all(isinstance(name, str) and name for name in (*self.tasks, *measures)):
            raise TypeError("the names in validation and measure must be text")
        for name, task in self.tasks.items():
            check_task(architecture, task, f"validation[{name!r}]" if named else name)
        #: Whether curves begin at epoch 0, before any training.
        self.from_start = named or bool(measures)
        prefixes = ["", *(f"{name}_" for name in self.tasks)]
        #: An ensemble's scores, in their order.
        self.names = [*(prefix + score for prefix in prefixes for score in SCORES), *measures]
        columns = [name + end for name in self.names for end in ("", "_low", "_high")]
        columns += _other_columns()
        if twice := [name for name in columns if columns.count(name) > 1]:
            raise ValueError(
                f"two columns would be called {twice[0]!r}: choose another name in validation or "
                "measure"
            )

    def measured(self, net: Network) -> list[float]:
        """Each function gets a copy, so that it cannot disturb the training or the next one."""
        values = {name: function(net.copy()) for name, function in self.measures.items()}
        for name, value in values.items():
            if np.size(value) != 1 or not isinstance(np.asarray(value).item(), Real):
                raise TypeError(f"measure[{name!r}] must return one number, not {value!r:.60}")
        return [float(np.asarray(value).item()) for value in values.values()]
