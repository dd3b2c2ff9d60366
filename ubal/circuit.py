"""How activity flows through a net. This is the `net` that a rule sees."""

from dataclasses import dataclass
from typing import Any

from ubal.primitives import Activity, Settling, settle, sigmoid, softmax


@dataclass(eq=False)
class Circuit:
    """Layers 0..depth. `W[p]` and `b[p]` carry layer p to p + 1; `M[p]` and `d[p]` carry it back.

    `W[p][i, j]` goes from unit i to unit j, as in the paper.
    """

    W: list[Any]
    M: list[Any]
    b: list[Any]
    d: list[Any]
    output: str = "sigmoid"
    settling: Settling | None = None

    @property
    def depth(self) -> int:
        """The number of connected pairs of layers."""
        return len(self.W)

    @property
    def sizes(self) -> tuple[int, ...]:
        """Units in each layer, from input to output."""
        return (self.W[0].shape[0], *(weights.shape[1] for weights in self.W))

    def connection(self, matrix: str, layer: int) -> tuple[Any, Any]:
        """The weights `W[layer]` or `M[layer]`, and their bias."""
        return (self.W[layer], self.b[layer]) if matrix == "W" else (self.M[layer], self.d[layer])

    def up(self, p: int, activity: Activity) -> Activity:
        """Layer p + 1's response to `activity` on layer p (Table 1: FP and BE)."""
        return self._squash(p, activity @ self.W[p] + self.b[p])

    def down(self, p: int, activity: Activity) -> Activity:
        """Layer p's response to `activity` on layer p + 1 (Table 1: BP and FE)."""
        return sigmoid(activity @ self.M[p] + self.d[p])

    def forward_pass(self, x: Activity) -> list[Activity]:
        """Every layer's forward prediction FP, with the input clamped to `x`."""
        layers = [x]
        for p in range(self.depth):
            layers.append(self.up(p, layers[-1]))
        return layers

    def backward_pass(self, y: Activity) -> list[Activity]:
        """Every layer's backward prediction BP, with the output clamped to `y`."""
        layers = [y]
        for p in reversed(range(self.depth)):
            layers.insert(0, self.down(p, layers[0]))
        return layers

    def settle(self, settling: Settling, x: Activity, y: Activity = None) -> list[Activity]:
        """Every layer at rest, with `x` clamped (minus phase) or both `x` and `y` (plus phase).

        A free layer hears the one below through W and the one above through M. Net inputs
        start at 0.
        """
        clamped_output = [] if y is None else [y]
        free = range(self.depth - len(clamped_output))
        if not free:
            return [x, y]
        from_input = x @ self.W[0] + self.b[0]

        def layers(net_inputs: list[Activity]) -> list[Activity]:
            return [x, *(self._squash(p, net_inputs[p]) for p in free), *clamped_output]

        def pull(net_inputs: list[Activity]) -> list[Activity]:
            a = layers(net_inputs)
            below = [from_input, *(a[p] @ self.W[p] + self.b[p] for p in free[1:])]
            return [
                a[p + 2] @ self.M[p + 1] + below[p] if p + 1 < self.depth else below[p]
                for p in free
            ]

        rest = [0 * from_input]
        for p in free[1:]:
            rest.append(rest[-1] @ self.W[p])  # zeros, in each layer's shape
        return layers(settle(pull, rest, settling))

    def respond(self, x: Activity) -> Activity:
        """The output for `x`: settled in a recurrent net, and otherwise one sweep."""
        return (self.settle(self.settling, x) if self.settling else self.forward_pass(x))[-1]

    def _squash(self, p: int, net_input: Activity) -> Activity:
        on_top = p in (-1, self.depth - 1)
        return softmax(net_input) if on_top and self.output == "softmax" else sigmoid(net_input)
