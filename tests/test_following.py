"""Training in pieces, following a net through training, and the record of it all."""

import json
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import ubal
from tests.support import assert_close, random_task
from ubal.estimator import UBALClassifier

XOR, TASK, OTHER = ubal.tasks.xor(), random_task((5, 3), 7), random_task((5, 3), 9, seed=1)
each_engine = pytest.mark.parametrize("engine", ["compiled", "numpy"])


@pytest.mark.parametrize(
    "options",
    [{}, {"streak": 60}, {"stop_when_solved": False}, {"batch_size": 2, "rate_decay": 0.9999}],
)
def test_an_ensemble_in_pieces_equals_one_call(options, tmp_path):
    rule, sd = ubal.PRESETS["xor-2"]
    whole = ubal.train_many(rule, XOR, 2, 200, 1000, sd, 3, **options)
    pieces = ubal.train_many(rule, XOR, 2, 200, 500, sd, 3, **options)
    for epochs in (400, 100):
        pieces.save(tmp_path / "runs")
        start = ubal.Runs.load(tmp_path / "runs")
        pieces = ubal.train_many(rule, XOR, max_epochs=epochs, start=start, score_every=50)
    assert whole.epochs.min() < 900 < whole.epochs.max() and list(pieces.curves().index) == [
        950,
        1000,
    ]
    assert np.array_equal(pieces.epochs, whole.epochs)
    assert np.array_equal(pieces.solved, whole.solved)
    np.testing.assert_allclose(pieces.scores(), whole.scores(), atol=1e-4)


def test_nets_that_are_all_solved_stay_as_they_are_and_a_new_task_counts_from_0():
    encoder = ubal.tasks.encoder(4)
    first = ubal.train_many(ubal.UBAL(), encoder, 3, 5)
    again = ubal.train_many(ubal.UBAL(), encoder, start=first)
    assert first.success_rate == 1 and again.scores().equals(first.scores())
    shifted = ubal.Task(encoder.x, np.roll(encoder.y, 1, 0))
    anew = ubal.train_many(ubal.UBAL(), shifted, max_epochs=3, start=first)
    assert anew.epochs.tolist() == [3] * 5 and list(anew.curves().index) == [3]


def test_a_decay_starts_afresh_on_another_task_and_then_goes_on():
    go_on = partial(ubal.train_many, ubal.BAL(), OTHER)
    first = ubal.train_many(ubal.BAL(), TASK, 4, 2, 3, rate_decay=0.5, stop_when_solved=False)
    second = go_on(max_epochs=1, start=go_on(max_epochs=1, start=first))
    pieces = go_on(max_epochs=1, start=second, rate_decay=0.5)
    nets = [first.network(k) for k in range(2)]
    whole = go_on(max_epochs=3, start=nets, rate_decay=0.5, stop_when_solved=False)
    assert_close(pieces.network(1), whole.network(1), 0)


def test_nets_that_answer_in_a_new_way_are_tested_again():
    encoder = ubal.tasks.encoder(4)
    first = ubal.train_many(ubal.UBAL(2), encoder, 3, 20, 200)
    later = ubal.train_many(ubal.GeneRec(), encoder, max_epochs=1, start=first)
    right = [((later.network(k).forward(encoder.x) > 0.5) == encoder.y).all() for k in range(20)]
    assert first.success_rate == 1 > later.success_rate and right == list(later.solved)


def test_calls_share_an_entry_of_the_record_only_if_they_add_up():
    net = ubal.Network.random((5, 4, 3))
    tables = [ubal.train(net, ubal.BAL(), TASK, 2, rate_decay=d) for d in (1, 1, 0.8, 0.8)]
    assert [entry["epochs"] for entry in net.record[1:]] == [4, 2, 2]
    assert {table.attrs["ubal"]["epochs"] for table in tables} == {2}


def test_a_change_is_kept_if_after_epoch_then_stops_the_training():
    def lesion(net):
        net.W[0][:] = 0
        raise StopIteration

    net = ubal.Network.random((5, 4, 3))
    with pytest.raises(StopIteration):
        ubal.train(net, ubal.BAL(), TASK, after_epoch=lesion)
    assert net.epochs == 1 and not net.W[0].any()


