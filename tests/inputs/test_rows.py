"""Rows that belong together, through every map and wrapper."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import skcal
from skcal._estimator import check_predictions
from skcal._inputs import check_rows
from skcal._models import share_rows, split_rows
from skcal._noise import as_evidence
from skcal._softmax import loss_keys, score_keys
from skcal.model_selection import compare_calibrators
from tests.public import MAPS, build_quick, needed, predict
from tests.simulate import draw, log_loss, predictions

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")
ON_SCORES = [*MAPS, "MultiDistributionCalibrator", "MultiDistributionCalibratorCV"]
routing_on_and_off = pytest.mark.parametrize("routing", [False, True])


def near_copies(n_subjects, n_copies, seed=0):
    y, proba = predictions(n_subjects, seed=seed)
    subject = np.repeat(np.arange(n_subjects), n_copies)
    noise = 0.02 * np.random.default_rng(seed).normal(size=(len(subject), 3))
    return y[subject], softmax(np.log(proba[subject]) + noise, axis=1), subject


def fit(model, proba, y, site, **metadata):
    return model.fit(proba, y, **needed(model, "fit", len(y), site % 2) | metadata)


@pytest.mark.parametrize("name", ON_SCORES)
def test_near_copies_in_groups_fit_like_one_row_each(name):
    y, proba, subject = near_copies(200, 10)
    y_new, new = predictions(3000, seed=9)
    grouped = fit(build_quick(name), proba, y, subject, groups=subject)
    single = fit(build_quick(name), proba[::10], y[::10], subject[::10])
    losses = [log_loss(y_new, predict(model, new)) for model in (grouped, single)]
    assert losses[0] < 1.03 * losses[1]


@pytest.mark.parametrize("n_copies", [1, 4, 25])
def test_the_sample_size_is_the_number_of_independent_rows(n_copies):
    y, proba, subject = near_copies(300, n_copies)
    size = as_evidence(check_predictions(y, proba, groups=subject)).size
    assert size == pytest.approx(300, rel=0.05)


@pytest.mark.parametrize("n_groups", [1, 2, 3, 40, 600])
def test_groups_of_independent_rows_cost_no_sample_size(n_groups):
    y, proba = predictions(1200, sharpness=4)
    sample = check_predictions(y, proba, groups=np.arange(1200) % n_groups)
    assert as_evidence(sample).size > 600


def test_sampling_weights_have_the_size_of_kish():
    y, proba = predictions(4)
    given = {"labels": [0, 1, 2], "sample_weight": [100, 100, 100, 300]}
    sample = check_predictions(y, proba, **given, weight_type="sampling")
    assert as_evidence(sample).size == pytest.approx(600**2 / 120_000)


@pytest.mark.parametrize("n_groups", [2, 3, 50])
def test_integer_folds_keep_groups_whole_and_test_every_row(n_groups):
    y, proba = predictions(300)
    group = np.random.default_rng(0).integers(n_groups, size=300)
    sample = check_predictions(y, proba, groups=np.char.add("g", group.astype(str)))
    shared = share_rows(sample, 5, lambda: score_keys(sample))
    for folds in split_rows(sample, 5), [map(np.flatnonzero, f) for f in shared]:
        trains, tests = zip(*folds, strict=True)
        assert len(tests) == min(n_groups, 5)
        assert sorted(np.concatenate(tests)) == list(range(300))
        for train, test in zip(trains, tests, strict=True):
            assert not set(group[train]) & set(group[test])


def test_grouped_folds_spread_a_rare_class():
    group = np.arange(500) // 5
    y = np.isin(group, [0, 5, 10, 15, 20])
    folds = split_rows(check_rows(y, y, groups=group), 5)
    assert [y[test].sum() for _, test in folds] == [5] * 5


def test_a_class_that_is_one_group_cannot_be_held_out_and_says_so():
    y, X = predictions(90)
    model = skcal.RecalibratedClassifier(GaussianNB(), skcal.VectorScaling())
    with pytest.raises(ValueError, match=r"one group only.*cv"):
        model.fit(X, y, groups=y)


@pytest.mark.parametrize("keys", [score_keys, loss_keys])
def test_the_votes_for_one_item_share_a_fold(keys):
    item, y = np.divmod(np.arange(300), 3)
    votes = np.random.default_rng(0).integers(1, 30, 300)
    sample = check_predictions(y, predictions(100)[1][item], None, votes)
    strata = y if keys is loss_keys else None
    for train, test in share_rows(sample, 5, lambda: keys(sample), strata):
        assert not set(item[train > 0]) & set(item[test > 0])


def test_three_sites_are_calibrated_about_as_well_as_without_groups():
    generator = np.random.default_rng(0)
    logits, site = 1.5 * generator.normal(size=(6000, 2)), np.arange(6000) % 3
    y = draw(softmax(logits + np.outer(site - 1, [0, 0.5]), axis=1), generator)
    proba = softmax(3 * logits, axis=1)
    grouped, plain = (
        skcal.StackedCalibration().fit(proba[:1500], y[:1500], groups=groups)
        for groups in (site[:1500], None)
    )
    losses = [log_loss(y[1500:], m.transform(proba[1500:])) for m in (grouped, plain)]
    assert losses[0] < 1.01 * losses[1]


class Wary(GaussianNB):
    """Refuses to score a subject, given in the last column, that it trained on."""

    def fit(self, X, y, sample_weight=None):
        self.subjects_ = set(X[:, -1])
        return super().fit(X[:, :-1], y, sample_weight)

    def predict_proba(self, X):
        assert not self.subjects_ & set(X[:, -1])
        return super().predict_proba(X[:, :-1])


class WaryMap(skcal.BaseCalibrator):
    """The same for a map, which learns the subject from its features."""

    def fit(self, X, y, sample_weight=None, *, groups=None, features=None):
        np.testing.assert_array_equal(groups, features[:, -1])
        super().fit(X, y, sample_weight).subjects_ = set(groups)
        return self

    def predict_proba(self, X, *, features=None):
        assert not self.subjects_ & set(features[:, -1])
        return super().predict_proba(X)

    def _fit_map(self, proba, y, sample_weight):
        pass

    def _apply_map(self, proba):
        return proba


def subjects_table():
    y, proba, subject = near_copies(40, 4)
    order = np.random.default_rng(0).permutation(160)
    return np.column_stack([proba, subject])[order], y[order], subject[order]


@routing_on_and_off
@pytest.mark.parametrize("cv", [3, GroupKFold(3)], ids=str)
@pytest.mark.parametrize("around", [lambda m: m, make_pipeline])
def test_groups_reach_the_folds_the_map_and_a_nested_search(routing, cv, around):
    X, y, subject = subjects_table()
    search = GridSearchCV(
        Wary(), {}, cv=cv, scoring="neg_brier_score", error_score="raise"
    )
    stack = skcal.StackedCalibration(calibrators=[WaryMap()], cv=cv)
    with config_context(enable_metadata_routing=routing):
        model = skcal.RecalibratedClassifier(around(search), stack, cv=cv)
        model.fit(X, y == 0, groups=subject)
    assert model.calibrator_.calibrators_[0].subjects_ == set(subject)
    assert search.cv is cv


@routing_on_and_off
def test_groups_reach_the_folds_of_a_comparison(routing):
    X, y, subject = subjects_table()
    with config_context(enable_metadata_routing=routing):
        maps = [skcal.StackedCalibration(calibrators=[WaryMap()], cv=2)]
        result = compare_calibrators(
            Wary(), X, y, calibrators=maps, groups=subject, cv=2
        )
    assert result.folds["log_loss"].notna().all()


@pytest.mark.parametrize("n_sites", [2, 3])
def test_an_outer_search_over_a_few_sites_leaves_enough_for_inner_folds(n_sites):
    y, X = predictions(240)
    model = skcal.RecalibratedClassifier(LogisticRegression(), skcal.VectorScaling())
    with config_context(enable_metadata_routing=True):
        params = {"groups": np.arange(240) % n_sites}
        scores = cross_validate(
            model, X, y, cv=GroupKFold(n_sites), params=params, error_score="raise"
        )
    assert scores["test_score"].min() > 0.5


@pytest.mark.parametrize("name", ON_SCORES)
def test_bad_groups_name_their_cause(name):
    y, proba = predictions(60)
    for groups, message in [([1, None] * 30, "^groups has missing"), ([1], "length 1")]:
        with pytest.raises(ValueError, match=message):
            fit(build_quick(name), proba, y, np.arange(60), groups=groups)


def test_an_ensemble_averages_one_map_over_the_models_of_the_folds():
    y, X = predictions(150)
    models = [GaussianNB().fit(X[a], y[a]) for a, _ in KFold(3).split(X)]
    scores = np.vstack(list(map(GaussianNB.predict_proba, models, np.split(X, 3))))
    scaling = skcal.VectorScaling().fit(scores, y)
    expected = np.mean([scaling.transform(m.predict_proba(X)) for m in models], axis=0)
    model = skcal.RecalibratedClassifier(
        GaussianNB(), skcal.VectorScaling(), cv=KFold(3), ensemble=True
    )
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), expected)
    assert len(model.estimators_) == 3
    assert not hasattr(model, "estimator_")
    with pytest.raises(ValueError, match="frozen"):
        model.set_params(estimator=FrozenEstimator(models[0])).fit(X, y)
