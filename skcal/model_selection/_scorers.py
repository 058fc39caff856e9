"""Scorers for searches and cross-validation. Scores are negated errors."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.metadata_routing import MetadataRequest

from .. import metrics
from .._arrays import Array
from .._estimator import (
    PREDICTION_METADATA,
    ROW_METADATA,
    routing_enabled,
    taken_by,
    takes,
)
from .._inputs import (
    NewRows,
    check_flag,
    check_integer,
    check_labels,
    check_new_rows,
    check_populations,
    check_same_order,
    check_scores,
    choose_populations,
    count_rows,
    encode_labels,
)
from .._models import declared_names, features_or_X, scores_of
from ..losses import get_loss
from ..metrics import (
    calibration_disparity,
    multilabel_calibration_error,
    segment_calibration_error,
    utility_calibration_error,
    worst_group_loss,
)
from ..metrics._audits import segment_layout
from ..utilities._decision import as_decision
from ..utilities._families import bind, pinned
from ..utilities._units import read_units

OWN_METRICS = [getattr(metrics, name) for name in metrics.__all__]


class CalibrationScorer:
    """The scorer that ``calibration_scorer`` and its kin return.

    A search scores an exception as NaN and goes on. So a mistake that no candidate
    can escape is returned instead of raised, which stops the search: missing groups, an
    unknown column, or costs of the wrong shape.

    See Also
    --------
    skcal.model_selection.calibration_scorer

    Examples
    --------
    >>> from skcal.model_selection import utility_calibration_scorer
    >>> utility_calibration_scorer().set_score_request(sample_weight="importance")
    calibration_scorer(utility_calibration_error)
    """

    def __init__(
        self,
        metric: Callable[..., float],
        sensitive_column: Any,
        kwargs: dict[str, Any],
    ) -> None:
        self._metric, self._column, self._kwargs = metric, sensitive_column, kwargs
        # The candidate may need what the metric does not, in order to predict.
        self._requests: dict[str, Any] = {
            name: True
            for name in ROW_METADATA
            if name in PREDICTION_METADATA or takes(metric, name)
        }

    def __call__(self, estimator: Any, X: Any, y_true: Any, **metadata: Any) -> Any:
        """Return minus the metric of the estimator's probabilities for ``X``."""
        given = {k: v for k, v in metadata.items() if v is not None}
        routed = {name: given.pop(name, None) for name in PREDICTION_METADATA}
        if self._metric is multilabel_calibration_error:
            proba = scores_of(estimator, NewRows(X), multilabel=True)
            given["labels"] = declared_names(estimator)
            return -self._metric(y_true, proba, **self._kwargs | given)
        classes = np.asarray(estimator.classes_)
        # Other libraries' metrics read columns in sorted order, whatever labels says.
        if self._metric not in OWN_METRICS:
            classes = np.sort(classes)
        try:
            own = self._row_arguments(estimator, X, **routed)
            if self._metric in OWN_METRICS:
                self._check_settings(classes, own.get("features"))
        except (TypeError, ValueError) as mistake:
            return mistake
        check_same_order(X=X, y_true=y_true)
        proba = scores_of(estimator, check_new_rows(X, **routed), classes=classes)
        check_scores(proba, name="The output of predict_proba")
        if self._metric not in OWN_METRICS and classes.dtype.kind in "OUT":
            y_true = classes[encode_labels(check_labels(y_true), classes)]
        own |= taken_by(self._metric, {"labels": classes})
        return -float(self._metric(y_true, proba, **own | self._kwargs | given))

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

    def _row_arguments(
        self, estimator: Any, X: Any, sensitive_features: Any, features: Any
    ) -> dict[str, Any]:
        """Return the groups and the features, as far as the metric takes them."""
        if self._column is not None:
            sensitive_features = choose_populations(X, self._column, None)
        absent = sensitive_features is None and takes(
            self._metric, "sensitive_features"
        )
        if absent or self._column is not None:
            intersect = self._kwargs.get("intersect", True)
            check_populations(sensitive_features, count_rows(X), intersect=intersect)
        features = features_or_X(estimator, X, features)
        return taken_by(
            self._metric,
            {"sensitive_features": sensitive_features, "features": features},
        )

    def _check_settings(self, classes: Array, features: Any) -> None:
        """Check the payoffs and the columns that one of skcal's metrics will read."""
        if self._metric is segment_calibration_error:
            segment_layout(features, self._kwargs.get("columns"))
        utility = self._kwargs.get("utility")
        if (costs := self._kwargs.get("costs")) is not None:
            utility = as_decision(costs)
        for family in [] if utility is None else bind(utility, classes):
            if family.feature_columns:
                read_units(features, family.feature_columns)

    def _accept_sample_weight(self) -> bool:
        # Searches call this on every scorer of a dict while routing is off.
        return "sample_weight" in self._requests

    def __repr__(self) -> str:
        shown = self._kwargs | {"sensitive_column": self._column}
        arguments = "".join(f", {k}={v!r}" for k, v in shown.items() if v is not None)
        return f"calibration_scorer({getattr(self._metric, '__name__', '')}{arguments})"


