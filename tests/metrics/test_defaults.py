"""One meaning for each default, and one event for ``pos_label``."""

import inspect

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss

import skcal
from skcal import metrics, plot
from skcal.model_selection import compare_calibrators
from skcal.report import validate
from skcal.utilities import ClassWise, Decision
from tests.public import METRICS, MODULES, takes
from tests.simulate import predictions

RNG = np.random.default_rng(0)
RISK = RNG.uniform(0.2, 0.8, 2000)
HIT = RNG.random(2000) < RISK + 0.15
WORDS, SITE = np.where(HIT, "bad", "good"), np.arange(2000) % 2
OF_ONE_EVENT = [
    metrics.validation_statistics,
    metrics.reliability_table,
    metrics.net_benefit,
    validate,
    plot.ReliabilityDisplay.from_predictions,
    plot.CumulativeResidualDisplay.from_predictions,
    plot.DecisionCurveDisplay.from_predictions,
]


def test_utility_has_one_default():
    public = [getattr(module, name) for module in MODULES for name in module.__all__]
    calls = [getattr(each, "from_predictions", each) for each in public]
    given = [inspect.signature(each).parameters.get("utility") for each in calls]
    defaults = [
        each.default for each in given if each and each.default is not each.empty
    ]
    assert len(defaults) > 20
    assert set(defaults) == {None}


def test_every_default_sees_risks_that_are_all_too_low():
    drawn = plot.ReliabilityDisplay.from_predictions(HIT, RISK)
    errors = [
        metrics.utility_calibration_error(HIT, RISK),
        metrics.binned_calibration_error(HIT, RISK),
        metrics.smooth_calibration_error(HIT, RISK),
        metrics.calibration_distance_bounds(HIT, RISK).upper / 2,
        np.mean(drawn.realized - drawn.predicted),
        plot.CumulativeResidualDisplay.from_predictions(HIT, RISK).error,
    ]
    assert errors == pytest.approx([np.mean(HIT - RISK)] * 6, abs=0.005)


def test_with_more_classes_the_default_is_combined():
    y, proba = predictions(300, 4)
    error = metrics.utility_calibration_error(y, proba, utility="combined")
    assert metrics.audit_utility(y, proba, n_resamples=1).error == error
    drawn = plot.CumulativeResidualDisplay.from_predictions(y, proba)
    assert drawn.error == pytest.approx(error)
    of_one = metrics.utility_calibration_error(y, proba, utility=ClassWise(2))
    assert metrics.utility_calibration_error(y, proba, pos_label=2) == of_one
    pd.testing.assert_frame_equal(
        metrics.reliability_table(y, proba, pos_label=2),
        metrics.reliability_table(y, proba).loc[2],
    )


def test_brier_is_scikit_learns_in_every_table():
    by_site = {"sensitive_features": SITE, "loss": "brier"}
    maps = [skcal.TemperatureScaling()]
    fair = skcal.MultiDistributionCalibrator(maps[0], loss="brier")
    fitted = fair.fit(RISK, HIT, sensitive_features=SITE).predict_proba(RISK)[:, 1]
    assert fair.summary_["loss"].mean() == pytest.approx(brier_score_loss(HIT, fitted))
    scores = [
        metrics.validation_statistics(HIT, RISK).loc["brier", "estimate"],
        compare_calibrators(None, RISK, HIT, calibrators=maps).table["brier"].iloc[0],
        metrics.loss_decomposition(HIT, RISK, loss="brier").loss,
        metrics.group_report(HIT, RISK, n_resamples=9, **by_site)["loss"].mean(),
    ]
    assert scores == pytest.approx([brier_score_loss(HIT, RISK)] * 4, rel=1e-3)


@pytest.mark.parametrize("costs", [[[-100, 0], [100, 0]], [[-100, 20], [100, 20]]])
def test_a_profit_is_printed_as_a_profit(costs):
    risk, hit, decision = RISK / 3, HIT & (SITE == 0), Decision(costs)
    maps = [skcal.VectorScaling()]
    for result in (
        metrics.audit_utility(hit, risk, utility=decision),
        compare_calibrators(None, risk, hit, calibrators=maps, utility=decision),
    ):
        assert "profit of" in repr(result)
        assert " -" not in repr(result)


@pytest.mark.parametrize("name", METRICS)
def test_a_single_column_is_that_of_pos_label(name):
    metric = getattr(metrics, name)
    needs = {
        "sensitive_features": SITE[:300],
        "costs": 1 - np.eye(2),
        "witness": lambda proba: proba > 0.6,
        "n_resamples": 5,
        "n_draws": 5,
    }
    given = {key: value for key, value in needs.items() if takes(metric, key)}
    given |= {"features": SITE[:300]} if "segment" in name else {}
    both, risk = np.column_stack([RISK, 1 - RISK])[:300], RISK[:300]
    one, two = (
        metric(
            WORDS[:300],
            proba,
            pos_label="bad",
            **given | ({"other_proba": proba} if takes(metric, "other_proba") else {}),
        )
        for proba in (risk, both)
    )
    assert repr(one) == repr(two)


@pytest.mark.parametrize("call", OF_ONE_EVENT, ids=lambda call: call.__qualname__)
def test_text_labels_must_say_which_is_the_event(call):
    with pytest.raises(ValueError, match="Pass pos_label="):
        call(WORDS, np.column_stack([RISK, 1 - RISK]))
    with pytest.raises(ValueError, match="pos_label must be one of"):
        call(WORDS, RISK, pos_label="defaulted")


@pytest.mark.parametrize("given", [{"pos_label": "bad"}, {"labels": ["good", "bad"]}])
def test_the_event_may_sort_first(given):
    expected = metrics.validation_statistics(HIT, RISK)
    pd.testing.assert_frame_equal(validate(WORDS, RISK, **given).statistics, expected)
    assert "(class bad)" in repr(metrics.audit_utility(WORDS, RISK, **given))


def test_a_column_named_after_the_other_class_is_refused():
    with pytest.raises(ValueError, match="named \\['good'\\]"):
        metrics.net_benefit(WORDS, pd.Series(RISK, name="good"), pos_label="bad")
    table = metrics.reliability_table(["good"] * 9, [0.1] * 9, pos_label="bad")
    assert table[["predicted", "observed"]].values.tolist() == [[pytest.approx(0.1), 0]]


@pytest.mark.parametrize("large", [1, 6])
def test_bounds_on_amounts_are_tight_and_hold(large):
    stakes = Decision([[0, 5], [0, 5]], per_unit={0: [[0, 0], [1, 0]]})

    def draw(seed, n_rows):
        rng = np.random.default_rng(seed)
        amount, risk = (
            np.exp(rng.normal(3.5, 1.5, n_rows)),
            expit(rng.normal(-4.5, 1.5, n_rows)),
        )
        hit = rng.random(n_rows) < 2 * risk * np.where(amount > 300, large, 1)
        return {"y_true": hit, "y_proba": risk, "features": amount, "utility": stakes}

    truth = metrics.utility_calibration_error(**draw(99, 400_000))
    upper = [
        metrics.utility_error_bounds(**draw(seed, 2000)).upper for seed in range(20)
    ]
    assert np.mean(np.array(upper) >= truth) >= 0.85
    assert np.median(upper) < 5 * truth
