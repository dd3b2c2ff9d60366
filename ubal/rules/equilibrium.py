"""Equilibrium propagation (Scellier and Bengio 2017). Notebook 13 derives it from CHL."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ubal._support import arguments
from ubal.core import Activity, Change, Circuit, Settling, dM, dW
from ubal.rules.generec import RecurrentRule
from ubal.rules.rule import LayeredRule


@dataclass(frozen=True)
class EquilibriumPropagation(RecurrentRule, LayeredRule):
    """CHL with a weak clamp: the settled output is moved only `nudge` of the way to its target.

    Δw_ij = λ (a_i⁺ a_j⁺ − a_i⁻ a_j⁻) / nudge, which tends to the gradient of `Backprop`'s loss as
    the nudge goes to 0. That needs M = Wᵀ, which the rule keeps: start a net of your own with
    `symmetric=True`. `two_sided` compares a nudge towards the target with one away from it
    (Laborieux et al. 2021). `nudged_steps` cuts the nudged phases short. `hidden_rate` and `decay`
    are as in `Backprop`.
    """

    learning_rate: float = 0.3
    nudge: float = 0.2
    two_sided: bool = False
    nudged_steps: int | None = None
    # What is left of the first phase's settling is divided by the nudge, so it must be small.
    settling: Settling = field(default=Settling(0.5, 1e-4, 100), kw_only=True)

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        minus = free = net.settle(self.settling, x)
        again = replace(self.settling, max_steps=self.nudged_steps or self.settling.max_steps)
        plus, gap = net.settle(again, x, y, self.nudge, start=free), self.nudge
        if self.two_sided:
            minus, gap = net.settle(again, x, y, -self.nudge, start=free), 2 * self.nudge
        for p in range(net.depth):
            # i⁺ j⁺ − i⁻ j⁻ = i⁺ (j⁺ − j⁻) + (i⁺ − i⁻) j⁻, which loses fewer digits
            rate, q = self.rate(net, p) / gap, p + 1
            above = rate * (plus[q] - minus[q])
            yield dW(p, plus[p], above, decay=self.decay)
            if p > 0:  # the input is the same in both phases
                below = rate * (plus[p] - minus[p])
                yield dW(p, below, minus[q], bias=False)
                yield dM(p, above, plus[p], bias=False, decay=self.decay)
                yield dM(p, minus[q], below, bias=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.number("nudge", self.nudge, most=1)
