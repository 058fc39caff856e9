"""Saving of tables and dates, seeds, threads and progress bars."""

import datetime as dt
import pickle
import threading
import warnings
from decimal import Decimal
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from sklearn.naive_bayes import GaussianNB

import skcal
from skcal.ambiguity import WassersteinBall
from skcal.metrics import audit_utility, utility_error_distribution
from skcal.utilities import Decision, RandomLinear
from tests.simulate import predictions

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")
Y, PROBA = predictions(120, 2)
WORDS = pd.Series(np.array(["no", "yes"])[Y])
MONTHS = pd.Series(pd.to_datetime(["2024-01-01", "2024-07-01"] * 60))


def reloaded(model):
    data = skops.io.dumps(model)
    types = skops.io.get_untrusted_types(data=data)
    assert all(name.startswith(("skcal.", "numpy.dtype")) for name in types), types
    pickled = pickle.dumps(model)
    assert b"pandas" not in pickled
    return skops.io.loads(data, trusted=types), pickle.loads(pickled)


@pytest.mark.parametrize(
    "classes",
    [
        pd.array(["yes", "no"], dtype="string"),
        pd.Series(["yes", "no"]).unique(),
        pd.Categorical(["yes", "no"]),
        pd.CategoricalIndex(["yes", "no"]),
        pd.Series(["yes", "no"], index=MONTHS[:2]),
        pl.Series(["yes", "no"]),
        pd.array([1, 0], dtype="Int64"),
        pd.RangeIndex(1, -1, -1),
        range(1, -1, -1),
    ],
    ids=lambda classes: type(classes).__name__,
)
def test_classes_in_any_container_are_saved(classes):
    y = WORDS if "yes" in list(classes) else Y
    fitted = skcal.HistogramBinning(classes=classes).fit(PROBA[:, ::-1], y)
    for loaded in reloaded(fitted):
        assert list(loaded.classes) == list(classes)
        np.testing.assert_array_equal(loaded.transform(PROBA), fitted.transform(PROBA))


GROUPS = {
    "naive": MONTHS,
    "zone": MONTHS.dt.tz_localize("Europe/Paris"),
    "utc": MONTHS.dt.tz_localize("UTC"),
    "offset": MONTHS.dt.tz_localize(dt.timezone(dt.timedelta(hours=-3))),
    "date": MONTHS.dt.date,
    "period": MONTHS.dt.to_period("Q"),
    "bins": pd.qcut(np.arange(120), 2),
    "decimal": [Decimal("1.5"), Decimal(2)] * 60,
    "several": pd.DataFrame({"month": MONTHS, "age": MONTHS - MONTHS[0], "n": 1}),
}


@pytest.mark.parametrize("kind", GROUPS)
def test_groups_of_any_kind_are_saved(kind):
    fitted = skcal.GroupwiseCalibration().fit(PROBA, Y, None, GROUPS[kind])
    for loaded in reloaded(fitted):
        assert list(map(str, loaded.groups_)) == list(map(str, fitted.groups_))
        np.testing.assert_array_equal(
            loaded.transform(PROBA, GROUPS[kind]), fitted.transform(PROBA, GROUPS[kind])
        )


def test_tables_inside_parameters_are_saved():
    costs = pd.DataFrame({"wait": [0, 8], "act": [1.5, 1.5]}, ["no", "yes"])
    for loaded in reloaded(skcal.UtilityPatching(utility=Decision(costs))):
        pd.testing.assert_frame_equal(loaded.utility.costs, costs)
    months = GROUPS["zone"]
    distances = pd.DataFrame(1 - np.eye(2), months[:2], months[:2])
    fair = skcal.MultiDistributionCalibrator(
        skcal.VectorScaling(), ambiguity=WassersteinBall(0.1, distances)
    ).fit(PROBA, Y, None, months)
    for loaded in reloaded(fair):
        refitted = loaded.fit(PROBA, Y, None, months)
        np.testing.assert_array_equal(refitted.group_weights_, fair.group_weights_)


def test_no_seed_follows_numpys_global_one():
    def draws(seed):
        np.random.seed(seed)  # noqa: NPY002
        family = RandomLinear(3, random_state=None)
        return (
            audit_utility(Y, PROBA, random_state=None).noise_floor,
            *utility_error_distribution(Y, PROBA, utility=family).errors,
        )

    assert draws(0) == draws(0)
    assert not set(draws(0)) & set(draws(1))


def test_the_package_never_changes_the_warning_filters():
    for path in Path(skcal.__file__).parent.rglob("*.py"):
        # An export is no part of fitting or serving, and feeds steps made-up rows.
        if path.name == "_onnx.py":
            continue
        for call in ("catch_warnings(", "simplefilter(", "filterwarnings("):
            assert call not in path.read_text("utf-8"), path


def test_input_is_converted_without_swapping_the_filters(monkeypatch):
    # Any thread could restore the filters that another had just set.
    with monkeypatch.context() as patch:
        patch.delattr(warnings, "catch_warnings")
        fitted = skcal.VectorScaling().fit(PROBA.tolist(), Y.tolist(), [1] * 120)
    assert fitted.n_features_in_ == 2


class Watched(skcal.BaseCalibrator):
    """Waits for its twin in another thread, and notes the filters in force."""

    meeting, seen = threading.Barrier(2), []

    def _fit_map(self, proba, y, sample_weight):
        if threading.current_thread() is not threading.main_thread():
            self.meeting.wait(30)
            self.seen.append(warnings.filters)
            self.meeting.wait(30)

    def _apply_map(self, proba):
        return proba


def test_workers_in_threads_keep_the_programs_filters():
    filters, sites = warnings.filters, np.arange(120) % 2
    with joblib.parallel_config(backend="threading"):
        skcal.GroupwiseCalibration(Watched(), n_jobs=2).fit(PROBA, Y, None, sites)
    assert [each == filters for each in Watched.seen] == [True, True]
    assert warnings.filters is filters


@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "sequential"])
@pytest.mark.filterwarnings("ignore:This process.*multi-threaded")
def test_progress_on_any_backend(backend, capsys):
    model = skcal.RecalibratedClassifier(GaussianNB(), skcal.VectorScaling())
    expected = model.fit(PROBA, Y).predict_proba(PROBA)
    with joblib.parallel_config(backend=backend):
        model.set_params(n_jobs=2, verbose=True).fit(PROBA, Y)
    np.testing.assert_array_equal(model.predict_proba(PROBA), expected)
    assert "5/5" in capsys.readouterr().err
