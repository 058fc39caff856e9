"""Every library's tables, one rule for a column's key, and indexes in two orders."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import skcal
from skcal import metrics
from skcal._inputs import Table, encode_features, read_layout, read_membership
from skcal.model_selection import compare_calibrators
from skcal.monitoring import CalibrationMonitor
from skcal.report import validate
from skcal.utilities import Decision
from tests.inputs.test_inputs import GROUPED, PROBA, SUBJECTS, N, Y, clean, run
from tests.public import sites

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")
FRAME = pd.DataFrame(
    {
        "age": pd.array(np.arange(N) % 50, "Int64"),
        "paid": np.arange(N) % 3 == 0,
        "shop": pd.Categorical(np.array(["north", "south"])[sites(N)]),
        "kind": np.array(["new", "old", "used"])[np.arange(N) % 3],
        "day": pd.date_range("2024-01-01", periods=2, tz="Europe/Paris")[sites(N)],
    }
)
FRAME.loc[3, ["age", "kind"]] = None
LIBRARIES = {
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
    "arrow-backed": lambda f: pd.read_parquet(
        io.BytesIO(f.to_parquet()), dtype_backend="pyarrow"
    ),
    "dict": lambda frame: dict(frame.items()),
    "dict of polars": lambda frame: pl.from_pandas(frame).to_dict(),
}
each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


@each_library
def test_features_are_read_alike(convert):
    frame = FRAME.drop(columns="day")
    layout = read_layout(frame)
    assert read_layout(convert(frame)) == layout
    np.testing.assert_array_equal(
        encode_features(convert(frame), layout), encode_features(frame, layout)
    )


@each_library
def test_populations_are_read_alike(convert):
    frame = FRAME[["shop", "paid", "day"]]
    got, expected = (read_membership(each, N) for each in (convert(frame), frame))
    assert got[0].tolist() == expected[0].tolist()
    np.testing.assert_array_equal(got[1], expected[1])


@pytest.mark.parametrize("name", SUBJECTS)
def test_pyarrow_everywhere(name):
    scores = pa.table(
        {f"score {letter}": each for letter, each in zip("abc", PROBA.T, strict=True)}
    )
    columns = {"weight": np.ones(N), "groups": sites(N)}
    given = {key: pa.chunked_array([values]) for key, values in columns.items()}
    np.testing.assert_allclose(
        run(name, scores, pa.chunked_array([Y]), classes=range(3), **given),
        clean(name),
        atol=1e-9,
    )


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_models_get_rows_of_any_library(convert):
    X = pd.DataFrame({"a": PROBA[:, 0], "b": PROBA[:, 1], "site": sites(N)})
    by_site = {"sensitive_column": "site"}
    for model in (
        skcal.RecalibratedClassifier(
            GaussianNB(), skcal.GroupwiseCalibration(), **by_site
        ),
        skcal.MultiDistributionCalibratorCV(
            LogisticRegression(), cv=2, tol=0.1, **by_site
        ),
    ):
        expected = model.fit(X, Y).predict_proba(X)
        np.testing.assert_allclose(
            model.fit(convert(X), Y).predict_proba(convert(X)), expected
        )


def test_a_list_of_scalar_tensors_is_read_by_value():
    torch = pytest.importorskip("torch")
    names, codes = read_membership(list(torch.tensor([7, 3, 7])), 3, "groups")
    assert (names.tolist(), codes.tolist()) == ([3, 7], [1, 0, 1])


@pytest.mark.parametrize(
    ("names", "key", "position"),
    [
        ([1, 0, 2], 0, 1),
        ([10, 20, 30], 20, 1),
        ([10, 20, 30], 1, 1),
        (list("abc"), -2, 1),
        (list("abc"), "b", 1),
        (list("abc"), 3, None),
        (list("abb"), "b", None),
        (list("abc"), True, None),
    ],
)
def test_a_column_key_has_one_rule(names, key, position):
    values = np.random.default_rng(0).integers(2, size=(N, 3))

    def results(X, key):
        stakes = Decision(np.ones((3, 2)), per_unit={key: [[0, 1], [3, 0], [1, 2]]})
        fair = skcal.MultiDistributionCalibrator(
            GaussianNB(), sensitive_column=key, tol=1
        )
        return [
            lambda: metrics.segment_calibration_error(
                Y, PROBA, features=X, columns=[key]
            ),
            lambda: metrics.expected_cost(Y, PROBA, costs=stakes, features=X),
            lambda: fair.fit(X, Y).group_shares_[0],
        ]

    calls = results(pd.DataFrame(values, columns=names), key)
    for call, expected in zip(calls, results(values, position), strict=True):
        if position is None:
            with pytest.raises(ValueError, match="does not name one column"):
                call()
        else:
            assert call() == expected()


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["31", "45", "-", "52"], "-"),
        (["31", "45", "52", "60"], "31"),
        (["1,200.50", "980", "3,400", "12"], "1,200.50"),
        (["0,5", "1,25", "3", "4"], "0,5"),
        (["$12", "$1 300", "(40)", "7%"], r"\$12"),
        ([31, 45, "n/a", 52], "n/a"),
        (["USD 74", "R$ 7,50", "12 EUR", "3"], "USD 74"),
        ([f"{n} years" for n in range(20, 40)], "20 years"),
    ],
)
def test_numbers_as_text_never_become_categories(values, shown):
    features = pd.DataFrame(
        {"age": pd.Series(values * (N // len(values)), dtype=object)}
    )
    mapping = skcal.Multicalibration(init=skcal.VectorScaling())
    stakes = Decision(np.ones((3, 2)), per_unit={"age": np.ones((3, 2))})
    for call in (
        lambda: mapping.fit(PROBA, Y, features=features),
        lambda: metrics.audit_segments(Y, PROBA, features=features),
        lambda: metrics.expected_cost(Y, PROBA, costs=stakes, features=features),
        lambda: validate(Y, PROBA, features=features),
    ):
        with pytest.raises(ValueError, match=f"'age'.*'{shown}'.*to_numeric"):
            call()
    assert read_layout(features.astype(str).astype("category"))["categories"][0]


@pytest.mark.parametrize(
    "values",
    [
        ["20-29", "30-39"],
        ["40+", "<40"],
        ["0", "1", "2", "3+"],
        [">7", ">8", "Norm"],
        ["36 months", "60 months"],
        [f"store {n}" for n in range(10, 30)],
        ["1st", "2nd"],
        ["0", "none"],
        ["A1", "B2"],
        ["2024-01-01", "2024-02-01"],
    ],
)
def test_categories_with_digits_stay_categories(values):
    assert read_layout({"band": values})["categories"] == [values]


ORDER = np.random.default_rng(0).permutation(N)


@pytest.mark.parametrize("name", SUBJECTS)
def test_one_index_in_two_orders_is_refused(name):
    scores, y = pd.DataFrame(PROBA), pd.Series(Y)
    mistakes = [(y[ORDER], {}), (y, {"weight": pd.Series(1.0, ORDER)})]
    if name in GROUPED:
        mistakes.append((y, {"groups": pd.Series(sites(N))[ORDER]}))
    for labels, given in mistakes:
        with pytest.raises(ValueError, match="same index in two orders"):
            run(name, scores, labels, **given)


def test_two_orders_are_refused_after_the_fit_too():
    X, y, site = pd.DataFrame(PROBA), pd.Series(Y), pd.Series(sites(N))
    by_site = skcal.GroupwiseCalibration().fit(X, y, None, site)
    wrapper = skcal.RecalibratedClassifier(GaussianNB(), by_site).fit(
        X, y, sensitive_features=site
    )
    costs = Decision(np.ones((3, 2)), per_unit={0: np.ones((3, 2))})
    for call in (
        lambda other: by_site.predict_proba(X, other),
        lambda other: by_site.score(X, other, sensitive_features=site),
        lambda other: wrapper.predict(X, sensitive_features=other),
        lambda other: skcal.best_action(X, costs, features=other),
        lambda other: metrics.reliability_table(y, X, bins=other),
        lambda other: metrics.audit_segments(
            Y, PROBA, features={"a": site, "b": other}
        ),
        lambda other: metrics.worst_group_loss(y, X, sensitive_features={"a": other}),
        lambda other: CalibrationMonitor().update(y, X, sensitive_features=other),
        lambda other: compare_calibrators(None, X, y, groups=other),
    ):
        with pytest.raises(ValueError, match="same index in two orders"):
            call(site[ORDER])


def test_indexes_of_other_rows_are_read_by_position():
    y = pd.Series(Y, 2 * ORDER)
    got = metrics.utility_calibration_error(
        y, pd.DataFrame(PROBA), features={"a": list(Y)}
    )
    assert got == metrics.utility_calibration_error(Y, PROBA)


def test_a_lazy_frame_is_refused():
    with pytest.raises(ValueError, match=r"LazyFrame.*collect"):
        Table(pl.LazyFrame({"a": [1]}))


def test_a_multi_index_is_a_table_of_its_levels():
    got, expected = (
        read_membership(each, N)
        for each in (
            pd.MultiIndex.from_frame(FRAME[["shop", "paid"]]),
            FRAME[["shop", "paid"]],
        )
    )
    assert got[0].tolist() == expected[0].tolist()
    np.testing.assert_array_equal(got[1], expected[1])
