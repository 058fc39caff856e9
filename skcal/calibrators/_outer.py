"""Using a calibrator that may be a map, or a wrapper or pipeline around maps."""

from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._scores import Array
from .._wrapping import align_columns, fit_arguments, unrouted
from ._base import BaseCalibrator


def fit_calibrator(
    calibrator: Any,
    scores: Any,
    y: Array,
    *,
    input_type: str,
    classes: Array,
    weight: Array | None = None,
    groups: Array | None = None,
) -> Any:
    """Fit a copy of a calibrator, told what the scores are and given what it takes."""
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
    _declare(fitted, input_type, classes)
    params = fit_arguments(fitted, weight, groups)
    if weight is not None and isinstance(fitted, Pipeline):
        maps = [name for name, step in fitted.steps if isinstance(step, BaseCalibrator)]
        params |= {f"{name}__sample_weight": weight for name in maps}
    with unrouted():
        fitted.fit(scores, y, **params)
    return fitted


def calibrated_proba(
    fitted: Any, scores: Any, classes: Array | None, groups: Any
) -> Array:
    """Predict, with the groups if they are taken, and order columns as ``classes``."""
    by_group = "sensitive_features" in signature(fitted.predict_proba).parameters
    params = {"sensitive_features": groups} if by_group else {}
    proba = np.asanyarray(fitted.predict_proba(scores, **params))
    return proba if classes is None else align_columns(proba, fitted.classes_, classes)


def _declare(calibrator: Any, input_type: str, classes: Array) -> None:
    if isinstance(calibrator, FrozenEstimator):
        if getattr(calibrator, "input_type_", None) != input_type or not np.array_equal(
            calibrator.classes_, classes
        ):
            raise ValueError(
                f"A frozen calibrator must be fitted on input_type={input_type!r} "
                "and the estimator's classes. Refit it, or change response_method."
            )
    elif isinstance(calibrator, BaseCalibrator):
        for each in calibrator._with_nested_maps():
            each.input_type, each.classes = input_type, classes
    elif isinstance(calibrator, Pipeline):
        for _, step in calibrator.steps:
            _declare(step, input_type, classes)
            input_type = "proba" if isinstance(step, BaseCalibrator) else input_type
    elif hasattr(calibrator, "estimator"):
        _declare(calibrator.estimator, input_type, classes)
