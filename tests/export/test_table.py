"""A table is within its tolerance of the map for every score."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import skcal
from skcal.calibrators import Patch
from skcal.export import to_table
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
