import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize, minimize_scalar
from scipy.special import entr, log_softmax, softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import roc_auc_score

from skcal import (
    DirichletCalibration,
    RecalibratedClassifier,
    SplineScaling,
    StackedCalibration,
    TemperatureScaling,
    VectorScaling,
)
from skcal._softmax import _softmax_problem
from skcal.losses import get_loss
from tests.simulate import log_loss, predictions


def unpenalised(features, y, weight=None):
    model = LogisticRegression(C=1e12, tol=1e-10, max_iter=10_000)
    return model.fit(features, y, sample_weight=weight).predict_proba(features)


@pytest.mark.parametrize(
    ("n_rows", "n_classes", "dtype", "sharpness"),
    [(200, 2, float, 0.3), (300, 5, float, 8), (4000, 300, np.float32, 1.7)],
)
def test_temperature_minimises_log_loss(n_rows, n_classes, dtype, sharpness):
    y, proba = predictions(n_rows, n_classes, sharpness)
    weight = np.random.default_rng(0).uniform(0.5, 2, n_rows)
    best = minimize_scalar(
        lambda t: log_loss(y, softmax(np.log(proba) / t, axis=1), weight),
        bounds=(0.1, 20),
        options={"xatol": 1e-8},
    )
    fitted = TemperatureScaling().fit(proba.astype(dtype), y, weight)
    assert fitted.temperature_ == pytest.approx(best.x, rel=3e-5)


@pytest.mark.skipif(
    "temperature" not in CalibratedClassifierCV.__doc__, reason="needs scikit-learn 1.8"
)
def test_temperature_agrees_with_scikit_learn():
    X, y = load_digits(return_X_y=True)
    frozen = FrozenEstimator(RidgeClassifier().fit(X[:900], y[:900]))
    theirs = CalibratedClassifierCV(frozen, method="temperature").fit(X[900:], y[900:])
    ours = RecalibratedClassifier(frozen, TemperatureScaling()).fit(X[900:], y[900:])
    np.testing.assert_allclose(
        ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5
    )


@pytest.mark.parametrize("shift", [0.0, 6.0])
def test_temperature_with_an_intercept_is_platt_scaling(shift):
    y, proba = predictions(n_classes=2)
    margin = np.log(proba[:, 1:] / proba[:, :1]) + 5 * shift
    platt = TemperatureScaling(fit_intercept=True, input_type="logits")
    np.testing.assert_allclose(
        platt.fit_transform(margin, y), unpenalised(margin, y), atol=1e-5
    )


@pytest.mark.parametrize(
    ("calibrator", "n_classes"), [(DirichletCalibration, 4), (VectorScaling, 2)]
)
def test_unpenalised_maps_are_logistic_regression(calibrator, n_classes):
    y, proba = predictions(600, n_classes)
    weight = np.random.default_rng(0).uniform(0.5, 2, 600)
    ours = calibrator(alpha=0).fit(proba, y, weight).predict_proba(proba)
    np.testing.assert_allclose(ours, unpenalised(np.log(proba), y, weight), atol=1e-5)


@pytest.mark.parametrize("full", [False, True])
def test_structured_penalty_against_a_generic_solver(full):
    y, proba = predictions(150, 3)
    proba = softmax(np.log(proba) + np.array([1, 0, -1]), axis=1)
    n, c, alpha, off = 150, 3, 0.7, 0.4
    # The start is James and Stein's share of the way from no biases to free ones.
    plain, free = (
        TemperatureScaling(fit_intercept=b).fit(proba, y) for b in (False, True)
    )
    gain = n * (
        log_loss(y, plain.transform(proba)) - log_loss(y, free.transform(proba))
    )
    share = 1 - (c - 1) / (2 * gain)
    inverse = share / free.temperature_ + (1 - share) / plain.temperature_
    x = np.log((n * softmax(inverse * np.log(proba), axis=1) + 1 / c) / (n + 1))

    def predict(theta):
        matrix = theta[6:].reshape(3, 3) * (1 - np.eye(3)) * full
        return log_softmax(
            x + theta[:3] * x + x @ matrix.T + theta[3:6] + share * free.intercept_,
            axis=1,
        )

    def objective(theta):
        penalty = c * theta[:6] @ theta[:6] + off * c * (c - 1) * theta[6:] @ theta[6:]
        return -predict(theta)[np.arange(n), y].mean() + alpha * penalty / n

    expected = np.exp(predict(minimize(objective, np.zeros(15), tol=1e-9).x))
    ours = VectorScaling(alpha=alpha)
    if full:
        ours = DirichletCalibration(alpha=alpha, alpha_off_diagonal=off)
    np.testing.assert_allclose(ours.fit_transform(proba, y), expected, atol=1e-5)


PARAMETRIC = [
    TemperatureScaling(),
    TemperatureScaling(fit_intercept=True),
    VectorScaling(),
    DirichletCalibration(),
    SplineScaling(),
    SplineScaling(per_class=True),
]


