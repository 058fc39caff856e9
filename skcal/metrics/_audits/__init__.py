"""Tests and bounds: whether an error is more than noise."""

from ._audit import (
    SIGNIFICANCE,
    UtilityAudit,
    audit_sample,
    audit_utility,
    published_audit,
)
from ._bounds import MAX_CONFIDENCE, ErrorBounds, bounds_of_sample, utility_error_bounds
from ._draws import p_value
from ._null_errors import Mistakes, null_errors
from ._posterior import (
    ErrorComparison,
    ErrorPosterior,
    compare_utility_errors,
    sample_posterior,
    utility_error_posterior,
)
from ._segment_search import segment_layout
from ._segments import (
    SegmentAudit,
    audit_sample_segments,
    audit_segments,
    pose_search,
    segment_calibration_error,
)

__all__ = [
    "MAX_CONFIDENCE",
    "SIGNIFICANCE",
    "ErrorBounds",
    "ErrorComparison",
    "ErrorPosterior",
    "Mistakes",
    "SegmentAudit",
    "UtilityAudit",
    "audit_sample",
    "audit_sample_segments",
    "audit_segments",
    "audit_utility",
    "bounds_of_sample",
    "compare_utility_errors",
    "null_errors",
    "p_value",
    "pose_search",
    "published_audit",
    "sample_posterior",
    "segment_calibration_error",
    "segment_layout",
    "utility_error_bounds",
    "utility_error_posterior",
]
