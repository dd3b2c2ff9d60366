"""Turn each question that a letter answers into buttons, with the checker's own verdicts."""

from html import escape
from typing import Any

from nbformat.v4 import new_markdown_cell

from ubal.exercises.bank import EXERCISES
from ubal.exercises.checking import diagnose
from ubal.exercises.kinds import Choice
from ubal_teaching.cells import cells_of


def _buttons(name: str, choice: Choice) -> str:
    buttons = (
        f'<button type="button" aria-pressed="false" '
        f'data-verdict="{escape(diagnose(name, letter) or "Correct.")}">({letter})</button>'
        for letter in sorted({*choice.right, *choice.hints})
    )
    return (
        f'<fieldset class="prediction" id="answer-{name}"><legend>Your answer</legend>'
        f'{"".join(buttons)}<p role="status"></p></fieldset>'
    )


def make_answerable(notebook: Any) -> None:
    read, stubs = cells_of(notebook), set()
    for k, cell in enumerate(read):
        if cell.kind == "markdown" and cell.points:
            stubs.add(cell.grade_id)  # a page has nowhere to write
        name = cell.grade_id.removeprefix("check-")
        if cell.checks and isinstance(choice := EXERCISES.get(name), Choice):
            stubs.add(name)
            notebook.cells[k] = new_markdown_cell(_buttons(name, choice))
            # In a template, neither the browser's find nor a search result's excerpt shows it.
            after = next(j for j in range(k, len(read)) if "solution" in read[j].tags)
            hidden = (
                f'<template id="answer-{name}-solution">\n\n{read[after].source}\n\n</template>'
            )
            notebook.cells[after].source = hidden
    notebook.cells = [
        c for c, as_read in zip(notebook.cells, read) if as_read.grade_id not in stubs
    ]
