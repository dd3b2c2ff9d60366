"""Node perturbation: guess, and keep what a reward confirms."""

from collections.abc import Iterator
from dataclasses import dataclass

from ubal.core import Activity, Change, Circuit, dW
from ubal.rules.rule import LayeredRule


@dataclass(frozen=True)
class NodePerturbation(LayeredRule):
    """Answer twice, once with noise on every net input, and tell all units how the loss changed.

    Δw_ij = λ a_i · reward · ξ_j / nudge, where unit j gets `nudge` times a standard normal ξ_j,
    and the reward is the fall of the loss. As the nudge shrinks, the mean change becomes
    backprop's. A single change is mostly noise, and more so the more units there are.
    """

    learning_rate: float = 0.03
    nudge: float = 0.01

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        a, tried, noise = net.forward_pass(x), x, []
        for p in range(net.depth):
            noise.append(net.noise(a[p + 1]))
            net_input = tried @ net.W[p] + net.b[p] + self.nudge * noise[p]
            tried = net.squash(p + 1, net_input)
        # The fall of backprop's loss, as mean slope times distance: the engine has no logarithm.
        moved = net_input - (a[-2] @ net.W[-1] + net.b[-1])
        reward = ((y - (a[-1] + tried) / 2) * moved).sum(axis=1, keepdims=True)
        for p in range(net.depth):
            yield dW(p, a[p], self.rate(net, p) / self.nudge * reward * noise[p], decay=self.decay)
