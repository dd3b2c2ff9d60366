"""Bidirectional Activation-based Learning (Farkaš and Rebrová 2013; Csiba and Farkaš 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass

from ubal.core import Activity, Change, Circuit, dM, dW
from ubal.rules.rule import Rule


@dataclass(frozen=True)
class BAL(Rule):
    """Each direction learns to produce what the other direction produced.

    With `hidden_rate` this is the two-rate form, BAL2: λ_h = `hidden_rate` for weights into
    hidden layers, and λ_v = `learning_rate` for weights into the input and output layers.
    """

    learning_rate: float = 0.9
    hidden_rate: float | None = None

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        F, B = net.forward_pass(x), net.backward_pass(y)
        hidden = self.learning_rate if self.hidden_rate is None else self.hidden_rate
        rate_into = [self.learning_rate, *[hidden] * (net.depth - 1), self.learning_rate]
        for p in range(net.depth):
            q = p + 1
            yield dW(p, F[p], rate_into[q] * (B[q] - F[q]))
            yield dM(p, B[q], rate_into[p] * (F[p] - B[p]))
