"""What wrappers read from the models they wrap: classes, scores, columns and tags."""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, get_tags

from .._data import Array, Rows, encode_labels
from ._routing import predict_with


def model_input(model: Any, rows: Rows, train: Rows) -> Any:
    """Return the rows' part of ``X``; of a kernel, only the training rows' columns."""
    X = rows.features
    if not get_tags(model).input_tags.pairwise:
        return X
    kernel = X.tocsr() if sparse.issparse(X) else np.asarray(X)
    if kernel.ndim != 2 or kernel.shape[1] != rows.n_input_rows:
        raise ValueError("A precomputed kernel or distance matrix X must be square.")
    return kernel[:, train.positions]


def classes_of(model: Any) -> Array:
    """Return the classes of what should be a fitted classifier."""
    if not hasattr(model, "classes_"):
        raise ValueError(
            f"{type(model).__name__} has no classes_. Pass a classifier, and fit it "
            "before freezing it."
        )
    return np.asarray(model.classes_)


def response_method_of(model: Any, requested: str) -> str:
    """Return the name of the method that gives a fitted model's scores."""
    names = (
        ["predict_proba", "decision_function"] if requested == "auto" else [requested]
    )
    for name in names:
        if hasattr(model, name):
            return name
    raise ValueError(
        f"{type(model).__name__} has no {' or '.join(names)}. Wrap a classifier that "
        "gives class scores, or change response_method."
    )


def class_scores(
    model: Any, X: Any, method: str, classes: Array, **metadata: Any
) -> Array:
    """Return a column of scores per class; classes the model never saw get no mass."""
    scores, seen = (
        predict_with(model, X, method, **metadata),
        np.asarray(model.classes_),
    )
    scores = np.asanyarray(scores)
    if method == "predict_proba":
        return align_columns(scores, seen, classes)
    if len(seen) == 2 and scores.size == len(scores):
        scores = np.column_stack([np.zeros(len(scores)), scores])
    # With three classes, one-vs-one margins have the right shape and the wrong meaning.
    elif scores.shape[1:] != seen.shape or _is_one_vs_one(model):
        raise ValueError(
            "decision_function must give one margin per class, not one-vs-one margins. "
            "Set decision_function_shape='ovr'."
        )
    return align_columns(scores, seen, classes, fill=-np.inf)


def _is_one_vs_one(model: Any) -> bool:
    if hasattr(model, "steps"):
        return _is_one_vs_one(model.steps[-1][1])
    for name in ("best_estimator_", "estimator_", "estimator"):
        if (inner := vars(model).get(name)) is not None:
            # One-vs-rest and one-vs-one ensembles ask their members for binary margins.
            return not hasattr(model, "estimators_") and _is_one_vs_one(inner)
    return getattr(model, "decision_function_shape", None) == "ovo"


def align_columns(scores: Any, seen: Any, classes: Array, fill: float = 0.0) -> Array:
    """Reorder columns labelled ``seen`` into ``classes``, filling the absent ones."""
    scores, seen = np.asanyarray(scores), np.asarray(seen)
    if np.array_equal(seen, classes):
        return scores
    aligned = np.full((len(scores), len(classes)), fill, dtype=scores.dtype)
    aligned[:, encode_labels(seen, classes)] = scores
    return aligned


def mirror_input(wrapper: Any, fitted: Any) -> None:
    """Give a wrapper the feature count and names that its estimator recorded."""
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(fitted, name):
            setattr(wrapper, name, getattr(fitted, name))


def mirror_tags(tags: Tags, estimator: Any) -> Tags:
    """Give a wrapper the input tags of the estimator that it hands ``X`` to."""
    tags.input_tags = deepcopy(get_tags(estimator).input_tags)
    return tags
