"""The utility calibration error of rows that may each have several labels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ..._arrays import Array, row_blocks
from ..._inputs import check_label_scores, check_rows
from ..._misreads import label_names
from ...utilities._base import Member
from ...utilities._families import bind
from ...utilities._fixed import Columns
from ...utilities._intervals import Ordering
from ...utilities._ranked import Top


def multilabel_calibration_error(
    y_true: Any,
    y_proba: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    utility: Any = None,
    input_type: str = "proba",
) -> float:
    """Return the largest gap between the predicted and the true number of labels.

    A utility picks labels in each row: a given one, or the ``k`` most probable. Their
    summed probability ``v`` predicts how many of them are correct, and the error is the
    largest ``|mean((correct - v) * (v in I))|`` over intervals ``I`` and over the
    utilities. With one label per row it is the ordinary utility calibration error.

    Parameters
    ----------
    y_true : array-like or sparse matrix of shape (n_samples, n_labels)
        1 where a row has the label, and otherwise 0.
    y_proba : array-like of shape (n_samples, n_labels)
        Each label's probability; rows need not sum to 1.
    labels : array-like, default=None
        The label of each column. By default the column names of ``y_true``, or numbers.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights.
    groups : array-like of shape (n_samples,), default=None
        Equal for rows that are not independent. They do not change the estimate.
    utility : str or utility, default=None
        ``"class_wise"`` is the worst label, ``"top_k"`` the worst k, and ``"combined"``
        or None the worse of the two. ``ClassWise(label)``, ``TopK(k)``, ``"top_class"``
        and a ``Union`` of these also work. Equal probabilities rank by column order.
    input_type : {"proba", "logits"}, default="proba"
        What ``y_proba`` holds.

    Returns
    -------
    float
        The error, in labels per row. Sampling noise alone makes it positive.

    See Also
    --------
    skcal.MultilabelCalibration : A map that lowers it.
    skcal.model_selection.multilabel_calibration_scorer : Its scorer.

    Examples
    --------
    >>> from skcal.metrics import multilabel_calibration_error
    >>> from skcal.utilities import TopK
    >>> y, proba = [[1, 0, 0], [1, 1, 0]], [[1, 0.75, 0.5]] * 2
    >>> multilabel_calibration_error(y, proba, utility="class_wise")
    0.5
    >>> multilabel_calibration_error(y, proba, utility=TopK(2))
    0.25
    """
    scores = check_label_scores(y_proba, input_type, "y_proba")
    indexed, names = (
        y_proba if isinstance(y_proba, pd.DataFrame) else scores,
        ("y_proba", "y_true"),
    )
    rows = check_rows(
        indexed, y_true, sample_weight, groups=groups, names=names, multilabel=True
    ).with_weight()
    classes = label_names(scores.shape[1], labels, y_true, y_proba, "labels")

    def picked(columns: Any) -> Array:
        """Return each row's probability of one column, and whether it is correct."""
        values = scores[rows.positions, columns].astype(np.float64)
        proba = expit(values) if input_type == "logits" else values.clip(0, 1)
        return np.array([proba, rows.y[np.arange(len(rows)), columns]])

    def picks() -> Iterator[Array]:
        for family in bind("combined" if utility is None else utility, classes):
            if isinstance(family, Columns):
                yield from map(picked, family.columns)
            elif isinstance(family, Top):
                top = np.zeros((2, len(rows)))
                for k, columns in enumerate(_ranked(scores, family.ks.max()), 1):
                    top += picked(columns[rows.positions])
                    if k in family.ks:
                        yield top
            else:
                raise ValueError(
                    "A multilabel utility counts correct labels: use 'class_wise', "
                    f"'top_k', 'combined', ClassWise or TopK; got {utility!r}."
                )

    return max(_gap(p, hits, rows.weight) for p, hits in picks()) / rows.size


def _ranked(scores: Array, depth: int) -> Array:
    """Return each row's most probable column, its second, and so on, as rows."""
    ranked = np.empty((depth, len(scores)), np.min_scalar_type(scores.shape[1]))
    for rows in row_blocks(*scores.shape):
        ranked[:, rows] = np.argsort(-scores[rows], axis=1, kind="stable")[:, :depth].T
    return ranked


def _gap(predicted: Array, correct: Array, weight: Array) -> float:
    member = Member(0, predicted, np.asarray, max(float(predicted.max()), 1.0))
    return float(
        np.ptp(Ordering.of(member).prefix_sums(weight * (correct - predicted)))
    )
