import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline

from skcal import (
    GroupwiseCalibration,
    MultiDistributionCalibrator,
    RecalibratedClassifier,
    TemperatureScaling,
    VectorScaling,
)
from skcal.metrics import (
    calibration_disparity,
    expected_cost,
    utility_calibration_error,
    worst_group_loss,
)
from skcal.model_selection import (
    best_calibrated,
    calibration_scorer,
    disparity_scorer,
    utility_calibration_scorer,
    worst_group_scorer,
)
from skcal.utilities import Decision, RandomLinear, Union
from tests.simulate import predictions

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")
SITE, BATCH = np.arange(360) % 2, np.arange(360) // 60
WEIGHT = np.random.default_rng(0).uniform(1, 2, 360)


def table(n_classes=3):
    X, y = make_classification(
        360, 6, n_informative=4, n_classes=n_classes, random_state=0
    )
    return pd.DataFrame(X).add_prefix("x").assign(site=SITE), np.array(list("abc"))[y]


def scorers(**source):
    return {
        "uc": utility_calibration_scorer(),
        "disparity": disparity_scorer(**source),
        "worst": worst_group_scorer(**source),
    }


def by_hand(X, y, splits, weight=None, groups=None):
    scores = {"uc": [], "disparity": [], "worst": []}
    for train, test in splits:
        train_weight, test_weight = (
            (None, None) if weight is None else (weight[train], weight[test])
        )
        model = GaussianNB().fit(X.iloc[train], y[train], train_weight)
        given = {"y_true": y[test], "y_proba": model.predict_proba(X.iloc[test])}
        given["sample_weight"] = test_weight
        scores["uc"].append(-utility_calibration_error(**given))
        given["sensitive_features"] = SITE[test]
        scores["disparity"].append(
            -calibration_disparity(
                **given, groups=None if groups is None else groups[test]
            )
        )
        scores["worst"].append(-worst_group_loss(**given))
    return scores


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sensitive_column_with_single_and_dict_scoring(n_classes):
    X, y = table(n_classes)
    scoring = pickle.loads(pickle.dumps(scorers(sensitive_column="site")))
    together = cross_validate(GaussianNB(), X, y, cv=KFold(3), scoring=scoring)
    search = GridSearchCV(GaussianNB(), {}, cv=KFold(3), scoring=scoring, refit=False)
    weighted = search.fit(X, y, sample_weight=WEIGHT).cv_results_
    expected, expected_weighted = (
        by_hand(X, y, KFold(3).split(X), w) for w in (None, WEIGHT)
    )
    for key, scorer in scoring.items():
        np.testing.assert_allclose(together[f"test_{key}"], expected[key])
        alone = GridSearchCV(GaussianNB(), {}, cv=KFold(3), scoring=scorer).fit(X, y)
        assert alone.best_score_ == pytest.approx(np.mean(expected[key]))
        assert weighted[f"mean_test_{key}"] == pytest.approx(
            np.mean(expected_weighted[key])
        )


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.filterwarnings("ignore:Noise is counted by group")
def test_routed_sensitive_features_beside_group_folds(n_classes):
    X, y = table(n_classes)
    expected = by_hand(X, y, GroupKFold(3).split(X, y, BATCH), WEIGHT, BATCH)
    params = {"groups": BATCH, "sensitive_features": SITE, "sample_weight": WEIGHT}
    with config_context(enable_metadata_routing=True):
        model, cv = GaussianNB().set_fit_request(sample_weight=True), GroupKFold(3)
        together = cross_validate(model, X, y, cv=cv, scoring=scorers(), params=params)
        alone = GridSearchCV(model, {}, cv=cv, scoring=worst_group_scorer()).fit(
            X, y, **params
        )
    for key, scores in expected.items():
        np.testing.assert_allclose(together[f"test_{key}"], scores)
    assert alone.best_score_ == pytest.approx(np.mean(expected["worst"]))


