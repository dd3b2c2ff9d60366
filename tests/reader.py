"""A reader of a notebook, in this process and at a small size, who reruns cells and turns knobs."""

import ast
import hashlib
import importlib
import inspect
import io
import pkgutil
import re
import sys
import warnings
from contextlib import redirect_stdout
from functools import cache, wraps
from typing import NamedTuple

import matplotlib.pyplot as plt
import nbformat

import ubal
from ubal import experiments, plots, widgets
from ubal.datasets import load_mnist

MOST = {"n_nets": 8, "max_epochs": 20, "streak": 10}
MOST_PATTERNS, MOST_INPUTS = 256, 8000


def _shrunk(function, asked):
    """`function` with less work to do. It notes in `asked` how much work was asked for."""

    signature = inspect.signature(function)
    rest = [p.name for p in signature.parameters.values() if p.kind is p.VAR_KEYWORD]

    @wraps(function)
    def call(*args, **kwargs):
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        asked.append((len(given["task"]), given.get("epochs")))
        for options in (given, *(value for name, value in given.items() if name in rest)):
            asked.append([options.get(name) for name in MOST])
            for name in MOST.keys() & options.keys():
                if options[name]:
                    options[name] = min(options[name], MOST[name])
        if not given.get("n_nets", 1) and (given | given.get("options", {})).get("start") is None:
            given["n_nets"] = MOST["n_nets"]
        if len(given["task"]) > MOST_PATTERNS:
            given["task"] = given["task"][:MOST_PATTERNS]
        if isinstance(held_out := given.get("validation"), dict):
            given["validation"] = {name: task[:MOST_PATTERNS] for name, task in held_out.items()}
        elif held_out is not None:
            given["validation"] = held_out[:MOST_PATTERNS]
        if "epochs" in given:
            given["epochs"] = min(given["epochs"], 1 + MOST_INPUTS // given["task"].x.size)
        return function(*bound.args, **bound.kwargs)

    return call


@cache
def _few_images(folder):
    return tuple(part[:n] for part, n in zip(load_mnist(folder), (1800, 500)))


def names(source, context):
    nodes = list(ast.walk(ast.parse(source)))
    found = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, context)}
    defined = {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    return found | defined if context is ast.Store else found


class Knob(NamedTuple):
    """A line such as `n = 4  # try 3, 8`, in code cell number `cell`."""

    cell: int
    name: str
    values: list


def knobs(cells):
    found = []
    for k, source in enumerate(cells):
        ends = {node.end_lineno: node for node in ast.parse(source).body}
        for number, line in enumerate(source.split("\n"), 1):
            if marked := re.search("# try (.*)", line):
                assert isinstance(ends.get(number), ast.Assign), f"not at the top level: {line}"
                values = ast.literal_eval(f"[{marked[1]}]")
                found.append(Knob(k, ast.unparse(ends[number].targets[0]), values))
    return found


def turned(source, name, value):
    """The cell with its knob `name` set to `value`."""
    tree = ast.parse(source)
    for node in tree.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            node.value = ast.parse(repr(value), mode="eval").body
    return ast.unparse(tree)


class Reader:
    def __init__(self, path, monkeypatch):
        self.cells = [c.source for c in nbformat.read(path, 4).cells if c.cell_type == "code"]
        self.names, self.looks, self.asked = {"__name__": "__main__"}, True, []
        for found in pkgutil.iter_modules(experiments.__path__):  # or they would stay shrunk
            importlib.import_module(f"ubal.experiments.{found.name}")
        smaller = {f: _shrunk(f, self.asked) for f in (ubal.train, ubal.train_many, ubal.sweep)}
        for function, small in (smaller | {load_mnist: _few_images}).items():
            for name, module in list(sys.modules.items()):
                if name.split(".")[0] == "ubal" and vars(module).get(function.__name__) is function:
                    monkeypatch.setattr(module, function.__name__, small)
        monkeypatch.setattr(plots, "show", self._show)
        monkeypatch.setattr(widgets.live, "PATIENCE", float("inf"))
        monkeypatch.delenv("UBAL_STRICT")
        monkeypatch.chdir(path.parent)

    def run_all(self):
        self.first = [self.run(cell) for cell in self.cells]
        return self

    def _show(self, alt):
        figure, pixels = plt.gcf(), io.BytesIO()
        if self.looks:
            figure.set_layout_engine("none")
            figure.savefig(pixels, format="raw", dpi=30)
        plt.close(figure)
        print(alt, hashlib.sha1(pixels.getvalue()).hexdigest())

    def run(self, source):
        """All that the cell shows, as text, and how much training it asked for."""
        self.asked.clear()
        body, shown = ast.parse(source).body, io.StringIO()
        last = body.pop().value if body and isinstance(body[-1], ast.Expr) else ast.Constant(None)
        with redirect_stdout(shown), warnings.catch_warnings(action="ignore"):
            exec(compile(ast.Module(body, []), "<cell>", "exec"), self.names)
            value = eval(ast.unparse(last), self.names)
        if hasattr(value, "picture"):
            value = hashlib.sha1(value.picture.value).hexdigest()
        return f"{shown.getvalue()}{value!r}{self.asked}"

    def follows(self, knob, value):
        """Turn a knob, run all that depends on it, and undo. Did anything show a difference?"""
        before, changed, differs = dict(self.names), set(), False
        try:
            for k, cell in list(enumerate(self.cells))[knob.cell :]:
                if k == knob.cell or changed & (names(cell, ast.Load) - names(cell, ast.Store)):
                    source = turned(cell, knob.name, value) if k == knob.cell else cell
                    differs |= self.run(source) != self.first[k]
                    changed |= names(cell, ast.Store)
                    self.looks = not differs  # drawing the pixels is slow
        except Exception as error:
            error.add_note(f"with {knob.name} = {value!r}, in this cell:\n{cell}")
            raise
        finally:
            self.names.update(before)
            self.looks = True
        return differs
