"""Generalised recirculation (O'Reilly 1996), and the gradient that it approximates."""

from collections.abc import Iterator
from dataclasses import dataclass

from ubal._support import arguments
from ubal.core import Activity, Change, Circuit, Settling, dM, dW, settle
from ubal.rules.rule import Rule

# Δw_ij / λ for a weight from unit i to unit j. Each pair is a product: (sender, receiver).
Products = list[tuple[Activity, Activity]]


def plain(i_minus: Activity, i_plus: Activity, j_minus: Activity, j_plus: Activity) -> Products:
    """i⁻ (j⁺ − j⁻)"""
    return [(i_minus, j_plus - j_minus)]


def symmetric(i_minus: Activity, i_plus: Activity, j_minus: Activity, j_plus: Activity) -> Products:
    """i⁻ (j⁺ − j⁻) + i⁺ j⁻ − i⁻ j⁻, which is plain GeneRec's change in both directions."""
    return [(i_minus, j_plus - j_minus), (i_plus, j_minus), (i_minus, -j_minus)]


def midpoint(i_minus: Activity, i_plus: Activity, j_minus: Activity, j_plus: Activity) -> Products:
    """½ (i⁻ + i⁺)(j⁺ − j⁻)"""
    return [((i_minus + i_plus) / 2, j_plus - j_minus)]


def chl(i_minus: Activity, i_plus: Activity, j_minus: Activity, j_plus: Activity) -> Products:
    """i⁺ j⁺ − i⁻ j⁻: contrastive Hebbian learning (Movellan 1990)."""
    return [(i_plus, j_plus), (i_minus, -j_minus)]


VARIANTS = {variant.__name__: variant for variant in (plain, symmetric, midpoint, chl)}


@dataclass(frozen=True, kw_only=True)
class RecurrentRule(Rule):
    """A rule for nets that settle. The input is always clamped, so M[0] and d play no part."""

    settling: Settling = Settling()

    bidirectional = False
    symmetric_start = True

    @property
    def recurrence(self) -> Settling:
        return self.settling


@dataclass(frozen=True)
class GeneRec(RecurrentRule):
    """Learn from the difference between two settled states.

    `variant` is "plain", "symmetric", "midpoint" or "chl". W and M each learn by their own update.
    """

    learning_rate: float = 0.6
    variant: str = "plain"

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        minus, plus = net.settle(self.settling, x), net.settle(self.settling, x, y)
        terms = VARIANTS[self.variant]
        for p in range(net.depth):
            q = p + 1
            for pre, post in terms(minus[p], plus[p], minus[q], plus[q]):
                yield dW(p, pre, self.learning_rate * post)
            if p > 0:
                for pre, post in terms(minus[q], plus[q], minus[p], plus[p]):
                    yield dM(p, pre, self.learning_rate * post, bias=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.choice("variant", self.variant, VARIANTS)


@dataclass(frozen=True)
class AlmeidaPineda(RecurrentRule):
    """Backprop for a net that settles: the exact gradient of the minus phase's loss."""

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        if net.output == "softmax":
            raise ValueError(
                "AlmeidaPineda needs output='sigmoid' or 'linear': it sends errors back unit by "
                "unit, and a softmax unit's slope depends on the others"
            )
        a = net.settle(self.settling, x)
        top = net.depth

        def pull(deltas: list[Activity]) -> list[Activity]:
            """Errors flow against every connection that activity flows along."""
            delta, pulled = [None, *deltas], []
            for k in range(1, top + 1):
                back = delta[k + 1] @ net.W[k].T if k < top else 0 * y
                if k > 1:
                    back = delta[k - 1] @ net.M[k - 1].T + back
                pulled.append(net.times_slope(k, back, a[k]))
            return [*pulled[:-1], pulled[-1] + (y - a[top])]

        delta: list[Activity] = [None, *settle(pull, [0 * layer for layer in a[1:]], self.settling)]
        for p in range(top):
            yield dW(p, a[p], self.learning_rate * delta[p + 1])
            if p > 0:
                yield dM(p, a[p + 1], self.learning_rate * delta[p], bias=False)
