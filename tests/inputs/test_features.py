import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skcal._inputs import UNSEEN, encode_features, read_layout

COLUMNS = {
    "age": [30, None, 50, 40],
    "city": ["Oslo", "Bern", None, "Oslo"],
    "member": [True, False, True, True],
}
FRAME = pd.DataFrame(COLUMNS)
ENCODED = [[30, 1, 1], [np.nan, 0, 0], [50, np.nan, 1], [40, 1, 1]]
SPELLINGS = {
    "frame": FRAME,
    "shuffled index": FRAME.set_axis([3, 1, 0, 2]),
    "nullable": FRAME.convert_dtypes(),
    "objects": FRAME.astype(object),
    "categories": FRAME.astype({"city": pd.CategoricalDtype(["Oslo", "Rome", "Bern"])}),
    "dict": COLUMNS,
    "polars": pl.DataFrame(COLUMNS),
    "polars categories": pl.DataFrame(COLUMNS).cast({"city": pl.Categorical}),
    "array": FRAME.to_numpy(),
    "lists": FRAME.to_numpy().tolist(),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_reads_alike_in_fit_and_later(name):
    for fitted, later in (FRAME, SPELLINGS[name]), (SPELLINGS[name], FRAME):
        assert_array_equal(encode_features(later, read_layout(fitted)), ENCODED)


def test_one_row_keeps_the_codes_of_the_fit():
    new = pd.DataFrame({"age": [None], "city": ["Lima"], "member": [False]})
    assert_array_equal(encode_features(new, read_layout(FRAME)), [[np.nan, UNSEEN, 0]])


def test_declared_categories_may_be_numbers_or_intervals():
    frame = pd.DataFrame({"zip": pd.Categorical([20, 3]), "band": pd.cut([1, 9], 2)})
    layout = read_layout(frame)
    assert_array_equal(encode_features(frame, layout), [[1, 0], [0, 1]])
    assert encode_features(frame.assign(zip=[3.0, 4.0]), layout)[:, 0].tolist() == [
        0,
        -1,
    ]


def test_sparse_stays_sparse():
    dense = np.array([[0, 2, 0], [1, 0, 3]])
    values = encode_features(sparse.coo_matrix(dense), read_layout(dense, [2, 0]))
    assert_array_equal(values.toarray(), dense[:, [2, 0]])


def test_chosen_columns_are_found_by_name_whatever_the_others_do():
    layout = read_layout(FRAME.assign(day=pd.Timestamp(0)), ["city", 0])
    assert layout["names"] == ["city", "age"]
    values = encode_features(FRAME.iloc[:, ::-1], layout)
    assert_array_equal(values, np.array(ENCODED)[:, [1, 0]])


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (FRAME.drop(columns="age"), r"lacks the columns \['age'\]"),
        (FRAME.assign(extra=1), r"new columns \['extra'\]"),
        (FRAME.iloc[:, ::-1], "new order"),
        (FRAME.to_numpy()[:, :2], "2 columns, and had 3"),
        (FRAME.assign(age="old"), "'age'.*held numbers"),
        (FRAME.assign(city=1), "'city'.*held ones"),
        (FRAME.assign(age=np.inf), "'age'.*infinite"),
    ],
)
def test_changes_since_the_fit_are_named(changed, message):
    with pytest.raises(ValueError, match=message):
        encode_features(changed, read_layout(FRAME))


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([f"id{k}" for k in range(100)], "raw text.*columns="),
        ([f"the film had {k % 30} good scenes" for k in range(900)], "raw text"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=3)}), "'day'.*columns="),
        ([1, "a"], "neither all numbers nor all strings"),
        ([{"a": 1}, {"a": 2}], "neither all numbers nor all strings"),
        (np.zeros((2, 3, 4)), "2-D"),
        (np.zeros((2, 0)), "no columns"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "several columns named 'a'"),
    ],
)
def test_unusable_features_are_refused(features, message):
    with pytest.raises(ValueError, match=message):
        read_layout(features)


@pytest.mark.parametrize("columns", ["town", [3], [True, False, True]])
def test_an_unknown_column_is_refused(columns):
    with pytest.raises(ValueError, match="not name one column of features"):
        read_layout(FRAME, columns)
