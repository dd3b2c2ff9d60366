"""Sliders wired to the frames."""

import io
import math
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from weakref import WeakSet

import ipywidgets as w
from IPython.display import display
from matplotlib.figure import Figure
from traitlets import Unicode

from ubal import UBAL, Network, Task
from ubal._support import Array
from ubal.completion import Completer
from ubal.experiments.arm import Arm
from ubal.plots.style import DENSITY, show_png
from ubal.rules._checks import check_task
from ubal.widgets import frames

_players: WeakSet[Any] = WeakSet()
# A widget is not saved with its notebook, so a still picture follows it. Live controls hide the
# picture, and the picture hides the error that JupyterLab shows for controls that are gone.
STILL = (
    '<div class="ubal-still NAME">{}<p><em>A still picture. Run the notebook to get its controls.'
    "</em></p><style>.jp-OutputArea-child:has(+ * .ubal-still):not(:has(.widget-vbox)) "
    "{display: none}</style></div>"
)


class Panel(w.VBox):
    """Named `controls` above a `picture`."""

    frame: Callable[..., Figure]  # draws any values of the controls; the site stores its results

    def __init__(self, controls: Mapping[str, Any]) -> None:
        self.controls = dict(controls)
        self.picture = w.Image(layout={"max_width": "100%", "align_self": "flex-start"})
        # The front end sets a tooltip only on a widget that has an empty description.
        self.picture.add_traits(description=Unicode().tag(sync=True))
        self._still = f"ubal-{zlib.crc32(' '.join(controls).encode())}"
        hider = w.HTML(f"<style>.{self._still} {{display: none}}</style>", layout={"height": "0"})
        row = w.Box([*controls.values()], layout={"flex_flow": "row wrap"})
        super().__init__([row, self.picture, hider])

    def values(self) -> dict[str, Any]:
        return {name: control.value for name, control in self.controls.items()}

    def show(self, figure: Figure) -> None:
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=100 * DENSITY, pil_kwargs={"compress_level": 1})
        self.picture.layout.width = f"{100 * figure.get_figwidth():.0f}px"
        self.picture.value = png.getvalue()
        # An Image has no alt text; a screen reader falls back on its tooltip.
        self.picture.tooltip = frames.words(figure)

    def _ipython_display_(self) -> None:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display({"application/vnd.jupyter.widget-view+json": view}, raw=True)
        alt = f"The picture under these controls: {', '.join(self.controls).replace('_', ' ')}."
        show_png(bytes(self.picture.value), alt, repr(self), STILL.replace("NAME", self._still))

    def __repr__(self) -> str:
        return "<interactive controls: run the notebook to use them>"


def _labelled(label: str, kind: Any, **options: Any) -> Any:
    # Updating on release keeps a drag from queueing a frame for every position passed.
    style = {"description_width": "6.5em"}
    return kind(description=label, style=style, continuous_update=False, **options)


def slider(label: str, value: float, low: float, high: float, step: float = 1) -> Any:
    kind = w.IntSlider if isinstance(step, int) else w.FloatSlider
    return _labelled(label, kind, value=value, min=low, max=high, step=step)


def log_slider(label: str, value: float, low: float, high: float) -> Any:
    low, high = math.log10(low), math.log10(high)
    return _labelled(label, w.FloatLogSlider, value=value, min=low, max=high, step=0.01)


def _panel(frame: Callable[..., Figure], **controls: Any) -> Panel:
    panel = Panel(controls)
    panel.frame = frame

    def redraw(_: Any = None) -> None:
        panel.show(frame(**panel.values()))

    for control in controls.values():
        control.observe(redraw, "value")
    redraw()
    return panel


def phases(net: Network, rule: UBAL, task: Task) -> Panel:
    """Step one pattern through UBAL's phases to one weight's change, in a three-layer net."""
    check_task(net.architecture, task)
    if net.depth != 2:
        raise ValueError(f"this widget needs a net of three layers, not one of sizes {net.sizes}")
    return _panel(
        partial(frames.phases, net, rule, task),
        stage=w.SelectionSlider(options=frames.STAGES, description="stage"),
        pattern=slider("pattern", 1, 1, len(task)),
        hidden=slider("from hidden", 1, 1, net.sizes[1]),
        output=slider("to output", 1, 1, net.sizes[2]),
    )


def settling(net: Network, task: Task) -> Panel:
    """GeneRec's two phases settling, in a three-layer net."""
    check_task(net.architecture, task)
    return _panel(
        partial(frames.settling, net, task),
        weight_scale=slider("weights ×", 1, 0, 5, 0.25),
        step=slider("step", 0.2, 0.05, 1, 0.05),
        pattern=slider("pattern", 1, 1, len(task)),
    )


def training(runs: Mapping[str, list[Network]], task: Task, every: int = 1) -> Panel:
    """Play and scrub through snapshots that were taken `every` so many epochs."""
    last = every * (min(map(len, runs.values())) - 1)
    epoch = slider("epoch", 0, 0, last, every)
    # A typed epoch moves to the snapshot that is shown for it.
    epoch.observe(lambda _: setattr(epoch, "value", epoch.value // every * every), "value")
    panel = _panel(partial(frames.training, runs, task, every), epoch=epoch)
    play = w.Play(min=0, max=last, step=every * max(1, last // every // 40), interval=300)
    # A player outlives its cell's output, and would keep the kernel drawing for no one.
    for old in _players:
        setattr(old, "playing" if old.has_trait("playing") else "_playing", False)  # 8, or 7
    _players.add(play)
    w.jslink((play, "value"), (epoch, "value"))
    panel.children[0].children = (play, epoch)
    return panel


def recall(net: Network, task: Task) -> Panel:
    """Damage a cue and see what is recalled. Patterns must be binary."""
    check_task(net.architecture, task)
    return _panel(
        partial(frames.recall, net, task),
        removed=slider("bits lost", 0, 0, int(task.x.sum(1).max())),
        added=slider("bits added", 0, 0, 24),
        pair=slider("pair", 1, 1, len(task)),
    )


def blend(net: Network) -> Panel:
    """Blend two labels and see the image that the net draws."""
    last = net.sizes[-1] - 1
    return _panel(
        partial(frames.blend, net),
        share=slider("blend", 0.5, 0, 1, 0.05),
        first=slider("first label", min(3, last), 0, last),
        second=slider("second label", min(8, last), 0, last),
    )


def reach(arm: Arm, net: Network) -> Panel:
    """Move a target and see the arm reach for it."""
    return _panel(
        partial(frames.reach, arm, net),
        x=slider("target x", 0.4, -1, 1, 0.1),
        y=slider("target y", 0.6, -0.5, 1, 0.1),
    )


def nudging(net: Network, x: Array, y: Array) -> Panel:
    """Vary the nudge and the time to settle, for one pattern and a symmetric net."""
    return _panel(
        partial(frames.nudging, net, x, y),
        nudge=log_slider("nudge β", 0.01, 0.001, 1),
        steps=slider("steps", 10, 2, 60, 2),
        weight_scale=slider("weights ×", 1, 0.25, 3, 0.25),
    )


def hiding(memory: Completer, rows: Array) -> Panel:
    """Hide a share of one of these digits, from one side or at random."""
    return _panel(
        partial(frames.hiding, memory, rows),
        hidden=slider("% hidden", 50, 0, 100, 5),
        where=w.Dropdown(options=list(frames.ORDERS), description="where"),
        digit=slider("example", 1, 1, len(rows)),
    )