def test_started_nets_cannot_be_drawn_again():
    first = ubal.train_many(ubal.BAL(), TASK, 4, 2, 1, 0.3)
    with pytest.raises(ValueError, match="leave out init_sd"):
        ubal.sweep(ubal.BAL(), TASK, {"init_sd": [0.3, 1]}, start=first)
    record = ubal.train_many(ubal.GeneRec(), TASK, max_epochs=1, init_sd=0.3, start=first).record
    assert record[0]["init_sd"] == 0.3 and not record[1].keys() & {"init_sd", "symmetric", "init"}


@each_engine
@pytest.mark.parametrize(("hidden", "batch_size"), [(4, 1), (4, 3), (9000, 5)])
def test_what_after_epoch_changes_is_kept(engine, hidden, batch_size):
    def prune(net):
        np.clip(net.W[0], -0.1, 0.1, out=net.W[0])
        net.W[1] = net.W[1] * (np.arange(hidden) > 0)[:, None]

    ours, by_hand = (ubal.Network.random((5, hidden, 3), dtype=float) for _ in "ab")
    train = partial(
        ubal.train, rule=ubal.BAL(0.01), task=TASK, batch_size=batch_size, engine=engine
    )
    history = train(ours, epochs=3, after_epoch=prune, validation=OTHER)
    for _ in range(3):
        train(by_hand, epochs=1)
        prune(by_hand)
    assert_close(ours, by_hand, 0)
    assert history.validation_error[3] == ubal.score(ours, OTHER)[0]


def test_a_slice_is_judged_as_its_task():
    task = ubal.Task(np.eye(4), [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]])
    runs = ubal.train_many(ubal.Backprop(), task, 3, 20, 6, validation=task[:3])
    direct = [ubal.score(runs.network(k), task[:3])[1] for k in range(20)]
    assert 0 < np.mean(direct) < 1 and direct == list(runs.scores().validation_accuracy)


@each_engine
def test_measures_and_named_tasks_are_followed_from_epoch_0(engine):
    def weight(net):
        return net.W[1][2, 1] - 5

    watch = {
        "measure": {"w_error": weight},
        "validation": {"A": TASK, "B": OTHER},
        "engine": engine,
    }
    options = {"hidden": 4, "n_nets": 3, "max_epochs": 2, "stop_when_solved": False, **watch}
    runs = ubal.train_many(ubal.Backprop(), TASK, **options)
    curves = runs.curves()
    assert list(curves.index) == [0, 1, 2] and curves.A_error.equals(curves.error)
    for epoch, get in ((0, runs.initial_network), (2, runs.network)):
        nets = [get(k) for k in range(3)]
        assert curves.w_error[epoch] == pytest.approx(np.mean([*map(weight, nets)]))
        expected = np.mean([ubal.score(net, OTHER) for net in nets], 0)
        np.testing.assert_allclose(curves.loc[epoch, ["B_error", "B_accuracy"]], expected, 1e-5)
    table = ubal.sweep(ubal.Backprop(), TASK, {"learning_rate": [3, 1]}, score_every=1, **options)
    pd.testing.assert_frame_equal(table[3:].set_index("epoch")[curves.columns], curves)
    history = ubal.train(runs.initial_network(0), ubal.Backprop(), TASK, 2, **watch)
    assert history.w_error[0] == weight(runs.initial_network(0))
    last = ["w_error", "B_error"]
    np.testing.assert_allclose(history.loc[2, last], runs.scores().loc[0, last], 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": len}, "measure must name functions"),
        ({"measure": {"error": len}}, "two columns would be called 'error'"),
        ({"validation": {"backward": TASK}}, "'backward_error'"),
        ({"measure": {"w": lambda net: net.W[0]}}, "must return one number"),
        ({"validation": {"A": XOR}}, r"validation\['A'\] has 2"),
    ],
)
def test_what_cannot_be_followed_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ubal.train_many(ubal.BAL(), TASK, 4, 2, 2, **options)
    with pytest.raises((ValueError, TypeError), match=message):
        ubal.train(ubal.Network.random((5, 4, 3)), ubal.BAL(), TASK, 2, **options)


