"""Choosing among models and calibration maps."""

from ._compare import compare_calibrators
from ._comparison import CalibratorComparison
from ._refit import BestCalibrated, best_calibrated
from ._scorers import (
    CalibrationScorer,
    calibration_scorer,
    disparity_scorer,
    multilabel_calibration_scorer,
    segment_scorer,
    utility_calibration_scorer,
    worst_group_scorer,
)

__all__ = [
    "BestCalibrated",
    "CalibrationScorer",
    "CalibratorComparison",
    "best_calibrated",
    "calibration_scorer",
    "compare_calibrators",
    "disparity_scorer",
    "multilabel_calibration_scorer",
    "segment_scorer",
    "utility_calibration_scorer",
    "worst_group_scorer",
]
