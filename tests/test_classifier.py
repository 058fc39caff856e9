import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_iris, make_classification
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skcal import (
    ChainedCalibration,
    DirichletCalibration,
    GroupwiseCalibration,
    IsotonicCalibration,
    MultiDistributionCalibrator,
    RecalibratedClassifier,
    StackedCalibration,
    TemperatureScaling,
    VectorScaling,
)

X, Y = make_classification(
    240, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0
)
WEIGHT = np.random.default_rng(0).uniform(0.5, 3, len(Y))
SITE = np.arange(len(Y)) % 4


def wrap(estimator=None, calibrator=None, **params):
    return RecalibratedClassifier(
        estimator or GaussianNB(), calibrator or VectorScaling(), **params
    )


@pytest.mark.parametrize(
    ("estimator", "method", "input_type"),
    [(GaussianNB(), "predict_proba", "proba"), (SVC(), "decision_function", "logits")],
)
@pytest.mark.parametrize("binary", [False, True])
def test_equals_the_steps_done_by_hand(estimator, method, input_type, binary):
    y = Y > 0 if binary else Y
    params = {"sample_weight": WEIGHT}
    scores = cross_val_predict(
        estimator, X, y, method=method, params=params, cv=KFold(4)
    )
    calibrator = VectorScaling(input_type=input_type).fit(scores, y, WEIGHT)
    expected = calibrator.transform(getattr(estimator.fit(X, y, WEIGHT), method)(X))
    ours = (
        wrap(estimator, cv=KFold(4), ensemble=False).fit(X, y, WEIGHT).predict_proba(X)
    )
    np.testing.assert_allclose(ours, expected, atol=1e-7)


def test_the_default_map_is_the_stack():
    model = RecalibratedClassifier(GaussianNB()).fit(X, Y)
    assert isinstance(model.calibrator_, StackedCalibration)


def test_a_frozen_estimator_is_not_refitted_and_keeps_unseen_classes():
    model = GaussianNB().fit(X[:120], Y[:120])
    rows = 120 + np.flatnonzero(Y[120:] != 1)
    ours = wrap(FrozenEstimator(model)).fit(X[rows], Y[rows], WEIGHT[rows])
    calibrator = VectorScaling().fit(
        model.predict_proba(X[rows]), Y[rows], WEIGHT[rows]
    )
    expected = calibrator.transform(model.predict_proba(X))
    np.testing.assert_allclose(ours.predict_proba(X), expected)
    assert ours.classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "cv",
    [TimeSeriesSplit(3), ShuffleSplit(3, test_size=0.3, random_state=0), GroupKFold(4)],
)
def test_any_splitter_works(cv):
    groups = {"groups": SITE} if isinstance(cv, GroupKFold) else {}
    splits = list(cv.split(X, Y, **groups))
    scores = [GaussianNB().fit(X[a], Y[a]).predict_proba(X[b]) for a, b in splits]
    rows, first = np.unique(np.concatenate([b for _, b in splits]), return_index=True)
    expected = VectorScaling().fit(np.vstack(scores)[first], Y[rows]).coef_
    np.testing.assert_allclose(
        wrap(cv=cv).fit(X, Y, **groups).calibrator_.coef_, expected
    )
    np.testing.assert_allclose(wrap(cv=splits).fit(X, Y).calibrator_.coef_, expected)


@pytest.mark.parametrize("estimator", [GaussianNB(), RidgeClassifier()])
@pytest.mark.parametrize("cv", [5, KFold(3)])
def test_a_class_missing_from_a_training_fold_keeps_its_column(estimator, cv):
    y = np.where(np.arange(len(Y)) == 0, 15, 10 * Y + 10)
    model = wrap(estimator, cv=cv).fit(X, y)
    assert model.classes_.tolist() == [10, 15, 20, 30]
    assert model.predict_proba(X).min() > 0
    assert model.score(X, y) > 0.5


def test_x_and_y_reach_the_estimator_untouched():
    y = np.array(["low", "mid", "top"])[Y]
    estimator = LogisticRegression(
        class_weight={"low": 3, "mid": 1, "top": 1}, tol=1e-10
    )
    model = wrap(estimator).fit(sparse.coo_matrix(X), y)
    np.testing.assert_allclose(
        model.estimator_.coef_, estimator.fit(X, y).coef_, atol=1e-5
    )


def test_precomputed_kernels():
    direct = (
        wrap(SVC(kernel="linear", tol=1e-8), ensemble=False).fit(X, Y).predict_proba(X)
    )
    kernel = wrap(SVC(kernel="precomputed", tol=1e-8)).fit(X @ X.T, Y)
    np.testing.assert_allclose(kernel.predict_proba(X @ X.T), direct, atol=1e-3)


@pytest.mark.parametrize(
    "around", [lambda m: m, make_pipeline, lambda m: GridSearchCV(m, {})]
)
def test_one_vs_one_margins_are_refused_even_with_three_classes(around):
    with pytest.raises(ValueError, match="decision_function_shape='ovr'"):
        wrap(around(SVC(decision_function_shape="ovo"))).fit(X, Y)


def test_binary_members_may_be_one_vs_one():
    estimator = OneVsRestClassifier(SVC(decision_function_shape="ovo"))
    assert wrap(estimator).fit(X, Y).score(X, Y) > 0.7


