"""An exported graph gives skcal's numbers in ONNX Runtime, or is refused."""

import json
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier

import skcal
from skcal.export import to_onnx
from skcal.utilities import Custom, Decision
from tests.arrays.test_tensors import Reversed, Squared
from tests.served import (
    CASES,
    fitted,
    metadata,
    new_scores,
    quietly_fit,
    run,
    scores,
)


def table(n_classes=2, n_rows=300):
    return make_classification(
        n_rows, 5, n_informative=3, n_classes=n_classes, random_state=0
    )


@pytest.mark.parametrize(("name", "n_classes", "input_type"), CASES)
def test_every_map_gives_numpys_numbers(name, n_classes, input_type):
    model, X = fitted(name, n_classes, input_type), new_scores(n_classes, input_type)
    graph, groups = to_onnx(model), metadata(model.predict_proba)
    expected = model.predict_proba(X, **groups)
    assert_allclose(
        run(graph, X=X, **groups),
        expected,
        rtol=1e-5 if "features" in groups else 1e-9,
        atol=1e-14,
    )


def test_the_graph_describes_itself():
    y, X = scores(3)
    classes = ['b", "x', "ä", "<c>"]
    graph = to_onnx(
        skcal.VectorScaling(classes=classes).fit(
            pd.DataFrame(X, columns=classes), np.array(classes)[y]
        )
    )
    onnx.checker.check_model(graph, full_check=True)
    assert (
        json.loads({p.key: p.value for p in graph.metadata_props}["classes"]) == classes
    )
    assert [each.name for each in [*graph.graph.input, *graph.graph.output]] == [
        "X",
        "probabilities",
    ]
    assert [run(graph, X=X[:n]).shape for n in (0, 1, 7)] == [(0, 3), (1, 3), (7, 3)]


@pytest.mark.parametrize(
    ("shape", "input_type"), [((-1,), "proba"), ((-1, 1), "logits")]
)
def test_the_example_sets_the_shape_and_type(shape, input_type):
    model = fitted("platt", 2, input_type)
    X = np.linspace(0, 1, 9, dtype=np.float32).reshape(shape)
    proba = run(to_onnx(model, X[:1]), X=X)
    assert proba.dtype == np.float32
    assert_allclose(proba, model.predict_proba(X), rtol=1e-7)


@pytest.mark.parametrize(
    ("input_type", "bad"),
    [
        ("proba", [[np.nan, 0.5], [1.0, -2.0], [40, 60], [0, 0], [np.inf, 0]]),
        ("logits", [[np.nan, 0], [0, np.nan], [np.inf, 0], [-np.inf, -np.inf]]),
    ],
)
def test_rows_that_skcal_refuses_give_nan(input_type, bad):
    # Bins would give any row a number.
    name = "HistogramBinning"
    proba = run(to_onnx(fitted(name, 2, input_type)), X=np.array([[0.3, 0.7], *bad]))
    assert np.isfinite(proba[0]).all()
    assert np.isnan(proba[1:]).all()


@pytest.mark.parametrize(
    ("groups", "unknown_group"),
    [
        (np.array(["north", "south", "west"], dtype=object), "error"),
        (np.array([2**60, 2**60 + 1, 3]), "pooled"),
        (np.array([["a", 1], ["a", 2], ["b", 2]], dtype=object), "error"),
        (pd.date_range("2026", periods=3).to_numpy(object), "pooled"),
    ],
    ids=["text", "long", "columns", "dates"],
)
def test_groups_are_a_further_input(groups, unknown_group):
    y, X = scores(3)
    model = skcal.GroupwiseCalibration(unknown_group=unknown_group)
    model.fit(X, y, sensitive_features=groups[np.arange(len(y)) % 2])
    proba = run(to_onnx(model), X=X[:3], sensitive_features=groups)
    assert_allclose(proba[:2], model.predict_proba(X[:2], groups[:2]), atol=1e-12)
    pooled = model.pooled_calibrator_.predict_proba(X[2:3])[0]
    assert_allclose(proba[2], pooled if unknown_group == "pooled" else np.nan)


