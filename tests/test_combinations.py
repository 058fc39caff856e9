"""Features of one kind together with another."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_multilabel_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

import skcal
from skcal import LabelShiftCorrection, RecalibratedClassifier, TemperatureScaling
from skcal.export import to_onnx
from skcal.metrics import loss_decomposition
from skcal.model_selection import compare_calibrators, multilabel_calibration_scorer
from skcal.utilities import ClassWise
from tests.simulate import log_loss, predictions

X, OTHER = np.random.default_rng(0).normal(size=(2, 600, 2))
Y = 1 * (X[:, 0] + 2 * OTHER[:, 0] + np.random.default_rng(1).logistic(size=600) > 2.5)


@pytest.fixture(scope="module")
def on_other_columns():
    fair = skcal.Multicalibration(init=skcal.VectorScaling(), cv=2)
    model = RecalibratedClassifier(LogisticRegression(), fair, cv=2)
    return model.fit(X, Y, features=OTHER)


def test_x_never_stands_in_for_features_that_were_given(on_other_columns):
    with pytest.raises(ValueError, match="Pass features= here too"):
        on_other_columns.predict_proba(X)
    graph = to_onnx(on_other_columns, X[:5], features=OTHER[:5]).graph
    assert [each.name for each in graph.input] == ["X", "features"]


def test_a_frozen_model_gets_the_features_that_it_needs(on_other_columns):
    frozen, given = FrozenEstimator(on_other_columns), {"features": OTHER}
    proba = on_other_columns.predict_proba(X, **given)
    outer = RecalibratedClassifier(frozen, TemperatureScaling()).fit(X, Y, **given)
    expected = TemperatureScaling().fit_transform(proba, Y)
    np.testing.assert_allclose(outer.predict_proba(X, **given), expected)
    result = compare_calibrators(
        frozen, X, Y, calibrators=[TemperatureScaling()], cv=2, **given
    )
    loss = result.table.loc["uncalibrated", "log_loss"]
    assert loss == pytest.approx(log_loss(Y, proba))


def test_a_correction_in_a_pipeline_keeps_the_labels():
    y, proba = predictions(200, 2)
    labels = np.array(["no", "yes"])[y]
    same = LabelShiftCorrection(source_prior=0.5, target_prior=0.5)
    pipeline = make_pipeline(TemperatureScaling(), same).fit(proba, labels)
    np.testing.assert_array_equal(pipeline.predict(proba), pipeline[0].predict(proba))


def test_a_correction_hands_groups_to_a_per_group_model():
    site = {"sensitive_features": OTHER[:, 0] > 0}
    model = RecalibratedClassifier(LogisticRegression(), skcal.GroupwiseCalibration())
    model.fit(X, Y, **site)
    same = LabelShiftCorrection(
        FrozenEstimator(model), target_prior=model.source_prior_
    )
    np.testing.assert_allclose(
        same.fit(X, **site).predict_proba(X, **site), model.predict_proba(X, **site)
    )


def test_multilabel_scores_go_by_the_names_of_the_labels():
    words, tags = make_multilabel_classification(200, 5, n_classes=3, random_state=0)
    tags = pd.DataFrame(tags, columns=list("zam"))
    inner = FrozenEstimator(OneVsRestClassifier(LogisticRegression()).fit(words, tags))
    model = RecalibratedClassifier(inner).fit(words, tags)
    scorer = multilabel_calibration_scorer(ClassWise("a"))
    assert scorer(model, words, tags.to_numpy()) == scorer(model, words, tags)
    for score in scorer, RecalibratedClassifier.score:
        with pytest.raises(ValueError, match="order"):
            score(model, words, tags[list("amz")])


def test_a_decomposition_ignores_the_scale_of_sampling_weights():
    y, proba = predictions()
    weight = np.random.default_rng(0).uniform(1, 3, len(y))
    small, large = (
        loss_decomposition(y, proba, sample_weight=w, weight_type="sampling")
        for w in (weight, 37 * weight)
    )
    np.testing.assert_allclose(small, large, atol=1e-6)
