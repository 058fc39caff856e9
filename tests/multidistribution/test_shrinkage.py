"""The default game, on partially pooled laws."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import skcal
from skcal import MultiDistributionCalibrator, VectorScaling
from skcal._inputs import Membership
from skcal.ambiguity import (
    ChiSquareBall,
    CVaR,
    KLBall,
    TotalVariationBall,
    WassersteinBall,
)
from skcal.multidistribution._adversary import Adversary
from skcal.multidistribution._copies import labelled_copies
from skcal.multidistribution._departures import population_laws
from tests.simulate import draw

SETS = [
    CVaR(0.8),
    KLBall(1),
    ChiSquareBall(3),
    TotalVariationBall(0.5),
    WassersteinBall(0.5, 1 - np.eye(9)),
]


def expected_loss(truth, proba):
    return -(truth * np.log(proba)).sum(axis=1).mean()


def one_law(n_rows, n_classes, generator):
    logits = 1.5 * generator.normal(size=(n_rows, n_classes))
    return softmax(1.3 * logits, axis=1), softmax(logits, axis=1)


@pytest.mark.parametrize(
    ("estimator", "n_classes", "settings"),
    [
        (VectorScaling(), 3, {}),
        (VectorScaling(), 3, {"loss": "brier"}),
        (VectorScaling(), 3, {"objective": "regret"}),
        (VectorScaling(), 3, {"objective": "regret", "baseline": "fit"}),
        *((VectorScaling(), 3, {"ambiguity": each}) for each in SETS),
        (skcal.DirichletCalibration(), 20, {}),
        (skcal.IsotonicCalibration(), 2, {"tol": 1e-3}),
        (skcal.HistogramBinning(), 2, {}),
        (LogisticRegression(), 3, {}),
        (GaussianNB(), 20, {"tol": 1e-3}),
        (HistGradientBoostingClassifier(max_iter=20, max_depth=2), 2, {"tol": 3e-3}),
    ],
    ids=lambda each: " ".join(str(each).split())[:40],
)
def test_groups_of_one_law_get_about_the_pooled_fit(estimator, n_classes, settings):
    generator = np.random.default_rng(4)
    (X, law), (new, truth) = (one_law(n, n_classes, generator) for n in (1500, 5000))
    if not isinstance(estimator, skcal.BaseCalibrator):
        X, new = np.log(X), np.log(new)
    y, site = draw(law, generator), generator.choice(9, 1500, p=[0.92] + [0.01] * 8)
    fair = MultiDistributionCalibrator(estimator, **settings)
    fair.fit(X, y, sensitive_features=site)
    pooled = clone(estimator).fit(X, y)
    ours, plain = (expected_loss(truth, m.predict_proba(new)) for m in (fair, pooled))
    assert ours < 1.01 * plain


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(C=0.01),
        GaussianNB(),
        CalibratedClassifierCV(LinearSVC(), cv=3),
        GridSearchCV(
            make_pipeline(StandardScaler(), LogisticRegression()),
            {"logisticregression__C": [1e-4, 0.03]},
            scoring="neg_log_loss",
            cv=3,
        ),
    ],
    ids=["ridge", "bayes", "folds", "search"],
)
def test_a_model_is_not_dulled_by_learning_from_itself(estimator):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(6500, 60))
    truth = softmax(X @ generator.normal(0, 0.2, (60, 2)), axis=1)
    y, site = draw(truth[:1500], generator), generator.integers(6, size=1500)
    fair = MultiDistributionCalibrator(estimator)
    fair.fit(X[:1500], y, sensitive_features=site)
    ours, plain = (
        expected_loss(truth[1500:], model.predict_proba(X[1500:]))
        for model in (fair, clone(estimator).fit(X[:1500], y))
    )
    assert ours < 1.005 * plain
    assert fair.certified_ == isinstance(estimator, LogisticRegression)


@pytest.mark.parametrize("chained", [False, True])
def test_an_isotonic_map_of_sharp_scores_stays_sharp(chained):
    generator, curve = np.random.default_rng(0), skcal.IsotonicCalibration()
    if chained:
        curve = skcal.ChainedCalibration([skcal.TemperatureScaling(), curve])
    lead = generator.gamma(4, 2, (5000, 1)) * np.tile(np.eye(10), (500, 1))
    truth = softmax(lead + generator.normal(size=lead.shape), axis=1)
    y, site = draw(truth[:1000], generator), generator.integers(6, size=1000)
    fair = MultiDistributionCalibrator(curve)
    fair.fit(truth[:1000], y, sensitive_features=site)
    ours, plain = (
        expected_loss(truth[1000:], model.predict_proba(truth[1000:]))
        for model in (fair, curve.fit(truth[:1000], y))
    )
    assert ours < 1.01 * plain


@pytest.mark.parametrize("rows_are", ["independent", "clustered", "weighted"])
def test_fifty_random_groups_leave_a_rare_risk_as_it_is(rows_are):
    generator, sizes = np.random.default_rng(1), 1 / np.arange(1, 51)
    risk = expit(generator.normal(-3, 0.9, 4000))
    y = generator.random(4000) < risk
    state = generator.choice(50, 4000, p=sizes / sizes.sum())
    rows, given = np.arange(4000), {}
    if rows_are == "clustered":
        given["groups"] = rows = rows.repeat(5)
    if rows_are == "weighted":
        given["sample_weight"] = generator.lognormal(3, 1, 4000)
    scores = risk[rows] * generator.uniform(0.98, 1.02, len(rows))
    fair = MultiDistributionCalibrator(VectorScaling())
    fair.fit(scores, y[rows], sensitive_features=state[rows], **given)
    pooled = VectorScaling().fit(scores, y[rows], **given)
    ours, plain = (m.predict_proba(risk)[:, 1].mean() for m in (fair, pooled))
    assert ours == pytest.approx(plain, rel=0.1)


@pytest.mark.parametrize(
    "estimator",
    [VectorScaling(), skcal.IsotonicCalibration(), LogisticRegression(), GaussianNB()],
)
@pytest.mark.filterwarnings(r"ignore:Q\* rests on")
@pytest.mark.parametrize("n_alike", [1, 30])
def test_a_real_gain_is_kept(estimator, n_alike):
    generator = np.random.default_rng(2)
    x, odd = generator.normal(-2, 1.2, 24_000), generator.random(24_000) < 0.08
    risk, score = expit(x + 2.2 * odd), expit(x)
    y = generator.random(24_000) < risk
    site = np.where(odd, n_alike, generator.integers(n_alike, size=24_000))
    X = score if isinstance(estimator, skcal.BaseCalibrator) else x[:, None]
    truth, new = np.column_stack([1 - risk, risk])[odd], X[odd]

    def loss(**settings):
        fair = MultiDistributionCalibrator(estimator, tol=1e-3, **settings)
        fair.fit(X[:4000], y[:4000], sensitive_features=site[:4000])
        return expected_loss(truth, fair.predict_proba(new))

    pooled, exact = loss(ambiguity=CVaR(0)), loss(shrinkage=0)
    assert pooled - loss() > 0.8 * (pooled - exact) > 0.1


def test_a_booster_that_overfits_keeps_a_real_gain():
    generator = np.random.default_rng(0)
    X, odd = generator.normal(size=(6000, 5)), generator.random(6000) < 0.08
    risk = expit(X[:, 0] + X[:, 1] - 2 + 2.5 * odd)
    y = generator.random(1200) < risk[:1200]
    booster = HistGradientBoostingClassifier(max_iter=60, max_leaf_nodes=8)
    fair = MultiDistributionCalibrator(booster, tol=3e-3)
    fair.fit(X[:1200], y, sensitive_features=odd[:1200])
    truth = np.column_stack([1 - risk, risk])[odd][100:]
    ours, plain = (
        expected_loss(truth, model.predict_proba(X[odd][100:]))
        for model in (fair, booster.fit(X[:1200], y))
    )
    assert ours < 0.85 * plain


def test_the_others_are_not_harmed_for_nothing():
    generator = np.random.default_rng(3)
    hard, x = generator.random(6000) < 0.3, generator.normal(size=6000)
    risk = expit(x - 2.5 * ~hard)
    X, y = np.column_stack([x, hard]), generator.random(6000) < risk
    fair = MultiDistributionCalibrator(LogisticRegression())
    proba = fair.fit(X, y, sensitive_features=hard).predict_proba(X)[:, 1]
    assert proba[~hard].mean() == pytest.approx(risk[~hard].mean(), rel=0.2)
    assert fair.group_weights_[0] == pytest.approx(0.05 * (~hard).mean(), rel=0.05)


def test_the_certificate_holds_against_a_cone_program(sites):
    proba, y, group = sites(400)
    fair = MultiDistributionCalibrator(VectorScaling(alpha=0), tol=1e-6)
    training = fair._training(proba, y, None, group, None, None)
    game, _ = training.game(training.populations("groups"), "groups", None, "auto", 1)
    laws, shares, price = game.learner.targets, game.shares, game.price
    means = (np.eye(3)[group] / np.bincount(group)).T

    def least(logits):
        """Nature's best reply is written as its dual, with a price on the floor."""
        losses = cp.log_sum_exp(logits, axis=1) - cp.sum(cp.multiply(laws, logits), 1)
        lift = cp.Variable(3, nonneg=True)
        soft = price * cp.log_sum_exp(np.log(shares) + (means @ losses + lift) / price)
        problem = cp.Problem(cp.Minimize(soft - 0.05 * shares @ lift))
        return problem.solve(cp.CLARABEL, canon_backend=cp.SCIPY_CANON_BACKEND)

    best = least(cp.multiply(np.log(proba), cp.Variable((1, 3))) + cp.Variable((1, 3)))
    fair.fit(proba, y, sensitive_features=group)
    reached = least(np.log(fair.predict_proba(proba)))
    assert fair.certified_
    assert -2e-7 <= reached - best <= fair.duality_gap_ + 2e-7 <= 2e-6


