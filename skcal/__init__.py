"""scikit-learn compatible recalibration of predicted probabilities."""

from . import ambiguity as ambiguity
from . import calibrators as calibrators
from . import decision as decision
from . import export as export
from . import metrics as metrics
from . import model_selection as model_selection
from . import monitoring as monitoring
from . import multidistribution as multidistribution
from . import plot as plot
from . import preprocessing as preprocessing
from . import report as report
from . import utilities as utilities
from ._estimator._old_formats import restore_old_names as _restore_old_names
from ._estimator._saving import publish as _publish
from .calibrators import (
    BaseCalibrator,
    ChainedCalibration,
    DirichletCalibration,
    GroupwiseCalibration,
    HistogramBinning,
    InterceptScaling,
    IntervalCalibration,
    IsotonicCalibration,
    Multicalibration,
    MultilabelCalibration,
    SplineScaling,
    StackedCalibration,
    TemperatureScaling,
    UtilityPatching,
    VectorScaling,
)
from .classifier import RecalibratedClassifier
from .decision import DecisionClassifier
from .metrics._errors._costs import best_action
from .multidistribution import (
    MultiDistributionCalibrator,
    MultiDistributionCalibratorCV,
    max_entropy_mixture,
)
from .shift import LabelShiftCorrection

__version__ = "0.1.0"

__all__ = [
    "BaseCalibrator",
    "ChainedCalibration",
    "DecisionClassifier",
    "DirichletCalibration",
    "GroupwiseCalibration",
    "HistogramBinning",
    "InterceptScaling",
    "IntervalCalibration",
    "IsotonicCalibration",
    "LabelShiftCorrection",
    "MultiDistributionCalibrator",
    "MultiDistributionCalibratorCV",
    "Multicalibration",
    "MultilabelCalibration",
    "RecalibratedClassifier",
    "SplineScaling",
    "StackedCalibration",
    "TemperatureScaling",
    "UtilityPatching",
    "VectorScaling",
    "best_action",
    "max_entropy_mixture",
]


_publish(
    ambiguity,
    calibrators,
    decision,
    metrics,
    model_selection,
    monitoring,
    multidistribution,
    report,
    utilities,
)
_restore_old_names()
