"""Groups that overlap, and Q* as a table."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import config_context
from sklearn.linear_model import LogisticRegression

from skcal import (
    MultiDistributionCalibrator,
    MultiDistributionCalibratorCV,
    RecalibratedClassifier,
    TemperatureScaling,
    VectorScaling,
    metrics,
)
from skcal.ambiguity import ChiSquareBall, Simplex
from skcal.model_selection import (
    compare_calibrators,
    disparity_scorer,
    worst_group_scorer,
)
from skcal.plot import GroupCalibrationDisplay

GENERATOR, N = np.random.default_rng(0), 1500
PEOPLE = pd.DataFrame(
    {
        "sex": GENERATOR.choice(["female", "male"], N),
        "band": GENERATOR.choice(3, N, p=[0.6, 0.3, 0.1]),
    }
)
MARGIN = GENERATOR.normal(-1.5, 1.5, N)
RISK = expit(MARGIN + 2 * (PEOPLE["band"] == 2) - (PEOPLE["sex"] == "male"))
SCORE, Y = expit(MARGIN), 1 * (GENERATOR.random(N) < RISK.to_numpy())
NAMES = [("sex", "female"), ("sex", "male"), ("band", 0), ("band", 1), ("band", 2)]
MASKS = np.array([PEOPLE[column] == value for column, value in NAMES])
APART = {"sensitive_features": PEOPLE, "intersect": False}
ENDS = {"ambiguities": [ChiSquareBall(0), Simplex()], "cv": 3}


def losses(proba, weight=1):
    rows = -np.log(proba[np.arange(N), Y])
    return MASKS @ (weight * rows) / (MASKS * weight).sum(axis=1)


@pytest.mark.filterwarnings(r"ignore:Q\* rests on")
def test_the_exact_fit_equals_a_cone_program():
    platt = TemperatureScaling(fit_intercept=True)
    fair = MultiDistributionCalibrator(platt, shrinkage=0, intersect=False, tol=1e-6)
    fair.fit(SCORE, Y, sensitive_features=PEOPLE)
    rows = cp.logistic(cp.multiply(1 - 2 * Y, cp.Variable() * MARGIN + cp.Variable()))
    worst = cp.max(MASKS @ rows / MASKS.sum(axis=1))
    value = cp.Problem(cp.Minimize(worst)).solve(cp.CLARABEL)
    assert fair.groups_.tolist() == NAMES
    assert fair.certified_
    assert fair.worst_case_loss_ == pytest.approx(value, abs=2e-6)


@pytest.mark.parametrize(
    "fair",
    [
        MultiDistributionCalibrator(VectorScaling(), intersect=False),
        MultiDistributionCalibrator(
            VectorScaling(), intersect=False, objective="regret"
        ),
        MultiDistributionCalibratorCV(VectorScaling(), intersect=False, **ENDS),
    ],
    ids=["risk", "regret", "cv"],
)
def test_the_summary_equals_a_loop_over_groups(fair):
    summary = fair.fit(SCORE, Y, sensitive_features=PEOPLE).summary_
    pooled = VectorScaling().fit(SCORE, Y).predict_proba(SCORE)
    assert summary.index.tolist() == NAMES
    assert summary["rows"].tolist() == MASKS.sum(axis=1).tolist()
    assert_allclose(summary["share"], MASKS.mean(axis=1) / 2)
    assert_allclose(summary["pooled_loss"], losses(pooled), atol=1e-4)
    assert_allclose(summary["loss"], losses(fair.predict_proba(SCORE)))
    assert summary["weight"].sum() == pytest.approx(1)
    assert summary["loss"].max() < 0.95 * summary["pooled_loss"].max()
    saved = skops.io.dumps(fair)
    for loaded in (
        pickle.loads(pickle.dumps(fair)),
        skops.io.loads(saved, skops.io.get_untrusted_types(data=saved)),
    ):
        pd.testing.assert_frame_equal(loaded.summary_, summary)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
@pytest.mark.parametrize(
    ("columns", "intersect", "levels"),
    [
        (["sex"], True, ["sex"]),
        (["sex"], False, ["sex"]),
        (["sex", "band"], True, ["sex", "band"]),
        (["sex", "band"], False, ["column", "group"]),
    ],
)
def test_the_wrapper_keeps_the_columns_names(frame, columns, intersect, levels):
    fair = MultiDistributionCalibrator(VectorScaling(), intersect=intersect, tol=0.01)
    model = RecalibratedClassifier(LogisticRegression(), fair, cv=2)
    people = frame({name: PEOPLE[name].tolist() for name in columns})
    model.fit(MARGIN[:, None], Y, sensitive_features=people)
    direct = fair.fit(SCORE, Y, sensitive_features=people).summary_
    assert direct.index.names == levels
    pd.testing.assert_series_equal(model.calibrator_.summary_["rows"], direct["rows"])


def test_the_wrapper_takes_one_named_column_of_tuples():
    cells = pd.Series(zip(PEOPLE["sex"], PEOPLE["band"], strict=True), name="cell")
    fair = MultiDistributionCalibrator(VectorScaling(), tol=0.01)
    model = RecalibratedClassifier(LogisticRegression(), fair, cv=2)
    model.fit(MARGIN[:, None], Y, sensitive_features=cells)
    assert model.calibrator_.summary_.index.tolist() == sorted(set(cells))


def test_too_many_intersections_are_no_obstacle():
    X = pd.DataFrame(GENERATOR.integers(9, size=(N, 6)), columns=[*"abcdef"])
    X["margin"], columns = MARGIN, [*"abcdef"]
    fair = MultiDistributionCalibrator(VectorScaling(), tol=0.01)
    model = RecalibratedClassifier(LogisticRegression(), fair, sensitive_column=columns)
    with pytest.raises(ValueError, match="intersect=False"):
        model.fit(X, Y)
    model.set_params(calibrator__intersect=False).fit(X, Y)
    assert len(model.calibrator_.summary_) == 54
    scorer = worst_group_scorer(sensitive_column=columns, intersect=False)
    assert 0.4 < -scorer(model, X, Y) < 0.7


def test_metrics_and_scorers_equal_a_loop_over_groups():
    weight, proba = 1 + np.arange(N) % 3 / 2, np.column_stack([1 - SCORE, SCORE])
    report = metrics.group_report(Y, SCORE, sample_weight=weight, **APART)
    assert report.index.tolist() == NAMES
    assert_allclose(report["loss"], losses(proba, weight))
    worst = metrics.worst_group_loss(Y, SCORE, sample_weight=weight, **APART)
    assert worst == pytest.approx(report["loss"].max())

    audits = [metrics.audit_utility(Y[rows], SCORE[rows]) for rows in MASKS]
    spread = np.ptp([max(each.error - each.noise_floor, 0) for each in audits])
    assert metrics.calibration_disparity(Y, SCORE, **APART) == pytest.approx(spread)
    unchanged = TemperatureScaling().fit(SCORE, Y)
    unchanged.temperature_ = 1.0
    for make, expected in [
        (worst_group_scorer, losses(proba).max()),
        (disparity_scorer, spread),
    ]:
        with config_context(enable_metadata_routing=True):
            score = make(intersect=False)(
                unchanged, SCORE, Y, sensitive_features=PEOPLE
            )
        assert score == pytest.approx(-expected)


def test_reports_and_displays_follow_the_model():
    fair = MultiDistributionCalibrator(VectorScaling(), intersect=False)
    proba = fair.fit(SCORE, Y, sensitive_features=PEOPLE).predict_proba(SCORE)
    with pytest.raises(ValueError, match="intersect=False"):
        metrics.group_report(Y, proba, sensitive_features=PEOPLE, model=fair)
    summary = fair.summary_.sort_values("loss")
    for display in (
        GroupCalibrationDisplay(fair.summary_).plot(),
        GroupCalibrationDisplay.from_estimator(
            fair, SCORE, Y, sensitive_features=PEOPLE
        ),
    ):
        widths = [bar.get_width() for bar in display.weight_ax_.patches]
        assert_allclose(widths, summary["weight"])
        assert_allclose(display.weight_ax_.lines[0].get_xdata(), summary["share"])
    comparison = compare_calibrators(
        None, SCORE, Y, calibrators=[fair], sensitive_features=PEOPLE, cv=2
    )
    assert len(comparison.groups.index.unique("group")) == len(NAMES)


@pytest.mark.parametrize("columns", [[1, 2], [2, 1]])
def test_a_report_matches_unnamed_columns_by_their_order(columns):
    X = np.column_stack([MARGIN, PEOPLE["sex"] == "male", PEOPLE["band"] == 2])
    fair = MultiDistributionCalibrator(
        LogisticRegression(), intersect=False, sensitive_column=columns
    )
    proba = fair.fit(X, Y).predict_proba(X)
    report = metrics.group_report(
        Y, proba, sensitive_features=X[:, columns], intersect=False, model=fair
    )
    assert_allclose(report[["weight", "loss"]], fair.summary_[["weight", "loss"]])
    shown = GroupCalibrationDisplay.from_estimator(fair, X, Y).report
    assert_allclose(shown["weight"], report["weight"])
