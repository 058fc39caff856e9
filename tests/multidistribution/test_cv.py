import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

from skcal import (
    MultiDistributionCalibrator,
    MultiDistributionCalibratorCV,
    RecalibratedClassifier,
    VectorScaling,
)
from skcal.ambiguity import ChiSquareBall, CVaR, Simplex, WassersteinBall
from skcal.metrics import worst_group_loss
from tests.simulate import log_loss, predictions

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")
ENDS = [ChiSquareBall(0), Simplex()]


def test_results_equal_a_plain_loop_over_folds(sites):
    proba, y, group = sites(900)
    y[group == 0] = np.where(y[group == 0] == 1, 2, y[group == 0])
    search = MultiDistributionCalibratorCV(
        VectorScaling(), ambiguities=ENDS, cv=KFold(3), tol=1e-7
    ).fit(proba, y, sensitive_features=group)
    results = pd.DataFrame(search.cv_results_)
    for ambiguity, reported in zip(ENDS, results["worst_group_loss"], strict=True):
        fair = MultiDistributionCalibrator(
            VectorScaling(), ambiguity=ambiguity, tol=1e-7
        )
        held_out = np.empty_like(proba)
        for train, test in KFold(3).split(y):
            fair.fit(proba[train], y[train], sensitive_features=group[train])
            held_out[test] = fair.predict_proba(proba[test])
        worst = worst_group_loss(y, held_out, sensitive_features=group)
        assert reported == pytest.approx(worst, abs=2e-4)
    assert isinstance(search.ambiguity_, Simplex)
    fair.fit(proba, y, sensitive_features=group)
    np.testing.assert_allclose(search.predict_proba(proba), fair.predict_proba(proba))


def test_the_luck_of_small_groups_is_not_chased():
    # All rows follow one law, so whatever sets a small group apart is noise.
    y, proba = predictions(3400, 10)
    group = np.minimum(np.arange(400) // 10, 10)
    pooled, plain, chosen = (
        log_loss(
            y[400:],
            model.fit(proba[:400], y[:400], None, group).predict_proba(proba[400:]),
        )
        for model in (
            MultiDistributionCalibrator(VectorScaling(alpha=0.01), ambiguity=CVaR(0)),
            MultiDistributionCalibrator(VectorScaling(alpha=0.01), shrinkage=0),
            MultiDistributionCalibratorCV(
                VectorScaling(alpha=0.01), ambiguities=ENDS, caution=3, shrinkage=0
            ),
        )
    )
    assert plain > 1.002 * pooled
    assert chosen == pytest.approx(pooled, rel=1e-4)


@pytest.mark.parametrize(
    ("estimator", "decimals"),
    [(VectorScaling(), 4), (VectorScaling(), 1), (LogisticRegression(tol=1e-10), 4)],
    ids=str,
)
def test_weights_are_repeats_in_any_order(sites, estimator, decimals):
    proba, y, group = sites(400, 2)
    proba, weight = proba.round(decimals), np.arange(400) % 4
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(400), weight))
    search = MultiDistributionCalibratorCV(estimator, ambiguities=ENDS, cv=3)
    weighted = clone(search).fit(proba, y, weight, group).cv_results_
    repeated = search.fit(proba[rows], y[rows], None, group[rows]).cv_results_
    for name in ("worst_group_loss", "mean_loss", "gain", "gain_standard_error"):
        np.testing.assert_allclose(weighted[name], repeated[name], atol=1e-5)


@pytest.mark.parametrize("estimator", [VectorScaling(), LogisticRegression()], ids=str)
@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(2), ShuffleSplit(2, random_state=0)])
def test_a_fold_may_lack_a_group_and_a_class(sites, estimator, cv):
    proba, y, group = sites(300)
    y[y == 2] = 0
    y[-1], group[-1] = 2, 3
    balls = [WassersteinBall(radius, 1 - np.eye(4)) for radius in (0, 0.1)]
    search = MultiDistributionCalibratorCV(estimator, ambiguities=balls, cv=cv)
    search.fit(proba, np.array(["a", "b", "c"])[y], sensitive_features=group)
    assert search.predict_proba(proba).shape == (300, 3)
    assert search.cv_results_["worst_group_loss"].max() < 10


@pytest.mark.parametrize(
    "settings",
    [
        {"over": "classes"},
        {"objective": "regret"},
        {"over": "rows", "ambiguities": [CVaR(0), CVaR(0.2)]},
    ],
)
def test_other_games_inside_a_wrapper(sites, settings):
    proba, y, group = sites(600)
    search = MultiDistributionCalibratorCV(VectorScaling(), cv=2, **settings)
    model = RecalibratedClassifier(LogisticRegression(), search, cv=2)
    fitted = model.fit(proba, y, sensitive_features=group).calibrator_
    best = fitted.cv_results_["ambiguity"][fitted.best_index_]
    assert repr(fitted.ambiguity_) == repr(best)
    assert np.ptp(fitted.cv_results_["worst_group_loss"]) > 0


def test_the_splitters_groups_stay_apart_from_the_sensitive_ones(sites):
    proba, y, group = sites(400)
    patient = np.arange(400) // 4
    search = MultiDistributionCalibratorCV(VectorScaling(), ambiguities=ENDS)
    search.set_params(cv=GroupKFold(2).split(proba, y, patient))
    listed = search.fit(proba, y, None, group, patient).cv_results_["mean_loss"]
    with config_context(enable_metadata_routing=True):
        search.set_params(cv=GroupKFold(2))
        search.fit(proba, y, sensitive_features=group, groups=patient)
    np.testing.assert_array_equal(search.cv_results_["mean_loss"], listed)


def test_workers_change_nothing_and_their_warnings_arrive(sites):
    proba, y, group = sites(400)
    search = MultiDistributionCalibratorCV(
        VectorScaling(), ambiguities=ENDS, cv=2, max_iter=2, caution=1e9
    )
    results = []
    for n_jobs in (1, 2):
        with (
            parallel_config("loky"),
            pytest.warns(ConvergenceWarning, match="max_iter"),
        ):
            search.set_params(n_jobs=n_jobs).fit(proba, y, sensitive_features=group)
        assert search.best_index_ == 0
        results.append(search.cv_results_["gain"])
    np.testing.assert_allclose(*results, rtol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ambiguities": []}, "list of ambiguity sets"),
        ({"ambiguities": Simplex()}, "list of ambiguity sets"),
        ({"ambiguities": [CVaR(2)]}, "alpha"),
        ({"cv": 1}, "cv must be"),
        ({"caution": -1}, "caution"),
    ],
)
def test_bad_settings_are_named(sites, settings, message):
    proba, y, group = sites(100)
    with pytest.raises(ValueError, match=message):
        MultiDistributionCalibratorCV(VectorScaling(), **settings).fit(
            proba, y, None, group
        )
