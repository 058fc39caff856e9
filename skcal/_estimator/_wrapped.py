"""What wrappers read from the models they wrap: classes, scores, columns and tags."""

from copy import deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, get_tags

from .._data import Array, Rows, Tensor, dispatched, encode_labels, namespace, to_numpy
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
    return np.asarray(to_numpy(model.classes_))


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
    return to_numpy(model_scores(model, X, method, classes, **metadata))


def model_scores(
    model: Any, X: Any, method: str, classes: Array, **metadata: Any
) -> Tensor:
    """Return ``class_scores``, leaving a dispatched tensor on its device."""
    scores = predict_with(model, X, method, **metadata)
    scores = scores if dispatched(scores) else np.asanyarray(to_numpy(scores))
    return class_columns(model, scores, method, classes)


def class_columns(model: Any, scores: Tensor, method: str, classes: Array) -> Tensor:
    """Lay out what a model's method returned as a column for each of ``classes``."""
    seen, xp = classes_of(model), namespace(scores)
    if method == "predict_proba":
        return align_columns(scores, seen, classes)
    if len(seen) == 2 and scores.shape[1:] in ((), (1,)):
        margin = xp.astype(xp.reshape(scores, (-1, 1)), xp.float64)
        scores = xp.concat([xp.zeros_like(margin), margin], axis=1)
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


def align_columns(
    scores: Tensor, seen: Array, classes: Array, fill: float = 0.0
) -> Tensor:
    """Reorder columns labelled ``seen`` into ``classes``, filling the absent ones."""
    if np.array_equal(seen, classes):
        return scores
    xp, source = namespace(scores), np.full(len(classes), len(seen))
    source[encode_labels(seen, classes)] = np.arange(len(seen))
    padded = xp.concat([scores, xp.full_like(scores[:, :1], fill)], axis=1)
    return xp.take(padded, xp.constant(source), axis=1)


def mirror_input(wrapper: Any, fitted: Any) -> None:
    """Give a wrapper the feature count and names that its estimator recorded."""
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(fitted, name):
            setattr(wrapper, name, getattr(fitted, name))


def mirror_tags(tags: Tags, estimator: Any) -> Tags:
    """Give a wrapper the input tags of the estimator that it hands ``X`` to."""
    tags.input_tags = deepcopy(get_tags(estimator).input_tags)
    return tags
