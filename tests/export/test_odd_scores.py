"""The parts of a prediction that only unusual scores bring into play."""

from functools import partial

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose

import skcal
from skcal.export import to_onnx
from tests.served import dispatch, quietly_fit, run
from tests.simulate import predictions


def hard(logits, y):
    return np.where(logits < logits.max(axis=1, keepdims=True), -np.inf, 0)


def masked(logits, y):
    wrong = (y[:, None] + 1) % 3 == np.arange(3)
    return np.where(wrong & (logits < -2), -np.inf, logits + 3)


@pytest.mark.parametrize(
    ("kind", "change", "is_in_play"),
    [
        (
            partial(skcal.TemperatureScaling, fit_intercept=True),
            hard,
            lambda fit: fit.floor_ > -np.inf,
        ),
        (
            skcal.VectorScaling,
            lambda z, _: z + 15 * np.eye(3)[1],
            lambda fit: fit.offset_.any(),
        ),
        (
            skcal.IsotonicCalibration,
            lambda z, _: 1e3 * z,
            lambda fit: fit.temperature_ > 1,
        ),
        (
            skcal.HistogramBinning,
            lambda z, _: 1e3 * z,
            lambda fit: fit.temperature_ > 1,
        ),
        (skcal.DirichletCalibration, masked, lambda fit: fit._keeps_masks),
    ],
    ids=["floor", "offset", "curves", "bins", "masks"],
)
def test_tensors_and_graphs_give_numpys_numbers(kind, change, is_in_play):
    y, proba = predictions()
    X = change(np.log(proba), y)
    model = quietly_fit(kind(input_type="logits"), X, y)
    assert is_in_play(model)
    with dispatch():
        tensor = np.asarray(model.predict_proba(strict.asarray(X)))
    for served in tensor, run(to_onnx(model), X=X):
        assert_allclose(served, model.predict_proba(X), rtol=1e-7)