def test_weights_reach_the_final_step_or_raise():
    model = wrap(make_pipeline(StandardScaler(), GaussianNB())).fit(X, Y, WEIGHT)
    prior = np.bincount(Y, WEIGHT) / WEIGHT.sum()
    np.testing.assert_allclose(model.estimator_[-1].class_prior_, prior)
    for routing in (False, True):
        with (
            config_context(enable_metadata_routing=routing),
            pytest.raises(ValueError, match="takes no sample_weight"),
        ):
            wrap(make_pipeline(KNeighborsClassifier())).fit(X, Y, WEIGHT)


@pytest.mark.filterwarnings(r"ignore:Q\* rests on")
def test_routing_gives_the_same_fit_and_respects_requests():
    fair = MultiDistributionCalibrator(VectorScaling())
    metadata = {"sample_weight": WEIGHT, "groups": SITE, "sensitive_features": SITE % 2}
    expected = wrap(None, fair, cv=GroupKFold(4)).fit(X, Y, **metadata).predict_proba(X)
    with config_context(enable_metadata_routing=True):
        estimator = GaussianNB().set_fit_request(sample_weight=True)
        model = wrap(estimator, fair, cv=GroupKFold(4))
        for outer in (model, make_pipeline(model)):
            np.testing.assert_allclose(
                outer.fit(X, Y, **metadata).predict_proba(X), expected
            )
        with pytest.raises(UnsetMetadataPassedError):
            # From scikit-learn 1.10, weights are requested unless this is said.
            wrap(GaussianNB().set_fit_request(sample_weight=None)).fit(X, Y, WEIGHT)


@pytest.mark.parametrize(
    "calibrator", [MultiDistributionCalibrator(VectorScaling()), GroupwiseCalibration()]
)
@pytest.mark.filterwarnings(r"ignore:Q\* rests on")
def test_sensitive_column_equals_sensitive_features(calibrator):
    frame = pd.DataFrame(X).add_prefix("x").assign(site=SITE % 2, half=SITE // 2)
    groups = {"sensitive_features": frame[["site", "half"]]}
    expected = (
        wrap(GaussianNB(), calibrator)
        .fit(frame, Y, **groups)
        .predict_proba(frame, **groups)
    )
    for column in (["site", "half"], [6, -1]):
        model = wrap(GaussianNB(), calibrator, sensitive_column=column).fit(frame, Y)
        np.testing.assert_allclose(model.predict_proba(frame), expected)
        assert len(model.calibrator_.groups_) == 4


def test_a_pipeline_of_maps_is_told_the_input_type_once():
    chain = make_pipeline(DirichletCalibration(), IsotonicCalibration())
    fitted = wrap(SVC(), chain).fit(X, Y).calibrator_
    assert [step.input_type_ for step in fitted] == ["logits", "proba"]


def test_pandas_output_is_for_transform_alone():
    iris = load_iris(as_frame=True)
    y = iris.target_names[iris.target]
    with config_context(transform_output="pandas"):
        model = wrap().fit(iris.data, y)
        assert model.transform(iris.data).columns.tolist() == iris.target_names.tolist()
        assert isinstance(model.predict_proba(iris.data), np.ndarray)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (wrap(calibrator="isotonic"), "is an object such as"),
        (wrap(calibrator=TemperatureScaling), "is an object such as"),
        (wrap(SVC(), response_method="predict_proba"), "has no predict_proba"),
        (wrap(sensitive_column="site"), "does not name one column"),
        (wrap(cv="prefit"), "FrozenEstimator"),
        (wrap(FrozenEstimator(GaussianNB())), "before freezing"),
        (
            wrap(
                None, MultiDistributionCalibrator(VectorScaling(), sensitive_column=0)
            ),
            "on RecalibratedClassifier instead",
        ),
    ],
    ids=range(7),
)
def test_misuse_names_the_mend(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, Y)


def test_weights_reach_every_map_of_a_pipeline_and_every_voter():
    maps, weight = [VectorScaling(), TemperatureScaling()], 1 + 20 * (Y == 0)
    voters = VotingClassifier([("only", GaussianNB())], voting="soft")
    np.testing.assert_allclose(
        wrap(voters, make_pipeline(*maps)).fit(X, Y, weight).predict_proba(X),
        wrap(None, ChainedCalibration(maps)).fit(X, Y, weight).predict_proba(X),
    )


def test_a_frozen_calibrator_is_checked_and_left_unchanged():
    margins = SVC().fit(X, Y).decision_function(X)
    scaling = TemperatureScaling(input_type="logits").fit(margins, Y)
    ours = (
        wrap(SVC(), FrozenEstimator(scaling), ensemble=False).fit(X, Y).predict_proba(X)
    )
    np.testing.assert_allclose(ours, scaling.transform(margins))
    with pytest.raises(ValueError, match="frozen calibrator"):
        wrap(GaussianNB(), FrozenEstimator(scaling)).fit(X, Y)
    assert (scaling.input_type, scaling.classes) == ("logits", None)


def test_routed_weights_reach_voters_of_different_shapes():
    with config_context(enable_metadata_routing=True):
        bayes = GaussianNB().set_fit_request(sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        members = [("plain", bayes), ("scaled", make_pipeline(scaler, bayes))]
        voters = wrap(VotingClassifier(members, voting="soft")).fit(X, Y, WEIGHT)
    plain, scaled = voters.estimator_.estimators_
    for fitted in plain, scaled[-1]:
        prior = np.bincount(Y, WEIGHT) / WEIGHT.sum()
        np.testing.assert_allclose(fitted.class_prior_, prior)
