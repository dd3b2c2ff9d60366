import re
import subprocess
import sys

import nbformat
import numpy as np
import pytest

import ubal
from tests.support import ROOT
from ubal.exercises import bank, check, expect, kinds
from ubal.exercises.checking import NOT_ATTEMPTED, diagnose

MASTERS = [nbformat.read(path, 4).cells for path in sorted(ROOT.glob("notebooks/*.ipynb"))]
# Each exercise's stub and the cells after it.
CELLS = {
    cell.metadata.nbgrader.grade_id: cells[k:]
    for cells in MASTERS
    for k, cell in enumerate(cells)
    if cell.metadata.get("nbgrader", {}).get("solution")
}
CHECKED = [name for name, cells in CELLS.items() if cells[0].cell_type == "code"]


def solution(name):
    fold = next(cell for cell in CELLS[name] if "solution" in cell.metadata.get("tags", []))
    return re.search(r"```python\n(.*?)\n```", fold.source, re.DOTALL)[1]


def answer_in(source):
    names = {"np": np, "ubal": ubal, "sigmoid": ubal.sigmoid}
    exec(source, names)
    return list(names.values())[-1]


@pytest.mark.parametrize("name", CHECKED)
def test_the_solution_passes_and_the_stub_does_not(name, capsys):
    stub = answer_in(CELLS[name][0].source)
    check(name, answer_in(solution(name)), strict=True)
    check(name, stub)
    assert capsys.readouterr().out.startswith(f"Correct.\n{NOT_ATTEMPTED}")
    with pytest.raises(AssertionError):
        check(name, stub, strict=True)


@pytest.mark.parametrize("name", bank.EXERCISES)
def test_each_listed_mistake_gets_its_own_hint(name):
    exercise = bank.EXERCISES[name]
    if isinstance(exercise, bank.Choice):
        wrong = {hint: letter.upper() for letter, hint in exercise.hints.items()}
    else:
        wrong = exercise.mistakes
    for hint, answer in wrong.items():
        assert diagnose(name, answer).startswith("Not quite.")
        assert diagnose(name, answer).endswith(hint)


@pytest.mark.parametrize(
    ("name", "right", "slip", "hint"),
    [
        ("layer", " + b", "", kinds.BIAS),
        ("layer", "x @ W", "W @ x", kinds.TRANSPOSED),
        ("layer", "x @ W", "x @ W.T", kinds.TRANSPOSED),
        ("layer", "x @ W", "x * W", kinds.PRODUCT),
        ("tanh-delta", "a**2", "a^2", kinds.POWER),
        ("tanh-delta", "(1 - a**2)", "(1 - (a^2))", kinds.POWER),
        ("tanh-delta", "W.T", "W", kinds.TRANSPOSED),
        ("tanh-delta", "delta @ W.T", "delta * W", kinds.PRODUCT),
        ("bal-batch", "y_BP.T", "y_BP", kinds.TRANSPOSED),
        ("bal-batch", "y_BP.T @", "y_BP.T *", kinds.PRODUCT),
        ("estimate", "q_FP @ M", "q_FP * M", kinds.PRODUCT),
        ("draw", "@ M0", "* M0", kinds.PRODUCT),
        ("layer", "+ b", "+ x", None),
        ("delta-rule", "target - output", "output - target", kinds.SIGN),
        ("delta-rule", "(h, target - output)", "(target - output, h)", kinds.TRANSPOSED),
        ("delta-rule", "np.outer(h, ", "h * (", kinds.OUTER),
        ("delta-rule", "np.outer(h, ", "h @ (", kinds.OUTER),
        ("delta-rule", "target - output", "target - h", None),
        ("generec", "(i_minus, j_plus - j_minus)", "(i_plus, j_minus - j_plus)", kinds.PHASES),
        ("generec", "j_plus - j_minus", "j_minus - j_plus", kinds.SIGN),
        ("chl", "np.outer", "np.multiply", kinds.OUTER),
        ("estimate", " + d", "", kinds.BIAS),
        ("draw", " + d0", "", kinds.BIAS),
        ("decay", "np.outer(pre, error)", "pre * error", kinds.OUTER),
        ("decay", "return ", "W *= 2\n    return ", "changes its arguments"),
        ("decay", "return ", "", "add a return"),
    ],
)
def test_a_slip_gets_the_hint_that_is_true_and_no_other(name, right, slip, hint):
    verdict = diagnose(name, answer_in(solution(name).replace(right, slip)))
    assert (hint or "Not quite.") in verdict
    assert hint is None or "Error" not in verdict
    others = {kinds.OUTER, kinds.TRANSPOSED, kinds.PRODUCT} - {hint}
    assert not [other for other in others if other in verdict]


