"""One fold's model, and its checked scores."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._arrays import Array, to_numpy
from .._inputs import Rows, check_label_scores, encode_labels, listed
from .._misreads import CV_MEND, Split
from ._fitting import fit_model
from ._labels import check_learnt_classes
from ._scores import (
    align_columns,
    check_model_scores,
    label_method,
    refuse_one_vs_one,
    response_method_of,
    scores_of,
)


def score_fold(
    number: int,
    model: Any,
    rows: Rows,
    split: Split,
    classes: Array,
    method: str,
    keep_model: bool,
) -> tuple[Array, str, Any]:
    """Return a fold's held-out scores, their method, and its model if that is kept."""
    train, test = map(rows.take, split)
    where = f"In fold {number} of cv, with {len(train):,} training rows"
    seen = (
        classes if rows.y.ndim == 2 else classes[np.isin(classes, pd.unique(train.y))]
    )
    try:
        fitted, columns = fit_model(clone(model), train), classes
    except ValueError as error:
        if len(seen) == len(classes):
            error.add_note(f"{where}.")
            raise
        fitted = _fit_renumbered(model, train, seen)
        if fitted is None:
            absent = listed(np.setdiff1d(classes, seen))
            raise ValueError(
                f"{where} but none of the classes {absent}, the estimator failed: "
                f"{error} {CV_MEND}"
            ) from error
        columns = np.arange(len(seen))
    if columns is classes and rows.y.ndim == 1:
        check_learnt_classes(fitted, train)
    try:
        scores, method = checked_scores(fitted, test, method, columns, train)
    except ValueError as error:
        raise ValueError(f"{where}, the estimator's scores fail. {error}") from error
    if columns is not classes:
        fill = 0.0 if method == "predict_proba" else -np.inf
        scores = align_columns(scores, seen, classes, fill)
    return scores, method, fitted if keep_model and columns is classes else None


def _fit_renumbered(model: Any, train: Rows, seen: Array) -> Any:
    """Fit to the labels 0, 1, ... without a gap, as XGBoost needs; None if it fails."""
    # Weights that are keyed by label would go to other classes.
    if any(
        name.endswith("class_weight") and isinstance(value, dict)
        for name, value in model.get_params().items()
    ):
        return None
    try:
        return fit_model(clone(model), replace(train, y=encode_labels(train.y, seen)))
    except ValueError:
        return None


def checked_scores(
    model: Any, rows: Rows, method: str, classes: Array, train: Rows | None = None
) -> tuple[Array, str]:
    """Return scores that a map can read, and the method that gave them."""
    multilabel = rows.y.ndim == 2
    method = (label_method if multilabel else response_method_of)(model, method)
    scores = to_numpy(
        scores_of(model, rows, method, classes, train=train, multilabel=multilabel)
    )
    if not multilabel:
        check_model_scores(model, scores, method)
        if method == "decision_function":
            refuse_one_vs_one(model, train or rows, train)
        return scores, method
    name = f"The output of the estimator's {type(model).__name__}.{method}"
    if scores.shape != rows.y.shape:
        raise ValueError(
            f"{name} has shape {scores.shape}, but the multilabel y needs "
            f"{rows.y.shape}, with a column per label. Wrap a multilabel model."
        )
    input_type = "proba" if method == "predict_proba" else "logits"
    return check_label_scores(scores, input_type, name), method
