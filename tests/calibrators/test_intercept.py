import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit, logit

from skcal import InterceptScaling
from tests.simulate import predictions


@pytest.mark.parametrize("alpha", [0, 1, 10])
def test_the_offset_is_the_mode_under_a_normal_prior(alpha):
    y, proba = predictions(50, 2, sharpness=1)
    z = logit(proba[:, 1]) - 1
    offset = brentq(lambda d: (y - expit(z + d)).sum() - alpha * d, -9, 9)
    mapped = InterceptScaling(alpha=alpha).fit(expit(z), y).predict_proba(expit(z))
    np.testing.assert_allclose(mapped[:, 1], expit(z + offset), atol=1e-7)


def test_without_a_penalty_the_mean_prediction_is_each_class_share():
    y, proba = predictions(400, 5)
    mapped = InterceptScaling(alpha=0).fit(proba, y).predict_proba(proba)
    np.testing.assert_allclose(mapped.mean(axis=0), np.bincount(y) / 400, atol=1e-7)


def test_a_site_with_no_event_yet():
    y, proba = np.zeros(25, dtype=int), np.full(25, 0.1)
    assert 0.02 < InterceptScaling().fit(proba, y).predict_proba([0.1])[0, 1] < 0.1
    with pytest.raises(ValueError, match="alpha > 0"):
        InterceptScaling(alpha=0).fit(proba, y)


def test_by_default_only_a_change_beyond_noise_is_made():
    def change(n_events):
        y, proba = np.arange(100) < n_events, np.full(100, 0.2)
        return InterceptScaling().fit(proba, y).predict_proba([0.2])[0, 1] - 0.2

    assert change(23) == pytest.approx(0, abs=1e-12)
    assert 0.03 < change(30) < 0.09
    assert change(70) == pytest.approx(0.5, abs=0.03)
