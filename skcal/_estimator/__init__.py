"""What all estimators share: atomic fits, nesting, joblib and saving."""

from ._block import Block
from ._door import check_predictions, check_sample, resolve_classes
from ._fitting import PredictsByGroup, ProbabilityEstimator, atomic_fit
from ._nesting import (
    fit_calibrator,
    fit_nested,
    is_map,
    is_plain,
    mapped_sample,
    predict_nested,
    predict_sample,
)
from ._parallel import progress, run_parallel
from ._routing import (
    PREDICTION_METADATA,
    ROW_METADATA,
    final_step,
    fit_arguments,
    inner_estimators,
    keep_groups_apart,
    predict_with,
    reads_scores,
    routing_enabled,
    taken_by,
    takes,
    unrouted,
    uses_features,
    wants_groups,
    weight_keyword,
)
from ._saving import FORMAT_VERSION, Saveable

__all__ = [
    "FORMAT_VERSION",
    "PREDICTION_METADATA",
    "ROW_METADATA",
    "Block",
    "PredictsByGroup",
    "ProbabilityEstimator",
    "Saveable",
    "atomic_fit",
    "check_predictions",
    "check_sample",
    "final_step",
    "fit_arguments",
    "fit_calibrator",
    "fit_nested",
    "inner_estimators",
    "is_map",
    "is_plain",
    "keep_groups_apart",
    "mapped_sample",
    "predict_nested",
    "predict_sample",
    "predict_with",
    "progress",
    "reads_scores",
    "resolve_classes",
    "routing_enabled",
    "run_parallel",
    "taken_by",
    "takes",
    "unrouted",
    "uses_features",
    "wants_groups",
    "weight_keyword",
]
