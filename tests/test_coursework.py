import csv
import shutil

import nbformat

from tests.support import ROOT
from ubal.cli import main

LESSON = "01_backprop.ipynb"


def test_assign_and_grade_end_to_end(tmp_path):
    course, handed_in = tmp_path / "course", tmp_path / "handed in"
    masters = ["--notebooks", str(ROOT / "notebooks")]
    assert main(["assign", "--out", str(course), *masters]) == 0
    assert len(list(course.glob("release/*.ipynb"))) == 12

    def submit(student, version, **answers):
        notebook = nbformat.read(course / version / LESSON, 4)
        for cell in notebook.cells:
            name = cell.metadata.get("nbgrader", {}).get("grade_id", "").replace("-", "_")
            cell.source = answers.get(name, cell.source)
        (handed_in / student).mkdir(parents=True)
        nbformat.write(notebook, handed_in / student / "my copy.ipynb")

    submit("Žofia", "source")
    submit("blank", "release", check_delta_rule="pass")  # an emptied check must be put back
    submit("crashes", "source", delta_rule="import os; os._exit(1)")
    submit("hangs", "source", delta_rule="def delta_rule(*_):\n    while True: pass")
    shutil.copy(course / "source/00_welcome.ipynb", handed_in / "lone.ipynb")
    (handed_in / "=1+1.ipynb").write_text("not a notebook")
    shutil.copytree(handed_in / "blank", handed_in / "blank/.ipynb_checkpoints")

    marks = tmp_path / "marks.csv"
    assert main(["grade", str(handed_in), "--out", str(marks), "--timeout", "25", *masters]) == 0
    rows = {
        row["student"]: row for row in csv.DictReader(marks.read_text("utf-8-sig").splitlines())
    }
    assert {name: (row["points"], row["status"][:10]) for name, row in rows.items()} == {
        "Žofia": ("5", "ok"),
        "lone": ("3", "ok"),
        "blank": ("0", "ok"),
        "crashes": ("3", "a cell cra"),
        "hangs": ("3", "a cell hun"),
        "'=1+1": ("0", "not graded"),
    }
    assert (rows["Žofia"]["out_of"], rows["hangs"]["missed"]) == ("5", "delta-rule")

    assert main(["grade", str(handed_in), "--out", str(marks), *masters]) == 2  # keeps the marks

    (course / "release" / LESSON).write_text("an instructor's edits")
    assert main(["assign", "--out", str(course), *masters]) == 2
    assert (course / "release" / LESSON).read_text() == "an instructor's edits"