@pytest.mark.filterwarnings("ignore:.*prob[AB]_:FutureWarning")
@pytest.mark.parametrize(
    ("estimator", "n_classes", "tolerance"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression()), 3, 1e-12),
        (LinearSVC(), 2, 1e-12),
        (SVC(), 3, 1e-5),
        (GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2), 2, 1e-12),
        (RandomForestClassifier(7, random_state=0), 2, 1e-5),
        (HistGradientBoostingClassifier(max_iter=3), 2, 1e-5),
        (
            LGBMClassifier(n_estimators=15, learning_rate=1.0, verbose=-1, n_jobs=1),
            2,
            1e-5,
        ),
        (XGBClassifier(n_estimators=3, n_jobs=1), 3, 1e-5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_wrapper_includes_its_estimator(estimator, tolerance, n_classes):
    X, y = table(n_classes, 500)
    model = skcal.RecalibratedClassifier(estimator, skcal.TemperatureScaling(), cv=2)
    model.fit(X[:300], y[:300])
    assert_allclose(
        run(to_onnx(model, X[:1]), X=X), model.predict_proba(X), atol=tolerance, rtol=0
    )


@pytest.mark.parametrize(
    "model",
    [
        skcal.RecalibratedClassifier(
            LogisticRegression(), skcal.SplineScaling(), cv=2, ensemble=True
        ),
        skcal.RecalibratedClassifier(
            LogisticRegression(), skcal.GroupwiseCalibration(), cv=2
        ),
        skcal.MultiDistributionCalibrator(LogisticRegression()),
        skcal.RecalibratedClassifier(
            FrozenEstimator(LogisticRegression().fit(*table(3))), skcal.VectorScaling()
        ),
        make_pipeline(
            StandardScaler(),
            skcal.RecalibratedClassifier(LinearSVC(), skcal.VectorScaling(), cv=2),
        ),
        skcal.LabelShiftCorrection(
            FrozenEstimator(LogisticRegression().fit(*table(3))),
            source_prior=[0.6, 0.2, 0.2],
        ),
    ],
    ids=["ensemble", "groups", "minmax", "frozen", "pipeline", "shift"],
)
def test_other_wrappers(model):
    X, y = table(3)
    graph, groups = (
        to_onnx(quietly_fit(model, X, y), X[:1]),
        metadata(model.predict_proba),
    )
    assert_allclose(
        run(graph, X=X, **groups), model.predict_proba(X, **groups), atol=1e-12
    )


def test_imputed_and_scaled_whole_numbers_keep_their_side_of_a_threshold():
    X, y = table(n_rows=600)
    X = (4 * X).round()
    X[::7, 0] = np.nan
    trees = RandomForestClassifier(5, random_state=0)
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), trees)
    model = skcal.RecalibratedClassifier(pipeline, skcal.VectorScaling(), cv=2)
    proba = run(to_onnx(model.fit(X[:300], y[:300]), X[:1]), X=X)
    assert_allclose(proba, model.predict_proba(X), atol=1e-5, rtol=0)


def test_a_model_that_underflows_in_float32():
    X, y = table(3)
    # Copies of the columns make naive Bayes far too sure.
    X = np.tile(X, 20).astype(np.float32)
    model = skcal.RecalibratedClassifier(GaussianNB(), skcal.TemperatureScaling(), cv=2)
    proba = run(to_onnx(model.fit(X, y), X[:1]), X=X)
    assert np.quantile(abs(proba - model.predict_proba(X)), 0.95) < 1e-5


def test_groups_are_read_from_the_columns_of_a_frame():
    X, y = table()
    frame = pd.DataFrame(X, columns=["a b", "c", "d", "e", "unused"])
    frame = frame.assign(
        site=np.where(X[:, 0] > 0, "north", "south"),
        flag=X[:, 1] > 0,
        count=y + np.arange(300) % 4,
    )
    columns = make_column_transformer(
        (StandardScaler(), ["a b", "c", "flag", "count"]), (OneHotEncoder(), ["site"])
    )
    model = skcal.RecalibratedClassifier(
        make_pipeline(columns, LogisticRegression()),
        skcal.GroupwiseCalibration(),
        cv=2,
        sensitive_column=["site", "flag"],
    ).fit(frame, y)
    graph = to_onnx(model, frame[:5])
    assert [each.name for each in graph.graph.input] == list(frame)
    assert_allclose(run(graph, X=frame), model.predict_proba(frame), atol=1e-6)


