"""Errors and costs, each as one number."""

from ._binned import (
    assign_bins,
    binned_calibration_error,
    binned_error,
)
from ._costs import Costs, expected_cost, mean_costs
from ._decomposition import (
    LossDecomposition,
    decompose_sample,
    loss_decomposition,
    splitting_map,
)
from ._distribution import ErrorDistribution, utility_error_distribution
from ._multilabel import multilabel_calibration_error
from ._utility_error import utility_calibration_error
from ._witness import (
    DistanceBounds,
    calibration_distance_bounds,
    smooth_calibration_error,
    weighted_calibration_error,
)

__all__ = [
    "Costs",
    "DistanceBounds",
    "ErrorDistribution",
    "LossDecomposition",
    "assign_bins",
    "binned_calibration_error",
    "binned_error",
    "calibration_distance_bounds",
    "decompose_sample",
    "expected_cost",
    "loss_decomposition",
    "mean_costs",
    "multilabel_calibration_error",
    "smooth_calibration_error",
    "splitting_map",
    "utility_calibration_error",
    "utility_error_distribution",
    "weighted_calibration_error",
]
