"""A multilabel model's scores, as a column per label."""

from typing import Any

import numpy as np
from sklearn.multiclass import OneVsRestClassifier

from .._arrays import Array, to_numpy
from ._unwrapping import unwrap


def label_columns(model: Any, scores: Any, method: str) -> Array:
    """Return each label's probability or margin, however the model lays them out."""
    if isinstance(scores, list):
        # Forests and their like give an array per label, with the values that they saw.
        parts = zip(scores, model.classes_, strict=True)
        return np.column_stack(
            [p[:, np.equal(seen, 1)].sum(axis=1) for p, seen in parts]
        )
    scores = np.asarray(to_numpy(scores))
    if method == "decision_function":
        # One-vs-rest gives a label that never varied its value, 0 or 1, as the margin.
        last = unwrap(model).model
        members = last.estimators_ if isinstance(last, OneVsRestClassifier) else ()
        for label, member in enumerate(members):
            if not hasattr(member, "classes_"):
                scores = scores.astype(np.float64, copy=False)
                scores[:, label] = np.where(scores[:, label], np.inf, -np.inf)
    return scores


def declared_names(fitted: Any) -> Array | None:
    """Return the names that a multilabel model learnt for its labels, if any."""
    classes = getattr(fitted, "classes_", None)
    named = isinstance(classes, np.ndarray) and classes.dtype.kind in "OU"
    return classes if named else None