@pytest.mark.parametrize("loss", ["log", "brier"])
@pytest.mark.parametrize("calibrator", PARAMETRIC, ids=repr)
def test_gradients_pass_finite_differences(calibrator, loss):
    y, proba = predictions(60, 4)
    y[y == 2] = 0
    generator, proper = np.random.default_rng(0), get_loss(loss)
    sample = calibrator._read_sample(proba, y, generator.uniform(1, 2, 60))
    problem, share = calibrator._weighted_problem(sample), sample.weight / sample.size
    point = generator.normal(0, 0.2, len(problem.fit()))
    value, gradient = problem.objective(point, share, proper)
    numeric = approx_fprime(
        point, lambda p: problem.objective(p, share, proper)[0], 1e-7
    )
    np.testing.assert_allclose(gradient, numeric, atol=1e-5)

    problem.install(point)
    predicted = share @ proper(calibrator.predict_proba(proba), y)
    assert value == pytest.approx(predicted + problem.penalty(point))


@pytest.mark.parametrize("calibrator", PARAMETRIC[1:], ids=repr)
@pytest.mark.parametrize("sharpness", [2, -1])
def test_newton_and_l_bfgs_reach_the_same_loss(calibrator, sharpness):
    y, proba = predictions(200, 3, sharpness)
    calibrator = clone(calibrator).set_params(classes=[0, 1, 2])
    sample = calibrator._read_sample(proba, y, None)
    problem, loss = calibrator._weighted_problem(sample), get_loss("log")
    values = [
        problem.objective(point, sample.weight / 200, loss)[0]
        for point in (problem.fit(), problem.solve(sample.weight, loss))
    ]
    assert values[0] == pytest.approx(values[1], abs=1e-8)


def test_single_precision_fits_reach_the_double_precision_loss():
    y, proba = predictions(3000, 100)
    for calibrator in (VectorScaling(), DirichletCalibration()):
        single = calibrator.fit_transform(proba.astype(np.float32), y)
        np.testing.assert_allclose(
            single, calibrator.fit_transform(proba, y), atol=2e-3
        )


def test_biased_scores_that_rank_well_are_not_flattened():
    y, proba = predictions(1000, 2, sharpness=1)
    keep = (y == 0) | (np.arange(1000) % 4 == 0)
    y, margin = y[keep], np.log(proba[keep, 1] / proba[keep, 0]) + 8
    mapped = VectorScaling(input_type="logits").fit_transform(margin, y)
    assert roc_auc_score(y, mapped[:, 1]) == pytest.approx(
        roc_auc_score(y, margin), 0.01
    )
    platt = log_loss(y, unpenalised(margin[:, None], y))
    assert log_loss(y, mapped) < entr(np.bincount(y) / len(y)).sum() - 0.02
    stacked = StackedCalibration(input_type="logits").fit_transform(margin, y)
    assert log_loss(y, stacked) < 1.01 * platt


def test_a_few_impossible_rows_leave_the_temperature_alone():
    y, proba = predictions(1000)
    clean = TemperatureScaling().fit(proba, y)
    proba, y = np.vstack([proba, [[1, 0, 0]] * 5]), np.append(y, [1] * 5)
    fitted = TemperatureScaling().fit(proba, y)
    assert fitted.temperature_ == pytest.approx(clean.temperature_)
    assert 1e-3 < fitted.predict_proba([[1, 0, 0]])[0, 1] < 1e-2


@pytest.mark.parametrize(
    "calibrator", [*PARAMETRIC[:2], VectorScaling(alpha=0)], ids=repr
)
def test_separable_rows_warn_and_keep_probabilities_positive(calibrator):
    _, proba = predictions()
    y = proba.argmax(axis=1)
    with pytest.warns(ConvergenceWarning, match="separable"):
        mapped = calibrator.fit_transform(proba, y)
    assert mapped.min() > 0
    assert log_loss(y, mapped) <= log_loss(y, proba)


def test_opposed_scores_in_a_declared_order_keep_the_temperature_positive():
    y, proba = predictions(sharpness=-1)
    with pytest.warns(ConvergenceWarning, match="opposed"):
        fitted = TemperatureScaling(classes=[0, 1, 2]).fit(proba, y)
    assert 0 < fitted.temperature_ < np.inf
    np.testing.assert_allclose(fitted.transform(proba), 1 / 3, atol=1e-4)


def test_one_row_fits_quietly():
    fitted = VectorScaling(classes=[0, 1, 2]).fit([[0.2, 0.3, 0.5]], [0])
    assert fitted.transform([[0.2, 0.3, 0.5]])[0, 0] > 0.2


def test_stopping_early_warns(monkeypatch):
    monkeypatch.setattr(_softmax_problem, "MAX_ITERATIONS", 1)
    y, proba = predictions()
    with pytest.warns(ConvergenceWarning, match="stopped after 1"):
        DirichletCalibration(alpha=0).fit(proba, y)


def test_dirichlet_refuses_too_many_classes():
    with pytest.raises(ValueError, match=r"up to 5,000 classes.*VectorScaling"):
        DirichletCalibration().fit(np.full((2, 50_000), 2e-5), [0, 1])


def test_spline_learns_a_bend_that_no_temperature_can():
    y, truth = predictions(6000, 4, sharpness=1, spread=2)
    logs = np.log(truth)
    bent = softmax(np.minimum(logs, 4 * logs + 6), axis=1)
    spline = SplineScaling().fit_transform(bent, y)
    left = log_loss(y, TemperatureScaling().fit_transform(bent, y)) - log_loss(y, truth)
    assert log_loss(y, spline) - log_loss(y, truth) < left / 3
    np.testing.assert_array_equal(spline.argmax(axis=1), bent.argmax(axis=1))
