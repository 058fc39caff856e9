"""Other people's estimators: unwrapping, fitting, scoring and folds."""

from ._fitting import (
    fit_calibrator,
    fit_model,
    intersects,
    refuse_own_declarations,
    weight_keyword,
)
from ._folds import split_observations, split_rows
from ._held_out import HeldOutScores
from ._label_scores import declared_names
from ._labels import refuse_non_classes
from ._likeness import as_numbers_of
from ._map_folds import share_rows, shuffled
from ._mirroring import mirror_input, mirror_tags
from ._scores import check_model, class_columns, classes_of, model_input, scores_of
from ._serving import check_ensemble, fit_serving, mean_calibrated
from ._tuning import as_chosen
from ._unwrapping import features_or_X, is_search, reads_scores, unwrap, uses_features

__all__ = [
    "HeldOutScores",
    "as_chosen",
    "as_numbers_of",
    "check_ensemble",
    "check_model",
    "class_columns",
    "classes_of",
    "declared_names",
    "features_or_X",
    "fit_calibrator",
    "fit_model",
    "fit_serving",
    "intersects",
    "is_search",
    "mean_calibrated",
    "mirror_input",
    "mirror_tags",
    "model_input",
    "reads_scores",
    "refuse_non_classes",
    "refuse_own_declarations",
    "scores_of",
    "share_rows",
    "shuffled",
    "split_observations",
    "split_rows",
    "unwrap",
    "uses_features",
    "weight_keyword",
]
