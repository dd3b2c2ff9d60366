"""Biologically plausible learning rules, and a fast bench for studying them.

Start with rules/ubal.py, which is the paper's rule, and core/learning.py, the training loop.
"""

from ubal import datasets, stats, tasks
from ubal._support.version import __version__
from ubal.core import Network, Settling, Task, add_to, dM, dW, mix, one_hot, settle
from ubal.core.primitives import sigmoid, softmax
from ubal.engine import NotCompilable
from ubal.rules.backprop import Backprop, DirectFeedbackAlignment, FeedbackAlignment, KolenPollack
from ubal.rules.bal import BAL
from ubal.rules.equilibrium import EquilibriumPropagation
from ubal.rules.generec import AlmeidaPineda, GeneRec
from ubal.rules.hebb import Hebb
from ubal.rules.nubal import NUBAL
from ubal.rules.perturbation import NodePerturbation
from ubal.rules.predictive import PredictiveCoding
from ubal.rules.presets import PRESETS
from ubal.rules.rule import Rule
from ubal.rules.target import TargetPropagation
from ubal.rules.ubal import UBAL
from ubal.training import DivergenceError, Runs, random_settings, score, sweep, train, train_many

__all__ = [
    "BAL",
    "NUBAL",
    "PRESETS",
    "UBAL",
    "AlmeidaPineda",
    "Backprop",
    "DirectFeedbackAlignment",
    "DivergenceError",
    "EquilibriumPropagation",
    "FeedbackAlignment",
    "GeneRec",
    "Hebb",
    "KolenPollack",
    "Network",
    "NodePerturbation",
    "NotCompilable",
    "PredictiveCoding",
    "Rule",
    "Runs",
    "Settling",
    "TargetPropagation",
    "Task",
    "__version__",
    "add_to",
    "dM",
    "dW",
    "datasets",
    "mix",
    "one_hot",
    "random_settings",
    "score",
    "settle",
    "sigmoid",
    "softmax",
    "stats",
    "sweep",
    "tasks",
    "train",
    "train_many",
]
