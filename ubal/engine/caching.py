"""Compiled entry points that are kept on disk between processes."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

SOURCE_DIGEST = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:12]


def cached(function: Callable[..., Any]) -> Any:
    """Compile on first use and keep the result on disk."""
    # Numba notices edits to a function's own file only. The cache's name covers the others.
    function.__qualname__ += f"_{SOURCE_DIGEST}"
    # Without numba's runtime, compiled code cannot allocate and need not count references.
    compiled = njit(nogil=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        compiled.enable_caching()
    return compiled