def calibration_scorer(
    metric: Callable[..., float], *, sensitive_column: Any = None, **kwargs: Any
) -> Callable[..., float]:
    """Make a scorer from an error metric of [`skcal.metrics`][], or one like them.

    Unlike ``sklearn.metrics.make_scorer``, it passes every column of the
    probabilities with their labels, so a fold may lack a class. It requests
    ``sensitive_features`` and ``features``, which reach the candidate and the metric
    where they take them, and ``sample_weight`` and ``groups`` if the metric does.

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

    See Also
    --------
    skcal.model_selection.utility_calibration_scorer
    skcal.model_selection.best_calibrated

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
    if isinstance(metric, partial) and not metric.args and metric.func in OWN_METRICS:
        kwargs = metric.keywords | kwargs
        metric = metric.func
    signature = inspect.signature(metric)
    per_fold = {"labels", "sample_weight", "sensitive_features"} & set(kwargs)
    if metric in OWN_METRICS:
        per_fold |= {"groups", "features"} & set(kwargs)
    if per_fold:
        raise ValueError(
            f"{sorted(per_fold)} depend on the fold and cannot be fixed in a scorer. "
            "Pass weights and groups to the search's fit, or use sensitive_column."
        )
    by_group = "sensitive_features" in signature.parameters
    groups = {"sensitive_features": None} if by_group else {}
    groups |= {"features": None} if "features" in signature.parameters else {}
    signature.bind(None, None, **groups | kwargs)
    if by_group and sensitive_column is None and not routing_enabled():
        raise ValueError(
            "With metadata routing off, sensitive_features never reaches a scorer. "
            "Pass sensitive_column=, or first call "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    if sensitive_column is not None and not by_group:
        raise ValueError("This metric takes no groups. Leave out sensitive_column.")
    if kwargs.get("utility") is not None:
        kwargs["utility"] = pinned(kwargs["utility"])
    return CalibrationScorer(metric, sensitive_column, kwargs)


def utility_calibration_scorer(utility: Any = None) -> Callable[..., float]:
    """Make a scorer of minus ``utility_calibration_error``.

    A constant predictor scores near 0, the best there is. Select with
    [`best_calibrated`][skcal.model_selection.best_calibrated], not on this score alone.

    Parameters
    ----------
    utility : str or utility, default=None
        See [`skcal.utilities`][].

    Returns
    -------
    scorer : callable

    See Also
    --------
    skcal.metrics.utility_calibration_error
    skcal.model_selection.best_calibrated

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


