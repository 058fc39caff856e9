"""scikit-learn compatible recalibration of predicted probabilities."""

from .calibrators import (
    BaseCalibrator,
    ChainedCalibration,
    DirichletCalibration,
    IsotonicCalibration,
    SplineScaling,
    StackedCalibration,
    TemperatureScaling,
    UtilityPatching,
    VectorScaling,
)
from .classifier import RecalibratedClassifier
from .metrics._costs import best_action

__version__ = "0.1.0"

__all__ = [
    "BaseCalibrator",
    "ChainedCalibration",
    "DirichletCalibration",
    "IsotonicCalibration",
    "RecalibratedClassifier",
    "SplineScaling",
    "StackedCalibration",
    "TemperatureScaling",
    "UtilityPatching",
    "VectorScaling",
    "best_action",
]
