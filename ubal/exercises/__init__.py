"""Checks for the notebooks' exercises."""

from ubal.exercises.checking import check

__all__ = ["check"]
