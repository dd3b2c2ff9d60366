"""Compiled entry points that are kept on disk between processes."""

import contextlib
import threading
from collections.abc import Callable
from typing import Any

from numba import cfunc, njit

from ubal._support import progress
from ubal._support.version import source_digest

# Without numba's runtime, compiled code cannot allocate and need not count references.
OPTIONS = {"_nrt": False, "error_model": "numpy"}
INSIDE = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
kernel, routine = njit(forceinline=True, **INSIDE), njit(**INSIDE)  # only compiled code calls these
_ready: set[Any] = set()
_compiling = threading.RLock()


def compile_once(what: Any, first_call: Callable[[], object]) -> None:
    """Make a call that may have to compile, so that it says so and only one thread does it."""
    if what not in _ready:
        with _compiling, progress.notice("Compiling the engine. This happens once on a machine."):
            first_call()
        _ready.add(what)


def _name_cache(function: Callable[..., Any]) -> None:
    # Numba notices edits to a function's own file only. The cache's name covers the others.
    digest = source_digest("engine/*.py", "core/s*.py", "_support/rounding.py")
    function.__qualname__ = f"{function.__name__}_{digest}"


def cached(function: Callable[..., Any]) -> Any:
    """Compile on first use and keep the result on disk."""
    _name_cache(function)
    compiled = njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        compiled.enable_caching()
    return compiled


def cached_c_function(function: Callable[..., Any], signature: Any) -> Any:
    """The same for a large function that others call by address, so that it compiles only once."""
    _name_cache(function)
    try:
        return cfunc(signature, cache=True, **OPTIONS)(function)
    except RuntimeError:
        return cfunc(signature, **OPTIONS)(function)
