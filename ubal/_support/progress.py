"""Keeping long work visible and interruptible."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import Any

DELAY = 1  # seconds; quicker work shows nothing

_outer_bar: ContextVar[Any] = ContextVar("outer_bar", default=None)


class NoBar:
    def update(self, n: float) -> None: ...


class NotebookLine:
    """A file for tqdm: one line of a cell's output, which vanishes when blanked.

    A widget would stay in the saved notebook as an error, and stderr as a red box.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        self.handle: Any = None
        self.cell = copy_context()  # so that a worker thread writes under the caller's cell

    def write(self, text: str) -> None:
        from IPython.display import display

        if not text.strip("\r"):
            return
        line = {"text/plain": text.strip()} if text.strip() else {}
        if self.handle is not None:
            self.cell.copy().run(self.handle.update, line, raw=True)
        elif line:
            self.handle = self.cell.copy().run(display, line, raw=True, display_id=True)


def _in_notebook() -> bool:
    return "ipykernel" in sys.modules


def _is_watched() -> bool:
    """A log that is no terminal would keep every state of a bar."""
    on_screen = _in_notebook() or sys.stderr is not None and sys.stderr.isatty()
    return on_screen and not os.environ.get("TQDM_DISABLE")


def say(text: str) -> None:
    """A line that stays. A notebook would show stderr as a red box."""
    print(text, file=sys.stdout if _in_notebook() else sys.stderr)


def _line(**options: Any) -> Any:
    from tqdm import tqdm

    if _in_notebook():
        options.update(file=NotebookLine(), ncols=90, position=0)
    return tqdm(leave=False, **options)


@contextmanager
def bar(total: int, unit: str, shown: bool, label: str = "") -> Iterator[Any]:
    """A progress bar that appears after a second and leaves no trace.

    Inside another bar it shows nothing, and advances that bar if both count the same `unit`.
    """
    outer = _outer_bar.get()
    if not shown or not _is_watched():
        yield NoBar()
    elif outer is not None:
        yield outer if outer.unit == unit else NoBar()
    else:
        scaled = total > 10_000
        with _line(total=total, unit=unit, desc=label, delay=DELAY, unit_scale=scaled) as line:
            token = _outer_bar.set(line)
            try:
                yield line
            finally:
                _outer_bar.reset(token)


@contextmanager
def notice(text: str) -> Iterator[None]:
    """Show `text` if the block takes over a second, and leave no trace."""
    if not _is_watched():
        yield
        return
    with _line(desc=text, bar_format="{desc}", delay=DELAY, mininterval=0) as line:
        timer = threading.Timer(1.1 * DELAY, line.update)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
