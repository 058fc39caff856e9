"""The default maps on scores of unusual shapes, and across their size thresholds."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, softmax
from sklearn.linear_model import LogisticRegression

import skcal
from skcal.calibrators import _spline
from skcal.metrics import utility_calibration_error
from tests.simulate import draw, log_loss, predictions

pytestmark = pytest.mark.filterwarnings("ignore:.*separable")


def expected_loss(truth, proba):
    return -(truth * np.log(proba)).sum(axis=1).mean()


def long_tailed(n_rows, n_classes, generator):
    z = generator.normal(0, 1.5, (n_rows, n_classes))
    tail = (z[:, :1] > 1) * generator.uniform(0, 25, (n_rows, 1))
    return softmax(z + (tail - 4) * np.eye(n_classes)[0], 1), softmax(z, 1)


@pytest.mark.parametrize(
    ("n_classes", "n_rows"), [(2, 499), (2, 500), (2, 750), (4, 500), (8, 800)]
)
def test_one_more_row_changes_little(n_classes, n_rows):
    generator, losses = np.random.default_rng(3), []
    new, truth = long_tailed(5000, n_classes, generator)
    for _ in range(3):
        proba, law = long_tailed(n_rows + 1, n_classes, generator)
        y = draw(law, generator)
        stacks = [skcal.StackedCalibration().fit(proba[n:], y[n:]) for n in (0, 1)]
        losses.append([expected_loss(truth, each.transform(new)) for each in stacks])
    more, fewer = np.mean(losses, axis=0)
    assert more == pytest.approx(fewer, rel=0.01)


@pytest.mark.parametrize("boundary", [-3.5, 0.4])
def test_condensing_keeps_a_sharp_boundary(boundary):
    z, new = np.random.default_rng(2).normal(0, 2, (2, 40_000))
    exact, condensed = (
        log_loss(
            1 * (new > boundary),
            skcal.StackedCalibration()
            .fit(expit(z[:n]), z[:n] > boundary)
            .transform(expit(new)),
        )
        for n in (10_000, 10_001)
    )
    assert condensed == pytest.approx(exact, rel=0.25)


@pytest.mark.parametrize("rate", [0.02, 0.97])
def test_rare_separated_events_are_as_sharp_as_a_logistic_fit(rate):
    generator = np.random.default_rng(5)
    y = 1 * (generator.random(53_000) < rate)
    z = np.where(y, 12, -8) + generator.normal(0, 3.4, len(y))
    ours = theirs = 0
    for rows in np.arange(3000).reshape(3, -1):
        stack = skcal.StackedCalibration(input_type="logits").fit(z[rows], y[rows])
        plain = LogisticRegression().fit(z[rows, None], y[rows])
        ours += log_loss(y[3000:], stack.transform(z[3000:]))
        theirs += log_loss(y[3000:], plain.predict_proba(z[3000:, None]))
    assert ours < 2 * theirs


def test_a_temperature_and_its_smoothing_maximise_the_likelihood_together():
    generator = np.random.default_rng(1)
    level = generator.integers(4, size=4000)
    stated = np.array([0.6, 0.8, 0.9, 1])[level]
    y = 1 * (generator.random(4000) < np.array([0.55, 0.65, 0.75, 0.85])[level])

    def loss(point):
        smoothing = expit(point[1])
        p = (1 - smoothing) * expit(logit(stated) * np.exp(point[0])) + smoothing / 2
        return log_loss(y, np.column_stack([1 - p, p]))

    least = minimize(loss, [0, -1], method="Nelder-Mead", tol=1e-10).fun
    fitted = skcal.TemperatureScaling().fit_transform(stated, y)
    assert log_loss(y, fitted) == pytest.approx(least, abs=1e-6)


@pytest.mark.parametrize("name", ["StackedCalibration", "TemperatureScaling"])
@pytest.mark.parametrize("filler", [-np.inf, -1e9])
def test_classes_left_out_of_a_list_stay_possible(name, filler):
    y, proba = predictions(600, 8, sharpness=1, spread=3)
    top = np.where(proba >= np.sort(proba)[:, [-3]], np.log(proba), filler)
    listed = top[np.arange(600), y] > filler
    calibrator = getattr(skcal, name)(input_type="logits", classes=range(8))
    assert calibrator.fit(top[listed], y[listed]).transform(top).min() > 1e-8
    # Renormalised, the same zeros say that nothing else can happen.
    masked = np.where(top > filler, log_softmax(top, axis=1), filler)
    calibrator.fit(masked[listed], y[listed])
    assert calibrator.transform(masked)[top == filler].max() < 1e-20


@pytest.mark.parametrize("n_classes", [2, 4])
def test_patching_spares_a_calibrated_model(n_classes):
    new_y, new = predictions(10_000, n_classes, sharpness=1, seed=99)
    errors = np.zeros(2)
    for seed in range(6):
        y, proba = predictions(250, n_classes, sharpness=1, seed=seed)
        for at, kind in enumerate([skcal.UtilityPatching, skcal.VectorScaling]):
            mapped = kind().fit(proba, y).transform(new)
            errors[at] += utility_calibration_error(new_y, mapped)
    assert errors[0] < 0.75 * errors[1]


def test_a_spline_on_histograms_of_rows_nears_the_exact_one(monkeypatch):
    y, proba = predictions(600, 220, sharpness=1, spread=3)
    bent = softmax(np.maximum(2 * np.log(proba), np.log(proba) - 3), axis=1)
    spline = skcal.SplineScaling(classes=range(220))
    binned = log_loss(y, spline.fit_transform(bent, y))
    monkeypatch.setattr(_spline, "MANY_CLASSES", 1000)
    exact = log_loss(y, spline.fit_transform(bent, y))
    assert binned != exact
    assert binned == pytest.approx(exact, rel=1e-3)
