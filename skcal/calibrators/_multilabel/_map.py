"""Calibration of rows that may each have several labels."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._arrays import PROBA_FLOOR, Array, Tensor, like_input, namespace, row_blocks
from ..._estimator import ProbabilityEstimator, atomic_fit
from ..._inputs import (
    Rows,
    Sample,
    check_label_scores,
    check_new_scores,
    check_rows,
    check_scores,
    column_names,
)
from ..._misreads import label_names
from ..._models import fit_calibrator
from ..._noise import Observations, read_for_fit
from .._base import check_map
from .._spline import SplineScaling
from ._label_counts import count_cells
from ._label_lines import fit_label_lines

# The correlation within groups is measured on this many of the commonest labels.
N_PROBED_LABELS = 8
# A label that every training row had has the margin +inf, which no map takes.
SUREST = 1e300


class MultilabelCalibration(ProbabilityEstimator):
    """Calibrate the probability of every label, where a row may have several.

    One binary map is fitted to the scores of all labels together. Each label then gets
    a slope and a bias on that map's log-odds, shrunk toward their common values as far
    as the labels resemble each other. A label with few positive rows, or none, so
    borrows from the others. Rows need not sum to 1, going in or coming out.

    Parameters
    ----------
    calibrator : calibration map, default=None
        The shared map. None is ``SplineScaling(per_class=True)``, with which each
        label keeps its order of the rows.
    input_type : {"proba", "logits"}, default="proba"
        What ``X`` holds; logits are each label's log-odds, or margins.
    classes : array-like, default=None
        The label of each column. By default the column names of ``y``, or numbers.
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        What ``sample_weight`` holds; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    calibrator_ : calibration map
        The fitted shared map.
    coef_, intercept_ : ndarray of shape (n_labels,)
        Each label's slope, which is positive, and its bias.
    classes_ : ndarray of shape (n_labels,)
        The label of each input and output column.
    input_type_ : str
        The input type that the map was fitted on and expects.

    See Also
    --------
    skcal.RecalibratedClassifier : Uses this map for a multilabel ``y``.
    skcal.metrics.multilabel_calibration_error : The error that is left.

    Examples
    --------
    >>> from skcal import MultilabelCalibration
    >>> scores = [[0.9, 0.9]] * 1000
    >>> y = [[1, 1], [1, 0], [1, 0], [1, 0], [0, 0]] * 200
    >>> MultilabelCalibration().fit(scores, y).transform([[0.9, 0.9]]).round(1)
    array([[0.8, 0.2]])
    """

    def __init__(
        self,
        calibrator: Any = None,
        *,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        self.calibrator = calibrator
        self.input_type = input_type
        self.classes = classes
        self.weight_type = weight_type

    @atomic_fit
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> Self:
        """Fit the map to scores that the model did not train on.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_labels)
            Each label's score; or the list of ``(n_samples, 2)`` arrays that a
            forest's ``predict_proba`` gives.
        y : array-like or sparse matrix of shape (n_samples, n_labels)
            1 where a row has the label, and otherwise 0.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, read as ``weight_type`` says.
        groups : array-like of shape (n_samples,), default=None
            Equal for rows that are not independent. The sample size shrinks by the
            correlation within groups.

        Returns
        -------
        self
        """
        shared = self._shared_map()
        self.input_type_ = self.input_type
        if self.input_type == "proba" and shared._declared_input()[0] == "logits":
            raise ValueError(
                "The shared map has input_type='logits', and MultilabelCalibration "
                "'proba'. Set input_type on the outer map only."
            )
        scores = check_label_scores(X, self.input_type_)
        self._check_columns(X, scores, reset=True)
        indexed = X if isinstance(X, pd.DataFrame) else scores
        rows = check_rows(indexed, y, sample_weight, groups=groups, multilabel=True)
        self.classes_ = label_names(scores.shape[1], self.classes, y, X)
        is_logits, weight_type = (
            self.input_type_ == "logits",
            shared._declared_weights(self.weight_type),
        )
        rows = _as_evidence(rows.with_weight(), scores, is_logits, weight_type)

        counts, logits = count_cells(scores, is_logits, rows)
        cells = np.minimum(logits, SUREST) if is_logits else expit(logits)
        parts = (counts.total - counts.positive).clip(0), counts.positive
        weight = np.concatenate([np.bincount(counts.cell, part) for part in parts])
        outcome = np.repeat([0, 1], len(cells))
        cell_scores = np.tile(cells, 2)
        pooled = check_rows(cell_scores, outcome, weight)
        self.calibrator_ = fit_calibrator(
            shared, cell_scores, pooled, self.input_type_, np.arange(2), "counts"
        )
        log_odds = _log_odds(cells[:, None], self.calibrator_.predict_proba)[:, 0]
        self.coef_, self.intercept_ = fit_label_lines(counts, log_odds)
        return self

    def predict_proba(self, X: Any) -> Tensor:
        """Return each label's calibrated probability, strictly between 0 and 1."""
        check_is_fitted(self)
        scores = self._read_new_scores(X)
        label_names(len(self.classes_), self.classes_, None, X)
        xp = namespace(scores)
        blocks = (
            xp.astype(scores[rows, :], xp.float64, copy=False)
            for rows in row_blocks(*scores.shape)
        )
        parts = [self._apply(each, self.calibrator_.predict_proba) for each in blocks]
        return like_input(xp.concat(parts), X)

    def _apply(self, scores: Tensor, shared: Callable[[Tensor], Tensor]) -> Tensor:
        """Map a block in any array library; ``shared`` predicts for ``calibrator_``."""
        xp = namespace(scores)
        logits = xp.constant(self.coef_) * _log_odds(scores, shared) + xp.constant(
            self.intercept_
        )
        odds_against = xp.exp(-xp.at_least(logits, math.log(PROBA_FLOOR)))
        return xp.clip(1 / (1 + odds_against), PROBA_FLOOR, math.nextafter(1, 0))

    def _shared_map(self) -> Any:
        if self.calibrator is None:
            return SplineScaling(per_class=True)
        if check_map("calibrator", self.calibrator)._uses_features():
            raise ValueError(
                "The map that all labels share sees only scores, and this "
                f"{type(self.calibrator).__name__} needs features. Choose another map, "
                "or fit this one to each label by itself."
            )
        return self.calibrator

    def _read_new_scores(self, X: Any) -> Tensor:
        scores = check_new_scores(X, self.input_type_, multilabel=True).values
        self._check_columns(X, scores, reset=False)
        return scores

    def _check_columns(self, X: Any, scores: Tensor, *, reset: bool) -> None:
        if reset:
            self.n_features_in_ = scores.shape[1]
        elif scores.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {scores.shape[1]} features, but {type(self).__name__} is "
                f"expecting {self.n_features_in_} features as input, one per label. "
                "Reshape your data to (n_rows, n_labels)."
            )
        table = X if column_names(X) else scores
        validate_data(self, table, reset=reset, skip_check_array=True)

    def _most_probable(self, proba: Tensor) -> Tensor:
        xp = namespace(proba)
        return xp.astype(proba > 0.5, xp.int64)

    def _reads_scores(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label, tags.classifier_tags.multi_class = True, False
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags


def _log_odds(scores: Tensor, shared: Callable[[Tensor], Tensor]) -> Tensor:
    xp = namespace(scores)
    logs = xp.log(shared(xp.reshape(xp.clip(scores, None, SUREST), (-1,))))
    return xp.reshape(logs[:, 1] - logs[:, 0], (-1, scores.shape[1]))


def _as_evidence(rows: Rows, scores: Array, is_logits: bool, weight_type: str) -> Rows:
    """Scale the weights so that they add up to the effective sample size."""
    common = np.argsort(-rows.y.sum(axis=0), kind="stable")[:N_PROBED_LABELS]
    columns = scores[np.ix_(rows.positions, common)].astype(np.float64).T
    predicted, hits = expit(columns) if is_logits else columns, rows.y[:, common].T
    # The commonest label shows what the weights are.
    first = Sample.of(
        replace(rows, y=hits[0]), check_scores(predicted[0]), np.arange(2)
    )
    observations = Observations.of(read_for_fit(first, weight_type))
    measures = zip(hits - predicted, predicted, strict=True)
    return replace(rows, weight=observations.effective_weights(*measures))
