"""The utility calibration error."""

from typing import Any

from ..._estimator import check_predictions
from ...utilities._families import families_of
from ...utilities._search import family_error


def utility_calibration_error(
    y_true: Any,
    y_proba: Any,
    *,
    labels: Any = None,
    pos_label: Any = None,
    sample_weight: Any = None,
    features: Any = None,
    input_type: str = "proba",
    utility: Any = None,
) -> float:
    """Return the largest gap between predicted and realised utility, exactly.

    With payoffs ``u(p)``, the predicted utility of a row is ``v = <p, u(p)>``, and the
    error is the largest ``|mean((u(p)[y] - v) * (v in I))|`` over intervals ``I`` and
    over the members of a family. Sampling noise alone makes it positive;
    [`audit_utility`][skcal.metrics.audit_utility] tells whether it is real.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        Labels.
    y_proba : array-like of shape (n_samples, n_classes) or (n_samples,)
        Probabilities; a single column is the second class of a binary problem.
    labels : array-like, default=None
        The label of each column. By default the sorted labels of ``y_true`` if there
        is one per column, or else column indices if the labels are integers from 0.
    pos_label : class label, default=None
        The class that is the event. A single column of ``y_proba`` is its probability.
        By default it is the second of two; tables and plots of one event need it, or
        ``labels``, if the labels are text.
    sample_weight : array-like of shape (n_samples,), default=None
        How much each row counts.
    features : array-like or DataFrame, default=None
        Each row's own columns, for costs that vary by row.
    input_type : {"proba", "logits"}, default="proba"
        What ``y_proba`` holds. Logits are read in blocks, so a memory-mapped file is
        never copied.
    utility : str or utility, default=None
        See [`skcal.utilities`][skcal.utilities]. None is the event's probability, or
        ``"combined"`` if there are more than two classes and no ``pos_label``.

    Returns
    -------
    float
        The error, in the units of the payoffs.

    See Also
    --------
    audit_utility : Where the error is, and whether it is more than noise.
    utility_error_bounds : How large the true error can be.

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import utility_calibration_error
    >>> y = [1] + [0] * 19 + [0] + [1] * 19
    >>> proba = [0.45] * 20 + [0.55] * 20
    >>> round(utility_calibration_error(y, proba, utility="class_wise"), 3)
    0.2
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
    return family_error(families_of(utility, sample), sample)
