import pickle
from itertools import product

import numpy as np
import pytest
import skops.io
from scipy.special import expit
from sklearn.exceptions import NotFittedError

from skcal.monitoring import CalibrationMonitor
from skcal.plot import MonitorDisplay
from skcal.utilities import Decision, RandomLinear
from tests.simulate import predictions

SITES = np.array(["north", "south", "west"])[np.arange(600) % 3]
COSTS = Decision([[0, 30], [100, 40], [20, 60]])


def batch(seed, offset=0.0, slope=1.0, n_rows=600):
    generator = np.random.default_rng(seed)
    logit = generator.normal(-0.5, 1.5, n_rows)
    return (generator.random(n_rows) < expit(offset + slope * logit)) * 1, expit(logit)


def watch(offset=0.0, slope=1.0, sites=None, **parameters):
    """Return a monitor of 14 batches that drift from the 9th."""
    monitor = CalibrationMonitor(alpha=0.001, **parameters)
    for seed in range(1, 15):
        drift = (offset, slope) if seed >= 9 else ()
        monitor.update(*batch(seed, *drift), sensitive_features=sites)
    return monitor


def evidence(monitor):
    return 10 ** monitor.history_["log10_evidence"].iloc[-1]


@pytest.mark.parametrize("utility", [None, COSTS, RandomLinear(2)], ids=repr)
def test_the_evidence_has_mean_one_over_all_outcomes(utility):
    proba, mean = np.array([[0.7, 0.3, 0], [0.1, 0.1, 0.8], [0.02, 0.5, 0.48]]), 0
    for y in product(range(2), range(3), range(3)):
        monitor = CalibrationMonitor(utility=utility, labels=range(3))
        monitor.update(y[:1], proba[:1], sensitive_features=["a"])
        monitor.update(y[1:], proba[1:], sensitive_features=["b", "a"])
        mean += proba[range(3), y].prod() * evidence(monitor)
    assert mean == pytest.approx(1, abs=1e-12)
    assert evidence(monitor) != pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(
    ("offset", "slope", "direction"),
    [
        (0.6, 1, "too low"),
        (-0.6, 1, "too high"),
        (-0.2, 0.6, "too extreme"),
        (0.3, 1.7, "too moderate"),
    ],
)
def test_it_says_when_and_in_which_direction(offset, slope, direction):
    monitor = watch(offset, slope)
    drift, history = monitor.drift_, monitor.history_
    assert 9 <= history["alarm"].idxmax() <= 12
    assert (drift.direction, drift.population) == (direction, None)
    assert abs(drift.since - 9) <= 1
    y, proba = np.hstack(
        [batch(seed, offset, slope) for seed in range(drift.since, 15)]
    )
    assert (drift.rows, drift.predicted) == (len(y), pytest.approx(proba.mean()))
    assert drift.realized == pytest.approx(y.mean(), abs=0.02)
    assert monitor.p_value_ == pytest.approx(history["p_value"].iloc[-1])


def test_it_names_the_population_that_drifted():
    assert not watch(sites=SITES).alarm_
    assert watch(0.9 * (SITES == "south"), sites=SITES).drift_.population == "south"
    assert watch(0.6, sites=SITES).drift_.population is None


def test_costs_and_many_classes():
    drift = watch(0.7, utility=Decision([[0, 50], [100, 50]])).drift_
    assert (drift.quantity, drift.direction) == ("cost", "too low")
    assert drift.realized > drift.predicted > 0
    assert not CalibrationMonitor().update(*predictions(1000, 10, sharpness=1)).alarm_
    assert CalibrationMonitor().update(*predictions(1000, 10)).drift_.predicted > 0.5


def test_costs_that_vary_by_row():
    stakes = Decision([[0, 5], [0, 5]], per_unit={"amount": [[0, 0], [1, 0]]})
    y, features = np.tile([0, 1], 100), {"amount": np.tile([10, 20], 100)}
    monitor = CalibrationMonitor(utility=stakes)
    drift = monitor.update(y, [0.1] * 200, features=features).drift_
    assert (drift.predicted, drift.realized) == pytest.approx((1.5, 10))


def test_single_rows_gather_evidence_and_the_alarm_stays():
    monitor = CalibrationMonitor()
    for _ in range(12):
        monitor.update([1], [0.1])
    monitor.update(*batch(0, n_rows=5000))
    assert monitor.alarm_
    assert evidence(monitor) < 20
    assert (monitor.drift_.rows, monitor.drift_.realized) == (12, 1)


def test_it_resumes_from_a_file_that_holds_no_rows():
    monitor = watch(sites=SITES)
    dump = skops.io.dumps(monitor)
    copies = [
        pickle.loads(pickle.dumps(monitor)),
        skops.io.loads(dump, trusted=skops.io.get_untrusted_types(data=dump)),
    ]
    before = len(pickle.dumps(monitor))
    for each in (monitor, *copies):
        each.update(*batch(0, n_rows=6000), sensitive_features=np.tile(SITES, 10))
        assert each.history_.equals(monitor.history_)
    assert len(pickle.dumps(monitor)) < before + 200


@pytest.mark.parametrize(
    ("y", "proba", "sites", "message"),
    [
        ([0, 1], [0.5, np.nan], ["a", "b"], "NaN"),
        ([0, 2], [0.5, 0.5], ["a", "b"], "label"),
        ([0], [[0.2, 0.3, 0.5]], ["a"], "classes"),
        ([], [], [], "0 sample|empty"),
        ([0], [0.5], None, "every batch or with none"),
        ([0], [0.5], [1], "same form"),
        ([0], [0.5], [["a", "b"]], "same form"),
        ([0] * 5000, [0.5] * 5000, np.arange(5000).astype(str), "limit of 5,000"),
    ],
    ids=range(8),
)
def test_a_bad_batch_leaves_the_state_as_it_was(y, proba, sites, message):
    monitor = CalibrationMonitor().update(*batch(0), sensitive_features=SITES)
    before = pickle.dumps(monitor)
    with pytest.raises(ValueError, match=message):
        monitor.update(y, proba, sensitive_features=sites)
    assert pickle.dumps(monitor) == before


def test_before_the_first_good_batch():
    monitor = CalibrationMonitor(utility=COSTS)
    with pytest.raises(ValueError, match="costs must have shape"):
        monitor.update(*batch(0))
    assert (monitor.alarm_, monitor.drift_, len(monitor.history_)) == (False, None, 0)
    assert not hasattr(monitor, "classes_")
    with pytest.raises(NotFittedError):
        MonitorDisplay.from_monitor(monitor)


def test_the_display_draws_the_evidence_and_keeps_names_as_text():
    sites = np.where(SITES == "south", r"$\south$", SITES)
    monitor = watch(1.0 * (SITES == "south"), sites=sites)
    display = MonitorDisplay.from_monitor(monitor, color="black")
    display.figure_.canvas.draw()
    assert (
        display.line_.get_ydata().tolist()
        == monitor.history_["log10_evidence"].tolist()
    )
    assert "south" in display.ax_.get_legend().get_texts()[-1].get_text()
