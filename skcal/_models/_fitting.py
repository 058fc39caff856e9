"""Fitting a model or a calibrator, with all that it takes of its rows."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from .._arrays import Array, dispatched, namespace
from .._estimator import (
    PREDICTION_METADATA,
    fit_takes,
    is_map,
    refusal_of_weights,
    routing_enabled,
    takes,
    unrouted,
)
from .._inputs import Rows, as_objects
from ._folds import wants_groups
from ._scores import model_input
from ._unwrapping import is_search, reads_scores, unwrap, uses_features


def fit_model(model: Any, rows: Rows, X: Any = None) -> Any:
    """Fit a model to the rows' ``X``, or to another, with all else that it takes.

    With routing on, the rows' ``arguments`` must hold what the model requests.
    """
    keep_clusters_apart(model, rows)
    params = rows.fit_arguments
    if not routing_enabled():
        params |= fit_arguments(model, rows)
    else:
        if rows.groups is not None and get_routing_for_object(model).consumes(
            "fit", ["groups"]
        ):
            params["groups"] = rows.groups
        if uses_features(model) and rows.features is not None:
            params["features"] = rows.features
    X = model_input(model, rows, rows) if X is None else X
    # A model of tensors may take its labels only as a tensor.
    as_tensor = dispatched(X) and rows.y.dtype.kind in "biuf"
    try:
        model.fit(X, namespace(X).constant(rows.y) if as_tensor else rows.y, **params)
    except ValueError as error:
        tags = get_tags(model).classifier_tags
        if rows.y.ndim == 1 or getattr(tags, "multi_label", False):
            raise
        raise ValueError(
            f"y is multilabel, and {type(model).__name__} failed on it: {error} Wrap a "
            "single-label model in OneVsRestClassifier."
        ) from error
    return model


def fit_calibrator(
    calibrator: Any,
    scores: Array,
    rows: Rows,
    input_type: str,
    classes: Array,
    weight_type: str,
) -> Any:
    """Fit a copy of a calibrator, told what the scores are and given what it takes.

    It reads the weights at its own door, as the caller's ``weight_type`` says.
    """
    if isinstance(calibrator, type) or not hasattr(calibrator, "fit"):
        raise TypeError(
            "A calibrator is an object such as TemperatureScaling() or "
            f"IsotonicCalibration(); got {calibrator!r}."
        )
    fitted = clone(calibrator)
    if getattr(fitted, "sensitive_column", None) is not None:
        raise ValueError(
            "The calibrator sees only scores, so its sensitive_column would read a "
            "score. Set sensitive_column on RecalibratedClassifier instead."
        )
    _declare(fitted, input_type, classes, weight_type)
    keep_clusters_apart(fitted, rows)
    params = fit_arguments(fitted, rows)
    if hasattr(fitted, "intersect") and rows.population_columns:
        # Its groups are named after the caller's columns.
        columns = pd.DataFrame(as_objects(params["sensitive_features"]).tolist())
        names = dict(enumerate(rows.population_columns))
        if len(names) == columns.shape[1]:
            params["sensitive_features"] = columns.rename(columns=names)
    for name, step in fitted.steps[:-1] if isinstance(fitted, Pipeline) else ():
        if reads_scores(step):
            params |= {f"{name}__{k}": v for k, v in fit_arguments(step, rows).items()}
    with unrouted():
        fitted.fit(scores, rows.y, **params)
    return fitted


def refuse_own_declarations(
    calibrators: Iterable[Any], input_type: str, classes: Any, reader: str
) -> None:
    """Keep a map's own reading of the scores from being overruled in silence."""
    for each in filter(is_map, calibrators):
        own_type, own_classes = each._declared_input()
        if own_type not in ("proba", input_type) or not (
            own_classes is None or np.array_equal(own_classes, classes)
        ):
            raise ValueError(
                f"{each!r} declares its own input_type or classes. Pass them to "
                f"{reader}, which reads the scores."
            )


