"""How many threads to use. Threads that spin while they wait collapse when cores are shared."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

from ubal._support.arguments import Array
from ubal.engine.terms import Halt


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
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own, which must be loaded first.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class Cores:
    """A context in which work runs on one thread, and on more only while `note` finds that faster.

    The other threads are the helpers that were `employ`ed or, for NumPy's work, BLAS's own. BLAS's
    setting is the whole process's, so while several callers are inside, each gets one thread.
    """

    WINDOW, SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 0.1, 10.0
    _lock, _inside, _saved = threading.Lock(), 0, list[int]()

    def __init__(self, for_numpy: bool = False) -> None:
        with Cores._lock:
            limits = Cores._saved if Cores._inside else [b.num_threads for b in _blas_libraries()]
        self.threads, self.most, self._for_numpy = 1, min([allowed_threads(), *limits]), for_numpy
        self._pool = ThreadPoolExecutor(self.most)  # it starts threads only when asked
        self._helpers: Sequence[Callable[[], None]] = []
        self._at_work: list[Future] = []
        self._rate_alone, self._pause, self._next_try = 0.0, self.SHORTEST_PAUSE, 0.0
        self._work, self._start = 0, (0.0, 0.0)

    def __enter__(self) -> "Cores":
        with Cores._lock:
            if not Cores._inside:
                Cores._saved = [library.num_threads for library in _blas_libraries()]
            Cores._inside += 1
            for library in _blas_libraries():
                library.set_num_threads(1)
        return self

    def __exit__(self, *_: object) -> None:
        self._use(1)
        with Cores._lock:
            Cores._inside -= 1
            for library, threads in zip(_blas_libraries(), Cores._saved):
                library.set_num_threads(1 if Cores._inside else threads)
        self._pool.shutdown()

    def employ(self, helpers: Sequence[Callable[[], None]], dismissed: Array) -> None:
        """Spare threads may run one helper each, which returns once `dismissed[0]` is set."""
        self._helpers, self._dismissed = helpers[: self.most - 1], dismissed

    def call(self, work: Callable[[], Any], halt: Halt | None) -> Any:
        """With `halt`, `work` may take long: it runs in another thread, so that Ctrl-C is seen."""
        if halt is None:
            return work()
        future = self._pool.submit(work)
        try:
            while wait([future], 0.1).not_done:  # an endless wait would hide Ctrl-C on Windows
                pass
        except BaseException:
            halt.set()
            raise
        return future.result()

    def note(self, work: int) -> None:
        """Count finished work, and now and then choose `threads` anew."""
        if self.most == 1 or not (self._helpers or self._for_numpy):
            return
        now = time.perf_counter(), time.process_time()
        if not self._start[0]:  # the first piece may have included a compile
            self._work, self._start = 0, now
            return
        self._work += work
        if (seconds := now[0] - self._start[0]) < self.WINDOW:
            return
        rate, had_a_core = self._work / seconds, now[1] - self._start[1] > 0.9 * seconds
        if self.threads == 1:
            self._rate_alone = rate
            if had_a_core and now[0] >= self._next_try and Cores._inside == 1:
                self._use(self.most)
        elif rate < self._rate_alone or Cores._inside > 1:
            self._use(1)
            # A try that collapsed has cost time, which the pause must make up for.
            self._next_try = now[0] + max(self._pause, 10 * seconds * (1 - rate / self._rate_alone))
            self._pause = min(2 * self._pause, self.LONGEST_PAUSE)
        else:
            self._pause = max(0.9 * self._pause, self.SHORTEST_PAUSE)
        self._work, self._start = 0, now

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For other work in between, during which no helper spins."""
        threads = self.threads
        self._use(1)
        yield
        self._use(threads)
        self._start = (0.0, 0.0)

    def _use(self, threads: int) -> None:
        if threads == self.threads:
            return
        self.threads = threads
        for library in _blas_libraries() if self._for_numpy else ():
            library.set_num_threads(threads)
        if self._helpers:
            self._dismissed[0] = 1
            for helper in self._at_work:
                helper.result()
            self._dismissed[0] = 0
            self._at_work = [self._pool.submit(helper) for helper in self._helpers[: threads - 1]]
