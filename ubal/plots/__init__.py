"""The course's pictures. Nothing here trains a net."""
# ruff: noqa: F401  (these imports are the public names)

from ubal.plots.arms import arm_poses, population, workspace
from ubal.plots.diagrams import lineage, network, phases, synapse, two_phases
from ubal.plots.intervals import learning_curves, success_curve, success_dots
from ubal.plots.nets import (
    against_truth,
    decision_surface,
    hidden_codes,
    pictures,
    settling,
    with_gaps,
)
from ubal.plots.results import atlas, fig2, fig3, lasting, published, settings, success_map
from ubal.plots.studies import (
    accuracies,
    arena,
    arm_errors,
    completion_scores,
    depth,
    hidden_learning,
    relatives,
)
from ubal.plots.style import colour, panels, show, use_style
