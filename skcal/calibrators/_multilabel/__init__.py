"""The multilabel map, with its line for each label."""

from ._map import MultilabelCalibration

__all__ = ["MultilabelCalibration"]
