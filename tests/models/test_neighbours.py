"""skcal among the libraries and meta-estimators that people use it with."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibrationDisplay
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import HalvingGridSearchCV, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

from skcal import (
    IsotonicCalibration,
    MultiDistributionCalibrator,
    RecalibratedClassifier,
    TemperatureScaling,
    VectorScaling,
)
from skcal.model_selection import utility_calibration_scorer, worst_group_scorer
from tests.simulate import log_loss

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")


def table(n_classes=2):
    X, y = make_classification(
        1200, 6, n_informative=4, n_classes=n_classes, flip_y=0.2, random_state=0
    )
    return X[:600], y[:600], X[600:], y[600:]


def scaled(estimator=None, **params):
    return RecalibratedClassifier(estimator or GaussianNB(), VectorScaling(), **params)


@pytest.mark.parametrize(
    "booster",
    [
        LGBMClassifier(n_estimators=40, learning_rate=0.5, n_jobs=1, verbose=-1),
        XGBClassifier(n_estimators=40, learning_rate=0.7, n_jobs=1),
    ],
    ids=["lightgbm", "xgboost"],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_overconfident_boosters_improve(booster, n_classes):
    X, y, new, new_y = table(n_classes)
    X, new = (pd.DataFrame(each).add_prefix("x") for each in (X, new))
    model = RecalibratedClassifier(booster, cv=3).fit(X, y, np.ones(600))
    raw = model.estimator_.predict_proba(new)
    assert log_loss(new_y, model.predict_proba(new)) < 0.9 * log_loss(new_y, raw)


def test_a_text_pipeline():
    generator = np.random.default_rng(0)
    y = generator.integers(2, size=300)
    words = np.array(["dull", "long", "film", "fine", "great"])
    texts = [" ".join(words[generator.integers(4, size=4) + label]) for label in y]
    model = scaled(make_pipeline(TfidfVectorizer(), LinearSVC())).fit(texts, y)
    assert model.predict(["great great", "dull dull"]).tolist() == [1, 0]


def test_column_transformers_over_pandas_and_polars_agree():
    X, y, _, _ = table()
    columns = {"a": X[:, 0], "b": X[:, 1], "site": np.where(X[:, 2] > 0, "n", "s")}
    # scikit-learn 1.7's ColumnTransformer cannot find a polars 2 column by name.
    a, b, site = range(3) if sklearn.__version__.startswith("1.7.") else columns
    outputs = []
    for frame in (pd.DataFrame(columns), pl.DataFrame(columns)):
        encode = make_column_transformer(
            (StandardScaler(), [a, b]), (OneHotEncoder(), [site])
        )
        model = RecalibratedClassifier(
            make_pipeline(encode, LogisticRegression()),
            MultiDistributionCalibrator(VectorScaling()),
            sensitive_column="site",
        ).fit(frame, y)
        assert model.calibrator_.groups_.tolist() == ["n", "s"]
        score = worst_group_scorer(sensitive_column="site")(model, frame, y)
        outputs.append(np.append(model.predict_proba(frame), score))
    np.testing.assert_allclose(*outputs)


def test_missing_features_reach_the_estimator():
    X, y, new, new_y = table()
    X[::7, 0] = new[::7, 0] = np.nan
    model = scaled(HistGradientBoostingClassifier(max_iter=10), cv=2).fit(X, y)
    assert model.score(new, new_y) > 0.7


def test_threshold_tuning_importance_and_scikit_learns_display():
    X, y, new, new_y = table()
    assert TunedThresholdClassifierCV(scaled(), cv=2).fit(X, y).score(new, new_y) > 0.65
    X[:, 0] = new[:, 0] = 1
    model = scaled(LogisticRegression()).fit(X, y)
    scoring = {"uc": utility_calibration_scorer(), "loss": "neg_log_loss"}
    importance = permutation_importance(
        model, new, new_y, scoring=scoring, random_state=0
    )
    assert importance["uc"].importances_mean[0] == 0
    assert importance["loss"].importances_mean.max() > 0.05
    display = CalibrationDisplay.from_estimator(
        model, new, new_y, n_bins=5, strategy="quantile"
    )
    np.testing.assert_allclose(display.prob_true, display.prob_pred, atol=0.15)


def test_a_halving_search():
    X, y, _, _ = table()
    search = HalvingGridSearchCV(
        scaled(cv=2),
        {"calibrator__alpha": [0.1, 1, 10, 100]},
        scoring=utility_calibration_scorer(),
        cv=2,
        min_resources=200,
        random_state=0,
    ).fit(X, y)
    assert search.n_iterations_ == 2
    assert (search.cv_results_["mean_test_score"] > -0.2).all()


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_as_a_middle_and_as_the_last_step(output):
    X, y, new, _ = table(3)
    y = np.array(["b", "c", "a"])[y]
    pipeline = make_pipeline(
        StandardScaler(), scaled(), TemperatureScaling(), IsotonicCalibration()
    ).set_output(transform=output)
    scaler, *steps = (step for _, step in make_pipeline(*pipeline).steps)
    actual = pipeline.fit(X, y).predict_proba(new)
    X, new = scaler.fit_transform(X), scaler.transform(new)
    for step in steps:
        X, new = np.asarray(step.fit_transform(X, y)), step.predict_proba(new)
    np.testing.assert_allclose(actual, new, atol=1e-7)
