"""Plots in scikit-learn's Display style. They need the ``plot`` extra."""

from ._decision_curve import DecisionCurveDisplay
from ._distribution import ErrorDistributionDisplay
from ._groups import GroupCalibrationDisplay
from ._map import CalibrationMapDisplay
from ._reliability import ReliabilityDisplay
from ._residuals import CumulativeResidualDisplay
from ._robustness import RobustnessDisplay

__all__ = [
    "CalibrationMapDisplay",
    "CumulativeResidualDisplay",
    "DecisionCurveDisplay",
    "ErrorDistributionDisplay",
    "GroupCalibrationDisplay",
    "ReliabilityDisplay",
    "RobustnessDisplay",
]
