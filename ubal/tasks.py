"""The small tasks of the papers."""

import numpy as np

from ubal._support import arguments
from ubal.core import Task


def encoder(n: int = 4) -> Task:
    """Map each of n one-hot patterns to itself. With 2 hidden units, n = 4 is the 4-2-4 encoder."""
    patterns = np.eye(arguments.count("n", n, least=2, most=4096))
    return Task(patterns, patterns)


def parity(n: int) -> Task:
    """Say whether an odd number of n bits is on."""
    n = arguments.count("n", n, most=20)
    bits = np.arange(2**n)[:, None] >> np.arange(n)[::-1] & 1
    return Task(bits, bits.sum(1) % 2)


def xor() -> Task:
    """Exclusive or: the parity of two bits."""
    return parity(2)


def sparse_pairs(n_pairs: int = 100, n_bits: int = 144, n_on: int = 12, seed: int = 0) -> Task:
    """Random pairs of patterns, each with `n_on` of `n_bits` units on."""
    n_pairs, n_bits = arguments.count("n_pairs", n_pairs), arguments.count("n_bits", n_bits)
    n_on = arguments.count("n_on", n_on, most=n_bits)
    arguments.fits_in_memory("the patterns", 32 * n_pairs * n_bits, "ask for fewer pairs or bits")
    rng = np.random.default_rng(arguments.count("seed", seed, least=0))
    x, y = rng.permuted(np.broadcast_to(np.arange(n_bits) < n_on, (2, n_pairs, n_bits)), axis=-1)
    return Task(x, y)
