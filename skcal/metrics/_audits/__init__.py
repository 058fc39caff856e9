"""Tests and bounds: whether an error is more than noise."""

from ._audit import SIGNIFICANCE, UtilityAudit, audit_sample, audit_utility
from ._bounds import MAX_CONFIDENCE, ErrorBounds, bounds_of_sample, utility_error_bounds
from ._draws import (
    FEWEST_GROUPS,
    critical_value,
    degrees_of_freedom,
    design_effect,
    independent_rows,
    under_both_readings,
    units_of,
    variance_of_mean,
    warn_of_few_groups,
)
from ._null_errors import Mistakes, with_unseen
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
    segment_calibration_error,
)

__all__ = [
    "FEWEST_GROUPS",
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
    "critical_value",
    "degrees_of_freedom",
    "design_effect",
    "independent_rows",
    "sample_posterior",
    "segment_calibration_error",
    "segment_layout",
    "under_both_readings",
    "units_of",
    "utility_error_bounds",
    "utility_error_posterior",
    "variance_of_mean",
    "warn_of_few_groups",
    "with_unseen",
]
