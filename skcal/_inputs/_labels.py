"""Class labels, and which column each belongs to."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import column_or_1d

from .._arrays import Array
from ._containers import as_array
from ._text import listed
from ._vocabulary import UNSEEN, Vocabulary, refuse_two_spellings

# The usual marks for a row without a label.
MARKS = (-9999, -999, -100, -99, -1, 255, 999, 9999, 65535)
SOFT_LABELS = (
    "For soft labels or counts of votes, use skcal.preprocessing.expand_votes."
)
TOKEN_LABELS = (
    "For a label per token or pixel, use skcal.preprocessing.flatten_outputs."
)


def check_labels(y: Any, name: str = "y") -> Array:
    """Return ``y`` as a 1-D array of discrete labels, in its own spelling."""
    labels = y.toarray() if sparse.issparse(y) else as_array(y)
    if labels.ndim != 1:
        if labels.ndim != 2 or labels.shape[1] != 1:
            raise ValueError(
                f"{name} should be a 1d array of class labels, but has shape "
                f"{labels.shape}. {_advice_on_table(labels)}"
            )
        labels = column_or_1d(labels, warn=True)
    missing = pd.isna(labels) | np.ma.getmask(y).ravel()
    if missing.any():
        raise ValueError(
            f"{name} has missing values (NaN or None), first in row "
            f"{missing.argmax()}. Drop those rows or label them."
        )
    if labels.dtype == object and len(labels):
        kind = pd.api.types.infer_dtype(labels)
        if np.ndim(labels[0]):
            raise ValueError(f"{name} holds a sequence in each row. {TOKEN_LABELS}")
        if kind in ("mixed", "mixed-integer"):
            raise ValueError(
                f"Unknown label type: {name} mixes types such as text and numbers. "
                "Convert all labels to one type."
            )
        if kind != "string" or isinstance(y, list | tuple):
            labels = np.array(labels.tolist())
    if labels.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold class labels.")
    if labels.dtype.kind == "f" and not (
        np.isfinite(labels).all() and (labels == labels.round()).all()
    ):
        raise ValueError(
            f"Unknown label type: {name} holds continuous values, not class labels. "
            "Check the order of the arguments, and pass one class per row. "
            + SOFT_LABELS
        )
    return labels


def _advice_on_table(labels: Array) -> str:
    """Say what to do with labels that have several columns, or none."""
    if labels.ndim < 2:
        return "Pass one class per row."
    if labels.ndim > 2 or not np.isin(head := labels[:1000], (0, 1)).all():
        return f"{TOKEN_LABELS} {SOFT_LABELS}"
    if (head.sum(axis=1) == 1).all():
        return "For one-hot labels, pass their argmax."
    return (
        "It looks multilabel: fit MultilabelCalibration, and measure it with "
        f"multilabel_calibration_error or one label at a time. {TOKEN_LABELS}"
    )


def check_classes(classes: Any, n_columns: int, argument: str = "classes") -> Array:
    """Check the declared label of each column."""
    declared = check_labels(classes, argument).copy()
    if len(declared) != n_columns or len(pd.unique(declared)) != n_columns:
        raise ValueError(
            f"{argument}= must give one distinct label for each of the {n_columns} "
            f"classes in the scores; got {listed(declared)}."
        )
    return declared


def counted_labels(labels: Array, weight: Array, n_columns: int) -> Array:
    """Leave out the labels without weight, unless they may be needed as classes."""
    if weight.all():
        return labels
    seen = np.sort(pd.unique(labels))
    if len(seen) > n_columns or ignore_index(seen, n_columns) is not None:
        return labels[weight > 0]
    return labels


def ignore_index(labels: Array, n_columns: int) -> int | None:
    """Return a label such as -100 or 255 beside labels that are column numbers."""
    if labels.dtype.kind not in "iuf":
        return None
    outside = labels[(labels < 0) | (labels >= n_columns)]
    if not len(outside):
        return None
    lone = len(outside) == 1 and not 0 < outside[0] < max(99, n_columns + 1)
    marks = len(outside) < len(labels) and np.isin(outside, MARKS).all()
    # Beside other numbers, such as 10 and 20, only the best known mark is telling.
    padding = outside[0] == -100 and (labels[1:] >= 0).all() and 100 not in labels
    if not (lone or marks or padding):
        return None
    steps = np.diff(labels)
    even = (steps == (steps[0] if len(steps) > 1 else 1)).all()
    # -1, 0, 1 is a scale, but no scale runs from -1 to 2 or further.
    even &= labels[:4].tolist() != [-1, 0, 1, 2]
    # Masks mark their positive class with 255.
    binary = n_columns == 2 and (labels[0] == 0 or labels.tolist() == [-1, 1])
    if len(labels) == n_columns and (even or binary):
        return None
    return int(outside[0])


def _advice_on_ignored(labels: Array, n_columns: int) -> str:
    if (index := ignore_index(labels, n_columns)) is None:
        return ""
    return (
        f"If {index} marks rows without a label, drop them, as "
        f"skcal.preprocessing.flatten_outputs does with ignore_index={index}."
    )


def default_classes(seen: Array, n_columns: int, argument: str) -> Array:
    refuse_two_spellings("the labels", seen, f"Or list the classes in {argument}=.")
    ignored = _advice_on_ignored(seen, n_columns)
    if len(seen) == n_columns:
        if ignored:
            raise ValueError(
                f"The columns would be read as the classes {listed(seen)}. {ignored} "
                f"If it is a class, pass {argument}= with the label of each column."
            )
        return seen
    if seen.dtype == bool and n_columns == 2:
        return np.array([False, True])
    if seen.dtype.kind in "iuf" and seen[0] == 0 and seen[-1] < n_columns:
        indices = np.arange(n_columns)
        return indices.astype(np.float64) if seen.dtype.kind == "f" else indices
    problem = (
        "some label has no column"
        if len(seen) > n_columns
        else "it is not clear which label each column belongs to"
    )
    raise ValueError(
        f"The scores cover {n_columns} classes and the labels {len(seen)} class(es), "
        f"{listed(seen)}, so {problem}. Give every class a column, and pass "
        f"{argument}= with the label of each column. {ignored}".strip()
    )


def encode_labels(labels: Array, classes: Array, argument: str = "classes") -> Array:
    """Return the column of each label."""
    codes, seen = pd.factorize(labels)
    columns = Vocabulary(classes.tolist(), "y").find(seen.tolist(), any_form=True)
    if len(unknown := seen[columns == UNSEEN]):
        numbered = np.array_equal(classes, np.arange(len(classes)))
        ignored = numbered and _advice_on_ignored(np.sort(seen), len(classes))
        raise ValueError(
            f"The labels {listed(unknown)} have no column: the columns are "
            f"{listed(classes)}. "
            + (ignored or f"Spell the labels as in {argument}, or drop those rows.")
        )
    return columns[codes]


def positive_column(pos_label: Any, classes: Array) -> int:
    """Return the column of the class that is the event."""
    column = UNSEEN
    if not np.ndim(pos_label):
        (column,) = Vocabulary(classes.tolist(), "y").find([pos_label], any_form=True)
    if column == UNSEEN:
        raise ValueError(
            f"pos_label must be one of the classes {listed(classes)}; got "
            f"{pos_label!r}."
        )
    return int(column)
