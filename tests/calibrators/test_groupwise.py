import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy.special import expit
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skcal import (
    ChainedCalibration,
    GroupwiseCalibration,
    RecalibratedClassifier,
    TemperatureScaling,
    VectorScaling,
)


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    group, margin = rng.choice(3, 900, p=[0.6, 0.3, 0.1]), 2 * rng.normal(size=900)
    y = rng.random(900) < expit(margin * np.array([0.2, 1, 3])[group])
    return expit(margin), y, group


@pytest.mark.parametrize("shrinkage", [0, 50])
def test_each_group_blends_its_own_map_with_the_pooled_one(data, shrinkage):
    scores, y, group = data
    by_group = GroupwiseCalibration(TemperatureScaling(), shrinkage=shrinkage)
    mapped = by_group.fit_transform(scores, y, sensitive_features=group)
    pooled = TemperatureScaling().fit(scores, y).transform(scores)
    for rows in (group == g for g in range(3)):
        own = TemperatureScaling().fit_transform(scores[rows], y[rows])
        expected = (rows.sum() * own + shrinkage * pooled[rows]) / (
            rows.sum() + shrinkage
        )
        np.testing.assert_allclose(mapped[rows], expected)


def test_weights_are_repeats_and_workers_change_nothing(data):
    scores, y, group = data
    weight = np.arange(900) % 3
    rows = np.repeat(np.arange(900), weight)
    weighted = GroupwiseCalibration().fit(scores, y, weight, group)
    with parallel_config(backend="threading"):
        repeated = GroupwiseCalibration(n_jobs=2).fit(
            scores[rows], y[rows], None, group[rows]
        )
    np.testing.assert_allclose(
        weighted.transform(scores, group), repeated.transform(scores, group), atol=1e-7
    )


def test_groups_of_one_row_or_one_class_stay_near_the_pool(data):
    scores, y, group = data
    group[np.flatnonzero(y)[-5:]], group[0] = 3, 4
    mapped = GroupwiseCalibration().fit_transform(scores, y, sensitive_features=group)
    pooled = VectorScaling().fit_transform(scores, y)
    assert abs(mapped - pooled)[group >= 3].max() < 5 / 105


def test_unknown_and_missing_groups(data):
    scores, y, group = data
    by_group = GroupwiseCalibration().fit(scores, y, sensitive_features=group)
    with pytest.raises(ValueError, match=r"\[7\] had no calibration rows"):
        by_group.predict([0.2, 0.2], [0, 7])
    with pytest.raises(ValueError, match="sensitive_features is missing"):
        by_group.predict([0.2])
    pooled = VectorScaling().fit(scores, y).transform([0.2])
    by_group.set_params(unknown_group="pooled")
    np.testing.assert_allclose(by_group.transform([0.2], [7]), pooled)
    with pytest.raises(ValueError, match=r"got no groups.*sensitive_column"):
        by_group.fit(scores, y)


def test_routing_and_frames_need_no_requests(data):
    scores, y, group = data
    members = pd.DataFrame({"site": group, "high": scores > 0.5})
    by_group = GroupwiseCalibration().set_output(transform="pandas")
    expected = by_group.fit_transform(scores, y, sensitive_features=members)
    assert list(expected) == ["False", "True"]
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(GroupwiseCalibration())
        pipeline.fit(scores, y, sensitive_features=members)
        mapped = pipeline.predict_proba(scores, sensitive_features=members)
        accuracy = pipeline.score(scores, y, sensitive_features=members)
    np.testing.assert_allclose(mapped, expected)
    assert accuracy == np.mean(mapped.argmax(axis=1) == y)


def test_a_search_reads_the_groups_from_a_column(data):
    scores, y, group = data
    search = GridSearchCV(
        RecalibratedClassifier(LogisticRegression(), sensitive_column=1, cv=2),
        {"calibrator": [VectorScaling(), GroupwiseCalibration()]},
        scoring="neg_log_loss",
        cv=3,
    ).fit(np.column_stack([scores, group]), y)
    assert search.best_index_ == 1


def test_nesting_is_refused(data):
    with pytest.raises(TypeError, match="outermost"):
        ChainedCalibration([GroupwiseCalibration()]).fit(*data[:2])
