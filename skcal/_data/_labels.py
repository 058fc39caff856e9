"""Class labels, and which column each belongs to."""

import reprlib
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from ._containers import as_array
from ._scores import Array


def check_labels(y: Any, name: str = "y") -> Array:
    """Return ``y`` as a 1-D array of discrete labels, in its own spelling."""
    labels = as_array(y)
    if labels.ndim != 1:
        if labels.ndim != 2 or labels.shape[1] != 1:
            raise ValueError(
                f"{name} should be a 1d array of class labels, but has shape "
                f"{labels.shape}. For one-hot labels, pass their argmax."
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
            "Check the order of the arguments, and pass one class per row."
        )
    return labels


def check_classes(classes: Any, n_columns: int, argument: str = "classes") -> Array:
    """Check the declared label of each column."""
    declared = check_labels(classes, argument).copy()
    if len(declared) != n_columns or len(pd.unique(declared)) != n_columns:
        raise ValueError(
            f"{argument}= must give one distinct label for each of the {n_columns} "
            f"classes in the scores; got {_show(declared)}."
        )
    return declared


def resolve_classes(
    labels: Array,
    n_columns: int,
    classes: Any = None,
    *,
    scores: Any = None,
    argument: str = "classes",
) -> Array:
    """Return the label of each column: as declared, or where only one reading fits.

    ``scores`` is the caller's own container, whose column names must not disagree.
    """
    if classes is not None:
        resolved = check_classes(classes, n_columns, argument)
    else:
        resolved = _default_classes(np.sort(pd.unique(labels)), n_columns, argument)
    check_column_names(scores, resolved, argument)
    return resolved


def check_column_names(scores: Any, classes: Array, argument: str = "classes") -> None:
    """Refuse a frame or series in which a column is named after another's class."""
    names = list(getattr(scores, "columns", [getattr(scores, "name", None)]))
    # pandas numbers unnamed columns 0, 1, ..., which says nothing about labels.
    if names in ([None], list(range(len(names)))):
        return
    column_of = {_spelling(label): i for i, label in enumerate(classes.tolist())}
    spellings = [_spelling(name) for name in names]
    if spellings == list(range(len(names))) and set(spellings) != set(column_of):
        return
    # A lone column is the second class.
    positions = range(len(classes) - len(names), len(classes))
    if any(column_of.get(s, i) != i for s, i in zip(spellings, positions, strict=True)):
        raise ValueError(
            f"The score columns are named {_show(names)}, but would be read as "
            f"{_show(classes[positions])}. Pass {argument}= in column order, or "
            "reorder the columns. A single column is the second class."
        )


def _spelling(label: Any) -> Any:
    """Return a key under which 1, 1.0, True and "1" are the same name."""
    try:
        return float(label)
    except (TypeError, ValueError):
        return {"False": 0.0, "True": 1.0}.get(str(label), str(label))


def _default_classes(seen: Array, n_columns: int, argument: str) -> Array:
    if len(seen) == n_columns:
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
        f"{_show(seen)}, so {problem}. Give every class a column, and pass "
        f"{argument}= with the label of each column."
    )


def encode_labels(labels: Array, classes: Array, argument: str = "classes") -> Array:
    """Return the column of each label."""
    codes, seen = pd.factorize(labels)
    column = {label: index for index, label in enumerate(classes.tolist())}
    unknown = [label for label in seen.tolist() if label not in column]
    if unknown:
        raise ValueError(
            f"The labels {_show(unknown)} have no column: the columns are "
            f"{_show(classes)}. Spell the labels as in {argument}, or drop those rows."
        )
    return np.array([column[label] for label in seen.tolist()], dtype=np.intp)[codes]


def _show(labels: Any) -> str:
    return reprlib.repr(np.asarray(labels, dtype=object).tolist())