def test_checking_needs_numpy_alone():
    code = (
        "import sys\n"
        "for name in 'scipy pandas matplotlib IPython numba joblib tqdm threadpoolctl'.split():\n"
        "    sys.modules[name] = None\n"
        "from ubal.exercises import bank, check\n"
        "for name, exercise in bank.EXERCISES.items():\n"
        "    check(name, exercise.right if callable(exercise.right) else exercise.right[0], True)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == "Correct.\n" * len(bank.EXERCISES)


def test_a_missing_rate_is_named_in_every_exercise_that_has_one():
    with_rate = [name for name in CHECKED if "rate" in CELLS[name][0].source.split("\n")[0]]
    with_rate = [name for name in with_rate if "rate * " in solution(name)]
    assert len(with_rate) >= 4
    for name in with_rate:
        assert kinds.RATE in diagnose(name, answer_in(solution(name).replace("rate * ", "")))


@pytest.mark.parametrize(
    "text", ["c", " C ", "c.", "(c)", "c)", "(c) Hardly any", "c. Hardly any.", "option c", "'c'"]
)
def test_a_letter_is_understood_in_its_usual_forms(text):
    assert diagnose("slow-rate", text) == ""


@pytest.mark.parametrize(
    "text", ["", "d", "abc", "c, a", "(c) or (b)", "c) and b", "a few", "Hardly any", 3, ["c", "a"]]
)
def test_anything_but_one_letter_is_neither_right_nor_given_a_hint(text):
    assert diagnose("slow-rate", text).startswith("Answer with one of the letters")


def test_the_answers_of_release_0_1_0_are_still_right():
    for name, answer in {
        "transport": "c",
        "unrelated-feedback": "b",
        "bal-stall": "b",
        "always": "b",
        "many-to-one": "c",
        "collapse": "a",
        "input-delta": lambda a, W, delta: a * (1 - a) * (delta @ W.T),
        "bal-backward": lambda h_FP, h_BP, y_FP, y_BP, rate: rate * np.outer(y_BP, h_FP - h_BP),
        "target": lambda FP, BP, beta: beta * FP + (1 - beta) * BP,
        "bam": lambda X, Y: sum(np.outer(2 * x - 1, 2 * y - 1) for x, y in zip(X, Y)),
    }.items():
        assert diagnose(name, answer) == ""
    assert diagnose("unrelated-feedback", "a") == "" != diagnose("unrelated-feedback", "c")


def test_a_blank_answer_fails_when_nbgrader_runs_the_check(monkeypatch):
    monkeypatch.setenv("NBGRADER_EXECUTION", "validate")
    check("slow-rate", "c")
    with pytest.raises(AssertionError, match=NOT_ATTEMPTED):
        check("slow-rate", None)


def test_a_text_that_no_longer_fits_gives_a_reader_a_sentence_and_fails_a_test(monkeypatch, capsys):
    with pytest.raises(AssertionError, match="every net learns"):
        expect(np.False_, "every net learns")
    monkeypatch.delenv("UBAL_STRICT")
    expect(np.True_, "some net learns")
    expect(np.False_, "every net learns")
    assert capsys.readouterr().out.endswith(
        "no longer fits these numbers. It expects that every net learns.\n"
    )
