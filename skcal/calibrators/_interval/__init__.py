"""Intervals for calibrated probabilities."""

from ._map import IntervalCalibration

__all__ = ["IntervalCalibration"]
