"""Multi-distribution learning: predictors with the least worst-case loss."""

from ._cv import MultiDistributionCalibratorCV
from ._estimator import MultiDistributionCalibrator
from ._exact import MaxEntropyMixture, max_entropy_mixture

__all__ = [
    "MaxEntropyMixture",
    "MultiDistributionCalibrator",
    "MultiDistributionCalibratorCV",
    "max_entropy_mixture",
]
