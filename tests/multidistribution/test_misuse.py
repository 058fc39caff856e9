"""Inputs on which a min-max or per-group fit could be wrong without a word."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcal import (
    GroupwiseCalibration,
    HistogramBinning,
    MultiDistributionCalibrator,
    MultiDistributionCalibratorCV,
    RecalibratedClassifier,
    VectorScaling,
)
from skcal.ambiguity import KLBall, WassersteinBall
from skcal.metrics import group_report

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")
GENERATOR = np.random.default_rng(0)
SITE = GENERATOR.choice(3, 900, p=[0.6, 0.25, 0.15])
X = GENERATOR.normal(size=(900, 3))
Y = 1 * (X @ [2, 1, 0] + 2 * (SITE == 2) + GENERATOR.logistic(size=900) > 1)
SCORE = 1 / (1 + np.exp(-X @ [2, 1, 0]))


@pytest.mark.parametrize(
    "features",
    [X * [1e-6, 1, 1], X * [1, 1, 1e10] + [0, 0, 1.7e12]],
    ids=["tiny", "time"],
)
def test_badly_scaled_features_void_the_certificate_aloud(features):
    fair = MultiDistributionCalibrator(LogisticRegression(C=1e30))
    with pytest.warns(ConvergenceWarning) as caught:
        fair.fit(features, Y, sensitive_features=SITE)
    assert any("StandardScaler" in str(each.message) for each in caught)
    assert not fair.certified_


@pytest.mark.parametrize("estimator", [HistogramBinning(), VectorScaling(alpha=0)])
@pytest.mark.parametrize(
    ("rates", "objective", "weight"),
    [((10, 30), "regret", 0.5337), ((45, 53), "risk", 0.375)],
)
def test_the_default_tolerance_pins_the_weights(estimator, rates, objective, weight):
    y = np.concatenate([np.arange(100) < rate for rate in rates])
    fair = MultiDistributionCalibrator(
        estimator, objective=objective, baseline="fit", shrinkage=0
    )
    fair.fit([0.3] * 200, y, sensitive_features=np.arange(200) // 100)
    assert fair.group_weights_[0] == pytest.approx(weight, abs=0.01)


def test_steps_that_request_weights_get_them():
    weight = 1 + 5 * (X[:, 0] > 0)
    with config_context(enable_metadata_routing=True):
        steps = StandardScaler(), LogisticRegression(C=0.001, tol=1e-10)
        model = make_pipeline(*(s.set_fit_request(sample_weight=True) for s in steps))
        fair = MultiDistributionCalibrator(model, ambiguity=KLBall(0))
        fair.fit(X, Y, weight, sensitive_features=SITE)
        expected = model.fit(X, Y, sample_weight=weight).predict_proba(X)
    np.testing.assert_allclose(fair.predict_proba(X), expected, atol=1e-5)


def test_a_frozen_estimator_is_refused():
    frozen = FrozenEstimator(LogisticRegression().fit(X, Y))
    with pytest.raises(TypeError, match="RecalibratedClassifier"):
        MultiDistributionCalibrator(frozen).fit(X, Y, sensitive_features=SITE)


def test_a_group_of_one_row_is_not_taken_for_certain():
    site = SITE.copy()
    site[np.where(Y, SCORE, 1).argmin()] = 3
    search = MultiDistributionCalibratorCV(LogisticRegression())
    search.fit(X, Y, sensitive_features=site)
    assert search.cv_results_["gain_standard_error"][1:].min() > 0.01


def test_class_weights_are_not_reported_for_groups():
    fair = MultiDistributionCalibrator(LogisticRegression(), over="classes").fit(X, Y)
    with pytest.raises(ValueError, match="only for classes"):
        group_report(Y, fair.predict_proba(X), sensitive_features=SITE % 2, model=fair)


def test_labelled_distances_follow_the_sorted_groups():
    table = pd.DataFrame([[0, 1, 5], [1, 0, 1], [5, 1, 0]], list("cab"), list("cab"))
    worst = WassersteinBall(0.2, table).worst_case([0, 0, 1], [1, 1, 1])
    np.testing.assert_allclose(worst, np.array([-0.2, 0, 0.2]) + 1 / 3, atol=1e-6)


def test_group_columns_must_be_those_of_the_fit():
    groups = pd.DataFrame({"u": SITE % 2, "v": 1 * (X[:, 2] > 0)})
    by_group = GroupwiseCalibration(unknown_group="pooled")
    wrapper = RecalibratedClassifier(LogisticRegression(), by_group)
    for model, features in [(by_group, SCORE), (wrapper, X)]:
        model.fit(features, Y, sensitive_features=groups)
        for other in (groups[["v", "u"]], groups["u"]):
            with pytest.raises(ValueError, match="Pass the same columns"):
                model.predict_proba(features, sensitive_features=other)


def test_the_ridge_is_read_under_either_name():
    new = "alpha" in LogisticRegression().get_params()
    for settings in ({"C": 0.01}, {"alpha": 100} if new else {"C": 0.01, "tol": 1e-3}):
        fair = MultiDistributionCalibrator(
            LogisticRegression(**settings), shrinkage=0, tol=1e-6
        ).fit(X, Y, sensitive_features=SITE)
        weight = (fair.group_weights_ / fair.group_shares_)[SITE]
        best = LogisticRegression(C=0.01, tol=1e-10).fit(X, Y, weight)
        assert fair.certified_
        np.testing.assert_allclose(fair.estimators_[0].coef_, best.coef_, atol=3e-3)
