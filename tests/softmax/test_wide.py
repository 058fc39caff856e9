"""The solvers for many classes, against plain ones."""

import numpy as np
import pytest
from scipy.special import softmax

from skcal import DirichletCalibration, VectorScaling
from skcal._softmax import likeliest_mixture
from tests.simulate import draw, log_loss


def test_many_shares_are_the_fixed_point_of_em():
    rng = np.random.default_rng(0)
    y, logits = rng.integers(35, size=2000), 2 * rng.normal(size=(2000, 40))
    logits[np.arange(2000), y] += 4
    likelihood, prior, shares = np.exp(logits), np.full(40, 1e-3), np.full(40, 1 / 40)
    for _ in range(2000):
        shares = shares * ((1 / (likelihood @ shares)) @ likelihood) + prior
        shares /= shares.sum()
    found = likeliest_mixture(likelihood, np.ones(2000), prior)
    np.testing.assert_allclose(found, shares, atol=2e-5)


@pytest.mark.parametrize("seed", range(2))
def test_a_low_rank_keeps_the_gain_of_a_full_matrix_where_few_factors_move(seed):
    rng = np.random.default_rng(seed)
    factors, loadings = rng.normal(size=(8000, 2)), rng.normal(size=(2, 2, 30))
    logits = 2 * factors @ loadings[0] + 0.3 * rng.normal(size=(8000, 30))
    y = draw(softmax(logits + factors @ loadings[1], axis=1), rng)
    proba, classes = softmax(logits, axis=1), {"classes": np.arange(30)}
    maps = [
        VectorScaling(**classes),
        DirichletCalibration(max_rank=6, **classes),
        DirichletCalibration(**classes),
    ]
    vector, low, full = (
        log_loss(y[1::2], each.fit(proba[::2], y[::2]).predict_proba(proba[1::2]))
        for each in maps
    )
    assert abs(low - full) < 0.1 * (vector - full)
