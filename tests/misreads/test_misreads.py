"""Tables read the wrong way round: an error, and silence on clean ones."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import skcal
from skcal.metrics import group_report, utility_calibration_error
from skcal.model_selection import compare_calibrators
from tests.simulate import predictions

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")
Y, PROBA = predictions(200, 2)
WORDS = np.array(["fraud", "ok"])[Y]
Y4, PROBA4 = predictions(400, 4)


@pytest.mark.parametrize(
    ("classes", "columns"),
    [
        (["No", "Yes"], ["p_Yes", "p_No"]),
        (["no", "yes"], ["YES", "NO"]),
        (["no", "yes"], ["probYes", "probNo"]),
        (["car", "cat"], ["P(cat)", "P(car)"]),
        (["fraud", "not fraud"], ["not_fraud_prob", "fraud_prob"]),
        (["fraud", "ok"], ["rest", "p_fraud"]),
        ([0, 1], ["p1", "p0"]),
        ([-1, 1], ["p_1", "p_-1"]),
        ([False, True], ["proba_True", "proba_False"]),
    ],
    ids=str,
)
def test_decorated_column_names_are_read(classes, columns):
    y, frame = np.array(classes)[Y], pd.DataFrame(PROBA[:, ::-1], columns=columns)
    ordered = frame[columns[::-1]]
    fitted = skcal.VectorScaling().fit(ordered, y)
    for misuse in (
        lambda: utility_calibration_error(y, pl.from_pandas(frame)),
        lambda: skcal.VectorScaling().fit(frame, y),
        lambda: fitted.predict_proba(frame),
        lambda: skcal.best_action(frame, np.eye(2), labels=classes),
    ):
        with pytest.raises(ValueError, match="would be read as"):
            misuse()


@pytest.mark.parametrize(
    ("y", "scores"),
    [
        (Y4, pd.DataFrame(PROBA4, columns=["p1", "p2", "p3", "p4"])),
        (Y4 + 1, pl.DataFrame(PROBA4)),
        (Y, pd.Series(PROBA[:, 1], name="model_0")),
        (WORDS, pd.Series(PROBA[:, 1], name="p_not_fraud")),
        (WORDS, pd.DataFrame(PROBA, columns=["fraud_model_a", "fraud_model_b"])),
    ],
    ids=range(5),
)
def test_names_that_say_nothing_pass(y, scores):
    expected = utility_calibration_error(y, scores.to_numpy())
    assert utility_calibration_error(y, scores) == pytest.approx(expected)


def test_decorated_names_of_labels_in_another_order_are_refused():
    y = pd.DataFrame({"cat": Y, "dog": Y4[:200] == 0, "owl": 0}).astype(int)
    scores = pd.DataFrame(PROBA[:, [0, 1, 1]], columns=["p_dog", "p_cat", "p_owl"])
    with pytest.raises(ValueError, match="'p_dog' is not in the same place"):
        skcal.MultilabelCalibration().fit(scores, y)


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_a_lone_column_that_mentions_the_first_class_needs_labels(series):
    column = series(PROBA[:, 1].tolist()).rename("fraud_model")
    with pytest.raises(ValueError, match=r"fraud_model.*labels="):
        utility_calibration_error(WORDS, column)
    with pytest.raises(ValueError, match=r"fraud_model.*classes="):
        skcal.HistogramBinning().fit(column, WORDS)
    assert utility_calibration_error(
        WORDS, column, labels=["fraud", "ok"]
    ) == utility_calibration_error(Y, PROBA[:, 1])
    with pytest.raises(ValueError, match="p_fraud"):
        utility_calibration_error(
            WORDS, column.rename("p_fraud"), labels=["fraud", "ok"]
        )


def test_a_fitted_map_still_predicts_for_such_a_column():
    fitted = skcal.HistogramBinning().fit(PROBA[:, 1], WORDS)
    with pytest.warns(UserWarning, match="p_fraud"):
        proba = fitted.transform(pd.Series(PROBA[:, 1], name="p_fraud"))
    np.testing.assert_array_equal(proba, fitted.transform(PROBA[:, 1]))


GRADES = ["poor", "fair", "good", "best"]


def in_arrow(y, order):
    return pa.array(pd.Categorical(y, order, ordered=True))


@pytest.mark.parametrize(
    "ordered",
    [
        lambda y, order: pd.Categorical(y, order, ordered=True),
        lambda y, order: pd.Series(pd.Categorical(y, order, ordered=True)),
        lambda y, order: pl.Series(y, dtype=pl.Enum(order)),
        in_arrow,
        lambda y, order: in_arrow(y, order).to_pandas(types_mapper=pd.ArrowDtype),
    ],
    ids=["categorical", "series", "enum", "arrow", "arrow in pandas"],
)
def test_ordered_labels_that_are_not_sorted_need_their_columns_named(ordered):
    # Too few rows for the scores to show the order.
    codes, proba = np.arange(8) % 4, PROBA4[:8]
    y, expected = np.array(GRADES)[codes], utility_calibration_error(codes, proba)
    with pytest.raises(ValueError, match=r"ordered as \['poor'.*classes="):
        skcal.HistogramBinning().fit(proba, ordered(y, GRADES))
    with pytest.raises(ValueError, match=r"ordered as.*labels="):
        utility_calibration_error(ordered(y, GRADES), proba)
    with pytest.raises(ValueError, match=r"ordered as.*classes="):
        compare_calibrators(None, proba, ordered(y, GRADES), cv=2)
    with pytest.raises(ValueError, match=r"ordered as.*classes="):
        skcal.LabelShiftCorrection().fit(proba, ordered(y, GRADES))
    named = pd.DataFrame(proba, columns=GRADES)[sorted(GRADES)]
    for labels, scores, declared in (
        (ordered(y, GRADES), proba, GRADES),
        (ordered(y, GRADES), named.add_prefix("p_"), None),
        (ordered(y, sorted(GRADES)), named.to_numpy(), None),
        (pd.Categorical(y, GRADES), named.to_numpy(), None),
        (pl.Series(y, dtype=pl.Categorical), named.to_numpy(), None),
    ):
        error = utility_calibration_error(labels, scores, labels=declared)
        assert error == pytest.approx(expected)


@pytest.mark.parametrize("index", [-100, -1, 255, 999])
def test_an_ignore_index_takes_no_column(index):
    y = np.where(Y4 == 1, index, Y4)
    fit, kept = skcal.HistogramBinning().fit, y != index
    with pytest.raises(ValueError, match=f"ignore_index={index}"):
        fit(PROBA4, y)
    with pytest.raises(ValueError, match=f"ignore_index={index}"):
        utility_calibration_error(y, PROBA4, labels=range(4))
    assert fit(PROBA4, y, kept).classes_.tolist() == [0, 1, 2, 3]
    for labels in (y, np.where(np.arange(400) % 2 | kept, Y4, index)):
        assert utility_calibration_error(
            labels, PROBA4, sample_weight=kept
        ) == pytest.approx(utility_calibration_error(y[kept], PROBA4[kept]))


def test_minus_one_before_class_numbers_is_refused_whatever_the_scores():
    with pytest.raises(ValueError, match="ignore_index=-1"):
        utility_calibration_error(np.arange(8) % 4 - 1, PROBA4[:8])


@pytest.mark.parametrize(
    "classes", [[-100, 0], [-100, 0, 1, 255], [-100, 10, 20], [-1, 0, 1]], ids=str
)
def test_other_marks_take_no_column_unless_they_are_declared(classes):
    y, proba = predictions(600, len(classes))
    y = np.array(classes)[(y + 1) % len(classes)]
    with pytest.raises(ValueError, match=f"If {classes[0]} marks rows"):
        utility_calibration_error(y, proba)
    assert utility_calibration_error(y, proba, labels=np.roll(classes, -1)) > 0


@pytest.mark.parametrize(
    "classes",
    [[0, 255], [-1, 1], [-1, 0], [1, 2], [-1, 0, 1], [-2, 0, 2], [-100, 0, 100]],
    ids=str,
)
def test_usual_labels_are_no_ignore_index(classes):
    y, proba = predictions(200, len(classes))
    fitted = skcal.HistogramBinning().fit(proba, np.array(classes)[y])
    assert fitted.classes_.tolist() == classes


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (pd.Series([f"{p:.0%}" for p in PROBA[:, 1]]), "percentages.*100"),
        ([["32 %", "68 %"]] * 200, "percentages.*100"),
        (["0,32"] * 200, "decimal point"),
        (pd.DataFrame(PROBA).assign(label=WORDS), "columns of text"),
        (pd.Series(list(PROBA)), "numpy.stack"),
    ],
    ids=range(5),
)
def test_scores_that_are_no_numbers_name_the_mend(scores, message):
    with pytest.raises(ValueError, match=message):
        utility_calibration_error(Y, scores)


MONTHS = pd.Series(pd.to_datetime(["2024-01-01", "2024-02-01"] * 100))
DATES = [
    *(MONTHS.dt.as_unit(unit) for unit in ("ns", "us", "s")),
    MONTHS.to_numpy().astype("datetime64[M]"),
    MONTHS.dt.date,
    pl.Series(MONTHS.dt.date.tolist()),
]


@pytest.mark.parametrize(
    "spellings",
    [
        DATES,
        [{"month": each, "site": np.ones(200)} for each in DATES],
        [(MONTHS - MONTHS[0]).dt.as_unit(unit) for unit in ("ns", "s")],
        [MONTHS.dt.tz_localize("UTC").dt.tz_convert(z) for z in ("UTC", "Asia/Tokyo")],
    ],
    ids=["dates", "intersections", "durations", "time zones"],
)
def test_dates_in_any_unit_are_the_same_groups(spellings):
    for fitted_on in (spellings[0], spellings[-1]):
        fitted = skcal.GroupwiseCalibration().fit(PROBA, Y, None, fitted_on)
        fair = skcal.MultiDistributionCalibrator(skcal.VectorScaling())
        fair.fit(PROBA, Y, None, fitted_on)
        for each in spellings:
            np.testing.assert_array_equal(
                fitted.transform(PROBA, each), fitted.transform(PROBA, fitted_on)
            )
        for each in (spellings[0], spellings[-1]):
            report = group_report(Y, PROBA, sensitive_features=each, model=fair)
            assert not report.isna().any(axis=None)


def test_an_unknown_date_is_shown_as_a_date():
    fitted = skcal.GroupwiseCalibration().fit(PROBA, Y, None, DATES[0])
    with pytest.raises(ValueError, match=r"2024-01-02.*2024-01-01"):
        fitted.transform(PROBA, DATES[0] + dt.timedelta(days=1))
