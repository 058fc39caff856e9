"""What a release saved keeps loading."""

import inspect
import io
import pickle
import pickletools
import re

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import skcal
from skcal import model_selection
from skcal._estimator import FORMAT_VERSION
from tests.public import MODULES
from tests.saved.results import RISK, Y, numbers, results
from tests.saved.write import (
    FOLDER,
    estimators,
    fit,
    others,
    predict,
)
from tests.simulate import predictions

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")
PRIVATE_PATH = re.compile(rb"skcal[a-z_.]*\._")
NEW = predictions(20, seed=1)[1]


def from_skops(data):
    types = skops.io.get_untrusted_types(data=data)
    assert all(name.startswith(("skcal.", "numpy.dtype")) for name in types), types
    return skops.io.loads(data, trusted=types)


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_public_object_has_an_example(module):
    lacking = [
        n for n in module.__all__ if ">>>" not in inspect.getdoc(getattr(module, n))
    ]
    assert not lacking


@pytest.mark.parametrize("name", estimators())
def test_round_trips_predict_identically(name):
    model, buffer = fit(estimators()[name]), io.BytesIO()
    joblib.dump(model, buffer)
    assert not PRIVATE_PATH.search(pickle.dumps(model))
    for loaded in (
        pickle.loads(pickle.dumps(model)),
        joblib.load(io.BytesIO(buffer.getvalue())),
        from_skops(skops.io.dumps(model)),
    ):
        np.testing.assert_array_equal(predict(loaded, NEW), predict(model, NEW))
    assert (FOLDER / f"format_{FORMAT_VERSION}" / f"{name}.pkl").exists()


def test_a_whole_model_over_intersections_survives_skops():
    y, X = predictions(400)
    groups = np.column_stack([X[:, 0] > 0.3, X[:, 1] > 0.3])
    fair = skcal.MultiDistributionCalibrator(LogisticRegression())
    model = skcal.RecalibratedClassifier(fair, cv=2).fit(
        X, y, sensitive_features=groups
    )
    loaded = from_skops(skops.io.dumps(model))
    np.testing.assert_array_equal(loaded.predict_proba(NEW), model.predict_proba(NEW))
    assert loaded.estimator_.groups_.tolist() == model.estimator_.groups_.tolist()


@pytest.mark.parametrize(
    "path",
    sorted(FOLDER.glob("format_*/*.npy")),
    ids=lambda p: f"{p.parent.name}/{p.stem}",
)
def test_estimators_saved_by_a_release_still_load(path):
    scores, expected = np.load(path)
    for model in (
        pickle.loads(path.with_suffix(".pkl").read_bytes()),
        from_skops(path.with_suffix(".skops").read_bytes()),
    ):
        np.testing.assert_allclose(predict(model, scores), expected, atol=1e-10)
        assert clone(model).get_params().keys() == model.get_params().keys()
        assert model.classes_.tolist() == ["a", "b", "c"]
    # The long run of patches would add time, and no parameter that the others lack.
    # Nor would the later formats, which the first one's migrations pass through.
    if path.parent.name == "format_1" and path.stem != "patched_family":
        assert fit(clone(model), 60).classes_.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(
    "name", [name for name in estimators() if name in skcal.__all__]
)
def test_no_training_rows_are_saved(name):
    n_rows = 6000
    saved = pickle.dumps(fit(estimators()[name], n_rows))
    # Trees are as large as the pattern that they find, and hold only their splits.
    texts = [part for _, part, _ in pickletools.genops(saved) if isinstance(part, str)]
    trees = sum(len(text) for text in texts if "Tree=0" in text)
    assert len(saved) - trees < 4 * n_rows


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("format_*/others/*.npy")), ids=lambda p: p.stem
)
def test_estimators_for_other_input_saved_by_a_release_go_on_as_they_would(path):
    _, use = others()[path.stem]
    saved = path.with_suffix(".pkl").read_bytes()
    assert not PRIVATE_PATH.search(saved)
    for model in (
        pickle.loads(saved),
        from_skops(path.with_suffix(".skops").read_bytes()),
    ):
        np.testing.assert_allclose(use(model), np.load(path), atol=1e-10)


@pytest.mark.parametrize(
    "name", ["GroupwiseCalibration", "Multicalibration", "MultiDistributionCalibrator"]
)
def test_fair_maps_saved_without_groups_or_features_still_predict(name):
    path = FOLDER / "format_2" / "pooled" / f"{name}.pkl"
    proba = pickle.loads(path.read_bytes()).predict_proba(NEW)
    np.testing.assert_allclose(proba, np.load(path.with_suffix(".npy")), atol=1e-10)


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_min_max_fit_has_a_summary_of_what_it_knows(version):
    path = FOLDER / f"format_{version}" / "MultiDistributionCalibrator.pkl"
    fair = pickle.loads(path.read_bytes())
    assert fair.summary_["weight"].tolist() == fair.group_weights_.tolist()
    assert fair.summary_["pooled_loss"].isna().all()
    assert (fair.shrinkage, fair.baseline) == (0, "fit")


def test_old_brier_scores_of_two_classes_are_halved_once():
    fair = skcal.MultiDistributionCalibratorCV(
        skcal.VectorScaling(), loss="brier", cv=2
    )
    fair.fit(RISK, Y, sensitive_features=np.arange(120) % 2)
    old = pickle.loads(pickle.dumps(fair))
    old.group_losses_, old._format_version = 2 * fair.group_losses_, 3
    old.cv_results_["mean_loss"] *= 2
    new = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(old))))
    np.testing.assert_array_equal(new.group_losses_, fair.group_losses_)
    np.testing.assert_array_equal(*(m.cv_results_["mean_loss"] for m in (new, fair)))


def test_a_newer_format_is_refused():
    model = fit(skcal.TemperatureScaling())
    model._format_version += 1
    with pytest.raises(ValueError, match="Upgrade skcal"):
        pickle.loads(pickle.dumps(model))


def test_the_parts_of_a_search_save_under_public_paths():
    scorer = model_selection.utility_calibration_scorer()
    saved = pickle.dumps([scorer, model_selection.best_calibrated("uc", loss="loss")])
    assert not PRIVATE_PATH.search(saved)
    assert repr(pickle.loads(saved)[0]) == repr(scorer)


@pytest.mark.parametrize(
    "path",
    sorted(FOLDER.glob("format_*/results/*.pkl")),
    ids=lambda p: f"{p.parents[1].name}/{p.stem}",
)
def test_results_saved_by_a_release_open_whole(path):
    if pd.__version__ < "3" and b"StringDtype" in path.read_bytes():
        pytest.skip("pandas 2 cannot read the tables of pandas 3")
    result = pickle.loads(path.read_bytes())
    np.testing.assert_array_equal(numbers(result), np.load(path.with_suffix(".npy")))
    assert "object at" not in repr(result)
    if path.stem in ("comparison", "contest", "validation"):
        assert result.to_html().count("<img") >= 2


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_saved_scorers_still_score(version):
    saved = (FOLDER / f"format_{version}" / "results" / "scorers.pkl").read_bytes()
    X = np.column_stack([np.arange(120) % 2, RISK])
    model = LogisticRegression().fit(X, Y)
    fresh = results()["scorers"]()
    if version < 4:
        fresh[0] = model_selection.utility_calibration_scorer("combined")
    for old, new in zip(pickle.loads(saved), fresh, strict=True):
        assert old(model, X, Y) == new(model, X, Y)
