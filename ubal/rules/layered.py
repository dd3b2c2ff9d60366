"""What backprop and its relatives share: a rate for the top layer, another below, and decay."""

from dataclasses import dataclass

from ubal.core.circuit import Circuit
from ubal.rules.rule import Rule


@dataclass(frozen=True)
class LayeredRule(Rule):
    hidden_rate: float | None = None
    decay: float = 0.0

    bidirectional = False

    def rate(self, net: Circuit, p: int) -> float:
        """The learning rate of the weights between layers p and p + 1."""
        on_top = p == net.depth - 1
        return self.learning_rate if on_top or self.hidden_rate is None else self.hidden_rate
