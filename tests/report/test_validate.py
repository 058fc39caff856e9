import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from skcal import metrics
from skcal.report import validate
from skcal.utilities import ClassWise, Decision
from tests.model_selection.test_compare import Page
from tests.simulate import predictions

RNG = np.random.default_rng(0)
ODDS, LUCK = RNG.normal(-1, 1.2, 1500), RNG.random(1500)
RISK = expit(ODDS)


def test_the_parts_equal_the_metrics():
    y, rows = expit(ODDS + 0.5) > LUCK, np.arange(1500)
    given = {
        "groups": rows // 5,
        "sample_weight": 1 + rows % 2,
        "weight_type": "sampling",
    }
    report = validate(y, ODDS, input_type="logits", thresholds=[0.2], bins=4, **given)
    same = pd.testing.assert_frame_equal
    same(report.statistics, metrics.validation_statistics(y, RISK, **given))
    rates = metrics.reliability_table(y, RISK, bins=4, **given)
    same(report.reliability.loc[:, :"p_value"], rates.loc[:, :"p_value"])
    assert (report.reliability["min_proba"] / rates["min_proba"]).between(0.9, 1).all()
    same(report.net_benefit, metrics.net_benefit(y, RISK, thresholds=[0.2], **given))
    bounds = metrics.utility_error_bounds(y, RISK, utility=ClassWise(True), **given)
    assert report.bounds.upper == pytest.approx(bounds.upper)
    assert "1,500 rows in 300 groups" in report.summary()


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        (ODDS + 1, "risks are too low overall"),
        (ODDS - 1, "risks are too high overall"),
        (ODDS / 2, "risks are too extreme"),
        (ODDS * 2, "risks are not extreme enough"),
    ],
)
def test_the_summary_names_the_fault(truth, words):
    summary = validate(expit(truth) > LUCK, RISK).summary()
    assert "The probabilities are miscalibrated" in summary
    assert words in summary


def test_one_bad_group_is_found_among_many():
    site = np.arange(1500) % 30
    y = expit(ODDS + 3 * (site == 7)) > LUCK
    groups = validate(y, RISK, sensitive_features=site).groups
    assert groups.index[0] == "7"
    assert groups["p_value"].iloc[0] <= 0.05 < groups["p_value"].iloc[2]
    assert groups["observed"].iloc[0] == pytest.approx(y[site == 7].mean())


def test_the_page_is_offline_and_names_stay_text(tmp_path):
    y, proba = predictions(200, sharpness=1)
    y[::2] = 0
    names = np.array([r"<b>$\x$", "<b>猫", "<b>_"])
    site = np.array(["<i>$north$", "south & <i>east"])[np.arange(200) % 2]
    report = validate(
        names[y],
        proba,
        labels=names,
        sensitive_features=site,
        features={"<script>": site},
    )
    source = report.to_html(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == source
    page = Page(source)
    assert not page.tags & {"b", "i", "script", "link"}
    assert all(name in page.text for name in [*names, *site[:2], "<script>"])
    assert "http" not in re.sub('base64,[^"]*', "", source)
    pictures = [base64.b64decode(data) for data in re.findall('base64,([^"]*)', source)]
    drawn = ["".join(ElementTree.fromstring(svg).itertext()) for svg in pictures]
    assert ["<i>$north$" in text for text in drawn] == [False, False, True, True]


@pytest.mark.parametrize(
    ("y", "risk", "reason"),
    [
        ([0] * 50, np.linspace(0, 0.02, 50), "in no row"),
        ([0, 1] * 25, [0.0] * 50, "is 0"),
    ],
)
def test_a_page_says_what_is_missing(y, risk, reason):
    text = Page(validate(y, risk, labels=[0, 1]).to_html()).text
    assert reason in text
    assert not re.search(r"\bnan\b", text)


def test_costs_that_vary_by_row():
    stakes = Decision([[0, 5], [0, 5]], per_unit={"amount": [[0, 0], [1, 0]]})
    given = {"utility": stakes, "features": {"amount": np.arange(1500) % 50}}
    report = validate(LUCK < RISK, RISK, **given)
    error = metrics.utility_calibration_error(LUCK < RISK, RISK, **given)
    assert report.audit.error == report.bounds.error == pytest.approx(error)
    assert set(report.segments.segments["quantity"]) == {"cost"}
