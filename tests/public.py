"""Finds skcal's public objects, so that a new one is tested at once."""

import inspect
from importlib import import_module

import numpy as np

import skcal
from skcal.ambiguity import ChiSquareBall, Simplex

MODULES = [
    import_module(f"skcal{suffix}")
    for suffix in (
        "",
        ".ambiguity",
        ".calibrators",
        ".classifier",
        ".decision",
        ".export",
        ".losses",
        ".metrics",
        ".model_selection",
        ".monitoring",
        ".multidistribution",
        ".plot",
        ".report",
        ".preprocessing",
        ".shift",
        ".utilities",
    )
]
CLASSES = {
    name: value
    for name in skcal.__all__
    if inspect.isclass(value := getattr(skcal, name)) and hasattr(value, "fit")
}
del CLASSES["BaseCalibrator"]
# It reads no labels, so it has its own suite.
del CLASSES["LabelShiftCorrection"]
# It predicts actions and transforms nothing, so it has its own suite.
del CLASSES["DecisionClassifier"]
# Multilabel input has its own suite too.
del CLASSES["MultilabelCalibration"]
# Trees break ties by the order of their columns, and count rows in their leaves.
WITHOUT_TREES = [name for name in CLASSES if name != "Multicalibration"]
MAPS = [name for name, cls in CLASSES.items() if issubclass(cls, skcal.BaseCalibrator)]
METRICS = [
    name
    for name in skcal.metrics.__all__
    if inspect.isfunction(getattr(skcal.metrics, name)) and "multilabel" not in name
]


def build(name, **params):
    """Make an estimator with the least that it needs, wrapping a map if it must."""
    cls = CLASSES[name]
    if name == "ChainedCalibration":
        return cls([skcal.SplineScaling(), skcal.VectorScaling()], **params)
    if name == "IntervalCalibration":
        return cls(skcal.VectorScaling(), **params)
    if name == "Multicalibration":
        return cls(init=skcal.VectorScaling(), **params)
    return cls(**params) if name in MAPS else cls(skcal.VectorScaling(**params))


def build_quick(name, **params):
    """Make an estimator with fewer inner fits, for suites that fit it many times."""
    model = build(name, **params)
    if name.startswith("MultiDistribution"):
        model.set_params(tol=0.1)
    if takes(type(model), "ambiguities"):
        model.set_params(ambiguities=[ChiSquareBall(0), Simplex()])
    return model.set_params(cv=2) if takes(type(model), "cv") else model


def takes(function, name):
    return name in inspect.signature(function).parameters


def sites(n_rows):
    return np.arange(n_rows) % 2


def needed(model, method, n_rows, groups=None):
    """Return the groups, and the features that tell nothing, which a method needs."""
    given = {"sensitive_features": sites(n_rows) if groups is None else groups}
    if isinstance(model, skcal.Multicalibration):
        given["features"] = np.zeros(n_rows)
    return {k: v for k, v in given.items() if takes(getattr(model, method), k)}


def predict(model, scores, groups=None):
    given = needed(model, "predict_proba", (*np.shape(scores), 0)[0], groups)
    return model.predict_proba(scores, **given)
