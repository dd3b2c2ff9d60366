"""Predictive coding (Whittington and Bogacz 2017). Notebook 13 derives it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ubal.core import Activity, Change, Circuit, Settling, dW, settle
from ubal.rules.rule import LayeredRule


@dataclass(frozen=True)
class PredictiveCoding(LayeredRule):
    """Each unit has an error unit: its value, less what the layer below predicts for it.

    The hidden values start at their predictions and settle to lower the squared errors plus `nudge`
    times `Backprop`'s loss. Then Δw_ij = λ a_i ε_j / nudge, which tends to backprop's change as the
    nudge goes to 0. Errors travel down through Wᵀ. Answering takes one sweep and no settling.
    `hidden_rate` and `decay` are as in `Backprop`.
    """

    nudge: float = 1.0
    settling: Settling = field(default=Settling(0.2, 0, 20), kw_only=True)

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        hidden, from_input = range(1, net.depth), x @ net.W[0] + net.b[0]

        def read(values: list[Activity]) -> tuple[list[Activity], list[Activity]]:
            """The activity below each W, and the error units above it."""
            a = [x, *(net.squash(k, values[k - 1]) for k in hidden)]
            *predicted, top = [from_input, *(a[k] @ net.W[k] + net.b[k] for k in hidden)]
            errors = [value - prediction for value, prediction in zip(values, predicted)]
            for k, (mask, kept) in net.dropped.items():  # a dropped unit takes its error unit along
                errors[k - 1] = errors[k - 1] * mask * kept
            return a, [*errors, self.nudge * (y - net.squash(net.depth, top))]

        def pull(values: list[Activity]) -> list[Activity]:
            a, errors = read(values)
            return [
                values[k - 1] - errors[k - 1] + net.times_slope(k, errors[k] @ net.W[k].T, a[k])
                for k in hidden
            ]

        values = [from_input]
        for k in hidden[:-1]:
            values.append(net.squash(k, values[-1]) @ net.W[k] + net.b[k])
        a, errors = read(settle(pull, values, self.settling) if hidden else [])
        for p in range(net.depth):
            yield dW(p, a[p], self.rate(net, p) / self.nudge * errors[p], decay=self.decay)

    def check_sizes(self, sizes: Sequence[int]) -> None:
        if self.settling.max_steps < len(sizes) - 2:
            raise ValueError(
                f"errors travel down one layer a step, so {len(sizes) - 2} hidden layers need at "
                f"least as many steps, but settling has max_steps={self.settling.max_steps}"
            )
