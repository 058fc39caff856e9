"""Tables read the wrong way round: a warning or an error, and silence on clean ones."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import logit

import skcal
from skcal.metrics import group_report, utility_calibration_error
from tests.inputs.test_inputs import DECLARING, run
from tests.simulate import predictions

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")
Y, PROBA = predictions(200, 2)
WORDS = np.array(["fraud", "ok"])[Y]
Y4, PROBA4 = predictions(400, 4)


@pytest.mark.parametrize("name", DECLARING)
@pytest.mark.filterwarnings("ignore:The temperature reached")
def test_an_opposed_column_warns(name):
    with pytest.warns(UserWarning, match="opposed.*second class") as caught:
        run(name, PROBA[:, 0], WORDS)
    assert caught.pop(UserWarning).filename.endswith("test_inputs.py")


@pytest.mark.parametrize(
    ("y", "scores", "input_type"),
    [
        (Y, PROBA[:, ::-1], "proba"),
        (Y, 1000 * logit(PROBA[:, 0]), "logits"),
        (Y, PROBA[:, 0] / 1000, "proba"),
        (Y4, PROBA4[:, [0, 3, 2, 1]], "proba"),
        (Y4, np.roll(PROBA4, 1, axis=1), "proba"),
    ],
    ids=["two columns", "margins", "tiny", "a swapped pair", "a cycle"],
)
def test_swapped_columns_warn_unless_they_are_declared(y, scores, input_type):
    binning = skcal.HistogramBinning(input_type=input_type)
    with pytest.warns(UserWarning, match="opposed.*classes="):
        binning.fit(scores, y)
    binning.set_params(classes=np.unique(y)).fit(scores, y)


def test_rare_events_among_many_rows_are_enough_to_see_it():
    generator = np.random.default_rng(0)
    y = np.arange(100_000) % 2500 == 7
    with pytest.warns(UserWarning, match="opposed"):
        utility_calibration_error(y, generator.beta(9 - 5 * y, 2))


def test_the_probe_is_independent_of_data_from_a_usual_seed():
    for seed in (0, 1, 42):
        generator = np.random.default_rng(seed)
        score = 1.0 * (generator.random(5000) < 0.1)
        y = generator.random(5000) < np.where(score, 0.25, 0.05)
        assert utility_calibration_error(y, score) > 0


@pytest.mark.parametrize("n_classes", [2, 5])
def test_useless_scores_are_not_called_opposed(n_classes):
    generator, copies = np.random.default_rng(0), np.repeat(np.arange(30), 30)
    for seed in range(30):
        y = generator.permutation(30) % n_classes
        proba = predictions(30, n_classes, seed=seed)[1]
        assert utility_calibration_error(y, proba, sample_weight=np.full(30, 900)) > 0
        skcal.HistogramBinning().fit(proba[copies], y[copies], groups=copies)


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


def test_a_lone_column_that_mentions_the_first_class_warns():
    with pytest.warns(UserWarning, match="p_fraud"):
        utility_calibration_error(WORDS, pd.Series(PROBA[:, 1], name="p_fraud"))


@pytest.mark.parametrize("index", [-100, -1, 255, 999])
@pytest.mark.filterwarnings("ignore:The scores are opposed")
def test_an_ignore_index_takes_no_column(index):
    y = np.where(Y4 == 1, index, Y4)
    fit, kept = skcal.HistogramBinning().fit, y != index
    with pytest.warns(UserWarning, match=f"ignore_index={index}"):
        fit(PROBA4, y)
    with pytest.raises(ValueError, match=f"ignore_index={index}"):
        utility_calibration_error(y, PROBA4, labels=range(4))
    assert fit(PROBA4, y, kept).classes_.tolist() == [0, 1, 2, 3]
    for labels in (y, np.where(np.arange(400) % 2 | kept, Y4, index)):
        assert utility_calibration_error(
            labels, PROBA4, sample_weight=kept
        ) == pytest.approx(utility_calibration_error(y[kept], PROBA4[kept]))


@pytest.mark.parametrize("classes", [[0, 255], [-1, 1], [-1, 0], [1, 2]], ids=str)
def test_usual_binary_labels_are_no_ignore_index(classes):
    fitted = skcal.HistogramBinning().fit(PROBA, np.array(classes)[Y])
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
