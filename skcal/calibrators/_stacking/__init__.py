"""The stack, with its candidates and its blend."""

from ._candidates import PASSTHROUGH
from ._condensed import condensed
from ._map import StackedCalibration

__all__ = ["PASSTHROUGH", "StackedCalibration", "condensed"]
