import io
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.model_selection import KFold, cross_val_predict

from skcal import GroupwiseCalibration, MultiDistributionCalibrator, VectorScaling, plot
from skcal.metrics import utility_calibration_error, utility_error_distribution
from skcal.monitoring import CalibrationMonitor
from skcal.plot import (
    CumulativeResidualDisplay,
    ErrorDistributionDisplay,
    GroupCalibrationDisplay,
    ReliabilityDisplay,
    RobustnessDisplay,
)
from skcal.utilities import ClassWise, Decision
from tests.simulate import log_loss, predictions

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")
Y, PROBA = predictions(600)
SITE = np.where(PROBA.max(axis=1) > 0.8, r"$\sure$", "_unsure")
DECISION = Decision([[0, 300.0], [500, 200], [900, 100]])


def test_reliability_equals_scikit_learns_curve():
    display = ReliabilityDisplay.from_predictions(
        Y, PROBA, utility=ClassWise(2), strategy="uniform"
    )
    realized, predicted = calibration_curve(Y == 2, PROBA[:, 2], n_bins=10)
    np.testing.assert_allclose(display.line_.get_xydata().T, [predicted, realized])


@pytest.mark.parametrize("utility", ["top_class", DECISION])
def test_a_calibrated_model_stays_in_the_band(utility):
    inside = []
    for seed in range(20):
        y, proba = predictions(1000, sharpness=1, seed=seed)
        diagram = ReliabilityDisplay.from_predictions(
            y, proba, utility=utility
        )._diagram
        inside.append(
            (diagram.low <= diagram.realized) & (diagram.realized <= diagram.high)
        )
        plt.close()
    assert 0.9 <= np.mean(inside) < 1


@pytest.mark.parametrize("utility", ["combined", DECISION])
def test_the_marked_stretch_is_the_error(utility):
    display = CumulativeResidualDisplay.from_predictions(Y, PROBA, utility=utility)
    heights = display.worst_.get_ydata()
    expected = utility_calibration_error(Y, PROBA, utility=utility)
    assert abs(heights[-1] - heights[0]) == pytest.approx(expected)
    assert display.predicted.min() >= 0


def test_ecdfs_overlay_on_given_axes_with_names_as_text():
    _, ax = plt.subplots()
    model = VectorScaling().fit(PROBA, Y)
    ErrorDistributionDisplay.from_estimator(model, PROBA, Y, name=r"$\bad$", ax=ax)
    raw = ErrorDistributionDisplay.from_predictions(Y, PROBA, name="_raw", ax=ax)
    expected = np.sort(utility_error_distribution(Y, PROBA).errors)
    np.testing.assert_allclose(raw.line_.get_xdata()[1:], expected)
    assert len(ax.get_legend().get_texts()) == 2
    ax.figure.savefig(io.BytesIO())


def test_groups_are_drawn_beside_their_weights():
    fair = MultiDistributionCalibrator(VectorScaling()).fit(
        PROBA, Y, sensitive_features=SITE
    )
    display = GroupCalibrationDisplay.from_estimator(
        fair, PROBA, Y, sensitive_features=SITE
    )
    order = fair.group_losses_.argsort()
    ends = [bar.get_x() + bar.get_width() for bar in display.ax_.containers[1]]
    np.testing.assert_allclose(ends, fair.group_losses_[order])
    weights = [bar.get_width() for bar in display.weight_ax_.containers[0]]
    np.testing.assert_allclose(weights, fair.group_weights_[order])
    display.figure_.savefig(io.BytesIO())


def test_the_robustness_path_starts_at_the_pooled_fit():
    fair, cv = MultiDistributionCalibrator(VectorScaling()), KFold(3)
    losses = RobustnessDisplay.from_estimator(
        fair, PROBA, Y, sensitive_features=SITE, radii=[0, 1], cv=cv
    ).losses
    pooled = cross_val_predict(VectorScaling(), PROBA, Y, cv=cv, method="predict_proba")
    assert losses.loc[0, "mean_loss"] == pytest.approx(log_loss(Y, pooled))
    worst = max(log_loss(Y[g == SITE], pooled[g == SITE]) for g in set(SITE))
    assert losses.loc[0, "worst_group_loss"] == pytest.approx(worst)
    assert losses.loc[1, "mean_loss"] != losses.loc[0, "mean_loss"]


@pytest.mark.parametrize("name", plot.__all__)
def test_without_matplotlib_the_error_names_the_extra(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    proba = {0: PROBA} if name == "RobustnessDisplay" else PROBA
    first = PROBA if name == "CalibrationMapDisplay" else Y
    extra = {"label": 0} if name == "DecisionCurveDisplay" else {}
    extra |= {"features": SITE} if name == "SegmentDisplay" else {}
    by_group = name.startswith(("Group", "Robustness"))
    with pytest.raises(ImportError, match=r"skcal\[plot\]"):
        if name == "MonitorDisplay":
            plot.MonitorDisplay.from_monitor(CalibrationMonitor().update(Y, PROBA))
        getattr(plot, name).from_predictions(
            first, proba, **({"sensitive_features": SITE} if by_group else extra)
        )


@pytest.mark.parametrize(
    "display", [ReliabilityDisplay, CumulativeResidualDisplay, ErrorDistributionDisplay]
)
def test_per_group_models_and_style_aliases(display):
    groups = {"sensitive_features": SITE}
    model = GroupwiseCalibration().fit(PROBA, Y, **groups)
    line = display.from_estimator(model, PROBA, Y, lw=2, c="r", ms=3, **groups).line_
    assert (line.get_linewidth(), line.get_color()) == (2, "r")
