"""Acting on probabilities under a cost matrix."""

from typing import Any

import numpy as np
import pandas as pd

from .._data import (
    Array,
    Sample,
    Scores,
    check_classes,
    check_predictions,
    check_scores,
    resolve_classes,
)
from ..utilities._tables import check_costs, expected_costs


def best_action(y_proba: Any, costs: Any, *, labels: Any = None) -> Array:
    """Return each row's action of least expected cost; ties go to the first.

    Parameters
    ----------
    y_proba : array-like of shape (n_samples, n_classes) or (n_samples,)
        Probabilities; a single column is the second class of a binary problem.
    costs : array-like of shape (n_classes, n_actions)
        The cost of each action when each class is true. The index of a DataFrame is
        aligned by class label.
    labels : array-like, default=None
        The label of each column of ``y_proba``, needed only to align a DataFrame.
        By default its index is taken in sorted order, as ``classes_`` is. Pass
        ``model.classes_`` to have a transposed square table refused.

    Returns
    -------
    ndarray of shape (n_samples,)
        Column names if ``costs`` is a DataFrame, and column indices otherwise.

    Examples
    --------
    >>> import pandas as pd
    >>> from skcal import best_action
    >>> costs = pd.DataFrame({"wait": [0, 800], "treat": [100, 100]}, ["fit", "ill"])
    >>> best_action([0.05, 0.2], costs).tolist()
    ['wait', 'treat']
    """
    scores = check_scores(y_proba, name="y_proba")
    if isinstance(costs, pd.DataFrame) and len(costs) == scores.n_classes:
        classes = resolve_classes(
            check_classes(costs.index, scores.n_classes, "costs.index"),
            scores.n_classes,
            labels,
            scores=y_proba,
            argument="labels",
        )
    else:
        classes = np.arange(scores.n_classes)
    matrix, names = check_costs(costs, classes)
    return names[_act(scores, matrix)[0]]


def expected_cost(
    y_true: Any,
    y_proba: Any,
    *,
    costs: Any,
    labels: Any = None,
    sample_weight: Any = None,
) -> float:
    """Return the mean cost incurred by taking :func:`~skcal.best_action` in each row.

    Parameters
    ----------
    y_true, y_proba, labels, sample_weight
        As in :func:`utility_calibration_error`.
    costs : array-like of shape (n_classes, n_actions)
        The cost of each action when each class is true. The index of a DataFrame is
        aligned by class label.

    Returns
    -------
    float

    Examples
    --------
    >>> from skcal.metrics import expected_cost
    >>> expected_cost([1, 0], [0.05, 0.2], costs=[[0, 100], [800, 100]])
    450.0
    """
    sample = check_predictions(y_true, y_proba, labels, sample_weight)
    return mean_costs(sample, costs)[1]


def mean_costs(sample: Sample, costs: Any) -> tuple[float, float]:
    """Return the mean cost that the model predicts, and the mean cost incurred."""
    matrix, _ = check_costs(costs, sample.classes)
    actions, predicted = _act(sample.scores, matrix)
    means = np.average([predicted, matrix[sample.y, actions]], 1, sample.weight)
    return float(means[0]), float(means[1])


def _act(scores: Scores, matrix: Array) -> tuple[Array, Array]:
    parts = [expected_costs(scores.proba(rows), matrix) for rows in scores.blocks()]
    actions, predicted = map(np.concatenate, zip(*parts, strict=True))
    return actions, predicted
