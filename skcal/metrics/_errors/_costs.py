"""Acting on probabilities under a cost matrix."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._arrays import Array
from ..._estimator import check_predictions, resolve_classes
from ..._inputs import Sample, check_classes, check_features, check_scores, column_names
from ..._misreads import check_column_names, check_unlabelled_order, names_its_classes
from ...utilities._decision import as_decision
from ...utilities._tables import cheapest_action
from ...utilities._units import read_units


def best_action(
    y_proba: Any,
    costs: Any,
    *,
    labels: Any = None,
    features: Any = None,
    input_type: str = "proba",
) -> Array:
    """Return each row's action of least expected cost; ties go to the first.

    Parameters
    ----------
    y_proba : array-like of shape (n_samples, n_classes) or (n_samples,)
        Probabilities; a single column is the second class of a binary problem.
    costs : array-like of shape (n_classes, n_actions), or Decision
        The cost of each action when each class is true. The index of a DataFrame is
        aligned by class label. A [`Decision`][skcal.utilities.Decision] can state
        costs that vary by row.
    labels : array-like, default=None
        The label of each column of ``y_proba``, needed only to align a DataFrame.
        Without it, the index must be sorted, as ``classes_`` is, or the columns of
        ``y_proba`` must be named after their classes. Pass ``model.classes_`` to have
        a transposed square table refused.
    features : array-like or DataFrame, default=None
        The rows' own columns, for costs that vary by row.
    input_type : {"proba", "logits"}, default="proba"
        What ``y_proba`` holds.

    Returns
    -------
    ndarray of shape (n_samples,)
        Column names if ``costs`` is a DataFrame, and column indices otherwise.

    See Also
    --------
    skcal.metrics.expected_cost : What these actions cost.

    Examples
    --------
    >>> import pandas as pd
    >>> from skcal import best_action
    >>> costs = pd.DataFrame({"wait": [0, 800], "treat": [100, 100]}, ["fit", "ill"])
    >>> best_action([0.05, 0.2], costs).tolist()
    ['wait', 'treat']
    """
    scores = check_scores(y_proba, input_type, name="y_proba")
    features, decision = check_features(features, y_proba), as_decision(costs)
    given = decision.costs, *decision._rates().values()
    frame = next((each for each in given if isinstance(each, pd.DataFrame)), None)
    classes = np.arange(scores.n_classes)
    if frame is not None and len(frame) == scores.n_classes:
        index = check_classes(frame.index, scores.n_classes, "costs.index")
        classes = resolve_classes(
            index, scores.n_classes, labels, scores=y_proba, argument="labels"
        )
    elif labels is not None and len(labels) == scores.n_classes:
        classes = check_classes(labels, scores.n_classes, "labels")
        check_column_names(y_proba, classes, "labels", origin="declared")
    matrix, rates, names = decision._tables(classes)
    table = decision.costs if frame is None else frame
    if (
        labels is None
        and column_names(table)
        and not names_its_classes(y_proba, classes)
    ):
        check_unlabelled_order(table, y_proba, varies=bool(rates))
    units = read_units(features, tuple(rates)) if rates else np.empty((len(scores), 0))
    actions = [
        cheapest_action(scores.proba(rows), matrix, rates.values(), units[rows])
        for rows in scores.blocks()
    ]
    return names[np.concatenate(actions)]


def expected_cost(
    y_true: Any,
    y_proba: Any,
    *,
    costs: Any,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    features: Any = None,
    input_type: str = "proba",
) -> float:
    """Return the mean cost incurred by taking the best action in each row.

    Parameters
    ----------
    y_true, y_proba, labels, pos_label, sample_weight
        As in [`utility_calibration_error`][skcal.metrics.utility_calibration_error].
    costs, features, input_type
        As in [`best_action`][skcal.best_action].

    Returns
    -------
    float

    See Also
    --------
    skcal.metrics.audit_utility : Where the predicted cost does not come true.

    Examples
    --------
    >>> from skcal.metrics import expected_cost
    >>> expected_cost([1, 0], [0.05, 0.2], costs=[[0, 100], [800, 100]])
    450.0
    """
    sample = check_predictions(
        y_true,
        y_proba,
        labels,
        sample_weight,
        pos_label=pos_label,
        features=features,
        input_type=input_type,
    )
    return mean_costs(sample, costs)[1]


class Costs(NamedTuple):
    """Each row's predicted and incurred cost, and the size of an unexpected one."""

    predicted: Array
    incurred: Array
    mistake_size: float

    @classmethod
    def of(cls, sample: Sample, costs: Any) -> "Costs":
        """Take the best action in each row."""
        (family,) = as_decision(costs)._bind(sample.classes)
        (member,) = family.evaluate(sample, np.array([0]))
        # Subtracting from 0 leaves no negative zero.
        both = 0 - member.predicted, 0 - member.realize(sample.y)
        return cls(*both, family.mistake_size(member, sample))


def mean_costs(sample: Sample, costs: Any) -> tuple[float, float]:
    """Return the mean cost that the model predicts, and the mean cost incurred."""
    predicted, incurred = np.average(Costs.of(sample, costs)[:2], 1, sample.weight)
    return float(predicted), float(incurred)
