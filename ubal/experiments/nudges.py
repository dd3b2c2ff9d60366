"""What the two nudged rules of notebook 13 do to one net."""

from ubal import AlmeidaPineda, Backprop, EquilibriumPropagation, PredictiveCoding
from ubal._support import Array
from ubal.core import Network, Settling


def nudged_changes(
    net: Network, x: Array, y: Array, nudge: float, steps: int
) -> dict[str, list[Array]]:
    """For each rule, its change of W[0] and the true one for its kind of net: settling, or not."""
    settling = Settling(0.5, 0, steps)
    pairs = {
        "equilibrium propagation": (
            EquilibriumPropagation(1, nudge=nudge, settling=settling),
            AlmeidaPineda(1, settling=Settling(0.5, 1e-9, 500)),
        ),
        "predictive coding": (PredictiveCoding(1, nudge=nudge, settling=settling), Backprop(1)),
    }
    return {name: [r.changes(net, [x], [y]).W[0] for r in rules] for name, rules in pairs.items()}
