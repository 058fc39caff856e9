"""Work that would outgrow memory is refused by name, before it starts."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator

import skcal
from skcal import metrics, utilities
from skcal.model_selection import compare_calibrators
from skcal.plot import ReliabilityDisplay
from skcal.report import validate
from tests.simulate import predictions

Y, PROBA = predictions(200, 2)
HUGE = 10**9
BY_SITE = {"sensitive_features": np.arange(200) % 2}
DECIDED = BY_SITE | {"costs": 1 - np.eye(2)}


@pytest.mark.parametrize(
    ("function", "name", "given"),
    [
        (metrics.binned_calibration_error, "n_bins", {}),
        (metrics.reliability_table, "bins", {}),
        (metrics.decision_guarantee, "n_bins", DECIDED),
        (metrics.decision_guarantee, "n_resamples", DECIDED),
        (metrics.audit_utility, "n_resamples", {}),
        (metrics.audit_segments, "n_resamples", {"features": PROBA}),
        (metrics.group_report, "n_resamples", BY_SITE),
        (metrics.utility_error_posterior, "n_draws", {}),
        (ReliabilityDisplay.from_predictions, "n_bins", {}),
        (validate, "bins", {}),
    ],
)
def test_a_huge_count_is_refused(function, name, given):
    with pytest.raises(ValueError, match=f"{name} may be at most"):
        function(Y, PROBA, **{name: HUGE}, **given)


@pytest.mark.parametrize(
    "calibrator",
    [
        skcal.HistogramBinning(n_bins=HUGE),
        skcal.SplineScaling(n_segments=HUGE),
        skcal.UtilityPatching(utility=utilities.RandomLinear(HUGE)),
        skcal.UtilityPatching(utility=utilities.RandomDecision(n_actions=HUGE)),
    ],
)
def test_a_huge_map_is_refused(calibrator):
    with pytest.raises(ValueError, match=r"may be (at most|drawn)"):
        calibrator.fit(PROBA, Y)


@pytest.mark.parametrize(
    "fit",
    [
        skcal.RecalibratedClassifier(DummyClassifier()).fit,
        skcal.DecisionClassifier(DummyClassifier()).fit,
        lambda X, y: compare_calibrators(DummyClassifier(), X, y),
    ],
)
def test_tens_of_thousands_of_classes_are_refused(fit):
    X = np.random.default_rng(0).random((60_000, 2))
    with pytest.raises(ValueError, match=r"30,000 classes.*at most 10,000"):
        fit(X, np.arange(60_000) // 2)


def test_a_frozen_model_with_so_many_classes_takes_fewer_rows():
    X, y = np.zeros((30_000, 1)), np.arange(30_000)
    model = FrozenEstimator(DummyClassifier().fit(X, y))
    wrapper = skcal.RecalibratedClassifier(model, skcal.TemperatureScaling())
    with pytest.raises(ValueError, match="at most 16,666 rows"):
        wrapper.fit(X, y)
    assert wrapper.fit(X[:50], y[:50]).predict_proba(X[:1]).shape == (1, 30_000)
