"""scikit-learn compatible recalibration of predicted probabilities."""

from . import ambiguity as ambiguity
from . import metrics as metrics
from . import model_selection as model_selection
from . import plot as plot
from . import utilities as utilities
from .calibrators import (
    BaseCalibrator,
    ChainedCalibration,
    DirichletCalibration,
    GroupwiseCalibration,
    HistogramBinning,
    IsotonicCalibration,
    SplineScaling,
    StackedCalibration,
    TemperatureScaling,
    UtilityPatching,
    VectorScaling,
)
from .classifier import RecalibratedClassifier
from .metrics._costs import best_action
from .multidistribution import (
    MultiDistributionCalibrator,
    MultiDistributionCalibratorCV,
    max_entropy_mixture,
)

__version__ = "0.1.0"

__all__ = [
    "BaseCalibrator",
    "ChainedCalibration",
    "DirichletCalibration",
    "GroupwiseCalibration",
    "HistogramBinning",
    "IsotonicCalibration",
    "MultiDistributionCalibrator",
    "MultiDistributionCalibratorCV",
    "RecalibratedClassifier",
    "SplineScaling",
    "StackedCalibration",
    "TemperatureScaling",
    "UtilityPatching",
    "VectorScaling",
    "best_action",
    "max_entropy_mixture",
]
