"""Plots in scikit-learn's Display style. They need the ``plot`` extra."""

from ._distribution import ErrorDistributionDisplay
from ._groups import GroupCalibrationDisplay
from ._reliability import ReliabilityDisplay
from ._residuals import CumulativeResidualDisplay
from ._robustness import RobustnessDisplay

__all__ = [
    "CumulativeResidualDisplay",
    "ErrorDistributionDisplay",
    "GroupCalibrationDisplay",
    "ReliabilityDisplay",
    "RobustnessDisplay",
]
