import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import sparse
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import check_estimator

from skcal import (
    DirichletCalibration,
    GroupwiseCalibration,
    HistogramBinning,
    IsotonicCalibration,
    MultiDistributionCalibrator,
    MultiDistributionCalibratorCV,
    RecalibratedClassifier,
    TemperatureScaling,
    VectorScaling,
)
from skcal._inputs import count_rows
from skcal.ambiguity import (
    AmbiguitySet,
    ChiSquareBall,
    CVaR,
    KLBall,
    WassersteinBall,
)
from skcal.metrics import worst_group_loss

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")


def group_losses(proba, y, group):
    return np.bincount(group, -np.log(proba[np.arange(len(y)), y])) / np.bincount(group)


def cone_value(logits, y, group, penalty=0):
    one_hot = np.eye(y.max() + 1)[y]
    losses = cp.log_sum_exp(logits, axis=1) - cp.sum(
        cp.multiply(one_hot, logits), axis=1
    )
    means = (np.eye(group.max() + 1)[group] / np.bincount(group)).T
    problem = cp.Problem(cp.Minimize(cp.max(means @ losses) + penalty))
    return problem.solve(cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND)


class WithGroups(MultiDistributionCalibrator):
    """The checks pass no groups."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, sample_weight, np.zeros(count_rows(X)))


@pytest.mark.parametrize(
    "estimator",
    [
        WithGroups(LogisticRegression(tol=1e-10, max_iter=1000)),
        MultiDistributionCalibrator(GaussianNB(), over="classes", tol=1e-2),
        MultiDistributionCalibratorCV(
            LogisticRegression(tol=1e-10, solver="newton-cholesky"),
            over="classes",
            ambiguities=[CVaR(0), CVaR(0.2)],
        ),
    ],
)
@pytest.mark.slow
def test_estimator_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_vector_scaling_equals_one_cone_program(sites):
    proba, y, group = sites(400)
    fair = MultiDistributionCalibrator(VectorScaling(alpha=0), shrinkage=0, tol=1e-6)
    fair.fit(proba, y, sensitive_features=group)
    scale, bias = cp.Variable((1, 3)), cp.Variable((1, 3))
    value = cone_value(cp.multiply(np.log(proba), scale) + bias, y, group)
    assert fair.certified_
    assert len(fair.estimators_) == 1
    assert -1e-7 <= fair.worst_case_loss_ - value <= fair.duality_gap_ + 1e-7 <= 2e-6
    measured = group_losses(fair.predict_proba(proba), y, group)
    np.testing.assert_allclose(fair.group_losses_, measured)
    assert fair.worst_case_loss_ == pytest.approx(measured.max())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_gap_of_logistic_regression_counts_its_penalty(sites, n_classes):
    proba, y, group = sites(400, n_classes)
    X = np.log(proba)
    fair = MultiDistributionCalibrator(
        LogisticRegression(C=0.05), shrinkage=0, tol=1e-5
    )
    (model,) = fair.fit(X, y, sensitive_features=group).estimators_
    coef, bias = cp.Variable(model.coef_.T.shape), cp.Variable((1, len(model.coef_)))
    logits = X @ coef + bias
    if n_classes == 2:
        logits = cp.hstack([np.zeros((400, 1)), logits])
    value = cone_value(logits, y, group, cp.sum_squares(coef) / (2 * 0.05 * 400))
    reached = fair.worst_case_loss_ + (model.coef_**2).sum() / (2 * 0.05 * 400)
    assert fair.certified_
    assert -1e-7 <= reached - value <= fair.duality_gap_ + 1e-7 <= 1.1e-5
    assert model.get_params() == fair.estimator.get_params()


@pytest.mark.parametrize(
    ("estimator", "loss", "certified"),
    [
        (TemperatureScaling(fit_intercept=True), "log", True),
        (DirichletCalibration(), "log", True),
        (HistogramBinning(n_bins=4), "brier", True),
        (make_pipeline(StandardScaler(), LogisticRegression()), "log", True),
        (VectorScaling(), "brier", False),
        (IsotonicCalibration(), "log", False),
        (LogisticRegression(), "brier", False),
        (LogisticRegression(class_weight="balanced"), "log", False),
        (GaussianNB(), "log", False),
    ],
    ids=str,
)
@pytest.mark.parametrize(("shrinkage", "gain"), [(0, 0.005), ("auto", 0.003)])
def test_worst_group_improves_and_only_proofs_are_certified(
    sites, estimator, loss, certified, shrinkage, gain
):
    proba, y, group = sites()
    fair = MultiDistributionCalibrator(estimator, loss=loss, shrinkage=shrinkage)
    fair.fit(proba, y, sensitive_features=group)
    before, after = (
        worst_group_loss(y, m.predict_proba(proba), sensitive_features=group, loss=loss)
        for m in (clone(estimator).fit(proba, y), fair)
    )
    assert after == pytest.approx(fair.worst_case_loss_)
    assert after < before - gain
    assert fair.certified_ is certified
    assert fair.duality_gap_ <= 1e-4
    assert fair.estimator_weights_.min() > 0
    saved = skops.io.dumps(fair)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert not any("cvxpy" in name or "Sample" in name for name in trusted)
    for loaded in (skops.io.loads(saved, trusted), pickle.loads(pickle.dumps(fair))):
        assert np.array_equal(loaded.predict_proba(proba), fair.predict_proba(proba))


@pytest.mark.parametrize(
    "estimator", [VectorScaling(), LogisticRegression(), GaussianNB()]
)
def test_radius_zero_is_the_pooled_fit(sites, estimator):
    proba, y, group = sites()
    fair = MultiDistributionCalibrator(estimator, ambiguity=KLBall(0))
    np.testing.assert_allclose(
        fair.fit(proba, y, sensitive_features=group).predict_proba(proba),
        clone(estimator).fit(proba, y).predict_proba(proba),
        atol=1e-10,
    )
    assert fair.effective_sample_size_ == pytest.approx(len(y))


def test_regret_equals_a_search_over_temperatures(sites):
    proba, y, group = sites(seed=2)

    def losses(scale):
        return group_losses(softmax(scale * np.log(proba), axis=1), y, group)

    def least(function):
        return minimize_scalar(function, bounds=(0.05, 5), options={"xatol": 1e-9}).fun

    own = np.array([least(lambda s, g=g: losses(s)[g]) for g in range(3)])
    fair = MultiDistributionCalibrator(
        TemperatureScaling(), objective="regret", baseline="fit", shrinkage=0, tol=1e-7
    )
    fair.fit(proba, y, sensitive_features=group)
    np.testing.assert_allclose(fair.group_baselines_, own, atol=1e-7)
    value = least(lambda s: (losses(s) - own).max())
    assert fair.worst_case_loss_ == pytest.approx(value, abs=1e-6)


def test_regret_is_the_same_in_other_processes(sites):
    proba, y, group = sites(400)
    fair = MultiDistributionCalibrator(VectorScaling(), objective="regret")
    serial, parallel = (
        fair.set_params(n_jobs=n_jobs).fit(proba, y, None, group).group_baselines_
        for n_jobs in (1, 2)
    )
    np.testing.assert_allclose(serial, parallel, rtol=1e-9)


def test_over_classes_equalises_the_classes(sites):
    proba, y, _ = sites()
    fair = MultiDistributionCalibrator(VectorScaling(alpha=0), over="classes", tol=1e-6)
    fair.fit(proba, np.array(["a", "b", "c"])[y])
    assert fair.groups_.tolist() == ["a", "b", "c"]
    assert np.ptp(group_losses(fair.predict_proba(proba), y, y)) < 1e-4


def cvar(losses):
    return np.sort(losses)[-len(losses) * 7 // 10 :].mean()


def kl_risk(losses):
    def dual(price):
        return price * (0.1 + np.log(np.exp(losses / price).mean()))

    return minimize_scalar(dual, bounds=(0.1, 20)).fun


def chi_square_risk(losses):
    def dual(level):
        return level + np.sqrt(1.3 * (np.maximum(losses - level, 0) ** 2).mean())

    return minimize_scalar(dual, bounds=(-10, 10)).fun


@pytest.mark.parametrize(
    ("ambiguity", "risk", "n_rows"),
    [
        (CVaR(0.3), cvar, 20_000),
        (KLBall(0.1), kl_risk, 1000),
        (ChiSquareBall(0.3), chi_square_risk, 1000),
    ],
)
def test_over_rows_minimises_the_risk_measure(sites, ambiguity, risk, n_rows):
    proba, y, _ = sites(n_rows, 2)
    margin, sign = np.log(proba[:, 1] / proba[:, 0]), 1 - 2 * y
    reference = minimize(
        lambda p: risk(np.logaddexp(0, sign * (p[0] * margin + p[1]))),
        [0.5, 0.1],
        method="Nelder-Mead",
        options={"fatol": 1e-8},
    )
    fair = MultiDistributionCalibrator(
        TemperatureScaling(fit_intercept=True),
        ambiguity=ambiguity,
        over="rows",
        tol=1e-5,
    ).fit(proba, y)
    assert fair.certified_
    assert fair.worst_case_loss_ == pytest.approx(reference.fun, abs=1.1e-5)
    assert fair.group_weights_.shape == (n_rows,)


def test_fifty_groups_need_few_fits(sites):
    proba, y, group = sites(10_000, 5, 50)
    fair = MultiDistributionCalibrator(VectorScaling())
    assert fair.fit(proba, y, sensitive_features=group).n_iter_ <= 25


def test_a_users_set_need_not_hold_the_shares(sites):
    class MostlyFirst(AmbiguitySet):
        def constraints(self, weights, shares):
            return [weights[0] >= 0.9]

    proba, y, group = sites()
    fair = MultiDistributionCalibrator(VectorScaling(), ambiguity=MostlyFirst())
    losses = fair.fit(proba, y, sensitive_features=group).group_losses_
    assert fair.group_weights_[0] >= 0.9 - 1e-7
    assert fair.worst_case_loss_ == pytest.approx(0.9 * losses[0] + 0.1 * losses.max())


@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        (VectorScaling(), {}),
        (VectorScaling(), {"objective": "regret"}),
        (VectorScaling(), {"over": "rows", "ambiguity": CVaR(0.3)}),
        (IsotonicCalibration(), {"ambiguity": ChiSquareBall(0.5)}),
        (LogisticRegression(tol=1e-10), {}),
    ],
    ids=str,
)
@pytest.mark.parametrize(("shrinkage", "atol"), [(0, 1e-6), ("auto", 1e-3)])
def test_weights_are_repeats_in_any_order(sites, estimator, settings, shrinkage, atol):
    proba, y, group = sites(800)
    rng = np.random.default_rng(0)
    weight = rng.integers(0, 4, 800) * (group != 2)
    rows = rng.permutation(np.repeat(np.arange(800), weight))
    fair = MultiDistributionCalibrator(estimator, shrinkage=shrinkage, **settings)
    weighted = clone(fair).fit(proba, y, weight, sensitive_features=group)
    repeated = fair.fit(proba[rows], y[rows], sensitive_features=group[rows])
    np.testing.assert_allclose(
        weighted.predict_proba(proba), repeated.predict_proba(proba), atol=atol
    )
    assert weighted.effective_sample_size_ == pytest.approx(
        repeated.effective_sample_size_, rel=100 * atol
    )


@pytest.mark.parametrize("routing", [False, True])
def test_columns_of_a_frame_give_intersections_through_a_pipeline(sites, routing):
    proba, y, group = sites()
    X = pd.DataFrame({"a": proba[:, 0], "b": proba[:, 1], "site": group.astype(str)})
    X["old"] = np.arange(len(y)) % 2 == 0
    encode = make_column_transformer(
        (OneHotEncoder(), ["old"]), (StandardScaler(), ["a", "b"])
    )
    model = make_pipeline(encode, make_pipeline(StandardScaler(), LogisticRegression()))
    with config_context(enable_metadata_routing=routing):
        fair = MultiDistributionCalibrator(
            model, sensitive_column=["site", "old"], shrinkage=0
        )
        fair.fit(X, y)
        predicted = fair.predict_proba(X)
    assert fair.groups_.tolist() == [(s, old) for s in "012" for old in (False, True)]
    assert fair.feature_names_in_.tolist() == list(X)
    plain = MultiDistributionCalibrator(LogisticRegression(), shrinkage=0)
    features = clone(model)[:1].fit_transform(X)
    features = StandardScaler().fit_transform(features)
    plain.fit(features, y, sensitive_features=X[["site", "old"]])
    np.testing.assert_allclose(predicted, plain.predict_proba(features), atol=1e-8)


def test_text_and_sparse_input_reach_the_estimator(sites):
    proba, y, group = sites(300)
    texts = [f"top{row.argmax()} low{row.argmin()}" for row in proba]
    weight = np.arange(300) % 3
    counts = sparse.coo_matrix(CountVectorizer().fit_transform(texts))
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    on_text, on_counts = (
        MultiDistributionCalibrator(model).fit(X, y, weight, group).predict_proba(X)
        for model, X in [(pipeline, texts), (MultinomialNB(), counts)]
    )
    np.testing.assert_allclose(on_text, on_counts)


def test_inside_a_wrapper_and_a_search(sites):
    proba, y, group = sites(600)
    X, labels = np.log(proba), np.array(["x", "y", "z"])[y]
    fair = MultiDistributionCalibrator(VectorScaling(), ambiguity=ChiSquareBall(1))
    search = GridSearchCV(
        RecalibratedClassifier(LinearSVC(), fair, cv=2),
        {"calibrator__ambiguity__radius": [0, 1]},
        scoring="neg_log_loss",
        cv=2,
    )
    with config_context(enable_metadata_routing=True):
        search.fit(X, labels, sensitive_features=group)
    assert np.ptp(search.cv_results_["mean_test_score"]) > 0
    assert search.best_estimator_.calibrator_.groups_.tolist() == [0, 1, 2]


@pytest.mark.parametrize("objective", ["risk", "regret"])
@pytest.mark.parametrize("estimator", [VectorScaling(), LogisticRegression()], ids=str)
def test_groups_of_one_row_or_one_class(sites, estimator, objective):
    proba, y, group = sites(300)
    group[np.flatnonzero(y == 1)[:20]] = 3
    group[0] = 4
    fair = MultiDistributionCalibrator(estimator, objective=objective)
    fair.fit(proba, y, sensitive_features=group)
    assert fair.duality_gap_ <= 1e-4
    assert np.isfinite(log_loss(y, fair.predict_proba(proba)))


def test_separable_rows_warn_as_they_do_for_the_map_alone(sites):
    proba, _, group = sites(200)
    fair = MultiDistributionCalibrator(TemperatureScaling(), shrinkage=0)
    with pytest.warns(ConvergenceWarning, match="separable"):
        fair.fit(proba, proba.argmax(axis=1), sensitive_features=group)
    assert not fair.certified_


def test_warnings(sites, capsys):
    proba, y, group = sites(2000)
    fair = MultiDistributionCalibrator(VectorScaling(), shrinkage=0)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        clone(fair).set_params(max_iter=1).fit(proba, y, sensitive_features=group)
    unfinished = MultiDistributionCalibrator(LogisticRegression(max_iter=2))
    with pytest.warns(ConvergenceWarning, match="lbfgs"):
        assert not unfinished.fit(proba, y, sensitive_features=group).certified_
    group[:25], y[:25] = 3, np.arange(25) % 3
    with pytest.warns(UserWarning, match="effective rows of 2000"):
        fair.set_params(verbose=True).fit(proba, y, sensitive_features=group)
    assert "Min-max fits" in capsys.readouterr().err


def test_a_solver_failure_leaves_no_fit(sites, monkeypatch):
    def fail(*args, **kwargs):
        raise cp.SolverError

    proba, y, group = sites()
    monkeypatch.setattr(cp.Problem, "solve", fail)
    fair = MultiDistributionCalibrator(VectorScaling())
    with pytest.raises(RuntimeError, match="solver_error"):
        fair.fit(proba, y, sensitive_features=group)
    with pytest.raises(NotFittedError):
        fair.predict(proba)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": KNeighborsClassifier()}, "takes no sample_weight"),
        ({"estimator": LinearSVC()}, "predict_proba"),
        ({"estimator": GroupwiseCalibration()}, "cannot be nested"),
        ({"estimator": GaussianNB(), "sensitive_column": 0}, "different groups"),
        ({"sensitive_column": 0}, "holds only scores"),
        ({"over": "rows"}, "worst single row"),
        ({"over": "classes", "objective": "regret"}, "needs over='groups'"),
        ({"ambiguity": "kl"}, "skcal.ambiguity"),
        ({"ambiguity": KLBall(-1)}, "radius"),
        ({"ambiguity": WassersteinBall(1, 1 - np.eye(2))}, r"shape \(3, 3\)"),
        ({"tol": 0}, "tol"),
        ({"shrinkage": "much"}, "shrinkage must be 'auto' or a number"),
        ({"shrinkage": -1}, "shrinkage"),
        ({"intersect": "no"}, "intersect"),
    ],
)
def test_bad_settings_are_named(sites, settings, message):
    proba, y, group = sites(200)
    fair = MultiDistributionCalibrator(VectorScaling()).set_params(**settings)
    with pytest.raises((ValueError, TypeError), match=message):
        fair.fit(proba, y, sensitive_features=group)
