import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier

from skcal import HistogramBinning, MultiDistributionCalibrator, RecalibratedClassifier
from skcal.ambiguity import TotalVariationBall
from skcal.metrics import audit_utility, group_report, loss_decomposition


def two_sites(rates, size=4000):
    y = np.concatenate([np.arange(size) < size * rate for rate in rates])
    return np.full((2 * size, 1), 0.5), y, np.repeat(["a", "b"], size)


def entropy(rate):
    return stats.bernoulli(rate).entropy()


def test_rows_equal_the_metrics_of_each_group():
    rng = np.random.default_rng(0)
    proba, site = rng.random(300), rng.choice(["x", "y"], 300)
    y = rng.random(300) < proba**2
    site[0] = "z"
    members = pd.Series(site, name="site")
    report = group_report(y, proba, sensitive_features=members)
    assert report.index.name == "site"
    assert report.loc["z", ["size", "loss_high"]].tolist() == [1, np.inf]
    for name in "xy":
        row, part = report.loc[name], (y[site == name], proba[site == name])
        audit = audit_utility(*part)
        assert row[["loss", "calibration", "refinement"]].tolist() == pytest.approx(
            list(loss_decomposition(*part))
        )
        assert row[
            ["utility_error", "noise_floor", "p_value"]
        ].tolist() == pytest.approx([audit.error, audit.noise_floor, audit.p_value])
        losses = -np.log(np.where(part[0], part[1], 1 - part[1]))
        interval = stats.ttest_1samp(losses, 0).confidence_interval()
        assert row[["loss_low", "loss_high"]].tolist() == pytest.approx(list(interval))
        assert row["error_low"] < row["utility_error"] < row["error_high"]


def test_a_min_max_model_is_miscalibrated_up_to_its_bound():
    X, y, site = two_sites([0.2, 0.7])
    fair = MultiDistributionCalibrator(HistogramBinning(), tol=1e-7)
    model = RecalibratedClassifier(DummyClassifier(), fair)
    proba = model.fit(X, y, sensitive_features=site).predict_proba(X)
    report = group_report(y, proba, sensitive_features=site, model=model, n_resamples=9)
    np.testing.assert_allclose(report["weight"], [0.4, 0.6], atol=2e-3)
    terms = np.log(2) - np.array([entropy(0.2), entropy(0.7)])
    np.testing.assert_allclose(report["calibration"], terms, atol=2e-3)
    # The allowance for noise is about two standard errors.
    allowance = report["calibration_bound"] - terms
    np.testing.assert_allclose(allowance, 1.96 * np.sqrt(2 * terms / 4000), atol=3e-3)
    assert report.attrs["entropy_spread"] == pytest.approx(
        report["calibration_bound"].max()
    )


def test_nothing_is_promised_outside_the_set():
    X, y, site = two_sites([0.1, 0.3])
    fair = MultiDistributionCalibrator(
        HistogramBinning(), ambiguity=TotalVariationBall(0.1)
    )
    proba = fair.fit(X, y, sensitive_features=site).predict_proba(X)
    site[-1] = "c"
    report = group_report(y, proba, sensitive_features=site, model=fair, n_resamples=9)
    assert report["calibration_bound"].isna().all()
    assert report["weight"].isna().tolist() == [False, False, True]
    assert entropy(0.22) - entropy(0.18) <= report.attrs["entropy_spread"] < 0.1
    with pytest.raises(ValueError, match="Give the groups as in fit"):
        group_report(y, proba, sensitive_features=y, model=fair, n_resamples=9)
    with pytest.raises(TypeError, match="fitted MultiDistributionCalibrator"):
        group_report(y, proba, sensitive_features=site, model=DummyClassifier())


def test_intersections_and_weights():
    rng = np.random.default_rng(0)
    proba, y, weight = rng.random(120), rng.integers(2, size=120), np.arange(120) % 3
    members = pd.DataFrame({"old": rng.random(120) < 0.5, "site": ["a", "b"] * 60})
    rows = np.repeat(np.arange(120), weight)
    weighted = group_report(
        y, proba, sensitive_features=members, sample_weight=weight, weight_type="counts"
    )
    repeated = group_report(y[rows], proba[rows], sensitive_features=members.iloc[rows])
    assert weighted.index.names == ["old", "site"]
    exact = ["size", "loss", "loss_low", "loss_high", "calibration", "utility_error"]
    pd.testing.assert_frame_equal(weighted[exact], repeated[exact])
