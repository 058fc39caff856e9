"""Calibration metrics, all ``f(y_true, y_proba, *, labels, sample_weight, ...)``."""

from ._audit import UtilityAudit, audit_utility
from ._binned import binned_calibration_error
from ._bounds import ErrorBounds, utility_error_bounds
from ._costs import expected_cost
from ._decision_guarantee import DecisionGuarantee, decision_guarantee
from ._decomposition import LossDecomposition, loss_decomposition
from ._distribution import ErrorDistribution, utility_error_distribution
from ._group_report import group_report
from ._groups import calibration_disparity, worst_group_loss
from ._multilabel import multilabel_calibration_error
from ._net_benefit import net_benefit
from ._posterior import (
    ErrorComparison,
    ErrorPosterior,
    compare_utility_errors,
    utility_error_posterior,
)
from ._reliability_table import reliability_table
from ._segments import SegmentAudit, audit_segments, segment_calibration_error
from ._utility_error import utility_calibration_error
from ._validation_statistics import validation_statistics
from ._witness import (
    DistanceBounds,
    calibration_distance_bounds,
    smooth_calibration_error,
    weighted_calibration_error,
)

__all__ = [
    "DecisionGuarantee",
    "DistanceBounds",
    "ErrorBounds",
    "ErrorComparison",
    "ErrorDistribution",
    "ErrorPosterior",
    "LossDecomposition",
    "SegmentAudit",
    "UtilityAudit",
    "audit_segments",
    "audit_utility",
    "binned_calibration_error",
    "calibration_disparity",
    "calibration_distance_bounds",
    "compare_utility_errors",
    "decision_guarantee",
    "expected_cost",
    "group_report",
    "loss_decomposition",
    "multilabel_calibration_error",
    "net_benefit",
    "reliability_table",
    "segment_calibration_error",
    "smooth_calibration_error",
    "utility_calibration_error",
    "utility_error_bounds",
    "utility_error_distribution",
    "utility_error_posterior",
    "validation_statistics",
    "weighted_calibration_error",
    "worst_group_loss",
]
