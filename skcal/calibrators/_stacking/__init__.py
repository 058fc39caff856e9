"""The stack, with its candidates and its blend."""

from ._candidates import PASSTHROUGH
from ._condensed import condensed
from ._map import StackedCalibration, lacks_class_bias

__all__ = ["PASSTHROUGH", "StackedCalibration", "condensed", "lacks_class_bias"]
