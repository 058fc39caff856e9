"""What min-max fits judge on held-out rows: regret, memorising and multicalibration."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr, expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from skcal import (
    HistogramBinning,
    Multicalibration,
    MultiDistributionCalibrator,
    MultiDistributionCalibratorCV,
    RecalibratedClassifier,
    VectorScaling,
)
from skcal.ambiguity import ChiSquareBall, Simplex
from skcal.metrics import worst_group_loss
from tests.simulate import log_loss

HELD_OUT = {"objective": "regret", "tol": 0.002}
ENDS = {"ambiguities": [ChiSquareBall(0), Simplex()], "cv": 2}
pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")


def one_law(n_rows, n_columns=10):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(n_rows, n_columns))
    return X, (generator.random(n_rows) < expit(X[:, 0])).astype(int)


def test_a_small_group_misleads_only_the_fitted_baseline():
    X, y = one_law(6000)
    site = np.repeat(["large", "small"], [970, 30])

    def loss_of(model, **metadata):
        model.fit(X[:1000], y[:1000], **metadata)
        return log_loss(y[1000:], model.predict_proba(X[1000:]))

    model = LogisticRegression()
    plain = MultiDistributionCalibrator(
        model, objective="regret", baseline="fit", shrinkage=0, tol=0.01
    )
    with pytest.warns(UserWarning, match="'small' has 30 row.*baseline='held_out'"):
        assert loss_of(plain, sensitive_features=site) > 1.02 * loss_of(model)
    for careful in (
        MultiDistributionCalibrator(model, **HELD_OUT),
        MultiDistributionCalibrator(model, **HELD_OUT, shrinkage=0),
        MultiDistributionCalibrator(model, **HELD_OUT, baseline="fit"),
        MultiDistributionCalibratorCV(model, **HELD_OUT, **ENDS),
    ):
        assert loss_of(careful, sensitive_features=site) < 1.01 * loss_of(model)


def test_large_groups_get_their_entropies_as_baselines():
    rates, rows = np.array([0.1, 0.6]), ([0.3] * 4, [0, 1, 0, 1])
    counts = np.column_stack([1 - rates, rates]).ravel() * [4e5, 4e5, 1e5, 1e5]
    for baseline in "fit", "held_out":
        fair = MultiDistributionCalibrator(
            HistogramBinning(), objective="regret", baseline=baseline
        ).fit(*rows, counts.round(), sensitive_features=[0, 0, 1, 1])
        assert_allclose(
            fair.group_baselines_, entr(rates) + entr(1 - rates), atol=0.005
        )


def test_groups_of_one_row_or_one_class_keep_the_pooled_loss_or_less():
    X, y = one_law(1500, 2)
    site = np.where(np.arange(1500) < 1, 0, 1 + ((y == 1) & (X[:, 1] > 0.5)))
    fair = MultiDistributionCalibrator(LogisticRegression(), **HELD_OUT)
    fair.fit(X, y, sensitive_features=site)
    proba = LogisticRegression().fit(X, y).predict_proba(X)
    pooled = [log_loss(y[site == k], proba[site == k]) for k in range(3)]
    assert fair.group_baselines_[0] == pytest.approx(pooled[0])
    assert fair.group_baselines_[2] < pooled[2]


def test_groups_that_are_alike_gain_nothing_from_a_flexible_map():
    X, y = one_law(1200, 1)
    scores, site = expit(X[:, 0]), np.arange(1200) % 3
    fine = HistogramBinning(n_bins=60)
    fair = MultiDistributionCalibrator(fine, **HELD_OUT)
    proba = fine.fit(scores, y).predict_proba(scores)
    pooled = [log_loss(y[site == k], proba[site == k]) for k in range(3)]
    fair.fit(scores, y, sensitive_features=site)
    assert_allclose(fair.group_baselines_, pooled, atol=0.005)


def test_an_unknown_baseline_is_refused():
    with pytest.raises(ValueError, match=r"baseline.*held_out"):
        MultiDistributionCalibrator(VectorScaling(), baseline="cv").fit([0.1], [0])


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(random_state=0),
        RandomForestClassifier(15, random_state=0),
    ],
)
def test_a_model_that_memorises_is_refused(model):
    X, y = one_law(600)
    fair = MultiDistributionCalibrator(model, tol=0.05)
    with pytest.raises(
        ValueError, match=r"Classifier memorises.*RecalibratedClassifier"
    ):
        fair.fit(X, y, sensitive_features=X[:, 1] > 0)
    fair.set_params(estimator__min_samples_leaf=50)
    fair.fit(X, y, sensitive_features=X[:, 1] > 0)


def test_a_model_that_fits_only_all_rows_still_fits():
    X, y = one_law(200, 2)
    splits = [(np.arange(100), np.arange(100, 200))]
    search = GridSearchCV(GaussianNB(), {}, cv=splits)
    fair = MultiDistributionCalibrator(search, tol=0.05)
    assert fair.fit(X, y, sensitive_features=X[:, 1] > 0).score(X, y) > 0.6


def test_the_worst_group_is_reached_through_features():
    generator, n = np.random.default_rng(0), 1200
    X, rare = generator.normal(size=(5 * n, 3)), generator.random(5 * n) < 0.15
    X[:, 2] += 1.5 * rare
    y = np.where(rare, -2, 2) * X[:, 0] + generator.logistic(size=5 * n) > 0

    def worst(calibrator):
        model = RecalibratedClassifier(LogisticRegression(), calibrator)
        proba = model.fit(X[:n], y[:n], sensitive_features=rare[:n]).predict_proba(
            X[n:]
        )
        return worst_group_loss(y[n:], proba, sensitive_features=rare[n:])

    mend = Multicalibration(init=VectorScaling(), cv=2)
    to_beat = min(worst(mend), worst(MultiDistributionCalibrator(VectorScaling())))
    assert worst(MultiDistributionCalibrator(mend, tol=0.03)) < 0.985 * to_beat
    assert (
        worst(MultiDistributionCalibratorCV(mend, tol=0.03, **ENDS)) < 0.985 * to_beat
    )
