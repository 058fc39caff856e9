"""Other people's estimators: unwrapping, fitting, scoring and folds."""

from ._fitting import fit_calibrator, fit_model, weight_keyword
from ._folds import split_rows
from ._held_out import HeldOutScores
from ._label_scores import declared_names
from ._map_folds import share_rows, shuffled
from ._mirroring import mirror_input, mirror_tags
from ._scores import (
    check_model,
    class_columns,
    classes_of,
    model_input,
    response_method_of,
    scores_of,
)
from ._unwrapping import features_or_X, reads_scores, unwrap, uses_features

__all__ = [
    "HeldOutScores",
    "check_model",
    "class_columns",
    "classes_of",
    "declared_names",
    "features_or_X",
    "fit_calibrator",
    "fit_model",
    "mirror_input",
    "mirror_tags",
    "model_input",
    "reads_scores",
    "response_method_of",
    "scores_of",
    "share_rows",
    "shuffled",
    "split_rows",
    "unwrap",
    "uses_features",
    "weight_keyword",
]
