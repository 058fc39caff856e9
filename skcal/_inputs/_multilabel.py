"""Rows that may each have several labels, and a score for every label."""

from typing import Any

import numpy as np
from scipy import sparse

from .._arrays import Array, row_blocks, to_numpy
from ._parameters import check_option
from ._score_checks import ENTRY_TOLERANCE, INPUT_TYPES, as_matrix


def is_multilabel(y: Any) -> bool:
    """Tell whether ``y`` has columns of 0 and 1 that are no one-hot code."""
    try:
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
        if len(shape) != 2 or shape[1] < 2:
            return False
        return bool((check_label_matrix(y, "y").sum(axis=1) != 1).any())
    except ValueError:
        return False


def check_label_matrix(y: Any, name: str) -> Array:
    """Return a row per sample and a column per label, of 0 and 1."""
    remedy = (
        f"A multilabel {name} needs a row per sample and a column per label, of 0 and 1"
    )
    encode = "Encode lists of labels with sklearn.preprocessing.MultiLabelBinarizer."
    y = to_numpy(y)
    try:
        values = y.tocsr().data if sparse.issparse(y) else np.asarray(y)
        if values.dtype.kind not in "biuf":
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{remedy}, with none missing. {encode}") from error
    if len(shape := np.shape(y)) != 2:
        raise ValueError(
            f"{remedy}; got shape {shape}. {encode} For one class per row, use an "
            "ordinary map or metric."
        )
    positive = values == 1
    other = ~positive & (values != 0)
    signed = not sparse.issparse(y) and other.any() and (abs(values) == 1).all()
    if (other.any() and not signed) or np.ma.is_masked(y):
        found = "a masked entry" if np.ma.is_masked(y) else values[other][0]
        raise ValueError(f"{remedy}; it holds {found}. Drop or fill unknown labels.")
    # As bytes, the dense matrix is a fraction of the scores that go with it.
    return ((y.tocsr() == 1).toarray() if sparse.issparse(y) else positive).view(
        np.int8
    )


def check_label_scores(X: Any, input_type: str, name: str = "X") -> Array:
    """Return an ``(n_rows, n_labels)`` matrix of scores, which must not be changed."""
    check_option("input_type", input_type, INPUT_TYPES)
    if isinstance(X, list) and X and np.ndim(X[0]) == 2:
        X = _positive_columns(X, name)
    values = as_matrix(X, name)
    for rows in row_blocks(*values.shape):
        low, high = values[rows].min(), values[rows].max()
        if np.isnan(low):
            row = rows.start + np.isnan(values[rows]).any(axis=1).argmax()
            raise ValueError(
                f"{name} contains NaN, first in row {row}. Drop those rows, or fix "
                "the model that scored them."
            )
        if input_type == "proba" and max(-low, high - 1) > ENTRY_TOLERANCE:
            raise ValueError(
                f"{name} must hold probabilities, but has values from {low:.4g} to "
                f"{high:.4g}. For logits or margins pass input_type='logits'; divide "
                "percentages by 100."
            )
    return values


def _positive_columns(parts: list[Any], name: str) -> Array:
    """Join the ``(n_rows, 2)`` array per label that forests give, among others.

    A model gives a single column for a label that it never saw.
    """
    if any(np.shape(part)[1] > 2 for part in parts):
        raise ValueError(
            f"{name} has more than two classes for some output. Multilabel scores "
            "have two: calibrate such an output by itself."
        )
    return np.column_stack([np.asarray(part)[:, 1:].sum(axis=1) for part in parts])
