"""One look, one colour per rule, and figures that are sharp on the page and have alt text."""

import base64
import html
import io
import re

import matplotlib.pyplot as plt
from cycler import cycler
from IPython.display import display
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

# Okabe and Ito's colour-blind-safe palette.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, GREY, BLACK = "#CC79A7", "#56B4E9", "#808080", "#000000"
CYCLE = [BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, GREY, BLACK]
RULE_COLOURS = {
    "nubal": GREEN,
    "ubal": BLUE,
    "bal": VERMILION,
    "generec": ORANGE,
    "chl": ORANGE,
    # Okabe and Ito's colours have run out; these are from Paul Tol's muted set.
    "kolen": "#999933",
    "direct": "#882255",
    "equilibrium": "#332288",
    "predictive": "#44AA99",
    "target": "#88CCEE",
    "hebb": "#AA4499",
    "node": "#117733",
    "feedback": PURPLE,
    "backprop": BLACK,
    "recirculation": "#3377BB",  # near UBAL's blue: it grows from its echo
}
DENSITY = 2


def colour(label: str) -> str:
    """The colour of the rule that the first word of `label` names, or grey."""
    return RULE_COLOURS.get(re.split("[^a-z]", label.lower())[0], GREY)


def use_style() -> None:
    """Make the course's look matplotlib's default."""
    plt.rcParams.update(
        {
            "figure.figsize": (6.4, 3.4),
            "figure.dpi": 100,
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": 11,
            "axes.prop_cycle": cycler(color=CYCLE),
            "legend.frameon": False,
            "lines.markersize": 4,
        }
    )


def panels(
    n: int, columns: int, size: tuple[float, float] = (3.15, 2.6)
) -> tuple[Figure, list[Axes]]:
    """A figure with `n` panels of `size` inches, so that a reader's extra case gets one too."""
    rows, columns = -(-n // columns), min(n, columns)
    figure = plt.figure(figsize=(columns * size[0], rows * size[1]))
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(n)]


def show(alt: str) -> None:
    """Use in place of `plt.show()`. `alt` says what the current figure shows."""
    figure, drawn = plt.gcf(), io.BytesIO()
    plt.close(figure)
    figure.savefig(drawn, format="png", dpi=DENSITY * figure.dpi, pil_kwargs={"compress_level": 0})
    show_png(drawn.getvalue(), alt, f"<Figure: {alt}>")


def show_png(drawn: bytes, alt: str, text: str, around: str = "{}") -> None:
    """`around` is HTML with {} for the picture, and `text` is for where no picture can be."""
    image, packed = Image.open(io.BytesIO(drawn)), io.BytesIO()
    # A palette keeps saved notebooks small.
    image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(packed, "png")
    png, width = base64.b64encode(packed.getvalue()).decode(), round(image.width / DENSITY)
    # JupyterLab reads alt text only from HTML; a PDF export reads only the PNG.
    tag = (
        f'<img alt="{html.escape(alt)}" width="{width}" style="max-width: 100%; height: auto" '
        f'src="data:image/png;base64,{png}">'
    )
    display(
        {"text/html": around.replace("{}", tag), "image/png": png, "text/plain": text},
        metadata={"image/png": {"width": width, "alt": alt}},
        raw=True,
    )
