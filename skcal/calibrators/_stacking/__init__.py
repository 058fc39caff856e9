"""The stack, with its candidates and its blend."""

from ._condensed import condensed
from ._map import StackedCalibration

__all__ = ["StackedCalibration", "condensed"]
