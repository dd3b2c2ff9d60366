"""A net's weights: made, checked, used, saved and loaded."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ubal._support import Array, PathLike, arguments, storage
from ubal.core import streams
from ubal.core.architecture import Architecture, checked_sd
from ubal.core.circuit import Circuit
from ubal.core.primitives import Activity, Settling

# From this many weights on, speed and memory matter more than the last digits.
WIDE = 50_000


class Readout(Protocol):
    """What a net needs of a rule that computes its own answers."""

    def respond(self, net: Circuit, x: Activity) -> Activity: ...

    def draw(self, net: Circuit, y: Activity) -> Activity: ...


class Network(Circuit):
    """Forward weights `W` and `b`, and backward weights `M` and `d`: one per pair of layers.

    The arrays are copied. They stay float32 if all of them are, and otherwise become float64.
    The hidden layers' `activation` is "sigmoid", "tanh", "relu" or "hard-sigmoid", which clips the
    net input to 0..1. `output` is "sigmoid", "softmax", "linear" or "hard-sigmoid". `input` is
    what the backward pass ends in: "sigmoid" or "linear".
    A linear layer takes values outside 0..1. `settling` marks a recurrent net; `train` sets it.
    """

    #: Epochs trained so far, and the last one's order of patterns. Training goes on from there.
    epochs: int
    order: Array | None
    #: The rule that trained the net, if that has its own `respond` or `draw`.
    readout: Readout | None
    #: How the net was made and trained: the version, seed and settings of up to 100 calls.
    record: list[dict[str, Any]]

    def __init__(
        self,
        W: Sequence[ArrayLike],
        M: Sequence[ArrayLike],
        b: Sequence[ArrayLike],
        d: Sequence[ArrayLike],
        output: str = "sigmoid",
        settling: Settling | None = None,
        *,
        activation: str = "sigmoid",
        input: str = "sigmoid",
    ) -> None:
        super().__init__([*W], [*M], [*b], [*d], output, settling, activation, input)
        self.epochs, self.order, self.readout, self.record = 0, None, None, []
        self._check(copied=True)

    def _check(self, copied: bool) -> None:
        parts = [
            [arguments.floats(f"{name}[{p}]", array) for p, array in enumerate(getattr(self, name))]
            for name in "WMbd"
        ]
        dtype = np.result_type(np.float32, *(array for part in parts for array in part))
        self.W, self.M, self.b, self.d = (
            [np.array(array, dtype, order="C", copy=copied or None) for array in part]
            for part in parts
        )
        lengths = [len(part) for part in parts]
        if len(set(lengths)) > 1 or not self.W:
            raise ValueError(f"W, M, b and d must each list one array per pair, not {lengths}")
        for layer, weights in enumerate(self.W):
            if weights.ndim != 2 or not weights.size:
                raise ValueError(f"W[{layer}] must be a matrix, but has shape {weights.shape}")
        for matrix, layer, *shape in self.architecture.connections():
            names = "Wb" if matrix == "W" else "Md"
            for name, array, wanted in zip(
                names, self.connection(matrix, layer), (shape, shape[1:])
            ):
                if array.shape != tuple(wanted):
                    raise ValueError(
                        f"{name}[{layer}] must have shape {tuple(wanted)} in a net of sizes "
                        f"{self.sizes}, not {array.shape}"
                    )

    def _checked(self, copied: bool = False) -> Self:
        """The same net after the constructor's checks, since users may have replaced an array."""
        net = copy.copy(self)
        net._check(copied)
        net.epochs = arguments.count("net.epochs", self.epochs, least=0)
        net.state = copy.deepcopy(self.state)
        return net

    @property
    def architecture(self) -> Architecture:
        """The layers' sizes and units."""
        return Architecture(self.sizes, self.input, self.activation, self.output)

    @classmethod
    def random(
        cls,
        sizes: Sequence[int],
        init_sd: float | str = 0.5,
        seed: int = 0,
        *,
        activation: str = "sigmoid",
        output: str = "sigmoid",
        input: str = "sigmoid",
        symmetric: bool = False,
        dtype: DTypeLike | None = None,
    ) -> Self:
        """Gaussian weights and biases. `symmetric` starts each M as the transpose of its W.

        `init_sd="fan-in"` keeps the signal's size from layer to layer, which deep nets need: the
        SD is 1 / √senders, times √2 from a ReLU layer and 4 from a hidden sigmoid layer.
        `dtype` defaults to float64, and to float32 from 50,000 weights on.
        """
        shape = Architecture(arguments.counts("sizes", sizes), input, activation, output)
        init_sd, seed, n = checked_sd(init_sd), arguments.count("seed", seed, 0), shape.n_weights
        dtype = np.dtype(dtype or (np.float32 if n >= WIDE else np.float64))
        arguments.choice("dtype", dtype.name, ("float32", "float64"))
        arguments.fits_in_memory(
            f"making a net of sizes {shape.sizes}", (8 + dtype.itemsize) * n, "use smaller layers"
        )
        flat = shape.initialise(np.random.default_rng(seed).standard_normal(n), init_sd, symmetric)
        flat = flat.astype(dtype, copy=False)
        net = cls.from_flat(shape.sizes, flat, **shape.units)
        net.record = [storage.stamp("random", init_sd=init_sd, seed=seed, symmetric=symmetric)]
        return net

    @classmethod
    def from_flat(
        cls,
        sizes: Sequence[int],
        flat: Array,
        output: str,
        settling: Settling | None = None,
        **units: str,
    ) -> Self:
        """The inverse of `flat`. `units` may name the `activation` and the `input`."""
        W, M, b, d = Architecture(tuple(sizes)).split(flat)
        return cls(W, M, b, d, output, settling, **units)

    def arrays(self) -> list[Array]:
        """`W[0]`, `b[0]`, `M[0]`, `d[0]`, `W[1]` and so on."""
        return [array for pair in zip(self.W, self.b, self.M, self.d) for array in pair]

    def flat(self) -> Array:
        """All of `arrays` in one vector."""
        return np.concatenate([array.ravel() for array in self.arrays()])

    def copy(self) -> Self:
        """A net with the same weights that shares no memory with this one."""
        return copy.deepcopy(self)

    def forward(self, x: ArrayLike) -> Array:
        """The output for one input pattern, or for each row of `x`."""
        return self._read("respond", Circuit.respond, "x", x, 0)

    def backward(self, y: ArrayLike) -> Array:
        """The input that the net draws for one output pattern, or for each row of `y`."""
        return self._read("draw", lambda net, rows: net.backward_pass(rows)[0], "y", y, self.depth)

    def _read(
        self, way: str, plain: Callable[..., Array], name: str, values: ArrayLike, layer: int
    ) -> Array:
        checked = arguments.floats if self.units(layer) == "linear" else arguments.activations
        rows, units = checked(name, values), self.sizes[layer]
        if rows.ndim == 1 and units == 1 and len(rows) > 1:
            rows = rows[:, None]
        if rows.ndim not in (1, 2) or rows.shape[-1] != units or not rows.size:
            raise ValueError(
                f"{name} must be one pattern of {units} values or a table with {units} columns, "
                f"but has shape {rows.shape}"
            )
        net, compute, table = self, plain, np.atleast_2d(rows)
        if self.readout is not None:  # whose noise must not depend on earlier calls
            net, compute = copy.copy(self), getattr(self.readout, way)
            net.rng = np.random.default_rng(0)
        # Blocks keep the hidden activations of a large table out of memory.
        block = int(np.clip(2**24 // sum(self.sizes), 1, 2048))
        blocks = np.array_split(table, -(-len(table) // block))
        answers = []
        for part in blocks:
            if self.readout is not None:
                net.stream = streams.Noise.of(0, 0, 0, len(part))
            answers.append(compute(net, part.astype(self.W[0].dtype)))
        outputs = np.concatenate(answers)
        return outputs if rows.ndim == 2 else outputs[0]

    def save(self, path: PathLike) -> None:
        """Write an npz file to exactly `path`. If this is interrupted, an old file stays whole."""
        net = self._checked()  # what would not load must not replace a good file
        entries = {f"{name}{k}": a for name in "WMbd" for k, a in enumerate(getattr(net, name))}
        entries |= storage.describe(net.architecture, net.settling, net.readout, net.record)
        entries |= {"depth": net.depth, "epochs": net.epochs, **storage.pack_state(net.state)}
        if net.order is not None:
            entries["order"] = net.order
        storage.write(path, ubal_format=2, **entries)

    @classmethod
    def load(cls, path: PathLike, rule: Readout | None = None) -> Self:
        """Read a file that `save` wrote. A net with a rule's own readout needs that `rule`.

        Its settings must be those that the net was trained with, apart from `learning_rate`.
        """
        with storage.reading(path, "Network.save", "ubal_format", newest=2) as saved:
            layers = range(int(saved["depth"]))
            W, M, b, d = ([saved[f"{name}{k}"] for k in layers] for name in "WMbd")
            units, settling, readout, record = storage.description(saved)
            net = cls(W, M, b, d, settling=Settling(*settling) if settling else None, **units)
            net.epochs, net.order = int(saved.get("epochs", 0)), saved.get("order")
            net.state, net.record = storage.unpack_state(saved), record
        net.readout = storage.matching_readout(path, readout, rule)
        return net

    def __repr__(self) -> str:
        kind = "recurrent, " * bool(self.settling)
        kind += "linear input, " * (self.input == "linear")
        kind += f"{self.activation} units, " * (self.activation != "sigmoid")
        return f"<Network {'-'.join(map(str, self.sizes))}, {kind}{self.output} output>"