@pytest.mark.parametrize(("text", "n_classes"), [(False, 3), (True, 2)])
def test_multicalibration_with_categories_and_missing_values(text, n_classes):
    generator = np.random.default_rng(0)
    site, age = generator.integers(12, size=900), 1e9 + generator.normal(size=900)
    y = np.where(generator.random(900) < 0.8, (site + (age > 1e9)) % n_classes, 0)
    age[::9] = np.nan
    sites = pd.Categorical(site.astype(str) if text else site)
    sites[::50] = np.nan
    frame = pd.DataFrame({"site": sites, "other": 0.0, "age": age})
    X = generator.dirichlet(np.ones(n_classes), 900)
    model = skcal.Multicalibration(
        init=skcal.VectorScaling(), columns=["age", "site"], cv=2
    )
    model.fit(X[site > 0], y[site > 0], features=frame[site > 0])
    assert any("cat_threshold" in trees for trees in model._trees)
    proba = run(to_onnx(model), X=X, features=frame)
    assert_allclose(proba, model.predict_proba(X, features=frame), atol=1e-6, rtol=0)


def test_costs_that_vary_by_row_read_their_named_column():
    y, X = scores(2)
    frame = pd.DataFrame({"shop": "a", "amount": np.geomspace(1, 500, len(y))})
    stakes = Decision([[0, 5], [0, 5]], per_unit={"amount": [[0, 0], [1, 0]]})
    model = skcal.UtilityPatching(utility=stakes, init="passthrough")
    expected = model.fit(X, y, features=frame).predict_proba(X, features=frame)
    assert model.patches_
    whole = run(to_onnx(model, features=frame[:1]), X=X, features=frame)
    assert_allclose(whole, expected, atol=1e-12)
    amounts = frame[["amount"]].to_numpy(copy=True)
    amounts[0] = expected[0] = np.nan
    assert_allclose(run(to_onnx(model), X=X, features=amounts), expected, atol=1e-12)


def test_a_wrapper_hands_its_input_on_as_features():
    X, y = table()
    mended = skcal.Multicalibration(init=skcal.VectorScaling(), cv=2)
    model = skcal.RecalibratedClassifier(LogisticRegression(), mended, cv=2).fit(X, y)
    graph = to_onnx(model, X[:1])
    assert [each.name for each in graph.graph.input] == ["X"]
    assert_allclose(run(graph, X=X), model.predict_proba(X), atol=1e-6, rtol=0)


def test_a_wrong_conversion_raises():
    X, y = table()
    model = skcal.RecalibratedClassifier(
        LogisticRegression(), skcal.VectorScaling(), cv=2
    )
    inner = model.fit(X, y).estimator_
    inner.predict_proba = lambda X: LogisticRegression.predict_proba(inner, 1.1 * X)
    with pytest.raises(ValueError, match="differs from RecalibratedClassifier"):
        to_onnx(model, X)
    assert to_onnx(model, X, tolerance=0.5)


@pytest.mark.parametrize(
    ("own", "name"),
    [
        (Squared(), "Squared._apply_map"),
        (Reversed(), "Reversed.predict_proba"),
        (skcal.UtilityPatching(utility=Custom(np.sqrt), tol=0.005), "Custom utility"),
    ],
)
def test_python_code_is_refused_by_name(own, name):
    y, X = scores(3)
    for model in own, skcal.ChainedCalibration([own, skcal.VectorScaling()]):
        with pytest.raises(ValueError, match=f"{name} cannot be exported"):
            to_onnx(quietly_fit(model, X, y))


def test_other_refusals(monkeypatch):
    X, y = table()
    model = skcal.RecalibratedClassifier(LabelSpreading(), skcal.VectorScaling(), cv=2)
    with pytest.raises(NotFittedError):
        to_onnx(model, X)
    with pytest.raises(ValueError, match="needs example rows"):
        to_onnx(model.fit(X, y))
    with pytest.raises(ValueError, match="LabelSpreading cannot be exported"):
        to_onnx(model, X)
    with pytest.raises(TypeError, match="skl2onnx"):
        to_onnx(model.estimator_, X)
    with pytest.raises(ValueError, match="scores for 5 classes"):
        to_onnx(model.calibrator_, np.full((1, 5), 0.2))
    monkeypatch.delitem(sys.modules, "skcal.export._building")
    monkeypatch.setitem(sys.modules, "ndonnx", None)
    with pytest.raises(ImportError, match=r"skcal\[onnx\]"):
        to_onnx(model.calibrator_)
