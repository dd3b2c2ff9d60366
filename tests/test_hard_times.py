"""Interrupts, dying workers, damaged checkpoints, shared cores and the limit on memory."""

import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import CancelledError

import joblib
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import ubal
from tests.support import assert_close, random_task
from ubal._support import arguments, cores
from ubal.training import checkpoints, scheduler
from ubal.training.jobs import Job

XOR = ubal.tasks.xor()


def test_a_task_cannot_be_cut_in_place():
    task = random_task((5, 3), 50)
    with pytest.raises(AttributeError, match=r"task\[:1000\]"):
        task.x = task.x[:10]
    vars(task)["y"] = task.y[:10]
    with pytest.raises(ValueError, match="reshaped"):
        ubal.train(ubal.Network.random((5, 3)), ubal.Backprop(), task)


def test_a_net_keeps_a_name(tmp_path):
    net = ubal.Network.random((2, 3, 1))
    net.name = "a"
    ubal.train(net, ubal.UBAL(), XOR, 2)
    net.save(tmp_path / "net")
    assert net.name == "a"
    assert_close(net, ubal.Network.load(tmp_path / "net"), 0)


def test_a_damaged_or_outdated_checkpoint_is_redone(tmp_path, monkeypatch):
    jobs, real = [], Job.run
    monkeypatch.setattr(Job, "run", lambda job, *args: jobs.append(job) or real(job, *args))

    def run():
        jobs.clear()
        runs = ubal.train_many(ubal.UBAL(), XOR, 4, 128, 50, checkpoint=tmp_path)
        return np.r_[runs.epochs, runs.network(127).flat()].tolist(), len(jobs)

    expected, n_jobs = run()
    assert n_jobs == 4 and run() == (expected, 0)
    empty, cut, flipped, _ = tmp_path.iterdir()
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:500])
    flipped.write_bytes(flipped.read_bytes().replace(np.int64(50).tobytes(), b"x" * 8, 1))
    assert run() == (expected, 3)
    monkeypatch.setattr(checkpoints, "source_digest", lambda *_: "another engine")
    assert run() == (expected, 4)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ubal.train(ubal.Network.random((2, 30_000, 1)), ubal.UBAL(0.001), XOR, 1),
        lambda: ubal.train(
            ubal.Network.random((700, 700, 9)), ubal.UBAL(0.001), random_task((700, 9), 9), 1, 8
        ),
        lambda: ubal.train(
            ubal.Network.random((700, 700, 9)),
            ubal.UBAL(0.001),
            random_task((700, 9), 2),
            1,
            engine="numpy",
        ),
        lambda: ubal.train_many(ubal.UBAL(0.001), XOR, 30_000, 4, 1),
        lambda: ubal.train_many(ubal.UBAL(), XOR, 20, 20_000, 1),
    ],
)
def test_the_limit_bounds_the_memory_that_is_used(call, monkeypatch):
    call()  # so that nothing is imported or compiled below
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monkeypatch.setattr(arguments, "MAX_BYTES", int(0.9 * peak))
    tracemalloc.start()
    try:
        call()  # with fewer threads, perhaps
        assert tracemalloc.get_traced_memory()[1] <= 0.9 * peak
    except ValueError as error:
        assert "GiB" in str(error)
    finally:
        tracemalloc.stop()


def test_thread_limits_are_respected_and_restored(monkeypatch):
    monkeypatch.setattr(cores, "_n_cores", lambda: 8)
    for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    assert cores.allowed_threads() == 8
    with joblib.parallel_config(n_jobs=3):
        assert cores.allowed_threads() == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert cores.allowed_threads() == 2


def test_blas_has_one_thread_while_training_and_its_own_afterwards():
    def threads(_=None):  # Apple's Accelerate reports none
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    ubal.train(ubal.Network.random((2, 3, 1)), ubal.UBAL(), XOR, 1)  # which loads SciPy's BLAS
    if not threads():
        pytest.skip("this BLAS's threads cannot be set")
    with threadpool_limits(2, "blas"):
        measure = {"threads": lambda net: max(threads())}
        history = ubal.train(ubal.Network.random((2, 3, 1)), ubal.UBAL(), XOR, 1, measure=measure)
        assert history.threads[1] == 1 and threads() == {2}


