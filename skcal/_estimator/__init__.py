"""What all estimators share: atomic fits, nesting, joblib and saving."""

from ._block import Block
from ._door import check_predictions, check_sample, resolve_classes
from ._fitting import PredictsByGroup, ProbabilityEstimator, atomic_fit
from ._nesting import (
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
    fit_takes,
    refusal_of_weights,
    routing_enabled,
    taken_by,
    takes,
    unrouted,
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
    "fit_nested",
    "fit_takes",
    "is_map",
    "is_plain",
    "mapped_sample",
    "predict_nested",
    "predict_sample",
    "progress",
    "refusal_of_weights",
    "resolve_classes",
    "routing_enabled",
    "run_parallel",
    "taken_by",
    "takes",
    "unrouted",
]
