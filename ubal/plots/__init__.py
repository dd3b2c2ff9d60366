"""The course's pictures. Nothing here trains a net."""

from ubal.plots.nets import decision_surface, hidden_codes, phases, pictures, settling
from ubal.plots.results import (
    atlas,
    fig2,
    fig3,
    hidden_learning,
    mnist,
    published,
    settings,
    success_curve,
    success_dots,
    success_map,
)
from ubal.plots.style import colour, use_style

__all__ = [
    "atlas",
    "colour",
    "decision_surface",
    "fig2",
    "fig3",
    "hidden_codes",
    "hidden_learning",
    "mnist",
    "phases",
    "pictures",
    "published",
    "settings",
    "settling",
    "success_curve",
    "success_dots",
    "success_map",
    "use_style",
]
