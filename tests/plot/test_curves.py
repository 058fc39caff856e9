import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from skcal import (
    GroupwiseCalibration,
    RecalibratedClassifier,
    TemperatureScaling,
    VectorScaling,
    plot,
)
from skcal.metrics import net_benefit
from skcal.plot import CalibrationMapDisplay, DecisionCurveDisplay, ReliabilityDisplay
from skcal.utilities import Decision, TopClass
from tests.simulate import predictions

Y, PROBA = predictions(600)
RNG = np.random.default_rng(0)


def test_the_smooth_curve_follows_the_second_class():
    risk = RNG.random(20_000)
    y = RNG.random(20_000) < risk**2
    display = ReliabilityDisplay.from_predictions(y, risk, smooth=True)
    np.testing.assert_allclose(display.realized, display.predicted**2, atol=0.03)
    assert display.share.sum() == pytest.approx(1)
    assert len(display.ax_.patches) == 1
    top = ReliabilityDisplay.from_predictions(y, risk, smooth=True, utility=TopClass())
    assert top.predicted.min() >= 0.5


def test_a_smooth_curve_of_costs_is_drawn_as_costs():
    risk = RNG.uniform(0, 0.4, 20_000)
    y, costs = RNG.random(20_000) < 2 * risk, Decision([[0, 900], [100, 900]])
    display = ReliabilityDisplay.from_predictions(y, risk, smooth=True, utility=costs)
    np.testing.assert_allclose(display.realized, 2 * display.predicted, atol=4)
    assert (display._diagram.low < display._diagram.high).all()


@pytest.mark.parametrize("smooth", [False, True])
def test_the_band_counts_groups_and_sampling_weights(smooth):
    def width(rows, **given):
        options = {"smooth": smooth, "utility": TopClass(), **given}
        drawn = ReliabilityDisplay.from_predictions(Y[rows], PROBA[rows], **options)
        return np.mean(drawn._diagram.high - drawn._diagram.low)

    rows = np.arange(600)
    once, copies = width(rows), rows.repeat(9)
    assert width(copies, groups=copies) == pytest.approx(once, rel=0.15)
    assert width(rows, sample_weight=9) == pytest.approx(once)
    assert width(rows, sample_weight=9, weight_type="counts") < 0.45 * once


def test_rare_events_fill_the_axes():
    risk = expit(RNG.normal(-6, 1.2, 20_000))
    y = RNG.random(20_000) < risk
    ax = ReliabilityDisplay.from_predictions(y, risk, smooth=True).ax_
    ax.figure.savefig(io.BytesIO(), format="svg")
    median = (ax.transData - ax.transAxes).transform([[np.median(risk), 0]])[0, 0]
    assert median > 0.12
    ax = DecisionCurveDisplay.from_predictions(y, risk).ax_
    assert ax.get_ylim()[1] < 2 * y.mean()
    assert ax.get_xlim()[1] < 0.25


@pytest.mark.parametrize(
    "display", [ReliabilityDisplay, plot.CumulativeResidualDisplay]
)
def test_models_on_one_axes_show_one_quantity(display):
    tilted = [PROBA**0.5 * np.roll([4, 1, 1], at) for at in (0, 2)]
    first, second = (each / each.sum(axis=1, keepdims=True) for each in tilted)
    assert "class 2" in display.from_predictions(Y, second).ax_.get_xlabel()
    ax = display.from_predictions(Y, first).ax_
    assert "class 0" in display.from_predictions(Y, second, ax=ax).ax_.get_xlabel()


def test_decision_curves_share_their_references():
    first = DecisionCurveDisplay.from_predictions(Y, PROBA, label=2, name="$a$")
    np.testing.assert_allclose(
        first.line_.get_ydata(), net_benefit(Y, PROBA).loc[2, "model"]
    )
    DecisionCurveDisplay.from_predictions(
        Y == 2, PROBA[:, 2] / 2, name="b", ax=first.ax_
    )
    assert len(first.ax_.get_legend().get_texts()) == 4
    with pytest.raises(ValueError, match="label="):
        DecisionCurveDisplay.from_predictions(Y, PROBA)


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("ReliabilityDisplay", {}),
        ("CumulativeResidualDisplay", {}),
        ("ErrorDistributionDisplay", {"utility": "combined"}),
        ("DecisionCurveDisplay", {"label": 1}),
    ],
)
def test_logits_are_read_once(name, extra):
    display, logits = getattr(plot, name), np.log(PROBA)
    model = TemperatureScaling(input_type="logits").fit(logits, Y)
    proba, given = model.predict_proba(logits), {"input_type": "logits", **extra}
    expected = display.from_predictions(Y, proba, **extra).line_.get_xydata()
    for drawn in (
        display.from_predictions(Y, np.log(proba) + 3, **given),
        display.from_estimator(model, logits, Y, **given),
    ):
        np.testing.assert_allclose(drawn.line_.get_xydata(), expected, atol=1e-9)


@pytest.mark.parametrize("input_type", ["proba", "logits"])
def test_a_binary_map_is_drawn_with_no_rows(input_type):
    y, proba = predictions(300, 2)
    scores = proba[:, 1:] if input_type == "proba" else np.diff(np.log(proba))
    model = VectorScaling(input_type=input_type)
    model.fit(pd.DataFrame(scores, columns=["score"]), y)
    display = CalibrationMapDisplay.from_estimator(model)
    expected = VectorScaling().fit(proba, y).predict_proba(display.before)[:, 1]
    np.testing.assert_allclose(display.line_.get_ydata(), expected, atol=1e-5)
    assert display.line_.get_linestyle() == "-"


def test_a_map_without_one_curve_asks_for_rows():
    sites = np.arange(600) % 2
    model = GroupwiseCalibration(TemperatureScaling())
    model.fit(PROBA, Y, sensitive_features=sites)
    with pytest.raises(ValueError, match="Pass rows to show as X"):
        CalibrationMapDisplay.from_estimator(model)
    CalibrationMapDisplay.from_estimator(model, PROBA, sensitive_features=sites)


def test_a_wrapper_shows_its_models_probabilities_before_and_after():
    wrapper = RecalibratedClassifier(LinearSVC(), VectorScaling(), cv=2)
    model = make_pipeline(StandardScaler(), wrapper).fit(PROBA, Y)
    display = CalibrationMapDisplay.from_estimator(model, PROBA, Y, label=1)
    margins = wrapper.estimator_.decision_function(model[0].transform(PROBA))
    np.testing.assert_allclose(display.before, softmax(margins, axis=1)[:, 1])
    np.testing.assert_allclose(display.after, model.predict_proba(PROBA)[:, 1])
    assert CalibrationMapDisplay.from_estimator(model).before.min() > 1 / 3
    for other in LogisticRegression().fit(PROBA, Y), VectorScaling():
        with pytest.raises(TypeError, match="fitted calibration map"):
            CalibrationMapDisplay.from_estimator(other)
