"""Other libraries' calibrators, each as ``fit(proba, y) -> predict``.

All but scikit-learn's come with the ``benchmark`` extra, and are left out without it.
"""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

Predict = Callable[[np.ndarray], np.ndarray]
Fit = Callable[[np.ndarray, np.ndarray], Predict]
# probmetrics' strongest binary methods, with the package that each needs.
BINARY_METHODS = {
    "quadratic-scaling": "probmetrics",
    "beta": "betacal",
    "ivap-ovr": "venn_abers",
    "cir": "cir_model",
}


class SavedScores(ClassifierMixin, BaseEstimator):
    """Presents probabilities as the classifier that scikit-learn wants to wrap."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "SavedScores":
        self.classes_ = np.arange(X.shape[1])
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X.argmax(axis=1)


def with_every_class(proba: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Add a uniform row for each absent class, without which some peers break."""
    absent = np.setdiff1d(np.arange(proba.shape[1]), y)
    if not len(absent):
        return proba, y
    uniform = np.full((len(absent), proba.shape[1]), 1 / proba.shape[1], proba.dtype)
    return np.vstack([proba, uniform]), np.append(y, absent)


def fit_sklearn(method: str, proba: np.ndarray, y: np.ndarray) -> Predict:
    proba, y = with_every_class(proba, y)
    rows = np.arange(len(y))
    model = FrozenEstimator(SavedScores().fit(proba, y))
    calibrated = CalibratedClassifierCV(model, method=method, cv=[(rows, rows)])
    return calibrated.fit(proba, y).predict_proba


def fit_probmetrics(method: str, proba: np.ndarray, y: np.ndarray) -> Predict:
    from probmetrics.calibrators import get_calibrator

    return get_calibrator(method).fit(proba, y).predict_proba


def fit_netcal(method: str, proba: np.ndarray, y: np.ndarray) -> Predict:
    from netcal import scaling

    # netcal differentiates numerically: in float32 it never moves from its start, and
    # with a weight per class each gradient costs two passes per class.
    if method == "LogisticCalibration" and proba.shape[1] > 11:
        raise TimeoutError("not run above 11 classes")
    model = getattr(scaling, method)()
    proba, y = with_every_class(proba.astype(np.float64, copy=False), y)
    if proba.shape[1] > 2:
        model.fit(proba, y)
        return lambda new: model.transform(new.astype(np.float64, copy=False))
    model.fit(proba[:, 1], y)
    return lambda new: np.outer(model.transform(new[:, 1]), [-1, 1]) + np.array([1, 0])


def fit_ensemble_temperature(proba: np.ndarray, y: np.ndarray) -> Predict:
    from probmetrics.calibrators import ETSCalibrator

    # Its default is the Brier score, and the benchmark compares log losses.
    return ETSCalibrator(loss="ce").fit(proba, y).predict_proba


def fit_splinecalib(proba: np.ndarray, y: np.ndarray) -> Predict:
    from splinecalib import SplineCalib

    model = SplineCalib()
    model.fit(proba[:, 1], y)
    return lambda new: np.outer(model.calibrate(new[:, 1]), [-1, 1]) + np.array([1, 0])


def further_peers(n_classes: int) -> dict[str, Fit]:
    """Return the rest of the installed peers that suit this many classes, by name."""
    peers: dict[str, Fit] = {}
    if find_spec("probmetrics"):
        peers["probmetrics ts-mix"] = partial(fit_probmetrics, "ts-mix")
        if n_classes <= 100:
            peers["ensemble temperature"] = fit_ensemble_temperature
    for method, package in BINARY_METHODS.items():
        if n_classes == 2 and find_spec("probmetrics") and find_spec(package):
            peers[f"probmetrics {method}"] = partial(fit_probmetrics, method)
    if n_classes == 2 and find_spec("splinecalib"):
        peers["splinecalib"] = fit_splinecalib
    return peers


def available_peers() -> dict[str, Fit]:
    """Return the installed peers that take any number of classes, by name."""
    peers: dict[str, Fit] = {
        f"sklearn {method}": partial(fit_sklearn, method)
        for method in ("sigmoid", "isotonic", "temperature")
    }
    if find_spec("probmetrics"):
        for method in ("temp-scaling", "svs", "logistic"):
            peers[f"probmetrics {method}"] = partial(fit_probmetrics, method)
    if find_spec("netcal"):
        peers["netcal temperature"] = partial(fit_netcal, "TemperatureScaling")
        peers["netcal logistic"] = partial(fit_netcal, "LogisticCalibration")
    return peers
