"""The docs' code runs, the notebooks are saved whole, and their checks can fail."""

import os
import re
import shutil
import subprocess
import sys

import nbformat
import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda p: p.name
)
def test_a_pages_code_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    environment = {**os.environ, "UBAL_DATA": str(ROOT / "data")}
    subprocess.run(
        [sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, env=environment, check=True
    )


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("notebooks/*.ipynb"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([\w./-]+\.(?:md|ipynb|png))", page.read_text("utf-8")):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.name)
def test_a_notebook_is_saved_from_one_clean_run(path):
    """nbval does not compare a cell that has no execution count."""
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not [out for cell in cells for out in cell.outputs if out.get("name") == "stderr"]


def test_breaking_the_rules_sign_turns_the_notebook_checks_red(tmp_path):
    shutil.copytree(ROOT / "ubal", tmp_path / "ubal")
    shutil.copy(ROOT / "notebooks/00_welcome.ipynb", tmp_path)

    def nbval():
        options = [
            "--nbval",
            "--nbval-current-env",
            "--nbval-sanitize-with",
            ROOT / "tests/nbval.cfg",
        ]
        command = [sys.executable, "-m", "pytest", "-x", *options, "00_welcome.ipynb"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True)

    assert nbval().returncode == 0  # and so a notebook also runs alone in a folder
    rule = tmp_path / "ubal/rules/ubal.py"
    rule.write_bytes(rule.read_bytes().replace(b"(t[q] - e_F)", b"(-t[q] + e_F)"))
    broken = nbval()
    assert broken.returncode == 1 and b"AssertionError" in broken.stdout
