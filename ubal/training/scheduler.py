"""Run jobs on threads, on Dask or on another joblib back end, and keep their checkpoints."""

import copy
import queue
import time
import uuid
from collections.abc import Callable, Generator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing, suppress
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from ubal._support import arguments, progress
from ubal._support.cores import allowed_threads, one_blas_thread
from ubal.engine import Halt
from ubal.rules._purity import Reach
from ubal.training import checkpoints
from ubal.training.jobs import Job
from ubal.training.runs import Result
from ubal.training.study import Study

Finished = Generator[tuple[Job, Result], None, None]  # in any order
Check = Callable[[], None]  # called while we wait; it raises to end the work
POLL_SECONDS = 0.1  # an endless wait would hide Ctrl-C on Windows
SECONDS_WITHOUT_WORKERS = 10
SECONDS_BEFORE_PROCESSES = 1  # they take about as long to start


class Scheduler:
    """`options` has a value for each argument of `train_many`."""

    def __init__(self, options: dict[str, Any]) -> None:
        from joblib.parallel import get_active_backend

        self.n_jobs = n_jobs = options["n_jobs"]
        self.checkpoint, self.cancel = options["checkpoint"], options["cancel"]
        self.shown = options["progress"]
        if n_jobs in range(-100, 0):
            self.threads = max(1, allowed_threads() + 1 + int(n_jobs))
        else:
            self.threads = arguments.count("n_jobs", n_jobs)
        # That of an enclosing `joblib.parallel_config`, unless it means threads.
        backend = get_active_backend(prefer="threads")[0]
        self.backend: Any = None if getattr(backend, "supports_sharedmem", False) else backend
        #: How many to cut the work for. A checkpoint's jobs are the same on every machine.
        self.workers = self.threads if self.checkpoint is None else 4
        if self.backend and self.checkpoint is None:
            self.workers = max(1, backend.effective_n_jobs(n_jobs))

    def run(self, jobs: list[Job]) -> Finished:
        files = {} if self.checkpoint is None else checkpoints.files_for(jobs, self.checkpoint)
        left, done, shown = {job: len(job) for job in jobs}, 0, 0

        def check() -> None:
            nonlocal shown
            if self.cancel is not None and self.cancel.is_set():
                raise CancelledError
            now = done + int(sum(job.share_done() for job in islice(left, self.threads)))
            bar.update(max(0, now - shown))
            shown = max(now, shown)

        with progress.bar(sum(map(len, jobs)), " nets", self.shown) as bar:
            for job, path in files.items():
                if result := checkpoints.read(path):
                    done += left.pop(job)
                    yield job, result
            if not left:
                return
            with closing(self._start([*left], check)) as trained:  # so that the workers stop
                for job, result in trained:
                    if files:
                        checkpoints.write(files[job], result)
                    done += left.pop(job)
                    check()
                    yield job, result

    def _start(self, jobs: list[Job], check: Check) -> Finished:
        if hasattr(self.backend, "client"):
            return _on_dask(jobs, self.backend.client, check)
        if self.backend:
            return _on_joblib(jobs, self.n_jobs)
        if all(job.machine for job in jobs):
            threads = min([self.threads, *(job.most_at_once for job in jobs)])
            return _on_threads(jobs, threads, check)
        return self._in_numpy(jobs, check)

    def _in_numpy(self, jobs: list[Job], check: Check) -> Finished:
        """Python runs one thread at a time. So work that proves long moves to other processes.

        It stays if it draws on anything that they would not share, such as a global list.
        """
        left, due = dict.fromkeys(jobs), time.monotonic() + SECONDS_BEFORE_PROCESSES
        rules = {each.row: each.rule for job in jobs for each in job.settings}.values()
        needed = [*rules, *jobs[0].study.watched.measures.values()]
        may_move = self.threads > 1 and self.cancel is None  # a process could not be told at once
        may_move = may_move and all(Reach("self", each).is_self_contained for each in needed)

        def check_time() -> None:
            check()
            if may_move and time.monotonic() > due and len(left) > 1:
                raise _Long

        with suppress(_Long):
            for job, result in _on_threads(jobs, 1, check_time):
                del left[job]
                yield job, result
        if left:
            yield from _on_joblib([*left], self.threads)


class _Long(Exception):
    pass


def _as_completed(jobs: list[Job], futures: list[Any], check: Check) -> Finished:
    done: queue.SimpleQueue[int] = queue.SimpleQueue()
    for k, future in enumerate(futures):
        future.add_done_callback(lambda _, k=k: done.put(k))
    left = len(futures)
    while left:
        check()
        try:
            k = done.get(timeout=POLL_SECONDS)
        except queue.Empty:
            continue
        result, futures[k], left = futures[k].result(), None, left - 1
        yield jobs[k], result


def _on_threads(jobs: list[Job], threads: int, check: Check) -> Finished:
    # Not joblib: it polls every 10 ms, which is longer than many ensembles take.
    pool, halt = ThreadPoolExecutor(threads), Halt()
    try:
        with one_blas_thread():
            futures = [pool.submit(copy_context().run, job.run, halt) for job in jobs]
            yield from _as_completed(jobs, futures, check)
    finally:
        halt.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _on_joblib(jobs: list[Job], n_jobs: int) -> Finished:
    import joblib

    parallel = joblib.Parallel(n_jobs, batch_size=1, return_as="generator_unordered")
    for k, result in parallel(joblib.delayed(_numbered)(k, job) for k, job in enumerate(jobs)):
        yield jobs[k], result


def _numbered(k: int, job: Job) -> tuple[int, Result]:
    with one_blas_thread():
        return k, job.run(Halt())


def _on_dask(jobs: list[Job], client: Any, check: Check) -> Finished:
    # Not through joblib, which scatters arguments. Those die with a worker, and it then waits for
    # ever. Here the scheduler holds each study, so it can hand a lost job to another worker.
    import distributed

    name, last_seen = f"ubal-stop-{uuid.uuid4().hex}", time.monotonic()

    def check_workers() -> None:
        nonlocal last_seen
        check()
        if (silence := time.monotonic() - last_seen) > 1 and client.nthreads():
            last_seen = time.monotonic()
        elif silence > SECONDS_WITHOUT_WORKERS:
            raise RuntimeError(
                f"the Dask cluster has had no worker for {SECONDS_WITHOUT_WORKERS} seconds. "
                "With a checkpoint folder, the same call goes on from the finished jobs"
            )

    submit = partial(client.submit, pure=False)
    sent = {study: submit(partial(copy.copy, study)) for study in {job.study for job in jobs}}
    futures = [
        submit(partial(_until_stopped, replace(job, study=None), name), sent[job.study])  # type: ignore[arg-type]
        for job in jobs
    ]
    try:
        yield from _as_completed(jobs, futures, check_workers)
    finally:
        if (unfinished := [*filter(None, futures)]) and client.status == "running":
            client.cancel(unfinished)
            distributed.Event(name, client).set()


def _until_stopped(job: Job, event: str, study: Study) -> Result:
    """On a worker. Dask cannot end a running task, so this one asks whether it is still wanted."""
    import distributed

    def check() -> None:
        if distributed.Event(event, distributed.get_client()).is_set():
            raise CancelledError

    [(_, result)] = _on_threads([replace(job, study=study)], 1, check)
    return result
