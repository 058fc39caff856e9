"""Clusters, weights, times, a tolerance, repeats and threads."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skcal.monitoring import CalibrationMonitor
from skcal.monitoring._betting import WEALTH
from skcal.plot import MonitorDisplay


def batch(seed, n_rows=200, factor=1.0):
    rng = np.random.default_rng(seed)
    risk = rng.uniform(0.1, 0.4, n_rows)
    return 1 * (rng.random(n_rows) < factor * risk), risk


def evidence(monitor):
    return monitor.history_["log10_evidence"].iloc[-1]


def mean_gain(outcomes, risk, settings, **given):
    """Return each bet's expected gain, over all outcomes with their chances."""
    total = 0
    for y, chance in outcomes:
        monitor = CalibrationMonitor(labels=[0, 1], **settings).update(y, risk, **given)
        total += chance * np.exp(monitor._accounts[WEALTH, 0, 0])
    return total / (1 - 1 / np.log(np.e + len(risk) / 2000))


def test_bets_on_a_cluster_are_fair_however_its_labels_depend():
    risk = np.array([0.1, 0.3, 0.6])
    together = [([1, 1, 1], 0.1), ([0, 1, 1], 0.2), ([0, 0, 1], 0.3), ([0, 0, 0], 0.4)]
    given = {"groups": [7, 7, 7], "sample_weight": [0.5, 1.5, 9]}
    assert_allclose(mean_gain(together, risk, {}, **given), 1)
    assert mean_gain(together, risk, {}).max() > 1.5


@pytest.mark.parametrize("error", [-0.05, 0.02, 0.05])
def test_no_bet_gains_within_the_tolerance(error):
    risk = np.array([0.06, 0.5, 0.9])
    outcomes = [
        (y, np.where(y, risk + error, 1 - risk - error).prod())
        for y in product([0, 1], repeat=3)
    ]
    assert mean_gain(outcomes, risk, {"tolerance": 0.05}).max() <= 1 + 1e-9
    assert mean_gain(outcomes, risk, {}).max() > 1.01


def test_an_error_beyond_the_tolerance_alarms():
    y, risk = batch(0, 5000, factor=1.4)
    assert CalibrationMonitor(tolerance=0.05).update(y, risk).alarm_
    assert not CalibrationMonitor(tolerance=0.16).update(y, risk).alarm_


@pytest.mark.parametrize(("drift", "alarms"), [(1, False), (1.6, True)])
def test_daily_shocks(drift, alarms):
    monitor, shocks = CalibrationMonitor(), np.tile([0.5, 1.5, 1.3, 0.7], 10)
    for day, shock in enumerate(shocks):
        y, risk = batch(day, factor=drift * shock)
        monitor.update(y, risk, groups=[day] * 200, sensitive_features=risk > 0.2)
    assert monitor.alarm_ == alarms


@pytest.mark.parametrize(("drift", "alarms"), [(1, False), (1.3, True)])
def test_downsampled_rows(drift, alarms):
    monitor = CalibrationMonitor()
    for seed in range(10):
        y, risk = batch(seed, 1000, drift)
        kept = (y == 1) | (np.arange(1000) % 5 == 0)
        monitor.update(
            y[kept], risk[kept], sample_weight=np.where(y, 0.001, 0.005)[kept]
        )
    assert monitor.alarm_ == alarms
    if alarms:
        assert monitor.drift_.realized == pytest.approx(0.325, abs=0.04)


def test_counts_equal_their_rows_and_zero_weights_drop_them():
    y, risk, counts = [0, 1, 0, 1, 1], [0.2, 0.2, 0.5, 0.5, 0.9], [70, 30, 45, 55, 0]
    site = list("aabbb")
    counted = CalibrationMonitor().update(
        y, risk, sample_weight=counts, sensitive_features=site
    )
    y, risk, site = (np.repeat(each, counts) for each in (y, risk, site))
    repeated = CalibrationMonitor().update(y, risk, sensitive_features=site)
    pd.testing.assert_frame_equal(counted.history_, repeated.history_)


