"""What wrappers need from the estimators they wrap: weights, rows, columns, tags."""

from contextlib import AbstractContextManager
from copy import deepcopy
from inspect import Parameter, signature
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from ._scores import Array
from ._validation import encode_labels


def routing_enabled() -> bool:
    """Tell whether scikit-learn's metadata routing is on."""
    return bool(get_config()["enable_metadata_routing"])


def unrouted() -> AbstractContextManager[None]:
    """Turn routing off, so that skcal's own weights reach a model unrequested."""
    return config_context(enable_metadata_routing=False)


def count_rows(X: Any) -> int:
    """Return the number of rows of anything that an estimator may take."""
    shape = getattr(X, "shape", None)
    return shape[0] if shape else len(X if hasattr(X, "__len__") else np.asarray(X))


def final_step(estimator: Any) -> Any:
    """Return the last step of a pipeline, however nested, or the estimator itself."""
    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    return estimator


def fit_keyword(estimator: Any, name: str) -> str | None:
    """Return the keyword under which ``fit`` takes ``name`` while routing is off.

    For a pipeline it is the one that reaches the final step. None means there is none.
    """
    if isinstance(estimator, Pipeline):
        step_name, step = estimator.steps[-1]
        keyword = fit_keyword(step, name)
        return keyword and f"{step_name}__{keyword}"
    parameters = signature(estimator.fit).parameters
    if name in parameters:
        return name
    forwards = any(p.kind is Parameter.VAR_KEYWORD for p in parameters.values())
    # Searches, ensembles and other meta-estimators hand their keywords on unchanged.
    members = [each for _, each in getattr(estimator, "estimators", [])]
    members = [
        m
        for m in members or [getattr(estimator, "estimator", None)]
        if hasattr(m, "fit")
    ]
    keywords = {fit_keyword(member, name) for member in members} if forwards else set()
    return keywords.pop() if len(keywords) == 1 else None


def weight_keyword(estimator: Any) -> str:
    """Return the keyword for sample weights, which are never dropped silently."""
    keyword = fit_keyword(estimator, "sample_weight")
    if keyword is None:
        raise ValueError(
            f"{type(final_step(estimator)).__name__}.fit takes no sample_weight, and "
            "this fit needs weights. Use an estimator that takes sample_weight."
        )
    return keyword


def fit_arguments(estimator: Any, weight: Array | None, groups: Any) -> dict[str, Any]:
    """Return the keywords that hand over weights, and groups if they are taken."""
    params = {} if weight is None else {weight_keyword(estimator): weight}
    if groups is not None and (keyword := fit_keyword(estimator, "sensitive_features")):
        params[keyword] = groups
    return params


def index_rows(data: Any, rows: Array) -> Any:
    """Select rows by position, keeping the container's type."""
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    return data[rows] if hasattr(data, "__getitem__") else np.asarray(data)[rows]


def take_rows(estimator: Any, X: Any, rows: Array, train: Array) -> Any:
    """Select rows of ``X``; of a precomputed kernel, also the training columns."""
    selected = index_rows(X, rows)
    if not get_tags(estimator).input_tags.pairwise:
        return selected
    kernel = selected if sparse.issparse(selected) else np.asarray(selected)
    if kernel.shape[1] != count_rows(X):
        raise ValueError("A precomputed kernel or distance matrix X must be square.")
    return kernel[:, train]


def take_metadata(metadata: dict[str, Any], rows: Array, n_rows: int) -> dict[str, Any]:
    """Select rows of those keyword arguments that have one entry per row."""

    def per_row(value: Any) -> bool:
        shape = getattr(value, "shape", ())
        return (isinstance(value, list | tuple) or bool(shape)) and count_rows(
            value
        ) == n_rows

    return {
        name: index_rows(value, rows) if per_row(value) else value
        for name, value in metadata.items()
    }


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
