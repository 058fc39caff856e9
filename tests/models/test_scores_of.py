"""A model reads X and a map reads features, however deep the model lies."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skcal
from skcal.metrics import audit_segments
from skcal.model_selection import calibration_scorer, compare_calibrators
from skcal.plot import CalibrationMapDisplay, SegmentDisplay

RNG = np.random.default_rng(0)
X, OTHER = RNG.normal(size=(2, 600, 2))
SITE = np.arange(600) % 2
Y = 1 * (3 * np.sign(X.prod(axis=1)) + SITE + RNG.logistic(size=600) > 0)
MENDING = skcal.Multicalibration(init=skcal.VectorScaling(), cv=2)


@pytest.fixture(scope="module")
def inner():
    """A wrapper whose map was fitted on X, and gains much from it."""
    model = skcal.RecalibratedClassifier(LogisticRegression(), MENDING, cv=2).fit(X, Y)
    assert log_loss(Y, model.predict_proba(X)) < 0.4
    return model


def test_an_outer_maps_features_do_not_replace_X(inner):
    outer = skcal.RecalibratedClassifier(FrozenEstimator(inner), MENDING)
    outer.fit(X, Y, features=OTHER)
    by_hand = MENDING.fit(inner.predict_proba(X), Y, features=OTHER)
    expected = by_hand.predict_proba(inner.predict_proba(X), features=OTHER)
    np.testing.assert_allclose(outer.predict_proba(X, features=OTHER), expected)


def test_an_audits_features_do_not_replace_X(inner):
    proba, frozen = inner.predict_proba(X), FrozenEstimator(inner)
    np.testing.assert_array_equal(inner.predict_proba(X, features=OTHER), proba)
    shown = SegmentDisplay.from_estimator(inner, X, Y, features=OTHER).audit
    assert shown.segments.equals(audit_segments(Y, proba, features=OTHER).segments)
    drawn = CalibrationMapDisplay.from_estimator(inner, X, features=OTHER)
    np.testing.assert_array_equal(drawn.after, proba[:, 1])
    score = calibration_scorer(log_loss)(inner, X, Y, features=OTHER)
    assert -score == pytest.approx(log_loss(Y, proba))
    table = compare_calibrators(
        frozen, X, Y, features=OTHER, calibrators=[], cv=2
    ).table
    assert table["log_loss"].item() == pytest.approx(-score, rel=1e-2)
    shift = skcal.LabelShiftCorrection(frozen, target_prior=inner.source_prior_)
    shifted = shift.fit(X, features=OTHER).predict_proba(X, features=OTHER)
    np.testing.assert_allclose(shifted, proba, atol=1e-9)


def with_sampler(model):
    # It comes with the dev extra alone, since it holds back scikit-learn's version.
    imblearn = pytest.importorskip("imblearn")
    sampler = imblearn.over_sampling.RandomOverSampler(random_state=0)
    return imblearn.pipeline.make_pipeline(sampler, model)


SHELLS = {
    "frozen": FrozenEstimator,
    "pipeline": lambda model: make_pipeline(FunctionTransformer(), model),
    "sampler": with_sampler,
    "threshold": lambda model: FixedThresholdClassifier(FrozenEstimator(model)),
}


@pytest.mark.parametrize("shell", SHELLS.values(), ids=SHELLS)
def test_populations_reach_a_model_inside(shell):
    model = skcal.RecalibratedClassifier(
        LogisticRegression(), skcal.GroupwiseCalibration(), cv=2
    )
    proba = model.fit(X, Y, sensitive_features=SITE).predict_proba(
        X, sensitive_features=SITE
    )
    held = shell(model)
    if isinstance(held, FixedThresholdClassifier):
        held.fit(X, Y)
    score = calibration_scorer(log_loss)(held, X, Y, sensitive_features=SITE)
    assert -score == pytest.approx(log_loss(Y, proba))


@pytest.mark.parametrize(
    "tune", [TunedThresholdClassifierCV, lambda m, cv: GridSearchCV(m, {}, cv=cv)]
)
def test_a_tuned_model_is_asked_and_not_its_template(tune):
    template = skcal.RecalibratedClassifier(
        LogisticRegression(), skcal.VectorScaling(), cv=2
    )
    rows = np.column_stack([X.prod(axis=1), SITE])
    tuned = tune(template.fit(OTHER, 1 - Y), cv=2).fit(rows, Y)
    with config_context(enable_metadata_routing=True):
        score = calibration_scorer(log_loss)(tuned, rows, Y, sensitive_features=SITE)
    assert -score == pytest.approx(log_loss(Y, tuned.predict_proba(rows)))


def test_a_sampler_acts_in_fit_alone():
    model = with_sampler(LogisticRegression())
    wrapper = skcal.RecalibratedClassifier(model, skcal.GroupwiseCalibration(), cv=2)
    wrapper.fit(X, Y, sensitive_features=SITE)
    expected = wrapper.calibrator_.transform(model.fit(X, Y).predict_proba(X), SITE)
    np.testing.assert_array_equal(wrapper.transform(X, SITE), expected)
