"""Hebb's rule (Hebb 1949), with the decay that keeps its weights bounded (Oja 1982)."""

from collections.abc import Iterator
from dataclasses import dataclass

from ubal.core import Activity, Change, Circuit, dW
from ubal.rules.rule import LayeredRule


@dataclass(frozen=True)
class Hebb(LayeredRule):
    """Δw_ij = λ a_j (a_i − a_j w_ij), with the output clamped to `y`. No error is ever computed.

    An output unit's weights become the mean of the patterns for which it is on. They are then all
    positive, so the outputs compete: each answers by how far it leads their mean. Biases stay.

    Nothing tells a hidden unit what to be. With a `hidden_rate` above 0 it follows its own
    activity, and all units of a layer drift towards the same feature.
    """

    learning_rate: float = 0.05
    hidden_rate: float | None = 0.0

    tuned = {"hidden_rate": [0, 1e-5, 1e-3, 0.1]}  # for the arena, whose usual rates exclude 0

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        a = [*net.forward_pass(x)[:-1], y]
        for p in range(net.depth):
            post = self.rate(net, p) * a[p + 1]
            yield dW(p, a[p], post, bias=False, decay=post * a[p + 1] + self.decay)

    def respond(self, net: Circuit, x: Activity) -> Activity:
        drive = net.forward_pass(x)[-2] @ net.W[-1]
        if net.sizes[-1] == 1:  # a lone output has no rival, so its bias is its threshold
            return net.squash(net.depth, drive + net.b[-1])
        return net.squash(net.depth, drive - drive.mean(axis=1, keepdims=True))
