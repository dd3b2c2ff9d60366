import itertools
import re

import numpy as np
import pytest

import ubal
from ubal import tasks, widgets
from ubal.experiments.watching import damage, snapshots
from ubal.widgets import frames, live

RULE = ubal.UBAL(0.7, (1, 0.3, 0.1), (0.5, 0.8))
TASK = ubal.Task(np.eye(5)[:3], np.eye(3))


def net(*sizes):
    return ubal.Network.random(sizes, 1)


def extremes(control):
    return getattr(control, "options", None) or (control.max, control.min)


@pytest.mark.parametrize(
    "make",
    [
        lambda: widgets.phases(net(5, 2, 3), RULE, TASK),
        lambda: widgets.settling(net(5, 2, 3), TASK),
        lambda: widgets.training({"UBAL": snapshots(net(5, 2, 3), RULE, TASK, 9)}, TASK),
        lambda: widgets.training(
            {"a": snapshots(net(2, 3, 1), RULE, tasks.xor(), 9)}, tasks.xor(), 5
        ),
        lambda: widgets.recall(net(144, 9, 144), tasks.sparse_pairs()),
        lambda: widgets.blend(net(784, 9, 10)),
    ],
)
def test_every_control_changes_the_picture_and_bears_its_extremes(make):
    panel = make()
    first = bytes(panel.picture.value)
    for control in panel.controls.values():
        start, pictures = control.value, set()
        for value in extremes(control):
            control.value = value
            pictures.add(bytes(panel.picture.value))
        assert len(pictures) == len(extremes(control))
        control.value = start
    assert bytes(panel.picture.value) == first  # the frames keep no state
    for end in (0, -1):
        for control in panel.controls.values():
            control.value = extremes(control)[end]


def test_the_worked_equation_adds_up():
    last = frames.worked_update(net(5, 2, 3), RULE, TASK.x[1], TASK.y[1], 1, 2)[-1]
    rate, sender, target, estimate, change = map(float, re.findall(r"[-+]?\d\.\d+", last))
    assert abs(change) > 0.03
    assert rate * sender * (target - estimate) == pytest.approx(change, abs=0.01)


def test_damage_removes_and_adds_exactly_so_many_bits():
    x = tasks.sparse_pairs().x
    cues = damage(x, 5, 3)
    assert set((cues < x).sum(1)) == {5} and set((cues > x).sum(1)) == {3}


def test_the_playground_bears_every_extreme():
    panel = widgets.playground()
    panel.cancel.set()
    for name, control in panel.controls.items():
        ends = 10.0 ** np.array(extremes(control)) if name == "λ" else extremes(control)
        rules = live.RULES if name in ("λ", "task", "hidden units", "initial SD") else ["UBAL"]
        for rule, value in itertools.product(rules, ends):
            figure = next(live.estimates({**panel.values(), "rule": rule, name: value}))()
            assert "of 32 nets" in figure.axes[0].get_title()


def test_a_move_cancels_the_old_run_and_the_last_move_wins():
    panel = widgets.playground()
    panel.controls["rule"].value, panel.controls["hidden units"].value = "GeneRec", 20
    panel.controls["λ"].value = 0.01  # a long run
    old, cancel = panel.worker, panel.cancel
    panel.controls["preset"].value = "encoder"
    panel.controls["hidden units"].value = 2
    assert cancel.is_set()
    fresh = widgets.playground("encoder")
    for worker in (old, panel.worker, fresh.worker):
        worker.join()
    assert panel.picture.value == fresh.picture.value and not panel.problem.value
    assert panel.values()["β hidden"] == ubal.PRESETS["encoder"].rule.beta[1]
