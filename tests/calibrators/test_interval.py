"""Intervals for one probability."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestClassifier

import skcal
from skcal import IntervalCalibration, VectorScaling
from tests.simulate import draw, predictions


@pytest.mark.parametrize("n_classes", [2, 4])
def test_it_predicts_as_its_map_and_holds_that_prediction(n_classes):
    y, proba = predictions(300, n_classes)
    new = np.vstack([proba, np.eye(n_classes)])
    fitted = IntervalCalibration(skcal.HistogramBinning()).fit(proba, y)
    own = fitted.predict_proba(new)
    assert_allclose(own, skcal.HistogramBinning().fit(proba, y).predict_proba(new))
    nested = [fitted.predict_interval(new, level) for level in (0.99, 0.5)]
    ordered = [
        0 * own,
        nested[0][0],
        nested[1][0],
        own,
        nested[1][1],
        nested[0][1],
        0 * own + 1,
    ]
    assert (np.diff(ordered, axis=0) >= 0).all()
    assert_allclose(
        np.array(fitted.predict_interval(new[:1], 0.5))[:, 0], np.array(nested[1])[:, 0]
    )


def test_one_score_gives_the_binomial_interval():
    fitted = IntervalCalibration().fit([0.5, 0.5], [0, 1], sample_weight=[700, 300])
    ends = np.array(fitted.predict_interval([0.5, 0.99]))[..., 1]
    usual = stats.binomtest(300, 1000).proportion_ci(0.9, "wilson")
    assert_allclose(ends[:, 0], usual, atol=1e-3)
    assert np.ptp(ends[:, 1]) > 0.5


@pytest.mark.parametrize("design", ["plain", "rare", "clusters", "weights", "classes"])
def test_coverage(design):
    rng, holds, widths = np.random.default_rng(0), [], []
    for _ in range(40):
        z, given = rng.normal(-3.5 if design == "rare" else 0, 1.5, 500), {}
        if design == "clusters":
            given["groups"] = np.arange(500) // 10
        if design == "weights":
            given["sample_weight"] = rng.lognormal(z / 2)
        truth = np.column_stack([1 - (q := expit(z + np.sin(z) / 2)), q])
        scores = np.column_stack([0 * z, 2 * z])
        if design == "classes":
            scores = 3 * rng.normal(size=(500, 3))
            truth = softmax(scores / 2, axis=1)
        rows = given.get("groups", slice(None))
        model = IntervalCalibration(VectorScaling(), input_type="logits")
        model.fit(scores[rows], draw(truth, rng)[rows], **given)
        lower, upper = model.predict_interval(scores)
        holds.append(np.mean((lower <= truth) & (truth <= upper)))
        widths.append(np.mean(upper - lower))
    assert np.mean(holds) >= 0.85
    assert np.mean(widths) < {"clusters": 0.45, "weights": 0.25}.get(design, 0.14)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_floor_that_few_events_show_is_covered(seed):
    rng, tail, holds = np.random.default_rng(seed), np.linspace(-4, -3.1, 10), []

    def rate(z):
        return 0.04 + 0.96 * expit(1.4 * z)

    for _ in range(200):
        z = rng.gumbel(-2, 1.3, 500)
        model = IntervalCalibration(skcal.TemperatureScaling(), input_type="logits")
        model.fit(2 * z, rng.random(500) < rate(z))
        lower, upper = (end[:, 1] for end in model.predict_interval(2 * tail))
        holds.append((lower <= rate(tail)) & (rate(tail) <= upper))
    assert np.mean(holds) >= 0.85


def test_a_wrapper_has_intervals_if_its_map_does():
    y, X = predictions(300, 3)
    forest = RandomForestClassifier(5, random_state=0)
    model = skcal.RecalibratedClassifier(forest, VectorScaling())
    assert not hasattr(model, "predict_interval")
    model.set_params(calibrator=IntervalCalibration(VectorScaling())).fit(X, y)
    lower, upper = model.predict_interval(X, confidence=0.8)
    assert len(model.estimators_) == 5
    assert_array_equal(
        model.predict_proba(X).clip(lower - 1e-12, upper + 1e-12),
        model.predict_proba(X),
    )
    assert 0.05 < np.mean(upper - lower) < 0.2
    with pytest.raises(ValueError, match="confidence"):
        model.predict_interval(X, 90)


def test_the_noise_that_a_map_has_learnt_is_no_evidence():
    rng = np.random.default_rng(0)
    proba, new = rng.dirichlet(np.ones(3), (2, 500))
    model = IntervalCalibration(skcal.HistogramBinning(n_bins=100))
    lower, upper = model.fit(proba, rng.integers(3, size=500)).predict_interval(new)
    assert np.mean((lower <= 1 / 3) & (upper >= 1 / 3)) > 0.8


def test_beyond_the_last_counterexample_certainty_is_not_ruled_out():
    proba = np.linspace(0.01, 0.99, 400)
    y = np.where(abs(proba - 0.5) < 0.3, np.arange(400) % 2, proba > 0.5)
    fitted = IntervalCalibration(VectorScaling()).fit(proba, y)
    lower, upper = (each[:, 1] for each in fitted.predict_interval([0.1, 0.5, 0.9]))
    assert lower[0] == 0 < lower[1] < upper[1] < 1 == upper[2]
