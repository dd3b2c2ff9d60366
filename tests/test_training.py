import _thread
import signal
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest
from scipy import stats

import ubal
from tests.support import assert_close, every_rule, random_task
from ubal._support import progress
from ubal.core import streams
from ubal.training import scheduler

ENCODER = ubal.tasks.encoder(4)


@pytest.mark.parametrize(
    "rule", [ubal.UBAL(5), ubal.GeneRec(2, "chl"), ubal.AlmeidaPineda(3)], ids=repr
)
@pytest.mark.parametrize("hidden", [2, 200])
def test_a_net_depends_only_on_the_seed_and_its_number(rule, hidden):
    def run(n_nets, **options):
        return ubal.train_many(rule, ENCODER, hidden, n_nets, 60, **{"seed": 3, **options})

    all_nets = run(101)
    for some in (run(1), run(7), run(45, n_jobs=1), run(100, n_jobs=3)):
        assert np.array_equal(some.epochs, all_nets.epochs[: len(some)])
        for k in range(len(some)):
            assert_close(some.network(k), all_nets.network(k), 0)
    assert not np.array_equal(run(1, seed=4).network(0).flat(), all_nets.network(0).flat())


@pytest.mark.parametrize(
    "options",
    [{}, {"streak": 4}, {"both_directions": True}, {"batch_size": 2}, {"stop_when_solved": False}],
)
@pytest.mark.parametrize(("hidden", "n_nets", "rate"), [(3, 40, 1), (400, 6, 0.02)])
def test_success_and_epochs_equal_numpys(options, hidden, n_nets, rate):
    """40 small nets fill the lanes and refill some; the cap leaves some nets unsolved."""
    task = ubal.Task(np.eye(3), [[0, 1], [1, 0], [1, 1]])

    def run(max_epochs, **more):
        rule, sd = ubal.UBAL(rate), hidden**-0.5
        return ubal.train_many(
            rule, task, hidden, n_nets, max_epochs, sd, n_jobs=1, **options, **more
        )

    cap = int(np.median(run(2000).epochs))
    fast, plain = run(cap), run(cap, engine="numpy")
    assert 0 < fast.solved.sum() < n_nets and len(set(fast.epochs)) > 1
    assert np.array_equal(fast.epochs, plain.epochs) and np.array_equal(fast.solved, plain.solved)
    np.testing.assert_allclose(fast.scores(), plain.scores(), atol=1e-4)


def test_solved_nets_are_right_and_unsolved_ones_count_at_the_cap():
    runs = ubal.train_many(ubal.BAL(), ENCODER, n_nets=100, max_epochs=2000)
    right = [((runs.network(k).forward(ENCODER.x) > 0.5) == ENCODER.y).all() for k in range(100)]
    assert 10 < sum(right) < 90 and right == list(runs.solved)
    assert set(runs.epochs[~runs.solved]) == {2000}
    summary = runs.summary()
    assert summary["mean_epochs"] == runs.epochs.mean() > summary["mean_epochs_solved"]
    expected = stats.ttest_1samp(runs.epochs, 0).confidence_interval()
    assert (summary["epochs_low"], summary["epochs_high"]) == pytest.approx(expected)
    assert ubal.stats.mean_interval(runs.epochs)[1:] == pytest.approx(expected)


