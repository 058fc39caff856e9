"""Several models, the verdicts, wide tables, and what a report may not give away."""

import base64
import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup
from scipy import stats
from scipy.special import expit, softmax
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import skcal
from skcal import metrics
from skcal.metrics._audits import _segment_search
from skcal.model_selection import compare_calibrators
from skcal.plot import DecisionCurveDisplay
from skcal.report import _validation, validate
from skcal.utilities import Decision
from tests.model_selection.test_compare import Page
from tests.simulate import draw

RNG = np.random.default_rng(0)
ODDS, LUCK = RNG.normal(-1, 1.2, 2000), RNG.random(2000)
RISK, BLURRED = expit(ODDS), expit(0.6 * ODDS + RNG.normal(-0.4, 0.6, 2000))
Y = 1 * (LUCK < RISK)
COSTS = pd.DataFrame({"lend": [-100, 300], "decline": [0, 0]})


@pytest.fixture(scope="module")
def contest():
    return validate(Y, {"old": BLURRED, "<b>new": RISK}, utility=Decision(COSTS))


def test_differences_are_paired(contest):
    table = contest.differences.loc["<b>new"]
    scores = {"auc": roc_auc_score, "log_loss": log_loss, "brier": brier_score_loss}
    for name, score in scores.items():
        assert table.loc[name, "estimate"] == pytest.approx(
            score(Y, RISK) - score(Y, BLURRED)
        )
    by_row = (Y - RISK) ** 2 - (Y - BLURRED) ** 2
    usual = stats.ttest_1samp(by_row, 0).confidence_interval()
    assert table.loc["brier"].tolist()[1:] == pytest.approx(usual, abs=5e-4)
    draws = [
        roc_auc_score(Y[at], RISK[at]) - roc_auc_score(Y[at], BLURRED[at])
        for at in np.random.default_rng(1).integers(2000, size=(100, 2000))
    ]
    assert np.ptp(table.loc["auc"]) == pytest.approx(3.92 * np.std(draws), rel=0.3)
    assert "clearly better" in contest.summary()


def test_money_against_each_other_and_the_best_fixed_action(contest):
    old, new = (metrics.expected_cost(Y, each, costs=COSTS) for each in (BLURRED, RISK))
    assert contest.costs["estimate"].to_dict() == pytest.approx(
        {"old": old, "<b>new": new, "always decline": 0}
    )
    assert contest.savings.loc["<b>new", "estimate"].to_dict() == pytest.approx(
        {"old": old - new, "always decline": -new}
    )
    assert contest.differences.loc[("<b>new", "cost"), "estimate"] == pytest.approx(
        new - old
    )
    assert "a profit of" in contest.summary()
    pd.testing.assert_frame_equal(
        contest.models["<b>new"].statistics, metrics.validation_statistics(Y, RISK)
    )


def test_a_page_to_sign(contest):
    title, facts = Markup("<i>Q3</i>"), {"<script>": Markup("<b>me</b>"), "version": 7}
    source = pickle.loads(pickle.dumps(contest)).to_html(title=title, metadata=facts)
    page = Page(source)
    assert not page.tags & {"b", "i", "script"}
    assert all(
        each in page.text for each in ["<i>Q3</i>", "<script>", "<b>me</b>", "<b>new"]
    )
    assert (
        source.index("Verdicts") < source.index("Against") < source.index("Statistics")
    )
    assert source.count("<img") == 4


def test_a_failed_grade_is_named():
    grade = np.repeat(["AAA", "BBB", "CCC"], 2000)
    risk = np.repeat([0.004, 0.2, 0.45], 2000)
    y = np.tile(np.arange(2000), 3) < np.repeat([24, 400, 900], 2000)
    report = validate(y, risk, bins=grade)
    assert report.verdicts.query("fails").query("check == 'grades'")[
        "subject"
    ].tolist() == ["grade AAA"]
    assert "miscalibrated" in report.summary()
    assert "AAA" in report.summary()


def test_a_rare_class_is_named():
    rng = np.random.default_rng(0)
    proba = softmax(rng.normal(size=(2000, 4)) - 4.5 * np.eye(4)[3], axis=1)
    y = draw(proba, rng)
    y[proba[:, 3].argsort()[::-60]] = 3
    report = validate(y, proba)
    assert (
        report.audit.p_value
        <= 0.05
        < metrics.audit_utility(y, proba, utility="combined").p_value
    )
    assert repr(report.audit).startswith("For class 3, you predict a rate of")
    assert "class 3" in report.verdicts.query("fails")["subject"].tolist()


def test_reversed_risks_are_called_so():
    assert "reverse order" in validate(Y, 1 - RISK, labels=[0, 1]).summary()


@pytest.mark.parametrize("scale", [5, 500])
def test_saturated_logits_keep_their_order_and_slope(scale):
    expected = metrics.validation_statistics(Y, RISK)["estimate"]
    table = metrics.validation_statistics(Y, scale * ODDS + 60, input_type="logits")
    assert table["estimate"]["auc"] == pytest.approx(expected["auc"])
    assert scale * table["estimate"]["slope"] == pytest.approx(expected["slope"])


