"""Other libraries' output, and folds whose models are unlike the final one."""

import lightgbm
import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import make_blobs
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    TimeSeriesSplit,
)
from sklearn.multiclass import OneVsOneClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from xgboost import XGBClassifier

from skcal import (
    LabelShiftCorrection,
    MultiDistributionCalibrator,
    MultiDistributionCalibratorCV,
    RecalibratedClassifier,
    TemperatureScaling,
    VectorScaling,
)
from skcal.metrics import utility_calibration_error
from skcal.model_selection import compare_calibrators, utility_calibration_scorer
from tests.simulate import log_loss

X, Y = make_blobs(1150, centers=[[0, 0], [3, 0], [0, 3]], random_state=0)
(X, NEW), (Y, NEW_Y) = np.split(X, [150]), np.split(Y, [150])
BY_LABEL = Y.argsort(kind="stable")


def wrap(estimator, **params):
    return RecalibratedClassifier(estimator, VectorScaling(), **params)


def compare(estimator, X, y, **params):
    return compare_calibrators(
        estimator, X, y, calibrators=[TemperatureScaling()], **params
    )


def new_loss(model):
    return log_loss(NEW_Y, model.predict_proba(NEW))


@pytest.mark.parametrize(
    ("weak", "cv"),
    [
        (LogisticRegression(C=0.001), LeaveOneOut()),
        (LogisticRegression(C=0.001), KFold(20, shuffle=True, random_state=0)),
        (LogisticRegression(C=0.001), LeaveOneGroupOut()),
        (SVC(C=0.001, kernel="linear"), LeaveOneOut()),
    ],
    ids=range(4),
)
def test_small_folds_do_not_reverse_a_weak_model(weak, cv):
    y = np.arange(2060) % 2
    x = np.random.default_rng(0).normal(y)[:, None]
    pure = {"groups": np.arange(60) % 10} if isinstance(cv, LeaveOneGroupOut) else {}
    model = wrap(weak, cv=cv).fit(x[:60], y[:60], **pure)
    best = wrap(weak).fit(x[:60], y[:60]).predict_proba(x[60:])
    assert log_loss(y[60:], model.predict_proba(x[60:])) < log_loss(y[60:], best) + 0.05


