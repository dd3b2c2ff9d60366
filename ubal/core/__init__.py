"""Nets, tasks, scores and the reference loop: what rules are written in. NumPy alone."""
# ruff: noqa: F401  (these imports are the folder's names)

from ubal.core.architecture import Architecture
from ubal.core.circuit import Circuit
from ubal.core.learning import History, Plan
from ubal.core.network import Network
from ubal.core.primitives import Activity, Addition, Change, Settling, add_to, dM, dW, mix, settle
from ubal.core.scores import Criterion
from ubal.core.task import Task, one_hot