def test_near_copies_of_a_segment_appear_once():
    X = pd.DataFrame(np.random.default_rng(1).random((2000, 3)), columns=list("abc"))
    X["twin"] = X["a"] + 0.03 * X["b"]
    y = (
        expit(ODDS + 1.5 * (X["a"] > 0.67) - 2.5 * (X["c"] < 0.33) * (X["a"] < 0.67))
        > LUCK
    )
    report = validate(y, RISK, features=X)
    failed = report.verdicts.query("fails and check == 'segments'")["subject"]
    assert (report.segments.segments["p_value"] <= 0.05).sum() > 15
    assert 2 <= len(failed) <= 4


def test_a_wide_table_is_screened(monkeypatch):
    monkeypatch.setattr(_segment_search, "SCREENED_SEGMENTS", 1500)
    X = np.random.default_rng(1).random((2000, 300))
    report = validate(expit(ODDS + 1.2 * (X[:, 217] > 0.67)) > LUCK, RISK, features=X)
    assert report.segments.segments["segment"][0].startswith("x217 >")
    assert len(report.segments.segments) <= 1500
    assert "300 columns were screened" in report.summary()


def test_a_refusal_comes_before_the_work(monkeypatch):
    X = pd.DataFrame({"day": pd.date_range("2024", periods=2000), "age": ODDS})
    assert len(validate(Y, RISK, features=X, columns=["age"]).segments.segments) == 4
    monkeypatch.setattr(_validation, "_report", None)
    for mistake, message in [
        ({"features": X}, "columns="),
        ({"thresholds": [2]}, "thresholds"),
        ({"bins": ["a", "b"]}, "bins"),
        ({"y_proba": {"old": RISK, "new": ODDS}}, "For the model 'new'"),
    ]:
        with pytest.raises(ValueError, match=message):
            validate(Y, **{"y_proba": RISK} | mistake)


def test_many_failing_populations_all_fail():
    groups = validate(
        LUCK < RISK**0.25, RISK, sensitive_features=np.arange(2000) % 20
    ).groups
    assert groups["p_value"].max() < 0.005


def floats_in(saved):
    data = (saved[at:] for at in range(8))
    return np.concatenate([np.frombuffer(each[: len(each) // 8 * 8]) for each in data])


def test_nothing_saved_holds_a_row():
    site = np.where(np.arange(2000) == 7, "alone", np.where(ODDS > 0, "a\x0bb", "c"))
    given = {"sensitive_features": site, "features": {"x": LUCK % 0.01}}
    report = validate(Y, RISK, bins=site, **given)
    maps = [skcal.VectorScaling()]
    comparison = compare_calibrators(None, RISK, Y, calibrators=maps, cv=2, **given)
    of_rows = np.r_[RISK, 1 - RISK, -np.log(abs(1 - Y - RISK)), abs(Y - RISK)]
    for result in report, comparison:
        assert not np.isin(floats_in(pickle.dumps(result)), of_rows).any()
        for data in re.findall('base64,([^"]*)', result.to_html()):
            ElementTree.fromstring(base64.b64decode(data))
    assert report.groups.loc["alone"].dropna().to_dict() == {"rows": 1}
    curve = report._curves["utility"][1]
    assert np.histogram(RISK, curve.predicted)[0].min() >= 10
    exact = [(Y - RISK)[edge >= RISK].sum() / 2000 for edge in curve.predicted]
    np.testing.assert_allclose(curve.cumulative, exact, atol=1e-12)


def test_the_decision_curve_of_a_five_percent_event_fills_its_axes():
    risk = expit(ODDS / 2 - 2.4)
    assert (
        0.1
        < DecisionCurveDisplay.from_predictions(risk > LUCK, risk).ax_.get_xlim()[1]
        < 0.4
    )


def test_tiny_groups_are_not_ranked_or_passed():
    risk, site = np.r_[0.01, 0.01, RISK[:200]], ["a", "b"] + ["c"] * 200
    for tiny in [0, 1], [1, 0]:
        report = validate(np.r_[tiny, Y[:200]], risk, sensitive_features=site)
        assert report.groups.index.tolist() == ["c", "a", "b"]
    assert "Groups of under five rows are not judged: 2 of" in report.summary()
    assert "None of the 3 groups" not in report.summary()


def test_a_population_of_one_cluster_is_judged_only_if_all_are_such():
    site = np.arange(2000) % 5
    y = np.where(site == 0, RISK**0.5, RISK) > LUCK
    with pytest.warns(UserWarning, match="counted by group"):
        by_region, by_site = (
            validate(y, RISK, groups=site, sensitive_features=each)
            for each in (site > 0, site)
        )
    assert np.isnan(by_region.groups.loc["False", "p_value"])
    assert "under four clusters are not judged: 1 of" in by_region.summary()
    assert by_site.groups.loc["0", "p_value"] < 0.01


def test_intervals_of_small_samples_keep_to_what_is_possible():
    report = validate(np.arange(6) % 2, {"old": RISK[:6], "new": BLURRED[:6]})
    assert report.differences.loc["new", "auc"].abs().max() <= 1
    assert "is 0 (0 to" in validate(0 * Y[:200], RISK[:200] / 50).summary()
