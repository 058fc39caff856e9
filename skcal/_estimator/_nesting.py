"""The one route to a calibrator inside another estimator: a copy, its public methods.

A map that overrides neither ``fit`` nor ``predict_proba`` skips the input checks, which
its rows have passed, and shares its fits with the equal maps of the same sample.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone

from .._arrays import (
    HUGE_ENTRIES,
    PROBA_FLOOR,
    Array,
    Scores,
    Tensor,
    namespace,
    to_numpy,
)
from .._inputs import Sample, check_scores
from .._noise import Observations
from ._routing import fit_takes, refusal_of_weights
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
    proba = fitted._proba(_as_input(scores), features=features)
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
        return _fit_publicly(clone(calibrator), sample, input_type)
    fitted = clone(calibrator)
    fitted.input_type_, fitted._impossible = input_type, sample.scores.impossible
    fitted.classes_, fitted.n_features_in_ = sample.classes, sample.n_classes
    fitted._format_version = FORMAT_VERSION
    fitted._fit(sample)
    return fitted


def _fit_publicly(copy: Any, sample: Sample, input_type: str) -> Any:
    """Call a subclass's own ``fit``, with what it takes."""
    copy._declare_input(input_type, sample.classes)
    # Its door would read a mean weight below 1 as 1. It then finds the cause again.
    if not Observations.of(sample).weigh_alike:
        copy.weight_type = "sampling"
    elif sample.size >= len(sample) and (sample.weight != 1).any():
        copy.weight_type = "counts"
    if np.ptp(sample.weight) and not fit_takes(copy, "sample_weight"):
        raise refusal_of_weights(copy)
    given = {
        "sample_weight": sample.weight,
        "groups": sample.groups,
        "features": sample.features if copy._uses_features() else None,
    }
    taken = {k: v for k, v in given.items() if v is not None and fit_takes(copy, k)}
    copy.fit(_as_input(sample.scores), sample.classes[sample.y], **taken)
    return copy


def _map_sample(calibrator: Any, sample: Sample) -> Sample:
    fitted, shape = fit_nested(calibrator, sample), (len(sample), sample.n_classes)
    if shape[0] * shape[1] <= HUGE_ENTRIES or sample.scores.fit_dtype is np.float64:
        return sample.with_proba(predict_sample(fitted, sample))
    proba = np.empty(shape, np.float32)
    for rows in sample.scores.blocks(max(fitted._block_entries(), 2**18)):
        proba[rows] = predict_sample(fitted, sample.take(rows))
    return sample.with_proba(proba)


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