def test_the_record_has_what_a_methods_paragraph_needs():
    runs = ubal.train_many(ubal.GeneRec(2, "chl"), TASK[:5], 4, 2, 1, validation=TASK[5:])
    record = json.loads(json.dumps(runs.record[-1]))
    assert (record["engine"], record["libraries"]["numpy"]) == ("compiled", np.__version__)
    assert record["rule_settings"]["settling"]["Settling"]["max_steps"] == 100
    assert record["validation"]["validation"]["origin"]["rows"] == "range(5, 7) of 7"
    same = ubal.Task(TASK.x[:5].astype("f4"), TASK.y[:5] > 0)
    assert record["task"]["digest"] == same.digest != TASK[1:6].digest
    grid = {"hidden": [2, 4], "learning_rate": [1, 2]}
    swept = ubal.sweep(ubal.BAL(), TASK, grid, n_nets=2, max_epochs=1).attrs["ubal"]
    assert swept["sizes"] == [[5, 2, 3], [5, 4, 3]] and swept["varied"] == [*grid]
    assert swept["rule_settings"] == {"hidden_rate": None}


@dataclass(frozen=True)
class Shifted(ubal.Backprop):
    shift: float = 0.0

    def respond(self, net, x):
        return net.respond(x) + self.shift


def test_a_readout_must_have_the_settings_that_it_was_saved_with(tmp_path):
    runs = ubal.train_many(Shifted(0.3, shift=0.2), TASK, 4, 2, 1)
    for saved, kind in ((runs, ubal.Runs), (runs.network(0), ubal.Network)):
        saved.save(tmp_path / "file")
        with pytest.raises(ValueError, match="shift at 0.2, not 0.0"):
            kind.load(tmp_path / "file", Shifted())
        assert repr(kind.load(tmp_path / "file", Shifted(shift=0.2))) == repr(saved)


def test_each_nets_state_is_saved_as_it_is(tmp_path):
    nets = [ubal.Network.random((5, 3)) for _ in "ab"]
    nets[1].state = {"a": np.array(0.5), "b": np.float32(2), "c": 3, "d": True, "e": np.ones(2)}
    ubal.train_many(ubal.Backprop(), TASK, max_epochs=1, start=nets).save(tmp_path / "runs")
    runs = ubal.Runs.load(tmp_path / "runs")
    runs.network(1).save(tmp_path / "net")
    assert runs.network(0).state == {}
    assert repr(ubal.Network.load(tmp_path / "net").state) == repr(nets[1].state)


def test_a_grid_search_can_set_the_rules_settings():
    model = UBALClassifier(hidden=9, rule=ubal.Backprop(0.3), epochs=30, random_state=0)
    x = np.random.default_rng(0).normal(size=(60, 2))
    search = GridSearchCV(model, {"rule__decay": [0.9, 0.0]}, cv=2).fit(x, x[:, 0] > 0)
    assert search.best_estimator_.rule_ == ubal.Backprop(0.3) and search.best_index_ == 1
    with pytest.raises(ValueError, match="after rule__ must be one of"):
        model.set_params(rule__hidden=3)


def test_a_measure_sees_the_state_that_a_compiled_rule_leaves_alone():
    nets = [ubal.Network.random((5, 3)) for _ in "ab"]
    nets[0].state, nets[1].state = {"mark": 3}, {"mark": 7}
    watch = {"measure": {"mark": lambda net: net.state["mark"]}, "engine": "compiled"}
    runs = ubal.train_many(ubal.Backprop(), TASK, max_epochs=1, start=nets, **watch)
    assert runs.scores().mark.tolist() == [3, 7]


@each_engine
def test_after_epoch_changes_only_the_weights_that_training_goes_on_from(engine):
    def meddle(net):
        net.W[0], net.epochs, net.order = net.W[0].astype(float), 0, None

    ours, alone = (ubal.Network.random((5, 4, 3), dtype="f4") for _ in "ab")
    ubal.train(ours, ubal.BAL(), TASK, 3, rate_decay=0.5, after_epoch=meddle, engine=engine)
    ubal.train(alone, ubal.BAL(), TASK, 3, rate_decay=0.5, engine=engine)
    assert_close(ours, alone, 0)
