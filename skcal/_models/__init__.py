"""Other people's estimators: unwrapping, fitting, scoring and folds."""

from ._fitting import fit_model
from ._folds import split_rows
from ._held_out import HeldOutScores
from ._label_scores import declared_names, label_scores
from ._map_folds import feature_keys, share_rows, shuffled
from ._scores import (
    align_columns,
    check_model,
    class_columns,
    class_scores,
    classes_of,
    mirror_input,
    mirror_tags,
    model_input,
    model_scores,
    renormalised,
    response_method_of,
)

__all__ = [
    "HeldOutScores",
    "align_columns",
    "check_model",
    "class_columns",
    "class_scores",
    "classes_of",
    "declared_names",
    "feature_keys",
    "fit_model",
    "label_scores",
    "mirror_input",
    "mirror_tags",
    "model_input",
    "model_scores",
    "renormalised",
    "response_method_of",
    "share_rows",
    "shuffled",
    "split_rows",
]
