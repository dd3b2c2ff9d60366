"""How many threads to use."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock, _limits = threading.Lock(), list[Any]()


def allowed_threads() -> int:
    """The cores that this process may use, within joblib's and the environment's limits."""
    from joblib import effective_n_jobs
    from joblib.parallel import get_active_backend

    limits = [os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")]
    configured = get_active_backend()[1]
    numbers = [int(limit) for limit in limits if limit.isdigit() and int(limit) > 0]
    return min([_n_cores(), *numbers, *([effective_n_jobs(configured)] if configured else [])])


@cache
def _n_cores() -> int:
    from joblib import cpu_count

    return cpu_count()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own, which must be loaded first.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's threads spin while they wait, which is ruinous when cores are shared.

    Their number also changes the rounding. The setting is the whole process's, so the last caller
    to leave restores what the first one found.
    """
    with _lock:
        _limits.append(_blas().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()
