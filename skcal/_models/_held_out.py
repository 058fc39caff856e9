"""A model's scores for rows that it did not train on."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from .._arrays import Array, to_numpy
from .._estimator import run_parallel
from .._inputs import Rows, check_label_scores, check_scores, encode_labels, listed
from .._misreads import CV_MEND, Split, leaks_labels, rebalanced
from ._fitting import fit_calibrator, fit_model
from ._scores import (
    align_columns,
    check_model,
    check_model_scores,
    classes_of,
    label_method,
    refuse_one_vs_one,
    response_method_of,
    scores_of,
)
from ._unwrapping import features_or_X


class HeldOutScores(NamedTuple):
    """Scores from ``method``, for the ``rows`` of each fold's test set in turn."""

    scores: Array
    rows: Rows
    classes: Array
    method: str
    models: tuple[Any, ...] = ()

    @property
    def input_type(self) -> str:
        """What a map must be told that the scores are."""
        return "proba" if self.method == "predict_proba" else "logits"

    def first_entries(self) -> Array:
        """Return where each row is first scored, in row order.

        Repeated splits score a row again, and that makes it no more evidence.
        """
        return np.unique(self.rows.positions, return_index=True)[1]

    def for_maps(self, model: Any) -> "HeldOutScores":
        """Return the same scores with the features that a map after ``model`` reads."""
        features = features_or_X(model, self.rows.whole_X, self.rows.whole_features)
        rows = replace(self.rows, whole_X=None, whole_features=features, arguments={})
        return self._replace(rows=rows)

    def fit_calibrator(self, calibrator: Any, entries: Array, weight_type: str) -> Any:
        """Fit a copy of a calibrator to some of the scores."""
        rows = self.rows.take(entries)
        return fit_calibrator(
            calibrator,
            self.scores[entries],
            rows,
            self.input_type,
            self.classes,
            weight_type,
        )

    @classmethod
    def of_frozen(cls, model: Any, rows: Rows, method: str) -> "HeldOutScores":
        """Score all rows with a model that was fitted elsewhere."""
        multilabel = rows.y.ndim == 2
        classes = np.arange(rows.y.shape[1]) if multilabel else classes_of(model)
        scores, method = _checked_scores(model, rows, method, classes)
        return cls(scores, rows, classes, method)

    @classmethod
    def of_folds(
        cls,
        model: Any,
        rows: Rows,
        splits: list[Split],
        classes: Array,
        method: str,
        n_jobs: int | None,
        verbose: bool,
        keep_models: bool = False,
        rebalance: bool = True,
    ) -> "HeldOutScores":
        """Fit a copy of the model once per fold and score that fold's test rows.

        To judge a model, turn ``rebalance`` off: it tells each fold's model of the
        held-out labels, and would hide that a site has another base rate.
        """
        check_model(model)
        tested = rows.take(np.concatenate([test for _, test in splits]))

        def run(splits: list[Split]) -> "HeldOutScores":
            tasks = [
                (number, model, rows, split, classes, method, keep_models)
                for number, split in enumerate(splits, start=1)
            ]
            results = run_parallel(_score_fold, tasks, n_jobs, verbose, "Folds")
            scores, methods, models = zip(*results, strict=True)
            return cls(np.concatenate(scores), tested, classes, methods[0], models)

        if rows.y.ndim == 2 or not rebalance:
            return run(splits)
        held_out, codes = run(splits), encode_labels(rows.y, classes)
        scores = check_scores(held_out.scores, held_out.input_type)
        if leaks_labels(splits, codes, scores):
            return run(rebalanced(splits, codes))
        return held_out


def _score_fold(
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
        fitted = None if keep_model else _fit_renumbered(model, train, seen)
        if fitted is None:
            absent = listed(np.setdiff1d(classes, seen))
            raise ValueError(
                f"{where} but none of the classes {absent}, the estimator failed: "
                f"{error} {CV_MEND}"
            ) from error
        columns = np.arange(len(seen))
    try:
        scores, method = _checked_scores(fitted, test, method, columns, train)
    except ValueError as error:
        raise ValueError(f"{where}, the estimator's scores fail. {error}") from error
    if columns is not classes:
        fill = 0.0 if method == "predict_proba" else -np.inf
        scores = align_columns(scores, seen, classes, fill)
    return scores, method, fitted if keep_model else None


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


def _checked_scores(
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
