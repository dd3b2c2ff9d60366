"""Nudged UBAL: this project's extension, which trains the hidden layers. Notebook 10 derives it."""

from collections.abc import Iterator
from dataclasses import dataclass

from ubal.core import Activity, Change, Circuit, dM, dW
from ubal.rules.rule import Rule


@dataclass(frozen=True)
class NUBAL(Rule):
    """A hidden unit's target is its own activation, nudged by the difference above it.

    The difference follows difference target propagation (Lee et al. 2015). M learns from the same
    two activities as W and both `decay`, so they grow alike (Kolen and Pollack 1994).
    `learning_rate` is for the top pair of layers, `hidden_rate` for the weights into hidden
    layers, and `drawing_rate` for M[0], which draws the input from the backward pass.
    `nudge` scales the push on a hidden unit, and its effect is scaled back.
    """

    learning_rate: float = 0.5
    hidden_rate: float = 1.0
    drawing_rate: float = 0.001
    decay: float = 0.0
    nudge: float = 1.0

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        FP, BP = net.forward_pass(x), net.backward_pass(y)
        difference, rate = y - FP[-1], self.learning_rate
        for p in reversed(range(1, net.depth)):
            yield dW(p, FP[p], rate * difference, decay=self.decay)
            yield dM(p, difference, rate * FP[p], decay=self.decay, bias=False)
            net_input = FP[p - 1] @ net.W[p - 1] + net.b[p - 1]
            target = net.squash(p, self.nudge * (difference @ net.M[p]) + net_input)
            difference, rate = (target - FP[p]) / self.nudge, self.hidden_rate
        yield dW(0, x, rate * difference, decay=self.decay)
        yield dM(0, BP[1], self.drawing_rate * (x - BP[0]))
