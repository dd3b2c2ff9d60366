"""What students pass gives the right result, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

import ubal
from tests.support import assert_close
from ubal import tasks

X, Y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([[0], [1], [1], [0]])
XOR, RULE = tasks.xor(), ubal.UBAL()


def net(*sizes):
    return ubal.Network.random(sizes or (2, 3, 1))


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X.tolist(), Y.ravel().tolist()),
        (X.astype(bool), Y.astype(np.uint8)),
        (X.astype("f4"), Y.astype(">f8")),
        (np.asfortranarray(X * 1.0), np.broadcast_to(Y * 1.0, (4, 1))),
        (X.repeat(2, 1)[:, ::2], tuple(Y)),
        (pd.DataFrame({"a": X[:, 0] > 0, "b": X[:, 1]}), pd.Series(Y.ravel(), dtype="Int64")),
    ],
)
def test_other_forms_give_the_same_result(x, y):
    ours, expected = net(), net()
    ubal.train(ours, ubal.UBAL(np.float32(1), np.array([1, 0.5, 0])), ubal.Task(x, y), 5.0)
    ubal.train(expected, RULE, XOR, 5)
    assert_close(ours, expected, 0)
    np.testing.assert_array_equal(ours.forward(x), expected.forward(X))
    np.testing.assert_array_equal(ours.backward(y), expected.backward(Y))
    runs = ubal.train_many(RULE, ubal.Task(x, y), [np.int8(3)], True, np.int64(5), n_jobs=-1.0)
    assert_close(runs.network(0), ubal.train_many(RULE, XOR, 3, 1, 5).network(0), 0)


def test_results_print_in_a_windows_pipe():
    runs = ubal.train_many(RULE, XOR, 2, 3, 1)
    assert f"{XOR} {net()} {RULE} {runs}".isascii()


def test_one_pattern():
    assert net().forward([0, 1]).shape == (1,) and net().backward([1]).shape == (2,)
    assert ubal.train_many(RULE, ubal.Task([[0, 1]], [1, 0, 1]), n_nets=3).success_rate == 1
    assert_close(RULE.changes(net(), [0, 1], [1]), RULE.changes(net(), [[0, 1]], [[1]]), 0)


def test_tasks():
    assert tasks.parity(3).y.ravel().tolist() == [0, 1, 1, 0, 1, 0, 0, 1]
    pairs = tasks.sparse_pairs(7, 20, 3)
    assert pairs.x.shape == (7, 20) and set(np.r_[pairs.x, pairs.y].sum(1)) == {3}
    assert ubal.one_hot(["b", "a", "b"]).tolist() == [[0, 1], [1, 0], [0, 1]]
    assert ubal.one_hot(pd.Series([2]), classes=[3, 2, 1]).tolist() == [[0, 1, 0]]


def with_wrong_matrix():
    broken = net()
    broken.M[0] = broken.M[0].T
    return broken


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ubal.UBAL(beta=(1, 0)), "beta must have one value per layer"),
        (lambda: ubal.UBAL(gamma_b=(1, 1, 1)), "gamma_b"),
        (lambda: ubal.UBAL(gamma_f=0.5), "gamma_f must be a sequence"),
        (lambda: ubal.UBAL(beta=(1, 1.5, 0)), "beta .* 0..1"),
        (lambda: ubal.UBAL(beta=(1, np.nan, 0)), "beta"),
        (lambda: ubal.UBAL(-1), "learning_rate"),
        (lambda: ubal.BAL("0.1"), "learning_rate"),
        (lambda: ubal.BAL(1, np.inf), "hidden_rate"),
        (lambda: ubal.NUBAL(decay=2), "decay"),
        (lambda: ubal.NUBAL(hidden_rate=None), "hidden_rate"),
        (lambda: ubal.NodePerturbation(nudge=0), "nudge"),
        (lambda: ubal.EquilibriumPropagation(nudge=2), "nudge"),
        (lambda: ubal.EquilibriumPropagation(nudged_steps=0), "nudged_steps"),
        (lambda: ubal.TargetPropagation(noise=-1), "noise"),
        (lambda: ubal.PredictiveCoding(settling=20), "settling must be a Settling"),
        (lambda: ubal.GeneRec(variant="CHL"), "variant must be one of"),
        (lambda: ubal.Settling(step=0), "step"),
        (lambda: ubal.Task(X * 255, Y), "x must lie in 0..1.*255"),
        (lambda: ubal.Task(X, 2 * Y - 1), "y must lie in 0..1.*±1"),
        (lambda: ubal.Task(X, [0, 1, 2, 3]), "one_hot"),
        (lambda: ubal.Task(X, list("abba")), "one_hot"),
        (lambda: ubal.Task(X * np.nan, Y), "x must be finite"),
        (lambda: ubal.Task(X, pd.Series([0, 1, None, 1], dtype="Int64")), "y must"),
        (lambda: ubal.Task(X.T, Y), "transposed"),
        (lambda: ubal.Task([[0, 1], [1]], [0, 1]), "equal length"),
        (lambda: ubal.Task([], []), "at least one pattern"),
        (lambda: XOR[4:], "at least one pattern"),
        (lambda: ubal.Task([0, 1], [0, 1]), "one row per pattern"),
        (lambda: ubal.one_hot([1, None]), "missing"),
        (lambda: ubal.one_hot([1, "a"]), "one kind"),
        (lambda: ubal.one_hot([1, 5], [1, 2]), "not in classes"),
        (lambda: tasks.parity(64), "n must .* at most 20"),
        (lambda: tasks.sparse_pairs(n_bits=5), "n_on"),
        (lambda: net(4), "at least an input and an output"),
        (lambda: net(4, 0, 4), "sizes"),
        (lambda: net(10**6, 10**6), "GiB"),
        (lambda: ubal.Network.random((2, 1), output="softmax"), "at least 2 output"),
        (lambda: ubal.Network(net().W, net().W, net().b, net().d), r"M\[0\] must have shape"),
        (lambda: net().forward(X.T), "2 columns"),
        (lambda: net().forward(X * 255), "0..1"),
        (lambda: net().backward(X), "y must be"),
        (lambda: ubal.score(net(2, 3), XOR), "3 outputs"),
        (lambda: ubal.train(net(4, 2, 4), RULE, XOR), "net has 4 inputs"),
        (lambda: ubal.train(with_wrong_matrix(), RULE, XOR), r"M\[0\] must have shape"),
        (lambda: ubal.train(net(2, 3, 3, 1), RULE, XOR), "beta must have 4 values"),
        (lambda: ubal.train(net(), ubal.UBAL, XOR), "rule must be .* not the class UBAL"),
        (lambda: ubal.train(net(), RULE, (X, Y)), "task must be a Task"),
        (lambda: ubal.train(net(), RULE, XOR, 0), "epochs"),
        (lambda: ubal.train(net(), RULE, XOR, 10**12), "GiB"),
        (lambda: ubal.train(net(), RULE, XOR, batch_size=-1), "batch_size"),
        (lambda: ubal.train(net(), RULE, XOR, seed=None), "seed"),
        (lambda: ubal.train(net(), RULE, XOR, rate_decay=2), "rate_decay"),
        (lambda: ubal.train(net(), RULE, XOR, validation=tasks.encoder(4)), "validation has 4"),
        (lambda: ubal.train_many(RULE, XOR, hidden=2.5), "hidden"),
        (lambda: ubal.train_many(RULE, XOR, n_nets=0), "n_nets"),
        (lambda: ubal.train_many(RULE, XOR, n_nets=10**10), "GiB"),
        (lambda: ubal.train_many(RULE, XOR, hidden=10**9), "GiB"),
        (lambda: ubal.train_many(ubal.BAL(), XOR, hidden=(10**10, 10**10)), "GiB"),
        (lambda: ubal.train_many(RULE, XOR, max_epochs=5, streak=6), "streak"),
        (lambda: ubal.train_many(RULE, XOR, init_sd=-1), "init_sd"),
        (lambda: ubal.train_many(RULE, XOR, n_jobs=0), "n_jobs"),
        (lambda: ubal.train_many(ubal.Backprop(), XOR, both_directions=True), "no backward pass"),
        (lambda: ubal.train_many(RULE, XOR, 2, 3, 1).network(3), "k must"),
        (lambda: ubal.train_many(RULE, XOR, 2, 3, 1, keep_nets=False).network(0), "keep_nets"),
        (lambda: ubal.sweep(RULE, XOR, {"lr": [1]}), "'lr'.*learning_rate"),
        (lambda: ubal.sweep(RULE, XOR, {"beta[3]": [1]}), r"beta\[3\]"),
        (lambda: ubal.sweep(RULE, XOR, {"beta[1]": [0.5, 2]}), "beta"),
        (lambda: ubal.sweep(RULE, XOR, {"hidden": []}), "at least one value"),
        (lambda: ubal.sweep(RULE, XOR, []), "not empty"),
        (lambda: ubal.sweep(RULE, XOR, dict.fromkeys("abc", range(999))), "grid's size"),
        (lambda: ubal.stats.wilson(5, 3), "successes"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("rows", [slice(1, 3), slice(None, None, -2), [3, 0], X[:, 0] > 0, 2])
def test_some_rows_of_a_task_train_as_a_new_task_of_them_and_are_read_only(rows):
    part, new = XOR[rows], ubal.Task(np.atleast_2d(X[rows]), Y[rows])
    ours, expected = net(), net()
    ubal.train(ours, RULE, part, 5)
    ubal.train(expected, RULE, new, 5)
    assert_close(ours, expected, 0)
    assert part.digest == new.digest and not (part.x.flags.writeable or part.y.flags.writeable)
