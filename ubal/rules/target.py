"""Difference target propagation (Lee, Zhang, Fischer and Bengio 2015)."""

from collections.abc import Iterator
from dataclasses import dataclass

from ubal.core import Activity, Change, Circuit, dM, dW
from ubal.core.primitives import TIMES_SLOPE
from ubal.rules.rule import LayeredRule


@dataclass(frozen=True)
class TargetPropagation(LayeredRule):
    """M learns to undo W, and carries targets down: t = a + down(t above) − down(a above).

    The output's target lies `nudge` of the way to `y`, and the changes are scaled back. Each M
    learns at `inverse_rate` to rebuild the layer below it, to which Gaussian `noise` may be added
    (it then runs in NumPy). The default is Bartunov et al.'s (2018) simplified form. With
    `transport`, the top hidden layer's target follows the gradient through Wᵀ, as in Lee et al.
    `hidden_rate` and `decay` are as in `Backprop`.
    """

    inverse_rate: float = 0.03
    nudge: float = 1.0
    noise: float = 0.0
    transport: bool = False

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        a = net.forward_pass(x)
        delta = miss = self.nudge * (y - a[-1])  # a layer's target, less its activation
        for p in reversed(range(net.depth)):
            yield dW(p, a[p], self.rate(net, p) / self.nudge * delta, decay=self.decay)
            if p == 0:
                break
            if self.transport and p == net.depth - 1:
                miss = miss @ net.W[p].T
            else:
                miss = net.down(p, a[p + 1] + miss) - net.down(p, a[p + 1])
                yield from self.learn_inverse(net, p, a[p], a[p + 1])
            delta = net.times_slope(p, miss, a[p])

    def learn_inverse(
        self, net: Circuit, p: int, below: Activity, above: Activity
    ) -> Iterator[Change]:
        if self.noise:
            below = below + self.noise * net.rng.standard_normal(below.shape, below.dtype)
            above = net.up(p, below)
        rebuilt = net.down(p, above)
        error = TIMES_SLOPE[net.activation](below - rebuilt, rebuilt)
        yield dM(p, above, self.inverse_rate * error, decay=self.decay)
