import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

import skcal
from skcal import MultilabelCalibration, RecalibratedClassifier
from skcal.metrics import multilabel_calibration_error as error
from skcal.metrics import utility_calibration_error
from skcal.model_selection import multilabel_calibration_scorer
from skcal.utilities import ClassWise, Linear, TopK
from tests.simulate import predictions


def tagged(n_rows=600, n_labels=4, seed=0):
    """Return labels, logits with another fault for each label, and the true logits."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(np.linspace(-3, 0, n_labels), 1.5, (n_rows, n_labels))
    y = (rng.random(truth.shape) < expit(truth)).astype(int)
    step = np.arange(n_labels)
    return y, truth * (2 + step % 3 / 2) + 2 * (step % 2), truth


def log_loss(y, proba):
    return -np.log(np.where(y, proba, 1 - proba)).mean()


def fitted(X, y, weight=None, **params):
    return MultilabelCalibration(**params).fit(X, y, weight)


def test_with_many_rows_it_equals_a_logistic_regression_per_label():
    y, z, _ = tagged(20_000)
    line = skcal.TemperatureScaling(fit_intercept=True)
    got = fitted(z, y, calibrator=line, input_type="logits").transform(z[:500])
    for label in range(4):
        own = LogisticRegression(C=1e6).fit(z[:, [label]], y[:, label])
        wanted = own.predict_proba(z[:500, [label]])[:, 1]
        np.testing.assert_allclose(got[:, label], wanted, atol=0.01)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1000, 0), (1e-3, 0), (1, 40)])
def test_margins_of_any_scale_come_close_to_the_truth(scale, offset):
    y, z, truth = tagged(6000)
    z = scale * z + offset
    proba = fitted(z[:2000], y[:2000], input_type="logits").transform(z[2000:])
    assert log_loss(y[2000:], proba) < 1.02 * log_loss(y[2000:], expit(truth[2000:]))


def test_thousands_of_rare_labels_borrow_from_each_other():
    rng = np.random.default_rng(0)
    truth = rng.normal(-6.3, 1.5, (100, 2000))
    y = sparse.csr_array(rng.random(truth.shape) < expit(truth))
    model = fitted(expit(2 * truth + 9), y)
    unseen = y.sum(axis=0) == 0
    proba = model.transform(expit(2 * truth + 9))
    assert unseen.mean() > 0.5
    assert proba.sum() == pytest.approx(y.sum(), rel=0.02)
    assert np.median(abs(logit(proba) - truth)[:, unseen]) < 0.3


def test_other_spellings_give_the_same_map():
    y, z, _ = tagged()
    proba, names = expit(z), list("dcba")
    wanted = fitted(proba, y).transform(proba)
    pairs = [np.column_stack([1 - p, p]) for p in proba.T]
    for X, labels in [
        (proba, sparse.coo_matrix(y)),
        (proba, 2 * y - 1),
        (proba.tolist(), y.astype(bool).tolist()),
        (pd.DataFrame(proba, columns=names), pd.DataFrame(y, columns=names)),
        (pairs, y),
    ]:
        np.testing.assert_array_equal(fitted(X, labels).transform(X), wanted)
    model = pickle.loads(pickle.dumps(fitted(z, y, input_type="logits")))
    np.testing.assert_allclose(model.transform(z), wanted, atol=1e-4)
    np.testing.assert_allclose(model.transform(z[:1]), wanted[:1], atol=1e-4)
    np.testing.assert_array_equal(model.predict(z), model.transform(z) > 0.5)


def test_weights_and_groups_set_the_sample_size():
    y, z, _ = tagged(150)
    proba, weight = expit(z), np.arange(150) % 3
    repeated = fitted(proba.repeat(weight, 0), y.repeat(weight, 0)).transform(proba)
    weighted = fitted(proba, y, weight).transform(proba)
    np.testing.assert_allclose(weighted, repeated, atol=1e-6)
    once = fitted(proba, y).transform(proba)
    surveyed = fitted(proba, y, np.full(150, 500), weight_type="sampling")
    np.testing.assert_allclose(surveyed.transform(proba), once, atol=1e-6)
    # Near copies, which only their groups give away.
    jitter = np.random.default_rng(0).normal(0, 1e-3, (3000, z.shape[1]))
    copies, groups = (
        (expit(z.repeat(20, 0) + jitter), y.repeat(20, 0)),
        np.arange(3000) // 20,
    )
    grouped, ungrouped = (
        abs(
            MultilabelCalibration().fit(*copies, groups=g).transform(proba) - once
        ).max()
        for g in (groups, None)
    )
    assert grouped < ungrouped / 4
    exact = fitted(proba.repeat(20, 0), y.repeat(20, 0))
    np.testing.assert_allclose(exact.transform(proba), once, atol=1e-6)


@pytest.mark.parametrize("kind", ["hard", "separable", "constant", "no positives"])
def test_degenerate_rows_give_probabilities_with_the_right_total(kind):
    y, z, _ = tagged()
    y = y * (kind != "no positives")
    X = {"hard": z > 0, "separable": y, "constant": 0 * z + 0.9}.get(kind, expit(z))
    proba = fitted(X, y).transform(X)
    assert 0 < proba.min() <= proba.max() < 1
    np.testing.assert_allclose(proba.mean(axis=0), y.mean(axis=0), atol=0.02)


def test_bad_input_names_its_cause():
    y, z, _ = tagged(50)
    proba, names = expit(z), list("abcd")
    swapped = pd.DataFrame(proba, columns=names[::-1]), pd.DataFrame(y, columns=names)
    for X, labels, message in [
        (z, y, "input_type"),
        (np.where(y, np.nan, proba), y, "NaN"),
        (proba, y[:, :3], "a column per label"),
        (proba, y[:-1], "length"),
        (proba, y[:, 0], "one class per row"),
        (proba, [list(np.flatnonzero(row)) for row in y], "MultiLabelBinarizer"),
        (proba, np.where(z > 3, -100, y), "-100"),
        (proba, np.where(z > 3, np.nan, y), "nan"),
        (*swapped, "one order"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted(X, labels)
        with pytest.raises(ValueError, match=message):
            error(labels, X)
    with pytest.raises(ValueError, match="counts correct labels"):
        error(y, proba, utility=Linear([1, 2, 3, 4]))


def test_the_error_equals_brute_force():
    y, z, _ = tagged(40)
    proba, weight = np.round(8 * expit(z)) / 8, np.arange(40) % 4

    def worst(picked):
        predicted = (proba * picked).sum(axis=1)
        residual = weight * ((y * picked).sum(axis=1) - predicted) / weight.sum()
        return max(
            abs(residual[(low <= predicted) & (predicted <= high)].sum())
            for low in predicted
            for high in predicted
        )

    ranks = np.argsort(-proba, axis=1, kind="stable").argsort(axis=1)
    by_k = [worst(ranks < k) for k in range(1, 5)]
    by_label = [worst(np.arange(4) == label) for label in range(4)]
    for utility, wanted in [
        (TopK(2), by_k[1]),
        (ClassWise(2), by_label[2]),
        ("top_k", max(by_k)),
        ("class_wise", max(by_label)),
        ("combined", max(by_k + by_label)),
    ]:
        for X, kind in [(proba, "proba"), (logit(proba), "logits")]:
            got = error(y, X, sample_weight=weight, utility=utility, input_type=kind)
            assert got == pytest.approx(wanted)


def test_with_one_label_per_row_it_is_the_ordinary_error():
    y, proba = predictions(300, 4)
    wanted = utility_calibration_error(y, proba)
    assert error(np.eye(4)[y], proba) == pytest.approx(wanted)


@pytest.mark.filterwarnings("ignore:Label not 0 is present", "ignore:The groups param")
@pytest.mark.parametrize(
    ("estimator", "params"),
    [
        (OneVsRestClassifier(LinearSVC()), {}),
        (OneVsRestClassifier(LogisticRegression(class_weight="balanced")), {}),
        (MultiOutputClassifier(GaussianNB()), {"cv": KFold(2)}),
        (RandomForestClassifier(5, min_samples_leaf=20), {"ensemble": True}),
    ],
)
def test_the_wrapper_calibrates_every_kind_of_model(estimator, params):
    y, X, _ = tagged(3000)
    y[:, 0] = 0
    model = RecalibratedClassifier(estimator, **{"cv": 2} | params)
    model.fit(X[:1000], sparse.csr_array(y[:1000]), groups=np.arange(1000) // 2)
    proba = model.predict_proba(X[1000:])
    assert proba[:, 0].mean() < 0.01
    assert error(y[1000:], proba, utility="class_wise") < 0.06
    np.testing.assert_array_equal(model.predict(X[1000:]), proba > 0.5)


def test_a_frozen_model_gets_the_map_of_its_scores_and_a_search_scores_it():
    y, X, _ = tagged()
    forest = RandomForestClassifier(5, random_state=0).fit(X[:200], y[:200])
    X, y, shared = X[200:], y[200:], skcal.VectorScaling()
    wanted = MultilabelCalibration(shared).fit_transform(forest.predict_proba(X), y)
    for calibrator in (shared, MultilabelCalibration(shared)):
        model = RecalibratedClassifier(FrozenEstimator(forest), calibrator).fit(X, y)
        np.testing.assert_allclose(model.predict_proba(X), wanted)
    scorer = multilabel_calibration_scorer(TopK(2))
    assert scorer(model, X, y) == pytest.approx(-error(y, wanted, utility=TopK(2)))
    assert scorer(forest, X, y) == -error(y, forest.predict_proba(X), utility=TopK(2))
    search = GridSearchCV(model, {"calibrator": [None]}, scoring=scorer, cv=2)
    assert -0.2 < search.fit(X, y).best_score_ < 0


def test_the_wrapper_refuses_what_cannot_be_multilabel():
    y, X, _ = tagged(100)
    with pytest.raises(ValueError, match=r"multilabel.*OneVsRestClassifier"):
        RecalibratedClassifier(GaussianNB()).fit(X, y)
    with pytest.raises(ValueError, match="argmax"):
        RecalibratedClassifier(GaussianNB()).fit(X, np.eye(2)[y[:, 3]])
    with pytest.raises(ValueError, match="column per label"):
        frozen = FrozenEstimator(GaussianNB().fit(X, X.argmax(axis=1)))
        RecalibratedClassifier(frozen).fit(X, y[:, :3])
