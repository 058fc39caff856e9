"""What the default wrapper serves, hands on, and refuses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import skcal
from skcal import RecalibratedClassifier, VectorScaling
from skcal.model_selection import compare_calibrators
from tests.simulate import log_loss

FOREST = RandomForestClassifier(8, random_state=0)


def draw(n_rows, seed=0, strength=1.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return X, (rng.random(n_rows) < expit(strength * X[:, 0])) * 1


(X, Y), (NEW, NEW_Y) = draw(400), draw(1500, 1)


def wrap(estimator, **params):
    return RecalibratedClassifier(estimator, VectorScaling(), **params)


@pytest.mark.parametrize("rows", [slice(1), slice(None)], ids=["one row", "many"])
def test_the_default_averages_the_models_that_were_calibrated(rows):
    model, plain = wrap(FOREST).fit(X, Y), clone(FOREST).fit(X, Y)
    parts = [
        model.calibrator_.transform(m.predict_proba(NEW[rows]))
        for m in model.estimators_
    ]
    assert len(parts) == 5
    for each in model, pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(
            each.predict_proba(NEW[rows]), np.mean(parts, axis=0)
        )
    np.testing.assert_array_equal(
        model.estimator_.predict_proba(NEW), plain.predict_proba(NEW)
    )


@pytest.mark.parametrize(
    ("estimator", "params", "data"),
    [
        (LogisticRegression(), {}, NEW),
        (FOREST, {"ensemble": False}, X),
        (FOREST, {"cv": TimeSeriesSplit(3)}, X),
        (FOREST, {"cv": 2}, X),
        (SVC(kernel="precomputed"), {}, X @ X.T),
    ],
    ids=["models agree", "asked", "looking ahead", "half the rows", "kernel"],
)
def test_the_fit_to_all_rows_serves_alone(estimator, params, data):
    model = wrap(estimator, **params).fit(data, Y if len(data) == len(Y) else NEW_Y)
    scores = getattr(model.estimator_, model.response_method_)(data)
    np.testing.assert_allclose(
        model.predict_proba(data), model.calibrator_.transform(scores)
    )


def test_only_so_many_models_are_kept():
    model = wrap(KNeighborsClassifier(1), cv=20).fit(X, Y)
    assert len(model.estimators_) == 10


def test_a_fold_that_needs_other_labels_is_not_averaged():
    y = np.where(np.arange(400) == 0, 1, 2 * Y)
    model = wrap(XGBClassifier(n_estimators=10, n_jobs=1), cv=KFold(4)).fit(X, y)
    assert [each.classes_.tolist() for each in model.estimators_] == [[0, 1, 2]] * 3
    assert model.score(NEW, 2 * NEW_Y) > 0.65


def test_a_comparison_takes_a_fold_that_needs_other_labels():
    y = np.where(np.arange(400) == 0, 1, 2 * Y)
    booster = XGBClassifier(n_estimators=10, n_jobs=1)
    found = compare_calibrators(
        booster, X, y, calibrators=[VectorScaling()], cv=KFold(4)
    )
    assert (found.folds.loc["VectorScaling", "accuracy"] > 0.55).all()


def test_a_wrong_ensemble_is_refused():
    with pytest.raises(ValueError, match=r"ensemble.*'auto'"):
        wrap(GaussianNB(), ensemble="yes").fit(X, Y)


@pytest.mark.parametrize(
    "around", [lambda m: m, lambda m: make_pipeline(StandardScaler(), m)]
)
@pytest.mark.parametrize("routing", [False, True])
def test_a_search_is_calibrated_for_its_choice(around, routing):
    with config_context(enable_metadata_routing=routing):
        search = GridSearchCV(
            LogisticRegression(),
            {"C": [1e-3, 1e-2, 1]},
            scoring="roc_auc",
            cv=GroupKFold(3),
        )
        given = {"groups": np.arange(400) // 4}
        tuned = wrap(around(search)).fit(X, Y, **given)
        found = (
            tuned.estimator_[-1]
            if hasattr(tuned.estimator_, "steps")
            else tuned.estimator_
        )
        chosen = wrap(around(LogisticRegression(**found.best_params_))).fit(
            X, Y, **given
        )
    np.testing.assert_allclose(tuned.predict_proba(NEW), chosen.predict_proba(NEW))


def test_a_search_in_a_pipeline_may_be_given_its_own_groups():
    search = GridSearchCV(FOREST, {"max_depth": [2]}, cv=GroupKFold(2))
    model = wrap(make_pipeline(StandardScaler(), search))
    model.fit(X, Y, gridsearchcv__groups=np.arange(400) // 4)
    assert {each[-1].max_depth for each in model.estimators_} == {2}


def test_a_model_that_tunes_itself_keeps_its_choice_in_the_folds():
    model = wrap(RidgeClassifierCV(np.geomspace(0.1, 1e4, 40))).fit(X[:60], Y[:60])
    assert {each.alpha_ for each in model.estimators_} == {model.estimator_.alpha_}


def test_a_comparison_judges_the_wrapper():
    cv = KFold(5)
    found = compare_calibrators(
        FOREST, X, Y, calibrators=[VectorScaling()], cv=cv
    ).folds
    for number, (train, test) in enumerate(cv.split(X)):
        for name, model in (
            ("VectorScaling", wrap(FOREST)),
            ("uncalibrated", clone(FOREST)),
        ):
            proba = (
                model.fit(X[train], Y[train])
                .predict_proba(X[test])
                .clip(np.finfo(float).eps)
            )
            assert found.loc[(name, number), "log_loss"] == pytest.approx(
                log_loss(Y[test], proba)
            )


MENDING = skcal.Multicalibration(init=VectorScaling(), cv=2)


@pytest.mark.parametrize(
    "calibrator", [VectorScaling(), MENDING], ids=["scores", "features"]
)
def test_fit_transform_is_no_better_than_new_rows(calibrator):
    model = RecalibratedClassifier(FOREST, calibrator)
    handed_on = log_loss(Y, model.fit_transform(X, Y))
    assert handed_on > 0.9 * log_loss(NEW_Y, model.predict_proba(NEW))
    assert log_loss(Y, model.transform(X)) < handed_on


def test_a_map_of_features_after_a_frozen_model_hands_on_no_labels():
    y = Y | (np.sin(3 * X[:, 1]) > 0.3)
    frozen = FrozenEstimator(LogisticRegression().fit(NEW, NEW_Y))
    model = RecalibratedClassifier(frozen, MENDING)
    handed_on = log_loss(y, model.fit_transform(X, y))
    assert log_loss(y, model.transform(X)) < 0.95 * handed_on


def test_fit_transform_of_rows_that_are_never_held_out_or_never_trained_on():
    weight, model = np.arange(400) % 7 > 0, wrap(FOREST, cv=TimeSeriesSplit(3))
    proba = (
        model.set_output(transform="pandas")
        .fit_transform(X, Y, sample_weight=weight)
        .to_numpy()
    )
    np.testing.assert_allclose(proba[~weight], model.predict_proba(X[~weight]))
    np.testing.assert_allclose(proba[1:7], np.tile(model.source_prior_, (6, 1)))


def test_fit_transform_of_several_labels():
    y = np.column_stack([Y, X[:, 1] > 0])
    proba = RecalibratedClassifier(FOREST).fit_transform(X, y)
    assert 0.6 < np.mean((proba > 0.5)[:, 0] == Y) < 0.8


MEMORISERS = {
    "forest": make_pipeline(
        StandardScaler(), RandomForestClassifier(30, random_state=0)
    ),
    "tree": DecisionTreeClassifier(),
    "neighbours": KNeighborsClassifier(weights="distance"),
    "boosting": LGBMClassifier(
        n_estimators=60, min_child_samples=5, verbose=-1, n_jobs=1
    ),
    "few trees": RandomForestClassifier(10, random_state=0),
    "vote": VotingClassifier(
        [
            ("forest", make_pipeline(StandardScaler(), FOREST)),
            ("tree", DecisionTreeClassifier()),
        ],
        voting="soft",
    ),
}


@pytest.mark.parametrize("model", MEMORISERS.values(), ids=MEMORISERS)
def test_a_frozen_model_is_refused_the_rows_that_it_memorised(model):
    frozen = FrozenEstimator(clone(model).fit(X, Y))
    for fit in wrap(frozen).fit, lambda *rows: compare_calibrators(frozen, *rows):
        with pytest.raises(ValueError, match="trained on them"):
            fit(X, Y)
    assert wrap(frozen).fit(NEW, NEW_Y).score(NEW, NEW_Y) > 0.6


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(n_jobs=1),
        LGBMClassifier(min_child_samples=5, verbose=-1, n_jobs=1),
        HistGradientBoostingClassifier(min_samples_leaf=5),
    ],
)
def test_a_frozen_booster_is_refused_rows_that_it_is_sure_of(model):
    X, y = draw(400, strength=4)
    with pytest.raises(ValueError, match="trained on them"):
        wrap(FrozenEstimator(clone(model).fit(X, y))).fit(X, y)


def test_a_frozen_model_is_refused_the_several_labels_that_it_memorised():
    y, y_new = (
        np.column_stack([X[:, 1] > 1, Y]),
        np.column_stack([NEW[:, 1] > 1, NEW_Y]),
    )
    model = wrap(FrozenEstimator(RandomForestClassifier(20, random_state=0).fit(X, y)))
    with pytest.raises(ValueError, match="trained on them"):
        model.fit(X, y)
    assert model.fit(NEW, y_new).predict(NEW).shape == y_new.shape


def test_a_frozen_model_is_refused_the_texts_that_it_memorised():
    words = np.random.default_rng(0).integers(600, size=(400, 12))
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    model = make_pipeline(TfidfVectorizer(), clone(FOREST)).fit(texts, Y)
    with pytest.raises(ValueError, match="trained on them"):
        wrap(FrozenEstimator(model)).fit(texts, Y)


@pytest.mark.filterwarnings("ignore:The calibration rows are perfectly separable")
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SVC(), "digits"),
        (KNeighborsClassifier(3), "digits"),
        (SVC(kernel="linear"), "plane"),
        (LogisticRegression(C=0.02), "plane"),
    ],
)
def test_a_frozen_model_may_be_far_better_than_a_forest(model, data):
    rng = np.random.default_rng(0)
    if data == "digits":
        X, y = load_digits(return_X_y=True)
    else:
        X = rng.normal(size=(1200, 20))
        X = X[abs(X.sum(axis=1)) > 1]
        y = X.sum(axis=1) > 0
    old, new = np.array_split(rng.permutation(len(y)), 2)
    frozen = FrozenEstimator(clone(model).fit(X[old], y[old]))
    assert wrap(frozen).fit(X[new], y[new]).score(X[new], y[new]) > 0.97


@pytest.mark.filterwarnings("ignore:The calibration rows are perfectly separable")
@pytest.mark.parametrize("model", [FOREST, LogisticRegression(C=1e-3)])
def test_a_frozen_model_may_be_flawless_on_easy_rows(model):
    train, new = (
        np.column_stack([a, 4.0 * b]) for a, b in ((X, Y), (NEW[:400], NEW_Y[:400]))
    )
    frozen = FrozenEstimator(clone(model).fit(train, Y))
    assert wrap(frozen).fit(new, NEW_Y[:400]).score(new, NEW_Y[:400]) > 0.98


@pytest.mark.parametrize("key", ["origin", 1])
@pytest.mark.parametrize("own_features", [False, True])
def test_a_declared_column_is_no_feature_unless_it_is_named(key, own_features):
    frame = pd.DataFrame(
        {"income": NEW[:, 0], "origin": np.where(NEW[:, 1] > 0, "a", "b")}
    )
    y, twins = NEW_Y | (NEW[:, 1] > 0.3), frame.iloc[[0, 0]].assign(origin=["a", "b"])
    blind = make_pipeline(
        make_column_transformer(("passthrough", ["income"])), LogisticRegression()
    )

    def gap(mending):
        chain = skcal.ChainedCalibration([VectorScaling(), mending])
        model = RecalibratedClassifier(blind, chain, sensitive_column=key, cv=2)
        model.fit(frame, y, features=frame if own_features else None)
        return np.ptp(model.predict_proba(twins, features=twins)[:, 1])

    assert gap(MENDING) == 0
    assert MENDING.columns is None
    assert gap(clone(MENDING).set_params(columns=["income", "origin"])) > 0.1


@pytest.mark.parametrize("ensemble", ["auto", True])
@pytest.mark.parametrize(
    "model", [SelfTrainingClassifier(LogisticRegression()), LabelSpreading()]
)
def test_the_mark_for_no_label_never_becomes_a_class(model, ensemble):
    with pytest.raises(ValueError, match=r"no class for the labels \[-1\]"):
        wrap(model, ensemble=ensemble).fit(X, np.where(np.arange(400) % 3, Y, -1))


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (np.exp(5 + X[:, 0]).round(), "amounts"),
        (np.where(np.arange(400) % 9, Y, -100), "-100"),
        (np.where(np.arange(400) % 9, Y, 255), "255"),
        (np.where(np.arange(400) % 9, Y + 1, 255), "255"),
        (np.array([-100, 0, 1, 255])[np.arange(400) % 4], "-100"),
        (np.arange(400) % 4 - 1, "-1"),
    ],
    ids=["prices", "-100", "255", "from 1", "two marks", "-1"],
)
def test_numbers_that_are_no_classes_are_refused(y, cause):
    for fit in (
        wrap(GaussianNB()).fit,
        lambda *rows: compare_calibrators(GaussianNB(), *rows),
    ):
        with pytest.raises(ValueError, match=f"{cause}.*categorical"):
            fit(X, y)


@pytest.mark.parametrize(
    "y",
    [
        pd.Categorical(np.where(np.arange(400) % 9, Y, 255)),
        255 * Y,
        100 * (np.arange(400) % 3),
        np.random.default_rng(0).zipf(1.3, 400) % 100,
        np.arange(400) % 3 - 1,
        np.r_[np.arange(340) % 10 + 2, np.linspace(12, 130, 60, dtype=int)],
    ],
    ids=["declared", "mask", "hundreds", "long tail", "scale", "some absent"],
)
def test_numbers_that_are_classes_are_taken(y):
    model = RecalibratedClassifier(KNeighborsClassifier(), skcal.InterceptScaling())
    assert model.fit(X, y).classes_.tolist() == sorted(set(y))


def test_a_few_labels_of_many_classes_are_taken_beside_their_scores():
    generator = np.random.default_rng(0)
    y = np.r_[np.arange(130) % 3, generator.choice(400, 70, replace=False)]
    scores = generator.normal(size=(200, 400))
    model = RecalibratedClassifier(KNeighborsClassifier(), skcal.InterceptScaling())
    assert model.fit(scores, y).classes_.tolist() == sorted(set(y))
    with pytest.raises(ValueError, match="amounts"):
        model.fit(scores[:, :20], y)
