"""Plots in scikit-learn's Display style. They need the ``plot`` extra."""

from ._decision_curve import DecisionCurveDisplay
from ._distribution import ErrorDistributionDisplay
from ._groups import GroupCalibrationDisplay
from ._map import CalibrationMapDisplay
from ._monitor import MonitorDisplay
from ._reliability import ReliabilityDisplay
from ._residuals import CumulativeResidualDisplay
from ._robustness import RobustnessDisplay
from ._segments import SegmentDisplay

__all__ = [
    "CalibrationMapDisplay",
    "CumulativeResidualDisplay",
    "DecisionCurveDisplay",
    "ErrorDistributionDisplay",
    "GroupCalibrationDisplay",
    "MonitorDisplay",
    "ReliabilityDisplay",
    "RobustnessDisplay",
    "SegmentDisplay",
]
