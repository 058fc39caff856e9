"""Multilabel maps and wrappers give the same numbers wherever they are served."""

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC

import skcal
from skcal._arrays import to_numpy
from skcal.export import to_onnx, to_table
from tests.served import dispatch, quietly_fit, run

GENERATOR = np.random.default_rng(0)
LOGITS = GENERATOR.normal(0, 3, (300, 3))
Y = (GENERATOR.random(LOGITS.shape) < expit(LOGITS / 2 - 1)).astype(int)


@pytest.mark.parametrize("input_type", ["proba", "logits"])
def test_the_map(input_type):
    X = LOGITS.copy()
    X[0] = -np.inf, np.inf, 0
    X = X if input_type == "logits" else expit(X)
    model = skcal.MultilabelCalibration(input_type=input_type).fit(X, Y)
    expected, graph = model.predict_proba(X), to_onnx(model)
    assert_allclose(run(graph, X=X), expected, rtol=1e-9)
    tensor, labels = (
        strict.asarray(a, device=strict.Device("device1")) for a in (X, Y)
    )
    with dispatch():
        proba = model.fit(tensor, labels).predict_proba(tensor)
        assert_array_equal(to_numpy(model.predict(tensor)), expected > 0.5)
        with pytest.raises(ValueError, match="NaN, first in row 0"):
            model.predict_proba(tensor * np.nan)
    assert proba.device == tensor.device
    assert_allclose(to_numpy(proba), expected, rtol=1e-9)
    assert np.isnan(run(graph, X=np.array([[0.5, np.nan, 0.5]]))).all()
    with pytest.raises(ValueError, match="to_onnx"):
        to_table(model)


@pytest.mark.parametrize(
    ("estimator", "constant"),
    [
        (OneVsRestClassifier(LinearSVC()), True),
        (OneVsRestClassifier(LogisticRegression()), True),
        (MultiOutputClassifier(RandomForestClassifier(3, random_state=0)), False),
        (MLPClassifier(3, max_iter=5, random_state=0), False),
    ],
    ids=["margins", "linear", "forests", "network"],
)
def test_a_wrapper(estimator, constant):
    y = np.column_stack([Y, 0 * Y[:, 0], 0 * Y[:, 0] + 1]) if constant else Y
    model = quietly_fit(skcal.RecalibratedClassifier(estimator, cv=2), LOGITS, y)
    proba = run(to_onnx(model, LOGITS[:1]), X=LOGITS)
    # The converter rounds a network's probabilities to float32, which blurs 1 - p.
    tolerance = 1e-3 if isinstance(estimator, MLPClassifier) else 1e-5
    assert_allclose(proba, model.predict_proba(LOGITS), atol=tolerance, rtol=0)


def test_a_forest_of_all_labels_is_refused():
    model = skcal.RecalibratedClassifier(RandomForestClassifier(3), cv=2).fit(LOGITS, Y)
    with pytest.raises(ValueError, match="multilabel RandomForestClassifier"):
        to_onnx(model, LOGITS)
