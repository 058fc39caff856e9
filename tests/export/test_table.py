"""A table is within its tolerance of the map for every score."""

import sqlite3
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import skcal
from skcal.calibrators import Patch
from skcal.export import _table, to_table
from skcal.utilities import ClassWise
from tests.served import NAMES, fitted, metadata, scores


def look_up(table, score):
    assert_array_equal(table["lower"][1:], table["upper"][:-1])
    row = np.searchsorted(table["lower"], score, side="right") - 1
    assert (row >= 0).all()
    assert (score < table["upper"].to_numpy()[row]).all()
    return table["probability"].to_numpy()[row]


def hard_scores(table):
    """Return scores in the tails, on and beside every edge, and those of the fit."""
    generator, edges = np.random.default_rng(0), table["lower"].to_numpy()
    tails = expit(generator.uniform(-100, 40, 3000))
    seen = scores(2)[1][:, 1]
    return np.concatenate(
        [generator.random(3000), tails, seen, [0, 1], edges, edges * (1 - 1e-13)]
    )


@pytest.mark.parametrize("name", NAMES)
def test_every_binary_map_is_within_the_tolerance(name):
    model = fitted(name, 2)
    if "features" in metadata(model.predict_proba):
        with pytest.raises(ValueError, match="depends on features"):
            to_table(model)
        return
    table, groups = to_table(model, tolerance=0.02), {}
    if "sensitive_features" in table:
        table = table[table["sensitive_features"] == 1]
    score = hard_scores(table)
    groups = {k: np.ones(len(score), int) for k in metadata(model.predict_proba)}
    assert_allclose(
        look_up(table, score), model.predict_proba(score, **groups)[:, 1], rtol=0.02
    )


def test_logits_and_the_default_tolerance():
    y, X = scores(2, "logits")
    named = pd.DataFrame(X, columns=["no", "yes"])
    model = skcal.TemperatureScaling(input_type="logits").fit(named, y)
    margin = np.append(
        np.random.default_rng(0).normal(0, 30, 5000), [-np.inf, -1e9, 0, 1e300]
    )
    expected = model.predict_proba(pd.DataFrame({"no": 0, "yes": margin}))[:, 1]
    assert_allclose(look_up(to_table(model), margin), expected, rtol=1e-3)


def test_a_patch_narrower_than_any_grid_is_found():
    model = skcal.UtilityPatching(init="passthrough").fit([0.5] * 4, [0, 1, 0, 1])
    model.patches_ = [Patch(ClassWise(1), (0.3141592, 0.3141593), 1.0, 0.1)]
    score = np.array([0.31415915, 0.31415925, 0.31415935])
    expected = model.predict_proba(score)[:, 1]
    assert expected[1] > 0.5
    assert_allclose(
        look_up(to_table(model, tolerance=0.02), score), expected, rtol=0.02
    )


def test_the_range_join_in_sqlite():
    model = fitted("IsotonicCalibration", 2)
    score = np.append(scores(2, seed=1)[1][:, 1], [0, 1, 1e-12])
    with closing(sqlite3.connect(":memory:")) as database:
        to_table(model, tolerance=0.01).to_sql("calibration", database)
        pd.DataFrame({"score": score}).to_sql("scored", database, index_label="id")
        rows = database.execute(
            "SELECT probability FROM scored JOIN calibration "
            "ON score >= lower AND score < upper ORDER BY id"
        ).fetchall()
    assert_allclose(np.ravel(rows), model.predict_proba(score)[:, 1], rtol=0.01)


def test_refusals(monkeypatch):
    y, X = scores(2)
    with pytest.raises(ValueError, match="two classes"):
        to_table(fitted("platt", 4, "logits"))
    with pytest.raises(TypeError, match="calibrator_"):
        to_table(
            skcal.RecalibratedClassifier(
                LogisticRegression(), skcal.VectorScaling(), cv=2
            ).fit(X, y)
        )
    with pytest.raises(ValueError, match="tolerance"):
        to_table(fitted("platt", 2), tolerance=0)
    with pytest.raises(ValueError, match="Raise tolerance"):
        to_table(fitted("platt", 2), tolerance=1e-9)


@pytest.mark.parametrize(
    "groups",
    [
        pd.DataFrame({"sex": ["f", "m"], "site": [1, 2]}),
        pd.DataFrame({"lower": ["f", "m"], "day": pd.date_range("2026", periods=2)}),
        pd.Series(pd.period_range("2026Q1", periods=2)),
        pd.Series(pd.cut([1, 5], 2)),
        pd.Series([Decimal("1.5"), Decimal(2)]),
    ],
    ids=["columns", "clash", "periods", "bins", "decimals"],
)
def test_any_kind_of_group_reaches_sql(groups):
    risk, rows = np.linspace(0.01, 0.99, 200), groups.iloc[np.arange(200) % 2]
    fitted = skcal.GroupwiseCalibration(skcal.HistogramBinning(n_bins=2))
    table = to_table(fitted.fit(risk, np.arange(200) % 3 == 0, sensitive_features=rows))
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("calibration", database, index=False)
        back = pd.read_sql("SELECT * FROM calibration WHERE lower = 0", database)
    assert back.iloc[:, 3:].drop_duplicates().shape == pd.DataFrame(groups).shape
    expected = fitted.predict_proba([0.0, 0.0], groups)[:, 1]
    assert back["probability"].tolist() == pytest.approx(expected, rel=1e-3)


def test_many_groups_give_up_only_the_tiniest_probabilities(monkeypatch):
    monkeypatch.setattr(_table, "MAX_GROUP_ROWS", 3000)
    risk, site = np.linspace(0.01, 0.99, 300), np.arange(300) % 3
    y = np.random.default_rng(0).random(300) < risk
    fitted = skcal.GroupwiseCalibration(skcal.TemperatureScaling()).fit(
        risk, y, None, site
    )
    table, scores = to_table(fitted, tolerance=0.01), np.geomspace(1e-20, 1, 500)
    assert len(table) <= 3000
    assert 0 < table.attrs["floor"] < 1e-5
    own = table[table["sensitive_features"] == 1]
    found = own["probability"].to_numpy()[
        own["lower"].searchsorted(scores, "right") - 1
    ]
    exact = fitted.predict_proba(scores, np.ones(500, dtype=int))[:, 1]
    assert (abs(found - exact) <= 0.01 * np.maximum(exact, table.attrs["floor"])).all()


def test_groups_too_long_for_sql_are_text():
    scores, groups = np.linspace(0, 1, 200), np.resize([2**63 + 1, 2**63 + 2], 200)
    model = skcal.GroupwiseCalibration(skcal.HistogramBinning(n_bins=2))
    table = to_table(model.fit(scores, np.arange(200) % 3 == 0, None, groups))
    assert set(table["sensitive_features"]) == set(map(str, groups))
