"""Isotonic calibration, with its curve."""

from ._map import IsotonicCalibration

__all__ = ["IsotonicCalibration"]
