"""Scores that are offset, rescaled, hard or masked, through every map."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from skcal import (
    DirichletCalibration,
    GroupwiseCalibration,
    HistogramBinning,
    IsotonicCalibration,
    MultiDistributionCalibrator,
    SplineScaling,
    StackedCalibration,
    TemperatureScaling,
    VectorScaling,
)
from tests.public import MAPS, build_quick, needed, predict
from tests.simulate import draw, log_loss

PLATT = TemperatureScaling(fit_intercept=True)
WITH_INTERCEPT = [
    PLATT,
    VectorScaling(),
    DirichletCalibration(),
    SplineScaling(per_class=True),
    StackedCalibration(cv=2),
]
BY_ORDER = [
    IsotonicCalibration(),
    IsotonicCalibration(strict=False),
    HistogramBinning(),
]
ALL = [*WITH_INTERCEPT, *BY_ORDER, StackedCalibration(cv=2, monotone=True)]


def margins(n_rows, centre=0.0, spread=2.0, seed=0):
    generator = np.random.default_rng(seed)
    z = generator.normal(centre, spread, n_rows)
    return z, (generator.random(n_rows) < expit(z)).astype(int)


def on_logits(calibrator):
    return clone(calibrator).set_params(input_type="logits")


@pytest.mark.parametrize("calibrator", ALL, ids=repr)
@pytest.mark.parametrize(("spread", "offset"), [(1.5, 4.6), (0.3, 5), (1.5, 20)])
def test_rare_events_add_up_to_their_number(calibrator, spread, offset):
    z, y = margins(1500, -4.6 - spread / 2, spread)
    total = on_logits(calibrator).fit_transform(z + offset, y)[:, 1].sum()
    assert total == pytest.approx(y.sum(), abs=1.5)


@pytest.mark.parametrize("calibrator", ALL, ids=repr)
@pytest.mark.parametrize("score", [0.0, 0.02, 0.5, 0.9, 1.0])
def test_a_constant_score_becomes_the_base_rate(calibrator, score):
    fitted = clone(calibrator).fit([score] * 200, [1] * 60 + [0] * 140)
    assert fitted.transform([score])[0, 1] == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("calibrator", ALL, ids=repr)
@pytest.mark.parametrize(
    ("n_ones", "rates"), [(200, [0.05, 0.25]), (1600, [0.02, 0.2])]
)
def test_scores_of_zero_and_one_become_their_frequencies(calibrator, n_ones, rates):
    sizes = np.array([2000 - n_ones, n_ones])
    weight = np.append(sizes * rates, sizes - sizes * rates).round()
    fitted = clone(calibrator).fit([0.0, 1.0] * 2, [1, 1, 0, 0], weight)
    np.testing.assert_allclose(fitted.transform([0.0, 1.0])[:, 1], rates, atol=0.01)


@pytest.mark.parametrize("calibrator", ALL, ids=repr)
def test_binary_margins_of_any_scale_and_offset_do_as_well(calibrator):
    z, y = margins(3450)

    def loss(margin):
        fitted = on_logits(calibrator).fit(margin[:450], y[:450])
        return log_loss(y[450:], fitted.transform(margin[450:]))

    plain = loss(z)
    for scale, offset in [(1000, 0), (1e-5, 0), (1, 15), (1, -60), (50, 900)]:
        assert loss(scale * z + offset) < plain + 0.006, (scale, offset)


@pytest.mark.parametrize("calibrator", [*WITH_INTERCEPT, *BY_ORDER[:2]], ids=repr)
@pytest.mark.parametrize(("n_classes", "scale"), [(3, 1), (3, 500), (20, 1)])
def test_offsets_on_several_classes_are_removed(calibrator, n_classes, scale):
    generator = np.random.default_rng(0)
    z = generator.normal(0, 1.5, (3000, n_classes))
    y = draw(softmax(z, axis=1), generator)
    biased = scale * (z + np.linspace(-2, 2, n_classes))
    mapped = on_logits(calibrator).fit(biased[:1000], y[:1000]).transform(biased[1000:])
    slack = 1.15 if isinstance(calibrator, IsotonicCalibration) else 1.04
    assert log_loss(y[1000:], mapped) < slack * log_loss(y, softmax(z, axis=1))


def test_platt_reads_a_forests_zeros_as_its_lowest_score():
    z, y = margins(2000, spread=1)
    votes = np.random.default_rng(0).binomial(4, expit(z)) / 4
    fitted = clone(PLATT).fit(votes, y)
    with np.errstate(divide="ignore"):
        margin = np.log(votes / (1 - votes)).clip(fitted.floor_, -fitted.floor_)
    model = LogisticRegression(C=1e12, tol=1e-10).fit(margin[:, None], y)
    np.testing.assert_allclose(
        fitted.transform(votes), model.predict_proba(margin[:, None]), atol=1e-5
    )


@pytest.mark.parametrize(
    "change", [lambda z: 100 * z, lambda z: z + 50, lambda z: np.sinh(1.5 * z)]
)
def test_a_strict_curve_keeps_wide_margins_apart(change):
    z, y = margins(1000)
    mapped = on_logits(IsotonicCalibration()).fit_transform(change(z), y)[:, 1]
    assert (np.diff(mapped[z.argsort()]) > 0).all()


def masked_logits():
    generator = np.random.default_rng(0)
    z = generator.normal(0, 1.5, (400, 5))
    masked = generator.permuted(np.tile(np.arange(5) < 2, (400, 1)), axis=1)
    z[masked] = -np.inf
    return z, draw(softmax(z, axis=1), generator), masked


@pytest.mark.parametrize("name", [*MAPS, MultiDistributionCalibrator.__name__])
@pytest.mark.parametrize("form", ["-inf", "-1e9", "proba"])
@pytest.mark.filterwarnings(r"ignore:Q\* rests on")
def test_masked_classes_stay_impossible(name, form):
    z, y, masked = masked_logits()
    X = {"-inf": z, "-1e9": z.clip(-1e9), "proba": softmax(z, axis=1)}[form]
    model = build_quick(name, input_type="proba" if form == "proba" else "logits")
    model.fit(X[:200], y[:200], **needed(model, "fit", 200))
    mapped = predict(model, X[200:])
    assert mapped[masked[200:]].max() < 1e-20
    np.testing.assert_allclose(mapped.sum(axis=1), 1)


@pytest.mark.parametrize(
    "calibrator", [VectorScaling(), GroupwiseCalibration()], ids=repr
)
def test_one_masked_label_lifts_the_masks(calibrator):
    z, y, masked = masked_logits()
    y[7] = masked[7].argmax()
    model = on_logits(calibrator).fit(z, y, **needed(calibrator, "fit", len(y)))
    assert predict(model, z)[masked].min() > 1e-4


def test_classes_without_votes_stay_possible():
    generator = np.random.default_rng(0)
    votes = generator.multinomial(20, generator.dirichlet(np.ones(8), 100)) / 20
    y = draw(votes, generator)
    assert VectorScaling().fit_transform(votes, y)[votes == 0].min() > 1e-4