@pytest.mark.parametrize("routing", [False, True])
def test_one_search_holds_pooled_minmax_and_per_group_maps(routing):
    X, y = table()
    maps = [TemperatureScaling(), MultiDistributionCalibrator(VectorScaling())]
    with config_context(enable_metadata_routing=routing):
        column, params = (
            (None, {"sensitive_features": SITE}) if routing else ("site", {})
        )
        search = GridSearchCV(
            RecalibratedClassifier(GaussianNB(), sensitive_column=column),
            {"calibrator": [*maps, GroupwiseCalibration()]},
            scoring=worst_group_scorer(sensitive_column=column),
            cv=2,
        ).fit(X, y, **params)
    scores = search.cv_results_["mean_test_score"]
    assert len(np.unique(scores[np.isfinite(scores)])) == len(scores)


def test_a_test_fold_may_lack_a_class():
    X, y = table()
    model, rows = GaussianNB().fit(X, y), y != "a"
    expected = utility_calibration_error(
        y[rows], model.predict_proba(X[rows]), labels=list("abc")
    )
    assert utility_calibration_scorer()(model, X[rows], y[rows]) == -expected


def test_an_unseeded_family_is_the_same_for_every_candidate():
    X, y = table()
    model = GaussianNB().fit(X, y)
    scorer = utility_calibration_scorer(Union([RandomLinear(3, random_state=None)]))
    assert scorer(model, X, y) == scorer(model, X, y)


def test_a_group_scorer_needs_a_way_to_the_groups():
    for factory in (disparity_scorer, worst_group_scorer):
        with pytest.raises(ValueError, match="sensitive_column"):
            factory()
    with pytest.raises(ValueError, match="depend on the fold"):
        calibration_scorer(worst_group_loss, sensitive_features=SITE)
    with pytest.raises(TypeError, match="n_bin"):
        calibration_scorer(utility_calibration_error, n_bin=3)


@pytest.mark.parametrize("as_dict", [False, True])
@pytest.mark.parametrize("routing", [False, True])
def test_a_scorer_that_no_candidate_can_satisfy_stops_the_search(as_dict, routing):
    X, y = table()
    with config_context(enable_metadata_routing=True):
        broken = [
            (worst_group_scorer(), "sensitive_features is missing"),
            (disparity_scorer(sensitive_column="sight"), "does not name one column"),
            (disparity_scorer(sensitive_column="x0"), "continuous"),
            (utility_calibration_scorer(Decision(np.ones((2, 3)))), "transpose"),
            (calibration_scorer(expected_cost, costs=np.eye(2)), "transpose"),
        ]
    for scorer, message in broken:
        scoring = {"only": scorer} if as_dict else scorer
        grid = {"var_smoothing": [1, 1e-9]}
        search = GridSearchCV(GaussianNB(), grid, scoring=scoring, refit=False, cv=2)
        with (
            config_context(enable_metadata_routing=routing),
            pytest.raises(ValueError, match=message),
        ):
            search.fit(X, y)


def test_best_calibrated_does_not_choose_a_constant_predictor():
    def chosen(refit):
        return (
            GridSearchCV(
                Pipeline([("model", DummyClassifier())]),
                {"model": [DummyClassifier(), LogisticRegression()]},
                scoring={"uc": utility_calibration_scorer(), "loss": "neg_log_loss"},
                refit=refit,
            )
            .fit(*table())
            .best_estimator_[-1]
        )

    assert isinstance(chosen("uc"), DummyClassifier)
    assert isinstance(chosen(best_calibrated("uc", loss="loss")), LogisticRegression)


def test_best_calibrated_refuses_nan_and_unknown_scores():
    rule = pickle.loads(pickle.dumps(best_calibrated("uc", loss="loss")))
    with pytest.raises(ValueError, match=r"NaN.*\[1\]"):
        rule({"mean_test_uc": [-1, np.nan], "mean_test_loss": [-1, -1]})
    with pytest.raises(ValueError, match="scoring= as a dict"):
        rule({"mean_test_score": [-1]})


