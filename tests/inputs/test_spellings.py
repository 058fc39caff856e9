"""A value in another spelling is the same value, or an error that shows both."""

import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

import skcal
from skcal import metrics
from skcal._inputs import (
    UNSEEN,
    Vocabulary,
    encode_features,
    read_layout,
    read_membership,
)
from skcal.model_selection import calibration_scorer, compare_calibrators
from skcal.monitoring import CalibrationMonitor
from skcal.utilities import Decision
from tests.inputs.test_inputs import DECLARING, GROUPED, PROBA, SUBJECTS, N, Y, run
from tests.public import sites

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")
RESPELLINGS = {
    "case": str.upper,
    "spaces": lambda text: f" {text.replace(' ', chr(0xA0))}\t",
    "unicode": lambda text: unicodedata.normalize("NFD", text),
}
each_respelling = pytest.mark.parametrize(
    "respell", RESPELLINGS.values(), ids=RESPELLINGS
)
CITY = np.array(["são paulo", "zürich"])[sites(N)]
CLASSES = np.array(["bénin", "léger", "sévère"])
DAY = pd.Series(pd.to_datetime(["2024-01-01", "2024-06-01"], utc=True)[sites(N)])


def sloppy(values, respell=None, every=5):
    """Respell some of the values, in one way or in all at once."""
    ways = [respell] if respell else RESPELLINGS.values()
    values = list(map(str, values))
    for way in ways:
        values[::every] = map(way, values[::every])
    return values


@pytest.mark.parametrize("name", GROUPED)
def test_populations(name):
    if name == "GroupwiseCalibration":
        fit = skcal.GroupwiseCalibration().fit
        got, expected = (
            fit(PROBA, Y, None, g).transform(PROBA, g) for g in (sloppy(CITY), CITY)
        )
    else:
        got, expected = (run(name, PROBA, Y, groups=g) for g in (sloppy(CITY), CITY))
    np.testing.assert_array_equal(got, expected)


@each_respelling
def test_the_tidy_and_common_spelling_names_a_population(respell):
    names, codes = read_membership({"city": sloppy(CITY, respell), "old": Y > 0}, N)
    assert [each[0] for each in names[codes]] == CITY.tolist()


@pytest.mark.parametrize("name", SUBJECTS)
def test_labels_follow_the_declared_classes(name):
    got, expected = (
        run(name, PROBA, y, classes=CLASSES) for y in (sloppy(CLASSES[Y]), CLASSES[Y])
    )
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("name", DECLARING)
def test_labels_that_would_become_classes_are_refused(name):
    with pytest.raises(ValueError, match=r"'LÉGER', 'léger'.*differ only in spelling"):
        run(name, PROBA, np.where(Y == 2, "LÉGER", CLASSES[Y]))


@each_respelling
def test_models_are_not_fitted_to_two_spellings_of_a_label(respell):
    y = sloppy(CLASSES[Y], respell)
    for call in (
        skcal.RecalibratedClassifier(GaussianNB()).fit,
        skcal.MultiDistributionCalibrator(LogisticRegression(), over="classes").fit,
        lambda X, y: compare_calibrators(GaussianNB(), X, y),
    ):
        with pytest.raises(ValueError, match="differ only in spelling"):
            call(PROBA, y)


def test_classes_that_are_declared_apart_stay_apart():
    tokens = np.array([" the", "The", "the"])
    expected = skcal.VectorScaling().fit(PROBA, Y).transform(PROBA)
    fitted = skcal.VectorScaling(classes=tokens).fit(PROBA, tokens[Y])
    np.testing.assert_array_equal(fitted.transform(PROBA), expected)
    frozen = FrozenEstimator(GaussianNB().fit(PROBA, tokens[Y]))
    wrapper = skcal.RecalibratedClassifier(frozen, skcal.VectorScaling())
    assert wrapper.fit(PROBA, tokens[Y]).classes_.tolist() == tokens.tolist()
    with pytest.raises(ValueError, match=r"'THE'.*spelling"):
        fitted.score(PROBA, ["THE"] * N)


def test_accuracy_and_cost_tables_read_respelled_labels():
    fitted = skcal.VectorScaling().fit(PROBA, CLASSES[Y])
    assert fitted.score(PROBA, sloppy(CLASSES[Y])) == fitted.score(PROBA, CLASSES[Y])
    table = np.arange(6).reshape(3, 2) % 4
    costs = pd.DataFrame(table, sloppy(CLASSES, every=1))[::-1]
    got = metrics.expected_cost(CLASSES[Y], PROBA, costs=Decision(costs))
    assert got == metrics.expected_cost(Y, PROBA, costs=table)


