"""Watching a deployed model's calibration, for as long as it runs."""

from ._monitor import CalibrationMonitor, Drift

__all__ = ["CalibrationMonitor", "Drift"]