def multilabel_calibration_scorer(utility: Any = None) -> Callable[..., float]:
    """Make a scorer of minus the multilabel calibration error.

    A constant predictor scores near 0, so do not select on this score alone.

    Parameters
    ----------
    utility : str or utility, default=None
        ``"class_wise"``, ``"top_k"``, both together, or one label or k.

    Returns
    -------
    scorer : callable

    See Also
    --------
    skcal.metrics.multilabel_calibration_error : The error.
    best_calibrated : Selects on a loss and an error together.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skcal.model_selection import multilabel_calibration_scorer
    >>> X = [[0]] * 2
    >>> model = DummyClassifier().fit(X, [[0, 1], [1, 0]])
    >>> multilabel_calibration_scorer("class_wise")(model, X, [[1, 1], [1, 0]])
    -0.5
    """
    return calibration_scorer(multilabel_calibration_error, utility=utility)


def disparity_scorer(
    utility: Any = None,
    *,
    sensitive_column: Any = None,
    intersect: bool = True,
    subtract_noise: bool = True,
) -> Callable[..., float]:
    """Make a scorer of minus ``calibration_disparity``.

    Parameters
    ----------
    utility : str or utility, default=None
        See [`skcal.utilities`][].
    sensitive_column : str, int or list of them, default=None
        The columns of ``X`` that hold group membership. Without it, metadata routing
        must be on and ``sensitive_features`` passed to the search.
    intersect, subtract_noise
        As in [`calibration_disparity`][skcal.metrics.calibration_disparity].

    Returns
    -------
    scorer : callable

    See Also
    --------
    skcal.metrics.calibration_disparity
    skcal.model_selection.worst_group_scorer

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skcal.model_selection import disparity_scorer
    >>> X = [[0], [0], [1], [1]]
    >>> model = DummyClassifier().fit(X, [0, 0, 1, 1])
    >>> scorer = disparity_scorer(sensitive_column=0)
    >>> round(scorer(model, X * 500, [0, 1, 1, 1] * 500), 2)
    -0.49
    """
    return calibration_scorer(
        calibration_disparity,
        sensitive_column=sensitive_column,
        utility=utility,
        intersect=check_flag("intersect", intersect),
        subtract_noise=check_flag("subtract_noise", subtract_noise),
    )


def segment_scorer(
    utility: Any = None, *, columns: Any = None, max_depth: int = 2
) -> Callable[..., float]:
    """Make a scorer of minus the calibration error of the worst segment.

    Segments are made of the columns of ``X``, or of routed ``features``, which a map
    needs since its ``X`` holds scores.

    Parameters
    ----------
    utility, columns, max_depth
        As in [`audit_segments`][skcal.metrics.audit_segments].

    Returns
    -------
    scorer : callable

    See Also
    --------
    skcal.metrics.segment_calibration_error : The metric.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skcal.model_selection import segment_scorer
    >>> X, y = [[0]] * 50 + [[1]] * 50, [0] * 50 + [1] * 50
    >>> round(segment_scorer()(DummyClassifier().fit(X, y), X, y), 3)
    -0.354
    """
    check_integer("max_depth", max_depth, at_least=1)
    return calibration_scorer(
        segment_calibration_error, utility=utility, columns=columns, max_depth=max_depth
    )


def worst_group_scorer(
    loss: str = "log", *, sensitive_column: Any = None, intersect: bool = True
) -> Callable[..., float]:
    """Make a scorer of minus [`worst_group_loss`][skcal.metrics.worst_group_loss].

    Parameters
    ----------
    loss : {"log", "brier"}, default="log"
        The proper loss.
    sensitive_column, intersect
        As in [`disparity_scorer`][skcal.model_selection.disparity_scorer].

    Returns
    -------
    scorer : callable

    See Also
    --------
    skcal.metrics.worst_group_loss
    skcal.model_selection.disparity_scorer

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from skcal.model_selection import worst_group_scorer
    >>> X, y = [[0], [0], [0], [1]], [0, 0, 0, 1]
    >>> scorer = worst_group_scorer("brier", sensitive_column=0)
    >>> scorer(DummyClassifier().fit(X, y), X, y)
    -0.5625
    """
    return calibration_scorer(
        worst_group_loss,
        sensitive_column=sensitive_column,
        loss=get_loss(loss).name,
        intersect=check_flag("intersect", intersect),
    )
