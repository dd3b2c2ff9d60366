import re

import nbformat
import numpy as np
import pytest

import ubal
from tests.support import ROOT
from ubal.coursework import student_copy, with_solutions
from ubal.exercises import bank, check
from ubal.exercises.checking import NOT_ATTEMPTED, diagnose

MASTERS = [nbformat.read(path, 4) for path in sorted(ROOT.glob("notebooks/*.ipynb"))]


def answer_cells(make):
    cells = [cell for master in MASTERS for cell in make(master).cells]
    return {
        c.metadata.nbgrader.grade_id: c
        for c in cells
        if c.metadata.get("nbgrader", {}).get("solution")
    }


SOLVED, BLANK = answer_cells(with_solutions), answer_cells(student_copy)


def answer_in(source):
    names = {"np": np, "ubal": ubal}
    exec(source, names)
    return list(names.values())[-1]


def test_the_notebooks_and_the_bank_have_the_same_exercises():
    assert {name for name, cell in SOLVED.items() if cell.cell_type == "code"} == set(
        bank.EXERCISES
    )
    assert len(SOLVED) >= 25


@pytest.mark.parametrize("name", bank.EXERCISES)
def test_the_solution_passes_and_the_stub_does_not(name, capsys):
    check(name, answer_in(SOLVED[name].source), strict=True)
    check(name, answer_in(BLANK[name].source))
    assert capsys.readouterr().out.startswith(f"Correct.\n{NOT_ATTEMPTED}")
    with pytest.raises(AssertionError):
        check(name, answer_in(BLANK[name].source), strict=True)


@pytest.mark.parametrize("name", bank.EXERCISES)
def test_each_listed_mistake_gets_its_own_hint(name):
    exercise = bank.EXERCISES[name]
    if isinstance(exercise, bank.Choice):
        wrong = {hint: letter.upper() for letter, hint in exercise.hints.items()}
    else:
        wrong = exercise.mistakes
    for hint, answer in wrong.items():
        assert diagnose(name, answer) == f"Not quite. {hint}"


@pytest.mark.parametrize(
    ("name", "right", "slip", "hint"),
    [
        ("layer", " + b", "", bank.BIAS),
        ("layer", "x @ W", "W @ x", bank.TRANSPOSED),
        ("delta-rule", "target - output", "output - target", bank.SIGN),
        ("delta-rule", "(h, target - output)", "(target - output, h)", bank.TRANSPOSED),
        ("input-delta", "W.T", "W", bank.TRANSPOSED),
        ("generec", "(i_minus, j_plus - j_minus)", "(i_plus, j_minus - j_plus)", bank.PHASES),
        ("generec", "j_plus - j_minus", "j_minus - j_plus", bank.SIGN),
        ("bal-backward", "(y_BP, h_FP - h_BP)", "(y_FP, h_BP - h_FP)", bank.PHASES),
        ("target", "beta * FP + (1 - beta) * BP", "(1 - beta) * FP + beta * BP", bank.BETA),
        ("estimate", " + d", "", bank.BIAS),
        ("draw", " + d0", "", bank.BIAS),
        ("target", "return beta * FP", "FP *= beta\n    return FP", "changes its arguments"),
        ("target", "return ", "", "add a return"),
    ],
)
def test_a_slip_in_the_solution_is_named(name, right, slip, hint):
    assert hint in diagnose(name, answer_in(SOLVED[name].source.replace(right, slip)))


def test_student_copies_hold_no_solution_and_no_output():
    for master in MASTERS:
        cells = student_copy(master).cells
        assert not any(cell.get("outputs") for cell in cells)
        assert not re.search("SOLUTION|>Solution<", "".join(cell.source for cell in cells))