def _declare(
    calibrator: Any, input_type: str, classes: Array, weight_type: str
) -> None:
    if weight_type != "auto" and "weight_type" in vars(calibrator):
        calibrator.weight_type = weight_type
    if isinstance(calibrator, FrozenEstimator):
        if getattr(calibrator, "input_type_", None) != input_type or not np.array_equal(
            calibrator.classes_, classes
        ):
            raise ValueError(
                f"A frozen calibrator must be fitted on input_type={input_type!r} "
                "and the estimator's classes. Refit it, or change response_method."
            )
    elif is_map(calibrator):
        calibrator._declare_input(input_type, classes)
    elif {"input_type", "classes"} <= set(vars(calibrator)) and reads_scores(
        calibrator
    ):
        calibrator.input_type, calibrator.classes = input_type, classes
    elif isinstance(calibrator, Pipeline):
        for _, step in calibrator.steps:
            _declare(step, input_type, classes, weight_type)
            input_type = "proba" if reads_scores(step) else input_type
    elif hasattr(calibrator, "estimator"):
        _declare(calibrator.estimator, input_type, classes, weight_type)


def fit_keyword(estimator: Any, name: str) -> str | None:
    """Return the keyword under which ``fit`` takes ``name`` while routing is off.

    For a pipeline it is the one that reaches the final step. None means there is none.
    """
    if isinstance(estimator, Pipeline):
        step_name, step = estimator.steps[-1]
        keyword = fit_keyword(step, name)
        return keyword and f"{step_name}__{keyword}"
    if fit_takes(estimator, name):
        return name
    forwards = takes(estimator.fit, name, parent=True)
    if name == "groups" and is_search(estimator):
        return name if wants_groups(estimator.cv) else None
    # Searches, ensembles and other meta-estimators hand their keywords on unchanged.
    members = [each for _, each in getattr(estimator, "estimators", [])]
    members = [
        m
        for m in members or [getattr(estimator, "estimator", None)]
        if hasattr(m, "fit")
    ]
    keywords = {fit_keyword(member, name) for member in members} if forwards else set()
    return keywords.pop() if len(keywords) == 1 else None


def weight_keyword(estimator: Any) -> str:
    """Return the keyword for sample weights, which are never dropped silently."""
    keyword = fit_keyword(estimator, "sample_weight")
    if keyword is None:
        raise refusal_of_weights(unwrap(estimator).model)
    return keyword


def fit_arguments(estimator: Any, rows: Rows) -> dict[str, Any]:
    """Return the keywords that hand over the weights, and all else that is taken."""
    params = {weight_keyword(estimator): rows.weight} if rows.weighted else {}
    for name in ("groups", *PREDICTION_METADATA):
        if name == "features" and not uses_features(estimator):
            continue
        if (value := getattr(rows, name)) is not None and (
            keyword := fit_keyword(estimator, name)
        ):
            params[keyword] = value
    return params


def keep_clusters_apart(estimator: Any, rows: Rows) -> None:
    """Give the searches in an unfitted copy grouped folds in place of an integer."""
    if rows.clusters is None:
        return
    _, model, shells = unwrap(estimator)
    for each in [*shells, model]:
        if isinstance(each, FrozenEstimator):
            return
        if is_search(each) and isinstance(each.cv, Integral | None):
            n_folds = min(int(each.cv or 5), int(rows.clusters.max()) + 1)
            # scikit-learn's splitter cannot stratify classes smaller than that.
            if 2 <= n_folds <= np.unique(rows.y, return_counts=True)[1].max():
                each.cv = StratifiedGroupKFold(n_folds)
        if is_search(each):
            return


def intersects(*estimators: Any) -> bool:
    """Tell whether the groups are intersections, as they are unless a part says not."""
    return not any(
        name.rpartition("__")[-1] == "intersect" and not value
        for each in estimators
        if isinstance(each, BaseEstimator)
        for name, value in each.get_params().items()
    )