def test_clusters():
    ids = [f"visit {number}" for number in np.arange(N) // 4]
    numbers = [str(at // 4) if at % 3 else at // 4 for at in range(N)]
    expected = metrics.validation_statistics(Y, PROBA, groups=ids)
    for groups in sloppy(ids), numbers:
        pd.testing.assert_frame_equal(
            metrics.validation_statistics(Y, PROBA, groups=groups), expected
        )


@each_respelling
def test_features_in_fit_and_later(respell):
    clean, mixed = ({"city": each} for each in (CITY, sloppy(CITY, respell)))
    layout = read_layout(mixed)
    assert layout["categories"] == read_layout(clean)["categories"]
    for table in mixed, {"city": sloppy(CITY, respell, every=1)}:
        np.testing.assert_array_equal(encode_features(table, layout)[:, 0], sites(N))


@pytest.mark.parametrize(
    ("first", "later"),
    [(CITY, sloppy(CITY, every=1)), (DAY, DAY.dt.tz_convert("Asia/Tokyo"))],
    ids=["text", "zones"],
)
def test_later_batches(first, later):
    by_group = skcal.GroupwiseCalibration().fit(PROBA, Y, None, first)
    np.testing.assert_array_equal(
        by_group.transform(PROBA, later), by_group.transform(PROBA, first)
    )
    fair = skcal.MultiDistributionCalibrator(skcal.VectorScaling()).fit(
        PROBA, Y, None, first
    )
    report = metrics.group_report(
        Y, PROBA, sensitive_features=later, model=fair, n_resamples=9
    )
    np.testing.assert_array_equal(report["weight"], fair.group_weights_)
    monitor = CalibrationMonitor().update(Y, PROBA, sensitive_features=first)
    monitor = pickle.loads(pickle.dumps(monitor)).update(
        Y[1:], PROBA[1:], sensitive_features=later[1:]
    )
    assert len(monitor.populations_) == 2
    layout = read_layout({"key": pd.Categorical(first)})
    np.testing.assert_array_equal(
        encode_features({"key": later}, layout)[:, 0], sites(N)
    )


def test_single_letters():
    assert read_membership(["M", "f", "m", "F", "M", "F"], 6)[0].tolist() == ["F", "M"]
    with pytest.raises(ValueError, match=r"\['A', 'a'\] differ only in spelling"):
        read_membership(["A", "A", "a", "B"], 4)
    with pytest.raises(ValueError, match=r"\['a'\].*known \['A'\]"):
        Vocabulary(["A", "B"], "grades").find(["a"])
    assert len(read_membership(["A", "a"], 2, "groups")[0]) == 2
    letters = np.array(["A", "B", "a"])
    assert skcal.VectorScaling().fit(PROBA, letters[Y]).classes_.tolist() == [
        "A",
        "B",
        "a",
    ]


@pytest.mark.parametrize(
    ("known", "new"),
    [
        ([1, 2], "1"),
        (["1", "2"], 3),
        (DAY[:2], pd.Timestamp("2024-01-01")),
        ([("a", 1)], ("a", "2")),
    ],
    ids=["text", "number", "no zone", "intersection"],
)
def test_a_value_in_another_form_is_refused(known, new):
    with pytest.raises(ValueError, match=r"same form|only in spelling"):
        Vocabulary(known, "sites").find([new])


def test_a_new_value_is_unseen():
    assert (
        Vocabulary(["north", "2024-01-01"], "sites")
        .find(["nort", "2024-99-01"])
        .tolist()
        == [UNSEEN] * 2
    )


def test_a_batch_is_read_by_what_the_fit_knew():
    by_group = skcal.GroupwiseCalibration(unknown_group="pooled")
    expected = by_group.fit(PROBA, Y, None, sites(N)).transform(PROBA, sites(N))
    # A release kept such spellings apart, and its files still do.
    by_group.groups_ = np.array(["CO", "Co"], dtype=object)
    np.testing.assert_array_equal(
        by_group.transform(PROBA, by_group.groups_[sites(N)]), expected
    )
    by_group.groups_ = np.array(["F", "M"], dtype=object)
    np.testing.assert_array_equal(
        by_group.transform(PROBA[:3], ["f", "m", "X"])[:2], expected[:2]
    )


def test_another_librarys_metric_gets_the_known_spellings():
    fitted, scorer = (
        skcal.VectorScaling().fit(PROBA, CLASSES[Y]),
        calibration_scorer(log_loss),
    )
    assert scorer(fitted, PROBA, sloppy(CLASSES[Y])) == scorer(
        fitted, PROBA, CLASSES[Y]
    )


def test_a_graph_knows_the_spellings_of_the_fit():
    onnxruntime = pytest.importorskip("onnxruntime")
    city, y = np.tile(sloppy(CITY), 5), np.tile(np.where(sites(N), 0, Y), 5)
    proba, mapping = (
        np.tile(PROBA, (5, 1)),
        skcal.Multicalibration(init=skcal.VectorScaling(), cv=2),
    )
    expected = mapping.fit(proba, y, features=city).predict_proba(proba, features=city)
    graph = skcal.export.to_onnx(mapping, PROBA, features=CITY)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    (got,) = session.run(None, {"X": proba, "features": city.astype(object)})
    np.testing.assert_allclose(got, expected, atol=1e-6)
