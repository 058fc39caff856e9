"""Supported pipelines are right on fresh rows, and anything else is checked."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing as sk
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import skcal
from skcal.export import to_onnx
from skcal.utilities import Decision
from tests.served import outputs, run

# By its path, since netcal installs a package named examples.
BENCHMARK = Path(__file__).parents[2] / "examples" / "benchmarks" / "exports.py"
exports = SimpleNamespace(**runpy.run_path(str(BENCHMARK)))
X, Y = exports.table(500, 2, 0)
NUMBERS = X[["size", "income", "visits"]].fillna(0).astype(float)


def wrapped(*steps, X=X):
    return skcal.RecalibratedClassifier(
        make_pipeline(*steps), skcal.TemperatureScaling(), cv=2, ensemble=False
    ).fit(X, Y)


def encoded(encoder, **settings):
    return make_column_transformer(
        (encoder, ["shop"]), ("passthrough", ["size"]), **settings
    )


@pytest.mark.parametrize(
    ("number", "steps", "estimator"),
    [
        pytest.param(
            at,
            steps,
            each,
            id=f"{steps}, {name}",
            marks=[pytest.mark.slow] * bool(at % 4),
        )
        for at, (steps, name, each) in enumerate(exports.pipelines(4))
    ],
)
def test_the_matrix(number, steps, estimator):
    found = exports.compare(
        steps, estimator, skcal.VectorScaling(), 2 + number % 3 // 2, 1500, 2
    )
    assert found["off"] == 0
    assert (found["refused"] > 0) == (
        "strict" in steps or (steps[:3], type(estimator)) == ("cat", XGBClassifier)
    )


@pytest.mark.parametrize(
    "scaler", [sk.StandardScaler(), sk.MinMaxScaler(), sk.RobustScaler()]
)
def test_float32_rows_keep_their_side_of_a_split(scaler):
    rows = NUMBERS.round().to_numpy(np.float32)
    rows[::7, 1] = np.nan
    model = wrapped(
        SimpleImputer(), scaler, XGBClassifier(n_estimators=9, n_jobs=1), X=rows
    )
    assert_allclose(
        run(to_onnx(model, rows[1:2]), X=rows), model.predict_proba(rows), atol=1e-5
    )


@pytest.mark.parametrize(
    "form", ["None", "polars", "objects", "whole", "sparse", "pandas output"]
)
def test_other_forms_of_a_table(form):
    rows, steps = X[["shop", "size"]], [encoded(sk.OneHotEncoder(sparse_output=False))]
    if form == "None":
        rows = rows.assign(
            shop=rows["shop"].astype(object).where(rows["shop"].notna(), None)
        )
    elif form == "objects":
        rows, steps = (
            rows.to_numpy(),
            [
                make_column_transformer(
                    (sk.OneHotEncoder(), [0]), remainder="passthrough"
                )
            ],
        )
    elif form == "pandas output":
        steps[0].set_output(transform="pandas")
    elif form in ("whole", "sparse"):
        rows, steps = (
            X[["visits", "member"]].astype(int),
            [sk.StandardScaler(with_mean=False)],
        )
    given = rows
    if form == "polars":
        given = pl.DataFrame(
            {
                "shop": rows["shop"].fillna("none").tolist(),
                "size": rows["size"].to_numpy(),
            }
        )
        rows, steps = (
            given.to_pandas(),
            [
                make_column_transformer(
                    (sk.OneHotEncoder(), [0]), remainder=sk.StandardScaler()
                )
            ],
        )
    elif form == "sparse":
        given = sparse.csr_matrix(rows.to_numpy(float))
    model = wrapped(*steps, RandomForestClassifier(3, random_state=0), X=given)
    assert_allclose(
        run(to_onnx(model, given[:1]), X=rows), model.predict_proba(given), atol=1e-6
    )


GAPS = np.arange(500) % 7 == 6
CODES = pd.Series(np.arange(500) % 3 + Y)


@pytest.mark.parametrize(
    ("column", "imputer"),
    [
        (CODES, SimpleImputer(strategy="constant")),
        (pd.cut(CODES, [-1, 0, 2, 9]).mask(GAPS), "passthrough"),
        ((CODES > 1).astype(object).mask(GAPS), "passthrough"),
        ((CODES > 1).astype(object).mask(GAPS, None), "passthrough"),
        (
            CODES.astype(object).mask(GAPS, None),
            SimpleImputer(missing_values=None, strategy="most_frequent"),
        ),
    ],
    ids=["text fill", "ranges", "flags with NaN", "flags with None", "None imputed"],
)
def test_categories_that_are_no_text(column, imputer):
    rows = pd.DataFrame({"code": column, "shop": X["shop"].fillna("none")})
    model = wrapped(imputer, sk.OneHotEncoder(), LogisticRegression(), X=rows)
    assert_allclose(run(to_onnx(model, rows[:1]), X=rows), model.predict_proba(rows))


def test_xgboost_on_whole_categories():
    rows = pd.DataFrame({"code": (10 * CODES).astype("category")})
    trees = XGBClassifier(n_estimators=3, n_jobs=1, enable_categorical=True)
    model = wrapped(trees, X=rows)
    assert_allclose(
        run(to_onnx(model, rows[:1]), X=rows), model.predict_proba(rows), atol=1e-5
    )


def test_a_link_that_the_example_does_not_show():
    rows = NUMBERS[["size"]].to_numpy()
    linear = SGDClassifier("modified_huber", alpha=0.1, random_state=0)
    model = wrapped(linear, X=rows)
    graph = to_onnx(model, np.array([[1e6]]))
    assert_allclose(run(graph, X=rows), model.predict_proba(rows), atol=1e-4)


@pytest.mark.parametrize(
    ("step", "rows", "message"),
    [
        (sk.Binarizer(threshold=2), CODES.to_frame("n"), "column 'n' .* Binarizer"),
        (KNNImputer(), NUMBERS, "KNNImputer cannot be exported"),
        (
            CountVectorizer(lowercase=False),
            np.where(CODES > 1, "good day", "bad day").astype(object),
            "column 'x0' .* CountVectorizer",
        ),
        (
            make_pipeline(
                SimpleImputer(missing_values="", strategy="most_frequent"),
                sk.OneHotEncoder(),
            ),
            X[["shop"]].fillna(""),
            "Column 'shop', which has several kinds of missing",
        ),
    ],
    ids=["threshold", "functions", "words", "blanks"],
)
def test_refusals_name_the_cause(step, rows, message):
    with pytest.raises(ValueError, match=message):
        to_onnx(wrapped(step, LogisticRegression(), X=rows), rows[:1])


@pytest.mark.parametrize("dtype", [np.uint8, object])
def test_numbered_actions_stay_numbers(dtype):
    costs = pd.DataFrame(1 - np.eye(2), columns=pd.Index([5, 6], dtype=dtype))
    scores = np.eye(2)[Y] * 0.4 + 0.3
    model = skcal.DecisionClassifier(None, skcal.HistogramBinning(), costs=costs)
    served = outputs(to_onnx(model.fit(scores, Y)), X=scores)
    assert served["action"].tolist() == model.predict(scores).tolist()


def test_groups_that_mix_text_and_numbers():
    scores, site = np.full((500, 2), 0.5), np.array([1, "a"], dtype=object)[Y]
    model = skcal.GroupwiseCalibration(skcal.HistogramBinning())
    graph = to_onnx(model.fit(scores, Y, None, site))
    assert_allclose(
        run(graph, X=scores, sensitive_features=site), model.predict_proba(scores, site)
    )


def test_inputs_are_typed_and_named_by_column():
    graph = to_onnx(wrapped(encoded(sk.OneHotEncoder()), LogisticRegression()), X[:1])
    types = {each.name: each.type.tensor_type.elem_type for each in graph.graph.input}
    assert types == dict.fromkeys(exports.NUMBERS, 11) | dict.fromkeys(exports.TEXTS, 8)
    rows = X[:4].assign(
        shop=["shop 1", "new", "shop 1", "shop 1"], size=[0, 0, np.nan, np.inf]
    )
    assert np.isnan(run(graph, X=rows)[:, 0]).tolist() == [False, True, True, True]
    assert run(graph, X=X[:0]).shape == (0, 2)


def test_two_kinds_of_missing_value_are_refused():
    rows = X.assign(shop=X["shop"].replace("shop 1", ""))
    with pytest.raises(
        ValueError, match="Column 'shop', which has several kinds of missing"
    ):
        to_onnx(
            wrapped(encoded(sk.OneHotEncoder()), LogisticRegression(), X=rows), rows[:1]
        )


def test_other_steps_go_through_a_converter():
    trees = GradientBoostingClassifier(n_estimators=5, random_state=0)
    model = wrapped(sk.StandardScaler(), PCA(2), trees, X=NUMBERS)
    graph = to_onnx(model, NUMBERS[:1])
    assert_allclose(run(graph, X=NUMBERS), model.predict_proba(NUMBERS), atol=1e-4)
    assert np.isnan(run(graph, X=np.array([[0, np.nan, 0]]))).all()
    assert run(graph, X=NUMBERS[:0]).shape == (0, 2)


def test_a_converter_that_is_wrong_off_the_examples_is_refused():
    rows = X[["size", "income"]].astype(float)
    model = wrapped(
        BaggingClassifier(DecisionTreeClassifier(max_depth=3), 3, random_state=0),
        X=rows,
    )
    with pytest.raises(
        ValueError, match=r"missing value in column .* BaggingClassifier"
    ) as caught:
        to_onnx(model, rows.dropna())
    assert "tolerance" not in str(caught.value)


def test_a_setting_that_the_graph_lacks_is_refused():
    trees = LGBMClassifier(n_estimators=9, zero_as_missing=True, n_jobs=1, verbose=-1)
    with pytest.raises(ValueError, match="LGBMClassifier"):
        to_onnx(wrapped(trees, X=NUMBERS), NUMBERS[NUMBERS.all(axis=1)][:1])


def test_an_idle_sampler():
    imblearn = pytest.importorskip("imblearn.pipeline")
    sampler = pytest.importorskip("imblearn.under_sampling").RandomUnderSampler()
    steps = imblearn.make_pipeline(sk.StandardScaler(), sampler, LogisticRegression())
    model = skcal.RecalibratedClassifier(steps, skcal.VectorScaling(), cv=2).fit(
        NUMBERS, Y
    )
    assert_allclose(
        run(to_onnx(model, NUMBERS[:1]), X=NUMBERS), model.predict_proba(NUMBERS)
    )


@pytest.mark.parametrize("limit", [{"capacity": 0.2}, {"max_error": 1.2}])
def test_decisions(limit):
    costs = pd.DataFrame({"pass": [0, 1], "check": [2, 1]})
    stakes = Decision(costs, per_unit={"visits": [[0, 0], [1, 0]]})
    steps = make_pipeline(
        encoded(sk.OneHotEncoder(handle_unknown="ignore")), LogisticRegression()
    )
    model = skcal.DecisionClassifier(
        steps, skcal.VectorScaling(), costs=stakes, **limit
    ).fit(X, Y)
    graph = to_onnx(model, X[:1])
    served = outputs(graph, X=X)
    assert_array_equal(served["action"], model.predict(X))
    assert_array_equal(served["needs_review"], model.needs_review(X))
    assert 0 < served["needs_review"].mean() < 1
    refused = outputs(graph, X=X[:1].assign(visits=np.nan))
    assert (refused["action"].tolist(), refused["needs_review"].tolist()) == (
        [""],
        [True],
    )


def test_a_spelling_that_the_graph_cannot_tidy_gives_nan():
    scores, site = np.full((500, 2), 0.5), np.where(Y, "North (a.b)", "south")
    model = skcal.GroupwiseCalibration(unknown_group="pooled").fit(
        scores, Y, None, site
    )
    new = np.array(["NORTH (A.B)", "west", "North  (a.b) ", ""], dtype=object)
    proba = run(to_onnx(model), X=scores[:4], sensitive_features=new)
    assert_allclose(proba[:2], model.predict_proba(scores[:2], new[:2]))
    assert np.isnan(proba[2:]).all()


def test_an_unused_column_may_hold_lists():
    rows = X[["shop"]].fillna("none").assign(size=NUMBERS["size"])
    tagged = rows.assign(tags=[[1, 2], []] * 250)
    model = wrapped(encoded(sk.OneHotEncoder()), LogisticRegression(), X=tagged)
    proba = run(to_onnx(model, tagged[:5]), X=rows.assign(tags=""))
    assert_allclose(proba, model.predict_proba(tagged), atol=1e-6)


def test_a_column_named_like_a_node_is_refused_by_name():
    rows = X[["shop"]].fillna("none").assign(size=NUMBERS["size"], Constant_0_output=1)
    model = wrapped(encoded(sk.OneHotEncoder()), LogisticRegression(), X=rows)
    with pytest.raises(ValueError, match=r"'Constant_0_output'.*Rename it"):
        to_onnx(model, rows[:5])


@pytest.mark.parametrize("steps", [[], [SimpleImputer(strategy="most_frequent")]])
def test_an_example_without_its_text_is_refused_by_name(steps):
    rows = X[["shop"]].fillna("none").assign(size=NUMBERS["size"])
    encoder = encoded(make_pipeline(*steps, sk.OneHotEncoder()))
    model = wrapped(encoder, LogisticRegression(), X=rows)
    with pytest.raises(ValueError, match=r"'shop'.*held text in fit"):
        to_onnx(model, rows[:2].assign(shop=np.nan))
