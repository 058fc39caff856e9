"""Calibration maps: classifiers and transformers whose ``X`` holds class scores."""

from ._base import BaseCalibrator
from ._chain import ChainedCalibration
from ._dirichlet import DirichletCalibration
from ._groupwise import GroupwiseCalibration
from ._histogram import HistogramBinning
from ._intercept import InterceptScaling
from ._interval import IntervalCalibration
from ._isotonic import IsotonicCalibration
from ._multicalibration import Multicalibration
from ._multilabel import MultilabelCalibration
from ._patching import Patch, UtilityPatching
from ._spline import SplineScaling
from ._stacking import StackedCalibration
from ._temperature import TemperatureScaling
from ._vector import VectorScaling

__all__ = [
    "BaseCalibrator",
    "ChainedCalibration",
    "DirichletCalibration",
    "GroupwiseCalibration",
    "HistogramBinning",
    "InterceptScaling",
    "IntervalCalibration",
    "IsotonicCalibration",
    "Multicalibration",
    "MultilabelCalibration",
    "Patch",
    "SplineScaling",
    "StackedCalibration",
    "TemperatureScaling",
    "UtilityPatching",
    "VectorScaling",
]
