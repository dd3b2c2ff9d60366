"""Backpropagation (Rumelhart, Hinton and Williams 1986), and three ways to do without its Wᵀ."""

from collections.abc import Iterator
from dataclasses import dataclass

from ubal.core import Activity, Change, Circuit, dM, dW
from ubal.core.architecture import GAINS
from ubal.rules.rule import LayeredRule


@dataclass(frozen=True)
class Backprop(LayeredRule):
    """Gradient descent on the cross-entropy, or on the squared error of a linear output.

    It neither uses nor trains M. `hidden_rate`, if given, replaces `learning_rate` for weights
    into hidden layers. `decay` is the share of each weight that is lost per pattern.
    """

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        a = net.forward_pass(x)
        delta = y - a[-1]
        for p in reversed(range(net.depth)):
            yield dW(p, a[p], self.rate(net, p) * delta, decay=self.decay)
            if p > 0:
                delta = net.times_slope(p, self.send_back(net, p, delta), a[p])

    def send_back(self, net: Circuit, p: int, delta: Activity) -> Activity:
        return delta @ net.W[p].T  # weight transport: the step that a brain cannot take


@dataclass(frozen=True)
class FeedbackAlignment(Backprop):
    """Backprop with errors sent through M, which stays random (Lillicrap et al. 2016)."""

    def send_back(self, net: Circuit, p: int, delta: Activity) -> Activity:
        return delta @ net.M[p]


@dataclass(frozen=True)
class KolenPollack(FeedbackAlignment):
    """Feedback alignment in which M gets the same change as W (Kolen and Pollack 1994).

    Their difference never grows, and `decay` shrinks it, so the rule turns into backprop.
    """

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        for change in super().update(net, x, y):
            yield change
            if change.layer > 0:  # no error is sent to the input
                yield dM(change.layer, change.error, change.pre, bias=False, decay=self.decay)


@dataclass(frozen=True)
class DirectFeedbackAlignment(LayeredRule):
    """Each hidden layer hears the output's error through a fixed random matrix (Nøkland 2016).

    A layer's matrix is the product of the untrained M above it, scaled so that the error keeps its
    size under `init_sd="fan-in"`. With one hidden layer this is feedback alignment.
    """

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        a = net.forward_pass(x)
        delta = error = y - a[-1]
        for p in reversed(range(net.depth)):
            yield dW(p, a[p], self.rate(net, p) * delta, decay=self.decay)
            if p > 0:
                heard = error @ net.M[p]
                delta = net.times_slope(p, heard, a[p])
                error = heard / GAINS[net.activation]  # passed on untouched by this layer's state
