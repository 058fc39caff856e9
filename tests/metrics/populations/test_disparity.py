import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from skcal.metrics import (
    calibration_disparity,
    utility_calibration_error,
    worst_group_loss,
)
from skcal.utilities import RandomLinear, Union


def draw(sizes, seed=0):
    rng = np.random.default_rng(seed)
    proba = rng.dirichlet(np.ones(3), sum(sizes))
    y = (np.log(proba) + rng.gumbel(size=proba.shape)).argmax(axis=1)
    return y, proba, np.repeat(np.arange(len(sizes)), sizes)


def test_values_equal_a_loop_over_groups():
    y, proba, group = draw([200, 50, 1, 30])
    weight = (1 + np.arange(len(y)) % 3) * (group != 3)
    losses, errors = (
        [
            metric(y[rows], proba[rows], labels=[0, 1, 2], sample_weight=weight[rows])
            for rows in (group == g for g in range(3))
        ]
        for metric in (log_loss, utility_calibration_error)
    )
    members = pd.DataFrame({"a": group // 2, "b": group % 2}, np.arange(len(y))[::-1])
    given = {"sensitive_features": members, "sample_weight": weight}
    assert worst_group_loss(y, proba, **given) == pytest.approx(max(losses))
    raw = calibration_disparity(y, proba, subtract_noise=False, **given)
    assert raw == pytest.approx(np.ptp(errors))


def test_a_small_group_is_not_blamed_for_its_size():
    def disparities(y, proba, group):
        return [
            calibration_disparity(
                y, proba, sensitive_features=group, subtract_noise=flag, n_resamples=30
            )
            for flag in (False, True)
        ]

    raw, net = np.mean([disparities(*draw([1000, 40], s)) for s in range(8)], axis=0)
    assert net < raw / 4
    y, proba, group = draw([1000, 40])
    assert disparities(np.where(group, 0, y), proba, group)[1] > 0.4


def test_every_group_meets_the_same_sampled_utilities():
    y, proba, _ = draw([50])
    twice = np.tile(y, 2), np.tile(proba, (2, 1))
    utility = Union([RandomLinear(3, random_state=None)])
    group = np.repeat([0, 1], 50)
    assert not calibration_disparity(
        *twice, sensitive_features=group, utility=utility, subtract_noise=True
    )


@pytest.mark.parametrize("metric", [worst_group_loss, calibration_disparity])
@pytest.mark.parametrize(
    ("groups", "message"),
    [(None, "is missing"), ([0], "length 1"), (["a", None], "missing values")],
)
def test_bad_groups_are_named(metric, groups, message):
    with pytest.raises(ValueError, match=message):
        metric([0, 1], [0.2, 0.7], sensitive_features=groups)
