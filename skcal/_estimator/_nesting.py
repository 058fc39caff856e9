"""The one route to a calibrator inside another estimator: a copy, its public methods.

A map that overrides neither ``fit`` nor ``predict_proba`` skips the input checks, which
its rows have passed, and shares its fits with the equal maps of the same sample.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._arrays import PROBA_FLOOR, Array, Scores, Tensor, namespace, to_numpy
from .._inputs import Rows, Sample, check_scores
from ._routing import (
    fit_arguments,
    keep_groups_apart,
    predict_with,
    reads_scores,
    takes,
    unrouted,
)
from ._saving import FORMAT_VERSION


def is_map(estimator: Any) -> bool:
    """Tell whether an estimator derives from ``BaseCalibrator``."""
    return hasattr(type(estimator), "_apply_map")


def is_plain(calibrator: Any, *methods: str) -> bool:
    """Tell whether a map inherits these public methods from ``BaseCalibrator``."""
    if not is_map(calibrator):
        return False
    kind: Any = type(calibrator)
    base = _base_of(kind)
    return all(getattr(type(calibrator), m) is getattr(base, m) for m in methods)


def has_own_prediction(fitted: Any) -> bool:
    """Tell whether a map overrides ``predict_proba``; quick, since each row asks."""
    kind: Any = type(fitted)
    return kind.predict_proba is not _base_of(kind).predict_proba


@cache
def _base_of(kind: type) -> Any:
    return [each for each in kind.__mro__ if "_apply_map" in vars(each)][-1]


def fit_calibrator(
    calibrator: Any, scores: Array, rows: Rows, input_type: str, classes: Array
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
    _declare(fitted, input_type, classes, rows.weight_type)
    keep_groups_apart(fitted, rows)
    params = fit_arguments(fitted, rows)
    for name, step in fitted.steps[:-1] if isinstance(fitted, Pipeline) else ():
        if reads_scores(step):
            params |= {f"{name}__{k}": v for k, v in fit_arguments(step, rows).items()}
    with unrouted():
        fitted.fit(scores, rows.y, **params)
    return fitted


def fit_nested(calibrator: Any, sample: Sample) -> Any:
    """Fit a copy of a map to a checked sample, once however often it is asked for."""
    return _shared(sample, "fitted", calibrator, _fit_copy)


def mapped_sample(calibrator: Any, sample: Sample) -> Sample:
    """Return ``sample`` with the scores that a map fitted to it gives."""
    return _shared(sample, "mapped", calibrator, _map_sample)


def predict_nested(fitted: Any, scores: Scores, features: Any = None) -> Tensor:
    """Return the probabilities that a nested map gives to checked scores."""
    if is_plain(fitted, "predict_proba"):
        return fitted._predict(scores, features)
    proba = predict_with(fitted, _as_input(scores), features=features)
    name = f"The output of {type(fitted).__name__}.predict_proba"
    proba = np.maximum(check_scores(proba, name=name).proba(), PROBA_FLOOR)
    return namespace(scores.values).constant(proba)


def predict_sample(fitted: Any, sample: Sample) -> Array:
    """Return a nested map's probabilities for a sample."""
    features = sample.features if fitted._uses_features() else None
    return predict_nested(fitted, sample.scores, features)


def _fit_copy(calibrator: Any, sample: Sample) -> Any:
    input_type = "logits" if sample.scores.is_logits else "proba"
    if not is_plain(calibrator, "fit"):
        # A fit that takes no weights loses nothing if they are all equal.
        weighted = np.ptp(sample.weight) > 0 or takes(calibrator.fit, "sample_weight")
        rows = replace(sample, y=sample.classes[sample.y], weighted=weighted)
        scores = _as_input(sample.scores)
        return fit_calibrator(calibrator, scores, rows, input_type, sample.classes)
    fitted = clone(calibrator)
    fitted.input_type_, fitted._impossible = input_type, sample.scores.impossible
    fitted.classes_, fitted.n_features_in_ = sample.classes, sample.n_classes
    fitted._format_version = FORMAT_VERSION
    fitted._fit(sample)
    return fitted


def _map_sample(calibrator: Any, sample: Sample) -> Sample:
    return sample.with_proba(predict_sample(fit_nested(calibrator, sample), sample))


def _as_input(scores: Scores) -> Array:
    return np.array(
        to_numpy(scores.raw_logits() if scores.is_logits else scores.proba())
    )


def _shared(
    sample: Sample, kind: str, calibrator: Any, work: Callable[[Any, Sample], Any]
) -> Any:
    done = sample.shared.setdefault(kind, [])
    for other, result in done:
        if _alike(calibrator, other):
            return result
    result = work(calibrator, sample)
    done.append((calibrator, result))
    return result


def _alike(left: Any, right: Any) -> bool:
    """Tell whether two settings are sure to fit alike."""
    if left is right or type(left) is not type(right):
        return left is right
    if is_map(left):
        return all(
            _alike(getattr(left, k), getattr(right, k)) for k in left._get_param_names()
        )
    if isinstance(left, list | tuple):
        return len(left) == len(right) and all(map(_alike, left, right))
    return isinstance(left, str | int | float) and left == right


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
        for each in calibrator._with_nested_maps():
            each.input_type, each.classes = input_type, classes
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