def test_the_jobs_share_one_float32_copy_of_a_task():
    task = random_task((500, 2), 8000)
    ubal.train_many(ubal.Backprop(), task[:9], 2, 16, 1)  # so that nothing is compiled below
    tracemalloc.start()
    ubal.train_many(ubal.Backprop(0.01), task, 50, 16, 1, n_jobs=16)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert task.x.nbytes / 2 < peak < 2 * task.x.nbytes


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize(
    "call",
    ["train(ubal.Network.random((4, 3000, 3000, 4)), *given", "train_many(*given, (2000, 2000), 1"],
)
def test_an_interrupt_ends_a_step_that_would_take_minutes(call):
    code = f"""
import faulthandler, os, signal, threading, ubal
signal.signal(signal.SIGINT, signal.default_int_handler)
given = ubal.GeneRec(settling=ubal.Settling(0.2, 0, 1)), ubal.tasks.encoder(4)
ubal.{call}, 1)
given = ubal.GeneRec(settling=ubal.Settling(0.2, 0, 10**5)), given[1]
def interrupt():
    faulthandler.dump_traceback_later(10, exit=True)  # the compile above does not count
    os.kill(os.getpid(), signal.SIGINT)
threading.Timer(1, interrupt).start()
ubal.{call}, 1)
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert b"KeyboardInterrupt" in ended.stderr and b"Timeout" not in ended.stderr


def test_an_interrupt_while_the_thread_starts_leaves_nothing_running(monkeypatch):
    def interrupted(thread):
        real(thread)
        started.append(thread)
        time.sleep(0.05)
        raise KeyboardInterrupt

    net, real, started = ubal.Network.random((2, 3, 1)), threading.Thread.start, []
    ubal.train(net.copy(), ubal.Backprop(), XOR, 1)
    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ubal.train(net, ubal.Backprop(), XOR, 10**6)
    started[0].join(5)
    assert net.epochs == 0 and not started[0].is_alive()


def test_finished_checkpoints_need_no_worker(tmp_path):
    class Absent(joblib.parallel.LokyBackend):
        def effective_n_jobs(self, n_jobs):
            raise TimeoutError

    expected = ubal.train_many(ubal.UBAL(), XOR, 4, 9, 50, checkpoint=tmp_path)
    with joblib.parallel_config(backend=Absent(nesting_level=0)):
        runs = ubal.train_many(ubal.UBAL(), XOR, 4, 9, 50, checkpoint=tmp_path)
    assert_close(runs.network(8), expected.network(8), 0)


def test_a_dask_cluster_gives_identical_results_whatever_happens_to_it(monkeypatch):
    from dask.distributed import Client, LocalCluster

    def run(max_epochs=30_000, **options):
        grid = {"learning_rate": [0.1, 0.2], "hidden": [3, 5]}
        options |= {"stop_when_solved": False, "validation": XOR}
        return ubal.sweep(ubal.UBAL(), XOR, grid, n_nets=128, max_epochs=max_epochs, **options)

    def running():
        return client.run(lambda dask_worker: len(dask_worker.active_threads))

    def once_running(action):
        def wait_and_act():
            while not any((tasks := running()).values()):
                time.sleep(0.02)
            action(max(tasks, key=tasks.get))

        threading.Thread(target=wait_and_act, daemon=True).start()

    expected = run()
    with (
        LocalCluster(
            host="127.0.0.1", n_workers=2, threads_per_worker=1, dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        cancel = threading.Event()
        once_running(lambda _: threading.Timer(1, cancel.set).start())
        with pytest.raises(CancelledError):
            run(10**12, cancel=cancel)
        # This needs the workers that were busy with endless jobs, and one of them dies.
        runs = ubal.train_many(ubal.UBAL(), XOR, 4, 70, 50)
        pids = client.run(os.getpid)
        once_running(lambda worker: os.kill(pids[worker], signal.SIGTERM))
        pd.testing.assert_frame_equal(run(), expected, check_exact=True)
        client.wait_for_workers(2)
        assert client.run(os.getpid) != pids
        monkeypatch.setattr(scheduler, "SECONDS_WITHOUT_WORKERS", 2)
        once_running(lambda _: cluster.scale(0))
        with pytest.raises(RuntimeError, match="no worker"):
            run(10**12)
    assert_close(runs.network(69), ubal.train_many(ubal.UBAL(), XOR, 4, 70, 50).network(69), 0)