def test_rows_sorted_by_label_fit_well_or_name_the_folds():
    x, y, model = X[BY_LABEL], Y[BY_LABEL], LogisticRegression()
    best = new_loss(wrap(model).fit(x, y))
    assert new_loss(wrap(model, cv=KFold(8)).fit(x, y)) < best + 0.05
    with pytest.raises(ValueError, match=r"sorted by label.*integer cv"):
        wrap(model, cv=KFold(4)).fit(x, y)
    for fit in (
        wrap(model, cv=KFold(2)).fit,
        lambda *d: compare(model, *d, cv=KFold(2)),
    ):
        with pytest.raises(ValueError, match=r"folds that never train.*integer cv"):
            fit(x, y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_that_lies_in_one_fold_is_refused(n_classes):
    y = np.where(np.arange(150) < 12, n_classes - 1, Y % (n_classes - 1))
    with pytest.raises(ValueError, match="12 of 150 held-out rows are in folds"):
        wrap(GaussianNB(), cv=KFold(5)).fit(X, y)


def test_an_early_fold_without_a_class_is_left_out():
    y = np.where((np.arange(150) < 30) & (Y == 1), 2, Y)
    later = list(TimeSeriesSplit().split(X))[1:]
    assert new_loss(wrap(GaussianNB(), cv=TimeSeriesSplit()).fit(X, y)) == new_loss(
        wrap(GaussianNB(), cv=later).fit(X, y)
    )


def test_xgboost_on_a_fold_without_a_rare_class():
    y = np.where(np.arange(150) == 0, 1, Y + (Y > 0))
    model = wrap(XGBClassifier(n_estimators=3, n_jobs=1), cv=KFold(3))
    assert model.fit(X, y).score(NEW, NEW_Y + (NEW_Y > 0)) > 0.8
    with pytest.raises(ValueError, match=r"fold 1 of cv.*classes \[1\]"):
        model.set_params(ensemble=True).fit(X, y)
    search = MultiDistributionCalibratorCV(model.estimator, cv=KFold(3), over="classes")
    with pytest.raises(ValueError, match="fold of cv lacks a class"):
        search.fit(X, y)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_nan_scores_name_the_fold_and_the_model():
    x = np.where(np.arange(150) < 30, X[:, 0], 0)[:, None]
    with pytest.raises(ValueError, match=r"fold 1.*GaussianNB.*NaN"):
        wrap(GaussianNB(), cv=KFold(5)).fit(x, Y)


@pytest.mark.parametrize(
    "around",
    [
        lambda svc: StackingClassifier([("nb", GaussianNB())], svc, cv=2),
        lambda svc: BaggingClassifier(svc, 3, random_state=0),
        lambda svc: RFE(svc, n_features_to_select=2),
        lambda svc: FrozenEstimator(svc.fit(NEW, NEW_Y)),
    ],
    ids=["stacking", "bagging", "selection", "frozen"],
)
def test_one_vs_one_margins_are_found_inside_any_model(around):
    ovr, ovo = (
        wrap(
            around(SVC(kernel="linear", decision_function_shape=shape)),
            response_method="decision_function",
            cv=2,
        )
        for shape in ("ovr", "ovo")
    )
    assert ovr.fit(X, Y).score(NEW, NEW_Y) > 0.85
    with pytest.raises(ValueError, match="one-vs-one"):
        ovo.fit(X, Y)


def test_an_ensemble_of_pairs_gives_a_margin_per_class():
    assert wrap(OneVsOneClassifier(SVC()), cv=2).fit(X, Y).score(NEW, NEW_Y) > 0.85


@pytest.mark.parametrize("stray", [0.05, 0.3])
def test_a_float32_model_whose_rows_miss_one(stray):
    x = np.column_stack([X, np.zeros(150)]).astype(np.float32)
    new = np.column_stack([NEW, np.full(1000, stray)]).astype(np.float32)
    model = wrap(GaussianNB()).set_params(ensemble=False).fit(x, Y)
    raw = model.estimator_.predict_proba(new)
    exact = raw / raw.sum(axis=1, keepdims=True, dtype=float)
    np.testing.assert_allclose(
        model.predict_proba(new), model.calibrator_.transform(exact), atol=1e-5
    )
    assert utility_calibration_scorer()(model.estimator_, new, NEW_Y) == pytest.approx(
        -utility_calibration_error(NEW_Y, exact), abs=1e-5
    )
    unshifted = LabelShiftCorrection(
        FrozenEstimator(model.estimator_),
        source_prior=[1 / 3] * 3,
        target_prior=[1 / 3] * 3,
    )
    np.testing.assert_allclose(unshifted.fit(new).predict_proba(new), exact, atol=1e-5)
    fair = MultiDistributionCalibrator(GaussianNB(), over="classes", tol=1).fit(x, Y)
    np.testing.assert_allclose(fair.predict_proba(new).sum(axis=1), 1, atol=1e-5)


def test_float32_scores_may_miss_by_a_few_percent_but_not_all_fall_short():
    exact = GaussianNB().fit(X, Y).predict_proba(NEW)
    noise = np.random.default_rng(0).uniform(0.95, 1.05, (1000, 1))
    assert utility_calibration_error(
        NEW_Y, (noise * exact).astype(np.float32)
    ) == pytest.approx(utility_calibration_error(NEW_Y, exact), abs=1e-5)
    for scores in (noise * exact, (0.95 * exact).astype(np.float32)):
        with pytest.raises(ValueError, match="further from 1"):
            utility_calibration_error(NEW_Y, scores)


@pytest.mark.filterwarnings("ignore:Cannot compute class probabilities")
def test_margins_from_predict_proba_name_a_mend_that_works():
    def objective(y, margin):
        return expit(margin) - y, expit(margin) * expit(-margin)

    settings = {"n_estimators": 20, "n_jobs": 1}
    for booster in (
        XGBClassifier(objective="binary:logitraw", **settings),
        lightgbm.LGBMClassifier(objective=objective, verbose=-1, **settings),
    ):
        # XGBoost has no decision_function, and LightGBM has one from 4.7 on.
        has_method = hasattr(booster, "decision_function")
        remedy = "'decision_function'" if has_method else "input_type='logits' to its"
        with pytest.raises(ValueError, match=remedy):
            wrap(booster, cv=2).fit(X, Y == 0)
        if has_method:
            model = wrap(booster, cv=2, response_method="decision_function")
            assert model.fit(X, Y == 0).score(NEW, NEW_Y == 0) > 0.85
        else:
            output = booster.fit(X, Y == 0).predict_proba(NEW)
            margins = output.reshape(len(NEW), -1)[:, -1]
            model = VectorScaling(input_type="logits").fit(margins, NEW_Y == 0)
            assert model.score(margins, NEW_Y == 0) > 0.85


def test_a_native_booster_or_a_regressor_is_shown_the_way():
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, Y == 0), 2)
    for model in (booster, FrozenEstimator(booster), LinearRegression()):
        for fit in (wrap(model).fit, lambda *data, m=model: compare(m, *data)):
            with pytest.raises(
                (TypeError, ValueError), match=r"predict_proba.*[wW]rap"
            ):
                fit(X, Y == 0)
