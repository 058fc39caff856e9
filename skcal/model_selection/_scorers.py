"""Scorers for searches and cross-validation. Scores are negated errors."""

import inspect
import traceback
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from .._validation import check_scores, select_columns
from .._wrapping import routing_enabled
from ..calibrators._outer import calibrated_proba
from ..losses import get_loss
from ..metrics import calibration_disparity, utility_calibration_error, worst_group_loss
from ..utilities._families import pinned


class _Scorer:
    """Calls a metric with the estimator's full probabilities and its ``classes_``."""

    def __init__(
        self,
        metric: Callable[..., float],
        sensitive_column: Any,
        kwargs: dict[str, Any],
    ) -> None:
        self._metric, self._column, self._kwargs = metric, sensitive_column, kwargs
        parameters = inspect.signature(metric).parameters
        self._takes_labels = "labels" in parameters
        self._by_group = "sensitive_features" in parameters
        self._requests: dict[str, Any] = {}
        if "sample_weight" in parameters:
            self._requests["sample_weight"] = True
        if self._by_group and sensitive_column is None:
            self._requests["sensitive_features"] = True

    def __call__(self, estimator: Any, X: Any, y_true: Any, **metadata: Any) -> Any:
        kwargs = self._kwargs | {k: v for k, v in metadata.items() if v is not None}
        classes = np.asarray(estimator.classes_)
        # Other libraries' metrics read columns in sorted order, whatever labels says.
        if not getattr(self._metric, "__module__", "").startswith("skcal."):
            classes = np.sort(classes)
        has_own_groups = getattr(estimator, "sensitive_column", None) is not None
        routed = None if has_own_groups else kwargs.get("sensitive_features")
        proba = calibrated_proba(estimator, X, classes, routed)
        # Bad probabilities are one candidate's failure, and get the error_score.
        check_scores(proba, name="The output of predict_proba")
        if self._takes_labels:
            kwargs["labels"] = classes
        try:
            if self._column is not None:
                kwargs["sensitive_features"] = select_columns(X, self._column)
            elif self._by_group:
                kwargs.setdefault("sensitive_features", None)
            return -float(self._metric(y_true, proba, **kwargs))
        except (TypeError, ValueError) as error:
            if not _called_by_a_search():
                raise
            # A search turns an exception into NaN for every candidate and picks the
            # first. It does stop at a score that is no number, and prints it.
            return error

    def set_score_request(self, **requests: Any) -> Self:
        """Rename or decline routed metadata, as with scikit-learn's scorers."""
        self._requests = self._requests | requests
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the metadata that this scorer requests."""
        request = MetadataRequest(owner=repr(self))
        for name, alias in self._requests.items():
            request.score.add_request(param=name, alias=alias)
        return request

    def _accept_sample_weight(self) -> bool:
        # Searches call this on every scorer of a dict while routing is off.
        return "sample_weight" in self._requests

    def __repr__(self) -> str:
        shown = self._kwargs | {"sensitive_column": self._column}
        arguments = "".join(f", {k}={v!r}" for k, v in shown.items() if v is not None)
        return f"calibration_scorer({getattr(self._metric, '__name__', '')}{arguments})"


def _called_by_a_search() -> bool:
    return any(
        frame.f_code.co_name == "_score"
        and frame.f_globals["__name__"].startswith("sklearn.model_selection")
        for frame, _ in traceback.walk_stack(inspect.currentframe())
    )


def calibration_scorer(
    metric: Callable[..., float], *, sensitive_column: Any = None, **kwargs: Any
) -> Callable[..., float]:
    """Make a scorer from an error metric of :mod:`skcal.metrics`, or one like them.

    Unlike :func:`sklearn.metrics.make_scorer`, it passes every column of the
    probabilities with their labels, so a fold may lack a class. It requests
    ``sample_weight``, and ``sensitive_features`` if the metric takes them.

    Parameters
    ----------
    metric : callable
        ``metric(y_true, y_proba, *, labels, sample_weight, ...)``; lower is better.
    sensitive_column : str, int or list of them, default=None
        The columns of ``X`` that hold group membership. A group metric needs either
        this or metadata routing.
    **kwargs
        Further arguments of the metric.

    Returns
    -------
    scorer : callable
        ``scorer(estimator, X, y)`` gives minus the metric.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skcal.metrics import expected_cost
    >>> from skcal.model_selection import calibration_scorer
    >>> X, y = [[0]] * 4, [0, 0, 0, 1]
    >>> scorer = calibration_scorer(expected_cost, costs=[[0, 100], [800, 100]])
    >>> scorer(DummyClassifier().fit(X, y), X, y)
    -100.0
    """
    signature = inspect.signature(metric)
    per_fold = {"labels", "sample_weight", "sensitive_features"} & set(kwargs)
    if per_fold:
        raise ValueError(
            f"{sorted(per_fold)} depend on the fold and cannot be fixed in a scorer. "
            "Pass weights and groups to the search's fit, or use sensitive_column."
        )
    by_group = "sensitive_features" in signature.parameters
    groups = {"sensitive_features": None} if by_group else {}
    signature.bind(None, None, **groups, **kwargs)
    if by_group and sensitive_column is None and not routing_enabled():
        raise ValueError(
            "With metadata routing off, sensitive_features never reaches a scorer. "
            "Pass sensitive_column=, or first call "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    if sensitive_column is not None and not by_group:
        raise ValueError("This metric takes no groups. Leave out sensitive_column.")
    if "utility" in kwargs:
        kwargs["utility"] = pinned(kwargs["utility"])
    return _Scorer(metric, sensitive_column, kwargs)


def utility_calibration_scorer(utility: Any = "combined") -> Callable[..., float]:
    """Make a scorer of minus :func:`~skcal.metrics.utility_calibration_error`.

    A constant predictor scores near 0, the best there is. Select with
    :func:`best_calibrated`, not on this score alone.

    Parameters
    ----------
    utility : str or utility, default="combined"
        See :mod:`skcal.utilities`.

    Returns
    -------
    scorer : callable

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skcal.model_selection import utility_calibration_scorer
    >>> X = [[0]] * 4
    >>> model = DummyClassifier().fit(X, [0, 0, 1, 1])
    >>> utility_calibration_scorer()(model, X, [0, 0, 0, 1])
    -0.25
    """
    return calibration_scorer(utility_calibration_error, utility=utility)


def disparity_scorer(
    utility: Any = "combined", *, sensitive_column: Any = None
) -> Callable[..., float]:
    """Make a scorer of minus :func:`~skcal.metrics.calibration_disparity`.

    Parameters
    ----------
    utility : str or utility, default="combined"
        See :mod:`skcal.utilities`.
    sensitive_column : str, int or list of them, default=None
        The columns of ``X`` that hold group membership. Without it, metadata routing
        must be on and ``sensitive_features`` passed to the search.

    Returns
    -------
    scorer : callable

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skcal.model_selection import disparity_scorer
    >>> X = [[0], [0], [1], [1]]
    >>> model = DummyClassifier().fit(X, [0, 0, 1, 1])
    >>> disparity_scorer(sensitive_column=0)(model, X, [0, 1, 1, 1])
    -0.5
    """
    return calibration_scorer(
        calibration_disparity, sensitive_column=sensitive_column, utility=utility
    )


def worst_group_scorer(
    loss: str = "log", *, sensitive_column: Any = None
) -> Callable[..., float]:
    """Make a scorer of minus :func:`~skcal.metrics.worst_group_loss`.

    Parameters
    ----------
    loss : {"log", "brier"}, default="log"
        The proper loss.
    sensitive_column : str, int or list of them, default=None
        As in :func:`disparity_scorer`.

    Returns
    -------
    scorer : callable

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skcal.model_selection import worst_group_scorer
    >>> X, y = [[0], [0], [0], [1]], [0, 0, 0, 1]
    >>> scorer = worst_group_scorer("brier", sensitive_column=0)
    >>> scorer(DummyClassifier().fit(X, y), X, y)
    -1.125
    """
    return calibration_scorer(
        worst_group_loss, sensitive_column=sensitive_column, loss=get_loss(loss).name
    )
