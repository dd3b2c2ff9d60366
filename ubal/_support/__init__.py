"""Plumbing that a reader can skip: argument checks, files and progress bars."""

import os
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
PathLike = str | os.PathLike[str]