def test_another_librarys_metric_gets_sorted_columns():
    y, proba = predictions()
    names = np.array(["low", "mid", "high"])
    model = TemperatureScaling(classes=names).fit(proba, names[y])
    score = calibration_scorer(log_loss)(model, proba, names[y])
    assert -score == pytest.approx(log_loss(y, model.transform(proba)))


def test_routed_weights_reach_the_default_score():
    y, proba = predictions(360)
    with config_context(enable_metadata_routing=True):
        params = {"sample_weight": WEIGHT}
        scores = cross_validate(
            TemperatureScaling(), proba, y, cv=KFold(2), params=params
        )
    correct = (proba.argmax(axis=1) == y)[:180]
    assert scores["test_score"][0] == pytest.approx(
        np.average(correct, weights=WEIGHT[:180])
    )


class Constant(ValueError):
    pass


def picky_loss(y_true, y_proba):
    if not np.ptp(y_proba, axis=0).any():
        raise Constant
    return log_loss(y_true, y_proba)


@pytest.mark.filterwarnings("ignore:Scoring failed")
@pytest.mark.parametrize("as_dict", [False, True])
def test_a_metrics_own_exception_follows_error_score(as_dict):
    scorer = calibration_scorer(picky_loss)
    scoring = {"score": scorer} if as_dict else scorer
    run = partial(cross_validate, DummyClassifier(), *table(), scoring=scoring, cv=2)
    assert run(error_score=-9)["test_score"].tolist() == [-9, -9]
    with pytest.raises(Constant):
        run(error_score="raise")


def test_costs_follow_unsorted_classes_however_they_are_given():
    y, proba = predictions()
    names, costs = np.array(["low", "mid", "high"]), [[0, 5], [3, 4], [20, 1]]
    model = TemperatureScaling(classes=names).fit(proba, names[y])
    expected = expected_cost(y, model.transform(proba), costs=costs)
    for scorer in (
        calibration_scorer(expected_cost, costs=costs),
        calibration_scorer(partial(expected_cost, costs=costs)),
    ):
        assert -scorer(model, proba, names[y]) == pytest.approx(expected)


def test_routed_groups_reach_prediction_for_every_scorer_through_a_pipeline():
    X, y = table()
    model = RecalibratedClassifier(GaussianNB(), GroupwiseCalibration(), cv=2)
    model.fit(X[180:], y[180:], sensitive_features=SITE[180:])
    proba = model.predict_proba(X[:180], sensitive_features=SITE[:180])
    expected = {
        "uc": utility_calibration_error(y[:180], proba),
        "log": log_loss(y[:180], proba),
        "worst": worst_group_loss(y[:180], proba, sensitive_features=SITE[:180]),
    }
    with config_context(enable_metadata_routing=True):
        scores = cross_validate(
            Pipeline([("skip", "passthrough"), ("model", model)]),
            X,
            y,
            cv=KFold(2),
            scoring=scorers() | {"log": calibration_scorer(log_loss)},
            params={"sensitive_features": SITE},
        )
    for key, value in expected.items():
        assert -scores[f"test_{key}"][0] == pytest.approx(value)


@pytest.mark.parametrize(
    "scorer_of",
    [
        utility_calibration_scorer,
        lambda costs: calibration_scorer(expected_cost, costs=costs),
    ],
)
def test_costs_per_row_come_from_x_and_an_unknown_column_stops_the_search(scorer_of):
    (X, y), fee = table(2), [[0, 1], [0, 1]]
    X["amount"] = 3.0
    run = partial(cross_validate, GaussianNB(), X, y, cv=2)
    per_row = scorer_of(Decision(fee, per_unit={"amount": [[0, 0], [1, 0]]}))
    np.testing.assert_allclose(
        run(scoring=per_row)["test_score"],
        run(scoring=scorer_of(Decision([[0, 1], [3, 1]])))["test_score"],
    )
    with pytest.raises(ValueError, match="amonut"):
        run(scoring=scorer_of(Decision(fee, per_unit={"amonut": fee})))
