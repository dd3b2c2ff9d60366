"""Universal Bidirectional Activation-based Learning (Malinovská, Malinovský and Farkaš 2018)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ubal.core import Activity, Change, Circuit, dM, dW, mix
from ubal.rules.rule import Rule


@dataclass(frozen=True)
class UBAL(Rule):
    """The paper's rule, with the misprints mended that docs/reproduction.md lists.

    `beta` is β^F, one value per layer; β^B is 1 − β^F. `gamma_f` and `gamma_b` have one value
    per connected pair. The defaults are the paper's setting for the 4-2-4 encoder.
    """

    beta: Sequence[float] = (1.0, 0.5, 0.0)
    gamma_f: Sequence[float] = (0.5, 0.5)
    gamma_b: Sequence[float] = (0.5, 0.5)

    def update(self, net: Circuit, x: Activity, y: Activity) -> Iterator[Change]:
        FP, BP = net.forward_pass(x), net.backward_pass(y)  # Table 1: predictions
        t = [mix(beta, fp, bp) for beta, fp, bp in zip(self.beta, FP, BP)]  # Table 2: targets
        for p in range(net.depth):
            q = p + 1
            FE, BE = net.down(p, FP[q]), net.up(p, BP[p])  # Table 1: echoes
            e_F = mix(self.gamma_f[p], FP[q], BE)  # Table 2: estimates
            e_B = mix(self.gamma_b[p], BP[p], FE)
            yield dW(p, t[p], self.learning_rate * (t[q] - e_F))  # Eq. 1
            yield dM(p, t[q], self.learning_rate * (t[p] - e_B))  # Eq. 2

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("gamma_f", "gamma_b"):
            if len(getattr(self, name)) != len(self.beta) - 1:
                raise ValueError(
                    f"beta must have one value per layer and {name} one per connected pair, "
                    f"so one fewer, but they have {len(self.beta)} and {len(getattr(self, name))}"
                )

    def check_sizes(self, sizes: Sequence[int]) -> None:
        if len(self.beta) != len(sizes):
            raise ValueError(
                f"beta must have {len(sizes)} values, one per layer of a net of sizes "
                f"{tuple(sizes)}, and gamma_f and gamma_b {len(sizes) - 1} each; "
                f"beta has {len(self.beta)}"
            )