@pytest.mark.parametrize("seed", range(3))
def test_natures_reply_is_a_soft_maximum(seed):
    generator = np.random.default_rng(seed)
    losses, shares = generator.random(9), generator.dirichlet(np.full(9, 3))
    soft = 0.1 * logsumexp(losses / 0.1, b=shares)
    assert Adversary(CVaR(0.9999), shares, 0.1).worst_case(losses) == pytest.approx(
        soft
    )
    # This ball is the simplex too, but only a solver can tell.
    solved, closed = (
        Adversary(each, shares, 0.1, 0.05).worst_case(losses)
        for each in (WassersteinBall(1, 1 - np.eye(9)), CVaR(0.9999))
    )
    assert solved == pytest.approx(closed, abs=1e-6)
    assert closed <= soft + 1e-12


def test_a_number_of_rows_blends_each_group_with_the_pooled_fit():
    y = np.r_[np.arange(900) < 90, np.arange(100) < 40]
    fair = MultiDistributionCalibrator(skcal.HistogramBinning(), shrinkage=100)
    fair.fit([0.13] * 1000, y, sensitive_features=np.arange(1000) // 900)
    rates = np.array([0.9 * 0.1 + 0.1 * 0.13, 0.5 * 0.4 + 0.5 * 0.13])
    mixed = fair.group_weights_ @ rates
    assert fair.predict_proba([0.13])[0, 1] == pytest.approx(mixed, abs=2e-3)
    assert fair.group_weights_[1] > 0.9


@pytest.mark.parametrize("spread", [0, 0.3, 1])
def test_pooled_laws_beat_both_the_pooled_and_the_own_rates(spread):
    generator = np.random.default_rng(0)
    truth = expit(-1 + spread * generator.normal(size=200))
    codes = np.arange(200).repeat(30)
    y = 1 * (generator.random(6000) < truth[codes])
    pooled, membership = y.mean(), Membership(np.arange(200), codes[None])
    proba = np.tile([1 - pooled, pooled], (6000, 1))
    laws = population_laws(proba, y, np.ones(6000), membership, np.empty((6000, 0)))
    ours, *others = (
        np.mean((each - truth) ** 2)
        for each in (laws[::30, 1], pooled, np.bincount(codes, y) / 30)
    )
    assert ours < (min(others) if spread else 2e-4)


def test_sampled_copies_stand_for_their_laws():
    generator = np.random.default_rng(0)
    law = generator.dirichlet(np.ones(12))
    y = generator.integers(12, size=30_000)
    source, labels, share = labelled_copies(np.tile(law, (30_000, 1)), y)
    assert len(source) <= 3 * 30_000
    assert_allclose(np.bincount(source, share), 1)
    assert_allclose(np.bincount(labels, share) / 30_000, law, atol=0.004)


@pytest.mark.parametrize("intersect", [True, False])
def test_group_and_label_together_raise_the_worst_recall(intersect):
    generator = np.random.default_rng(0)
    site, x = generator.random(8000) < 0.2, generator.normal(size=(8000, 2))
    y = generator.random(8000) < expit(np.where(site, x[:, 1], x[:, 0]) * 2 - 2)
    cells = pd.DataFrame({"site": site, "y": y})
    fair = MultiDistributionCalibrator(LogisticRegression(), intersect=intersect)
    fair.fit(x[:4000], y[:4000], sensitive_features=cells[:4000])
    ours, plain = (
        recall_score(y[4000:][site[4000:]], model.predict(x[4000:][site[4000:]]))
        for model in (fair, LogisticRegression().fit(x[:4000], y[:4000]))
    )
    assert ours > plain + 0.25


@pytest.mark.parametrize(
    "kind", [MultiDistributionCalibrator, skcal.MultiDistributionCalibratorCV]
)
def test_no_groups_is_an_error_wherever_the_fit_stands(kind, sites):
    proba, y, _ = sites(200)
    for model in (
        kind(VectorScaling()),
        kind(LogisticRegression()),
        skcal.RecalibratedClassifier(GaussianNB(), kind(VectorScaling())),
    ):
        with pytest.raises(ValueError, match=r"got no groups.*sensitive_features"):
            model.fit(proba, y)
