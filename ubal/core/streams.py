"""Each net's own random numbers, which depend only on the seed and on the net's number.

They come from SplitMix64 (Steele, Lea and Flood 2014). Its n-th number is `scramble` of a
counter, so NumPy and the compiled loops draw the same ones, and a stream resumes anywhere.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from ubal._support import Array

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
WEIGHTS, ORDERS = 0, 1
# The sum of two of these quantiles is normal, out to 5 SD. They are rounded so that no maths
# library's last digit matters.
QUANTILES = np.array([NormalDist().inv_cdf((k + 0.5) / 4096) for k in range(4096)], np.float32)
QUANTILES = (QUANTILES / QUANTILES.std(dtype=float) / 2**0.5).astype(np.float32)


def scramble(z: Any) -> Any:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def pick(counter: Any, n: Any) -> Any:
    """A whole number below n."""
    return (scramble(counter) >> np.uint64(32)) * n >> np.uint64(32)


def normal(counter: Any) -> Any:
    """A standard normal number, in float32."""
    bits = scramble(counter)
    return QUANTILES[bits >> np.uint64(52)] + QUANTILES[bits & np.uint64(4095)]


def _counters(seed: int, nets: Any, purpose: int) -> Array:
    first = scramble(np.array([seed], np.uint64) + GOLDEN)
    return scramble(first + (2 * np.atleast_1d(nets) + purpose).astype(np.uint64) * GOLDEN)


def order_counters(seed: int, nets: Any, epochs: Any, n_patterns: int) -> Array:
    """Where the nets' streams stand after `epochs` shuffles."""
    drawn = np.atleast_1d(epochs).astype(np.uint64) * np.uint64(n_patterns - 1)
    return _counters(seed, nets, ORDERS) + drawn * GOLDEN


def noise_counters(seed: int, nets: Any, seen: Any) -> Array:
    """Where the nets' streams of noise stand after `seen` patterns."""
    start = scramble(_counters(seed, nets, ORDERS))
    return start + np.atleast_1d(seen).astype(np.uint64) * GOLDEN


@dataclass
class Noise:
    """What a rule draws from for some patterns. Each pattern has a stream of its own."""

    counters: Array
    drawn: int = 0

    @classmethod
    def of(cls, seed: int, net: int, seen: int, n_patterns: int) -> "Noise":
        return cls(noise_counters(seed, net, seen + np.arange(n_patterns)))

    def like(self, layer: Array) -> Array:
        if np.shape(layer)[:-1] != self.counters.shape:
            raise ValueError(
                f"net.noise needs a layer's activations, with a row for each of the "
                f"{len(self.counters)} patterns, not shape {np.shape(layer)}. For noise of any "
                "other shape, use net.rng"
            )
        first, self.drawn = self.drawn + 1, self.drawn + layer.shape[1]
        steps = np.arange(first, self.drawn + 1, dtype=np.uint64) * GOLDEN
        values = normal(scramble(self.counters + GOLDEN)[:, None] + steps)
        return values.astype(np.result_type(layer, np.float32))


def reshuffled(order: Array, seed: int, net: int, epoch: int) -> Array:
    """The next epoch's order of patterns, by Fisher–Yates."""
    left = np.arange(len(order), 1, -1, dtype=np.uint64)
    steps = np.arange(1, len(order), dtype=np.uint64) * GOLDEN
    picks = pick(order_counters(seed, net, epoch, len(order)) + steps, left)
    rows = order.tolist()
    for i, j in zip(range(len(rows) - 1, 0, -1), picks.tolist()):
        rows[i], rows[j] = rows[j], rows[i]
    return np.array(rows, np.int32)


def standard_draws(seed: int, nets: Array, n: int, uniform: bool) -> Array:
    """n numbers for each net, with mean 0 and SD 1: uniform, or Gaussian by Box–Muller."""
    steps = np.arange(1, -(-n // 2) + 1, dtype=np.uint64) * GOLDEN
    bits = scramble(_counters(seed, nets, WEIGHTS)[:, None] + steps)
    u, v = ((half.astype(np.uint32) + 0.5) / 2**32 for half in (bits >> np.uint64(32), bits))
    if uniform:
        pairs = (u - 0.5) * np.sqrt(12) + 1j * (v - 0.5) * np.sqrt(12)
    else:
        pairs = np.sqrt(-2 * np.log(u)) * np.exp(2j * np.pi * v)
    return pairs.view(float)[:, :n]