@pytest.mark.parametrize(("k", "n"), [(0, 10), (3, 7), (1000, 1000)])
def test_wilson_equals_scipys(k, n):
    assert ubal.stats.wilson(k, n) == pytest.approx(
        stats.binomtest(k, n).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize(
    ("init", "law"), [("normal", stats.norm(0, 2)), ("uniform", stats.uniform(-(12**0.5), 48**0.5))]
)
def test_initial_weights_follow_their_law(init, law):
    runs = ubal.train_many(ubal.UBAL(0), ENCODER, 3, 400, 1, init_sd=2, init=init)
    weights = np.array([runs.network(k).flat() for k in range(400)])
    assert stats.kstest(weights.ravel(), law.cdf).pvalue > 0.01
    assert abs(np.corrcoef(weights[:-1].ravel(), weights[1:].ravel())[0, 1]) < 0.03
    assert_close(runs.initial_network(399), runs.network(399), 0)


def test_every_order_is_equally_likely():
    seen = []

    class Spy(ubal.Rule):
        def update(self, net, x, y):
            seen.append(x.argmax())
            yield ubal.dW(0, x, 0 * y)

    ubal.train(ubal.Network.random((4, 4)), Spy(), ENCODER, 1200, engine="numpy")
    orders, counts = np.unique(np.reshape(seen, (-1, 4)), axis=0, return_counts=True)
    assert len(orders) == 24 and stats.chisquare(counts).pvalue > 0.01


def test_generec_starts_symmetric_and_its_nets_settle():
    runs = ubal.train_many(ubal.GeneRec(2.4, "midpoint"), ENCODER, n_nets=10)
    assert np.array_equal(runs.initial_network(4).M[1], runs.initial_network(4).W[1].T)
    assert all(ubal.score(runs.network(k), ENCODER)[1] == 1 for k in range(10))
    net = ubal.Network.random((4, 2, 4))
    ubal.train(net, ubal.GeneRec(), ENCODER, 1)
    assert np.array_equal(net.forward(ENCODER.x), net.settle(ubal.Settling(), ENCODER.x)[-1])


def test_validation_scores_the_net_after_each_epoch_and_changes_nothing():
    task, other = random_task((5, 3)), random_task((5, 3), seed=1)
    watched, alone, seen = ubal.Network.random((5, 4, 3)), ubal.Network.random((5, 4, 3)), []

    def look(net):
        seen.append(np.mean((net.forward(other.x) - other.y) ** 2))

    history = ubal.train(watched, ubal.UBAL(), task, 2000, validation=other, after_epoch=look)
    ubal.train(alone, ubal.UBAL(), task, 2000)
    np.testing.assert_allclose(history.validation_error, seen)
    assert_close(watched, alone, 0)


def test_a_transposed_view_is_not_written_through():
    net, task = ubal.Network.random((5, 4, 3), symmetric=True), random_task((5, 3))
    tied = net.copy()
    tied.M = [weights.T for weights in tied.W]
    for each in (net, tied):
        ubal.train(each, ubal.UBAL(), task, 3)
    assert_close(net, tied, 0)


@pytest.mark.parametrize(("hidden", "batch_size"), [(4, 1), (8000, 5)])
@pytest.mark.parametrize("which", [0, 3])
def test_divergence_is_an_error_and_loses_nothing(hidden, batch_size, which):
    rule = ubal.training.with_settings(every_rule()[which], {"learning_rate": 1e300})
    net, task = ubal.Network.random((5, hidden, 3), dtype="f4"), random_task((5, 3))
    before = net.copy()
    with pytest.raises(ubal.DivergenceError, match="learning_rate"):
        ubal.train(net, rule, task, 5, batch_size)
    assert_close(net, before, 0)
    with pytest.raises(ubal.DivergenceError):
        ubal.train_many(rule, task, hidden, 2, 3)


@pytest.mark.parametrize(
    "endless",
    [
        lambda n: ubal.train_many(ubal.UBAL(0), ENCODER, n_nets=64, max_epochs=n),
        lambda n: ubal.sweep(ubal.UBAL(0), ENCODER, {"hidden": [2, 3]}, n_nets=64, max_epochs=n),
        lambda n: ubal.train(ubal.Network.random((4, 3000, 4)), ubal.UBAL(), ENCODER, n // 10 or 1),
    ],
)
def test_an_interrupt_ends_the_work(endless, request):
    # A job started in the background inherits a handler that ignores interrupts.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    endless(1)
    before = set(threading.enumerate())
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        endless(10**7)
    for thread in set(threading.enumerate()) - before:
        thread.join(20)
        assert not thread.is_alive()


def test_cancel_ends_an_ensemble():
    cancel = threading.Event()
    threading.Timer(0.1, cancel.set).start()
    with pytest.raises(CancelledError):
        ubal.train_many(ubal.UBAL(0), ENCODER, max_epochs=10**10, cancel=cancel)


def test_the_progress_bar_counts_every_net(monkeypatch):
    steps = []
    monkeypatch.setattr(progress.NoBar, "update", lambda self, n: steps.append(n))
    ubal.train_many(ubal.UBAL(), ENCODER, n_nets=77, progress=False)
    assert sum(steps) == 77


def test_the_bar_moves_within_one_job_and_within_one_call_of_train(monkeypatch):
    class Enough(Exception):
        pass

    def stop_partway(self, n):
        if n:
            raise Enough

    monkeypatch.setattr(progress.NoBar, "update", stop_partway)
    net = ubal.Network.random((4, 300, 4))
    with pytest.raises(Enough):
        ubal.train(net, ubal.UBAL(0.01), ENCODER, 10**7)
    assert 0 < net.epochs < 10**7 and net.record[-1]["epochs"] == net.epochs
    steps = []
    monkeypatch.setattr(progress.NoBar, "update", lambda self, n: steps.append(n))
    monkeypatch.setattr(scheduler, "POLL_SECONDS", 0.001)
    ubal.train_many(ubal.UBAL(0), ENCODER, n_nets=64, max_epochs=50_000, n_jobs=1)
    assert sum(steps) == 64 and max(steps) < 64


def test_gaussian_draws_are_box_muller_of_the_uniform_ones():
    uniform, gaussian = (streams.standard_draws(7, np.arange(3), 50_000, u) for u in (True, False))
    u, v = (np.round((uniform[:, k::2] / 12**0.5 + 0.5) * 2**33) / 2**33 for k in (0, 1))
    for k, wave in enumerate((np.cos, np.sin)):
        expected = np.sqrt(-2 * np.log(u)) * wave(2 * np.pi * v)
        np.testing.assert_allclose(gaussian[:, k::2], expected, rtol=0, atol=1e-14)