def test_repeated_rows_are_no_fresh_evidence():
    y, risk = batch(0, factor=1.2)
    once = CalibrationMonitor().update(y, risk)
    copied = CalibrationMonitor().update(y.repeat(8), risk.repeat(8))
    grouped = CalibrationMonitor().update(
        y.repeat(8), risk.repeat(8), groups=risk.repeat(8)
    )
    assert evidence(copied) == pytest.approx(evidence(grouped))
    assert not copied.alarm_
    before = evidence(once)
    with pytest.warns(UserWarning, match="repeats an earlier one"):
        once.update(y[::-1], risk[::-1])
    assert (evidence(once), once.history_["left_out"].tolist()) == (before, [0, 200])


def test_a_group_is_bet_on_once_also_after_saving():
    monitor = CalibrationMonitor().update(*batch(0), groups=np.arange(200))
    monitor = pickle.loads(pickle.dumps(monitor))
    with pytest.warns(UserWarning, match="150 of these 200 rows belong to groups of"):
        monitor.update(*batch(1), groups=np.arange(50.0, 250))
    assert monitor.history_["left_out"].tolist() == [0, 150]


def test_times_name_the_batches():
    monitor, days = CalibrationMonitor(), pd.date_range("2025-03-01", periods=6)
    for number, day in enumerate(days):
        time = day if number % 2 else [day - pd.Timedelta(hours=1)] * 199 + [day]
        monitor.update(*batch(number, factor=1 + (number > 3)), time=time)
    monitor = pickle.loads(pickle.dumps(monitor))
    assert monitor.history_["time"].tolist() == days.tolist()
    assert repr(monitor.drift_).startswith("Since about batch 5 (2025-03-05), the")
    assert (
        MonitorDisplay.from_monitor(monitor).ax_.xaxis.get_major_formatter()(2, 0)
        == "2\n2025-03-02"
    )


def test_threads_lose_no_batch():
    monitor = CalibrationMonitor()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: monitor.update(*batch(seed, 3000)), range(16)))
    assert monitor._accounts[0, 0, 0, 0] == monitor.history_["rows"].sum() == 48_000


def test_a_fixed_fleet_without_events_is_no_repeat():
    rng, monitor = np.random.default_rng(0), CalibrationMonitor()
    risk = rng.uniform(0.002, 0.01, 40)
    for _ in range(80):
        monitor.update(1 * (rng.random(40) < risk), risk)
    assert not monitor.alarm_
    assert "left_out" not in monitor.history_


def test_tables_with_other_counts_are_no_repeats():
    risk, monitor = np.linspace(0.05, 0.5, 25), CalibrationMonitor()
    table = np.repeat([1, 0], 25), np.tile(risk, 2)
    for factor in 1, 1.5:
        events = np.rint(200 * factor * risk)
        monitor.update(*table, sample_weight=np.r_[events, 200 - events])
    assert monitor.alarm_
    with pytest.warns(UserWarning, match="repeats an earlier one"):
        monitor.update(*table, sample_weight=np.r_[events, 200 - events])


def test_grades_that_lose_their_events_are_no_copies():
    risk = np.linspace(0.05, 0.1, 12).repeat(30)
    assert CalibrationMonitor().update(1 * (np.arange(360) == 0), risk).alarm_


@pytest.mark.parametrize(("risk", "n_events"), [(0.2, 100), (0.01, 30)])
def test_a_large_shift_is_no_slope(risk, n_events):
    y = 1 * (np.arange(100) < n_events)
    assert CalibrationMonitor().update(y, [risk] * 100).drift_.direction == "too low"


@pytest.mark.parametrize(
    ("time", "shown"),
    [
        (["9/30/2024", "10/1/2024"], "10/1/2024"),
        (["2024-10-01", "2024-09-30"], "2024-10-01"),
        (pd.Categorical(["Feb", "Jan"], ["Jan", "Feb"], ordered=True), "Feb"),
        (pd.date_range("2024-01-01", periods=2, tz="Europe/Paris"), "2024-01-02"),
    ],
)
def test_the_latest_time(time, shown):
    monitor = CalibrationMonitor(alpha=0.5).update([1, 1], [1e-5, 1e-4], time=time)
    assert f"batch 1 ({shown})," in repr(monitor.drift_)
