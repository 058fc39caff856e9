"""Ordinary and bad inputs, through every public map, wrapper, metric and scorer.

Each subject takes scores, labels and keywords and returns numbers, so that one test of
an input covers them all.
"""

import dataclasses
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator

import skcal
from skcal import metrics, model_selection
from skcal.utilities import Decision
from tests.public import (
    CLASSES,
    MAPS,
    METRICS,
    WITHOUT_TREES,
    build_quick,
    needed,
    predict,
    sites,
    takes,
)
from tests.simulate import log_loss, predictions

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")

N = 120
Y, PROBA = predictions(N)
COUNTS = np.random.default_rng(0).integers(1, 4, N)


class Echo(ClassifierMixin, BaseEstimator):
    """A fitted model whose features are its probabilities."""

    def __init__(self, classes):
        self.classes = self.classes_ = classes

    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return self.classes_[np.argmax(X, axis=1)]


def echo(y, classes):
    return Echo(np.asarray(sorted(set(y) - {None}) if classes is None else classes))


def n_classes_of(scores):
    return max((*np.shape(scores), 2)[1], 2)


def fitted(name, scores, y, weight=None, groups=None, classes=None, **params):
    if name == "RecalibratedClassifier":
        model = CLASSES[name](FrozenEstimator(echo(y, classes)), skcal.VectorScaling())
    else:
        model = build_quick(name, classes=classes, **params)
    return model.fit(scores, y, weight, **needed(model, "fit", len(y), groups))


def numbers(result):
    if isinstance(result, metrics.SegmentAudit):
        result = result.segments.set_index(["segment", "quantity"])
    if isinstance(result, pd.DataFrame | pd.Series):
        return result.to_numpy(dtype=float).ravel()
    if dataclasses.is_dataclass(result):
        result = tuple(vars(result).values())
    if isinstance(result, tuple):
        return np.concatenate([numbers(part) for part in result])
    is_measured = np.asarray(result).dtype.kind == "f"
    return np.ravel(result) if is_measured else np.empty(0)


def measure(name, scores, y, weight=None, groups=None, classes=None, **options):
    groups = sites(len(y)) if groups is None else groups
    if name.endswith("_scorer"):
        with config_context(enable_metadata_routing=True):
            factory = getattr(model_selection, name)
            general = takes(factory, "metric")
            scorer = factory(metrics.binned_calibration_error) if general else factory()
        by_group = {"sensitive_features": groups} if name in GROUPED else {}
        by_group |= {"features": groups} if "segment" in name else {}
        return numbers(
            scorer(echo(y, classes), scores, y, sample_weight=weight, **by_group)
        )
    metric = getattr(metrics, name)
    offered = {
        "costs": np.abs(np.subtract.outer(range(n_classes_of(scores)), [0.2, 1.3])),
        "witness": np.sqrt,
        "other_proba": scores,
        "sensitive_features": groups,
        "n_resamples": 9,
        "n_draws": 9,
    }
    extra = {key: value for key, value in offered.items() if takes(metric, key)}
    extra |= {"features": groups} if "segment" in name else {}
    return numbers(
        metric(y, scores, labels=classes, sample_weight=weight, **extra | options)
    )


def run(name, scores, y, *, new=None, **given):
    if name not in CLASSES:
        return measure(name, scores, y, **given)
    model = fitted(name, scores, y, **given)
    return predict(model, scores if new is None else new)


@cache
def clean(name):
    return run(name, PROBA, Y)


SCORERS = [name for name in model_selection.__all__ if name.endswith("_scorer")]
SCORERS.remove("multilabel_calibration_scorer")
SUBJECTS = [*CLASSES, *METRICS, *SCORERS]
GROUPED = [
    *(name for name, cls in CLASSES.items() if takes(cls.fit, "sensitive_features")),
    *(name for name in METRICS if takes(getattr(metrics, name), "sensitive_features")),
    "disparity_scorer",
    "worst_group_scorer",
]
# These get their classes and input type from the model that they are given.
DECLARING = [
    name for name in SUBJECTS if name not in ["RecalibratedClassifier", *SCORERS]
]
ON_SCORES = [name for name in CLASSES if name in DECLARING]
# These estimate noise, and read whole weights as sampling weights.
AUDITS = [name for name in METRICS if takes(getattr(metrics, name), "weight_type")]
AUDITS.remove("loss_decomposition")
everywhere = pytest.mark.parametrize("name", SUBJECTS)
every_estimator = pytest.mark.parametrize("name", CLASSES)


def same(actual, expected, atol=1e-6):
    assert np.size(expected)
    np.testing.assert_allclose(actual, expected, atol=atol, rtol=0)


def shuffled_index(values):
    return pd.Series(values, index=np.random.default_rng(0).permutation(len(values)))


class Tensor:
    """Converts as a CPU torch tensor does, and offers nothing else of NumPy's."""

    def __init__(self, values):
        self.values, self.shape = values, values.shape

    def __array__(self, dtype=None):
        return np.asarray(self.values, dtype)

    def __len__(self):
        return len(self.values)

    def __getitem__(self, rows):
        return Tensor(self.values[rows])


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


LABELS = {
    "strings": np.array(["a", "b", "c"])[Y],
    "string list": [["a", "b", "c"][label] for label in Y],
    "from one": Y + 1,
    "from minus one": Y - 1,
    "tens": 10 * Y + 10,
    "floats": Y.astype(float),
    "objects": Y.astype(object),
    "categorical": pd.Categorical.from_codes(2 - Y, ["c", "b", "a", "unused"]),
    "nullable": pd.array(Y, dtype="Int64"),
    "shuffled index": shuffled_index(Y),
    "polars": pl.Series(np.array(["a", "b", "c"])[Y]),
}


@everywhere
@pytest.mark.parametrize("spelling", LABELS)
def test_labels_in_any_spelling(name, spelling):
    same(run(name, PROBA, LABELS[spelling]), clean(name))


CONTAINERS = {
    "list": np.ndarray.tolist,
    "pandas": lambda a: pd.DataFrame(a, index=np.arange(len(a))[::-1]),
    "polars": pl.DataFrame,
    "column-major": np.asfortranarray,
    "read-only": read_only,
    "tensor": Tensor,
    "rows that sum to 0.999": lambda a: a * 0.999,
    "rows that sum to 1.00002": lambda a: a * 1.00002,
}


@everywhere
@pytest.mark.parametrize("container", CONTAINERS)
def test_scores_in_any_container(name, container):
    same(run(name, CONTAINERS[container](PROBA), Y), clean(name))


@everywhere
def test_memory_mapped_scores(name, tmp_path):
    np.save(tmp_path / "scores.npy", PROBA)
    same(run(name, np.load(tmp_path / "scores.npy", mmap_mode="r"), Y), clean(name))


@everywhere
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_narrow_floats_equal_their_float64_values(name, dtype):
    narrow = PROBA.astype(dtype)
    same(run(name, narrow, Y), run(name, narrow.astype(float), Y))


def test_metrics_on_many_half_precision_rows():
    y, proba = predictions(100_000)
    for metric in (metrics.utility_calibration_error, metrics.binned_calibration_error):
        assert metric(y, proba.astype(np.float16)) == pytest.approx(
            metric(y, proba), 1e-3
        )


@everywhere
@pytest.mark.parametrize("decimals", [2, 4])
@pytest.mark.filterwarnings("ignore:.*exactly 0 or 1 are wrong")
def test_rounded_probabilities_are_renormalised(name, decimals):
    rounded = PROBA.round(decimals)
    rounded[0] = [1.00001, 0, 0]
    same(run(name, rounded, Y), run(name, rounded / rounded.sum(1, keepdims=True), Y))


def test_rounding_tolerance_grows_with_the_classes():
    y, proba = predictions(200, 100, sharpness=1)
    rounded = proba.round(2)
    assert rounded.sum(axis=1).min() < 0.95
    same(
        measure("utility_calibration_error", rounded, y),
        measure(
            "utility_calibration_error", rounded / rounded.sum(1, keepdims=True), y
        ),
    )
    with pytest.raises(ValueError, match="further from 1 than rounding"):
        metrics.utility_calibration_error(y, 0.95 * proba)


@pytest.mark.parametrize("name", DECLARING)
def test_one_column_is_the_second_class(name):
    y, proba = predictions(N, 2)
    expected = run(name, proba, y)
    same(run(name, proba[:, 1], y == 1), expected)
    same(run(name, proba[:, 1:], 2 * y - 1), expected)


@pytest.mark.parametrize(
    "name", [name for name in SUBJECTS if name not in (*AUDITS, "disparity_scorer")]
)
def test_whole_weights_equal_repeated_rows(name):
    rows = np.repeat(np.arange(N), COUNTS)
    repeated = run(name, PROBA[rows], Y[rows], groups=sites(N)[rows], new=PROBA)
    same(run(name, PROBA, Y, weight=shuffled_index(COUNTS)), repeated)


@everywhere
def test_zero_weights_equal_dropped_rows(name):
    keep = COUNTS > 1
    dropped = run(name, PROBA[keep], Y[keep], groups=sites(N)[keep], new=PROBA)
    same(run(name, PROBA, Y, weight=keep.tolist()), dropped)


@everywhere
def test_weights_that_sum_to_one_equal_weights_of_mean_one(name):
    weight = np.random.default_rng(0).uniform(0.2, 1, N)
    expected = run(name, PROBA, Y, weight=weight / weight.mean())
    same(run(name, PROBA, Y, weight=weight / weight.sum()), expected)


@pytest.mark.parametrize("name", GROUPED)
def test_groups_in_any_spelling(name):
    names = np.array(["north", "south"])[sites(N)]
    for groups in (
        shuffled_index(sites(N)),
        pl.Series(sites(N)),
        sites(N)[:, None] > 0,
    ):
        same(run(name, PROBA, Y, groups=groups), clean(name))
    if name not in CLASSES:
        for groups in (names.tolist(), pd.DataFrame({"site": names, "all": 1})):
            same(run(name, PROBA, Y, groups=groups), clean(name))


@pytest.mark.parametrize("name", GROUPED)
def test_a_group_of_one_row_and_a_group_of_one_class(name):
    groups = sites(N)
    groups[0], groups[np.flatnonzero(Y == 1)[-10:]] = 2, 3
    assert not np.isnan(run(name, PROBA, Y, groups=groups)).any()


@every_estimator
def test_a_row_does_not_depend_on_its_batch(name):
    model = fitted(name, PROBA, Y)
    alone = [predict(model, PROBA[[row]], sites(N)[[row]])[0] for row in range(20)]
    same(alone, clean(name)[:20], 1e-12)
    same(predict(model, PROBA[::-1], sites(N)[::-1])[::-1], clean(name), 1e-12)


@pytest.mark.parametrize("name", WITHOUT_TREES)
def test_classes_in_unsorted_order_keep_their_columns(name):
    order = [2, 0, 1]
    model = fitted(name, PROBA[:, order], Y, classes=order)
    assert model.classes_.tolist() == order
    assert model.get_feature_names_out().tolist() == ["2", "0", "1"]
    same(predict(model, PROBA[:, order]), clean(name)[:, order], 1e-5)


@pytest.mark.parametrize("name", ON_SCORES)
def test_logits_equal_their_softmax(name):
    logits = np.log(PROBA) + np.random.default_rng(0).normal(0, 50, (N, 1))
    same(run(name, logits, Y, input_type="logits"), clean(name))
    logits[:30, 0] = -np.inf
    same(
        run(name, logits, Y, input_type="logits"), run(name, softmax(logits, axis=1), Y)
    )


@pytest.mark.parametrize(
    "name",
    [n for n in MAPS if n.startswith(("Temp", "Vector", "Spline", "Dirich", "Util"))],
)
@pytest.mark.parametrize("scale", [1e4, 1e-4])
def test_the_scale_of_logits_does_not_matter(name, scale):
    given = {"init": skcal.VectorScaling()} if name == "UtilityPatching" else {}
    scaled = run(name, scale * np.log(PROBA), Y, input_type="logits", **given)
    same(scaled, run(name, PROBA, Y, **given))


@pytest.mark.parametrize("name", ["StackedCalibration", "UtilityPatching"])
def test_huge_logits_through_a_blend_with_the_unchanged_scores(name):
    huge = run(name, 1e4 * np.log(PROBA), Y, input_type="logits")
    assert log_loss(Y, huge) < 1.03 * log_loss(Y, clean(name))


def assert_distribution(proba):
    assert proba.min() > 0
    same(proba.sum(axis=1), np.ones(len(proba)), 1e-9)


@every_estimator
@pytest.mark.parametrize("votes", [1, 5])
def test_exact_zeros_and_ones_give_a_sensible_held_out_loss(name, votes):
    y, proba = predictions(900)
    proba = np.random.default_rng(0).multinomial(votes, proba) / votes
    mapped = run(name, proba[:400], y[:400], new=proba[400:])
    assert_distribution(mapped)
    assert log_loss(y[400:], mapped) < 1.5


@every_estimator
def test_published_scores_with_zeros_on_the_true_class(name, shared_data):
    data = shared_data("20news_cleanlab")
    rows = np.random.default_rng(0).permutation(len(data["y"]))
    proba, y = data["proba"][rows], data["y"][rows]
    mapped = run(name, proba[:1500], y[:1500], new=proba[1500:])
    assert log_loss(y[1500:], mapped) < log_loss(y[1500:], proba[1500:].clip(1e-15))


@every_estimator
@pytest.mark.filterwarnings("ignore:The temperature reached its upper bound")
def test_equal_rows_approach_the_base_rates(name):
    y = np.repeat([0, 1, 2], [300, 900, 1800])
    params = {"fit_intercept": True} if name == "TemperatureScaling" else {}
    params |= {"per_class": True} if name == "SplineScaling" else {}
    mapped = run(name, np.tile([0.5, 0.3, 0.2], (3000, 1)), y, **params)
    same(mapped[0], [0.1, 0.3, 0.6], 0.03)


@every_estimator
@pytest.mark.filterwarnings("ignore:The calibration rows are perfectly separable")
def test_separable_rows_give_no_zeros(name):
    assert_distribution(run(name, PROBA, PROBA.argmax(axis=1)))


@every_estimator
@pytest.mark.filterwarnings("ignore:The temperature reached its upper bound")
@pytest.mark.parametrize("sharpness", [-2, 1e-9])
def test_useless_scores_are_made_no_worse(name, sharpness):
    y, proba = predictions(N, sharpness=sharpness)
    # Opposed scores are refused unless their order is declared.
    mapped = run(name, proba, y, classes=[0, 1, 2])
    assert log_loss(y, mapped) <= log_loss(y, proba) + 1e-9


@every_estimator
@pytest.mark.parametrize("rows_of_class", [0, 1])
def test_a_class_with_no_row_or_one_keeps_its_column(name, rows_of_class):
    keep = (Y != 1) | (np.cumsum(Y == 1) <= rows_of_class)
    mapped = run(name, PROBA[keep], Y[keep], classes=[0, 1, 2], new=PROBA)
    assert_distribution(mapped)
    assert mapped.shape == PROBA.shape
    assert log_loss(Y, mapped) < 4


def with_entry(values, entry):
    changed = np.array(values, dtype=float if entry is not None else object)
    changed[5] = entry
    return changed


BAD = {
    "NaN score": ({"scores": with_entry(PROBA, np.nan)}, "NaN.*row 5"),
    "infinite score": ({"scores": with_entry(PROBA, np.inf)}, r"\+inf.*row 5"),
    "logits": ({"scores": np.log(PROBA)}, "input_type"),
    "positive logits": (
        {"scores": np.log(PROBA) + 30.0 * (PROBA > 0)},
        "input_type|100",
    ),
    "percentages": ({"scores": 100 * PROBA}, "divide by 100"),
    "row of zeros": ({"scores": with_entry(PROBA, 0)}, "row 5 is all zeros"),
    "masked scores": ({"scores": np.ma.masked_less(PROBA, 0.01)}, "masked"),
    "label with no column": (
        {"y": Y + 1, "classes": [0, 1, 2]},
        r"\[3\] have no column",
    ),
    "too few labels": ({"y": Y[:-1]}, "length 119"),
    "no rows": ({"scores": PROBA[:0], "y": Y[:0]}, "empty|0 sample"),
    "missing label": ({"y": with_entry(Y, None)}, "missing values"),
    "NaN label": ({"y": with_entry(Y, np.nan), "classes": [0, 1, 2]}, "missing values"),
    "continuous labels": ({"y": PROBA[:, 0], "classes": [0, 1, 2]}, "continuous"),
    "one-hot labels": ({"y": np.eye(3)[Y], "classes": [0, 1, 2]}, "argmax"),
    "negative weight": ({"weight": with_entry(COUNTS, -1)}, "not negative.*row 5"),
    "NaN weight": ({"weight": with_entry(COUNTS, np.nan)}, "finite.*row 5"),
    "too few weights": ({"weight": COUNTS[:-1]}, "length 119"),
}


@everywhere
@pytest.mark.parametrize("fault", BAD)
def test_bad_input_names_its_cause(name, fault):
    changes, message = BAD[fault]
    given = {"scores": PROBA, "y": Y} | changes
    if fault == "no rows" and name in SCORERS:
        given["classes"] = [0, 1, 2]
    with pytest.raises(ValueError, match=message):
        run(name, **given)


@pytest.mark.parametrize("name", DECLARING)
def test_ambiguous_columns_are_refused(name):
    argument = "classes=" if name in CLASSES else "labels="
    with pytest.raises(ValueError, match=argument):
        run(name, predictions(N, 4)[1], Y + 1)
    with pytest.raises(ValueError, match=argument):
        run(name, pd.DataFrame(PROBA, columns=["c", "b", "a"]), LABELS["strings"])


@pytest.mark.parametrize("name", GROUPED)
def test_bad_groups_name_their_cause(name):
    for groups, message in [
        (with_entry(sites(N), None), "missing values"),
        (["a", np.nan] * (N // 2), "missing values"),
        (PROBA[:, 0], "continuous"),
        (sites(N - 1), "length 119"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(name, PROBA, Y, groups=groups)


def test_a_million_groups_are_refused_with_the_limit():
    y = np.arange(10**6) % 2
    with pytest.raises(ValueError, match="limit of 5,000"):
        metrics.worst_group_loss(y, y / 2, sensitive_features=np.arange(10**6))


@every_estimator
def test_bad_scores_are_refused_at_prediction(name):
    model = fitted(name, PROBA, Y)
    for scores in (np.log(PROBA), with_entry(PROBA, np.nan), predictions(N, 4)[1]):
        with pytest.raises(ValueError, match=r"input_type|NaN|expecting 3"):
            predict(model, scores)


@pytest.mark.parametrize("name", ON_SCORES)
def test_an_interrupted_fit_leaves_the_estimator_as_it_was(name, monkeypatch):
    unfitted, model = build_quick(name), fitted(name, PROBA, Y)

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        for method in ("proba", "log_scores"):
            patch.setattr(skcal._arrays.Scores, method, interrupt)
        for estimator in (unfitted, model):
            with pytest.raises(KeyboardInterrupt):
                estimator.fit(predictions(N, 4)[1], Y, **needed(model, "fit", N))
    with pytest.raises(NotFittedError):
        predict(unfitted, PROBA)
    same(predict(model, PROBA), clean(name), 0)


def test_a_cost_matrix_of_the_wrong_shape_stops_a_map():
    with pytest.raises(ValueError, match="n_classes, n_actions"):
        skcal.UtilityPatching(utility=Decision(np.ones((2, 3)))).fit(PROBA, Y)


@pytest.mark.parametrize("name", ON_SCORES)
@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min])
def test_masked_logits_are_impossible_classes(name, mask):
    logits = np.log(PROBA)
    logits[:30, 0] = mask
    expected = run(name, softmax(logits, axis=1), Y)
    same(run(name, logits, Y, input_type="logits"), expected)


@pytest.mark.parametrize(
    ("y", "scores"),
    [
        (Y.astype(float), pd.DataFrame(PROBA, columns=[2, 1, 0])),
        (Y == 1, pd.DataFrame(predictions(N, 2)[1], columns=[1, 0])),
        (np.where(Y, "ok", "fraud"), pd.Series(PROBA[:, 0], name="fraud")),
        (np.where(Y, 2, 0), pd.DataFrame(PROBA, columns=[0, 2, 5])),
        (np.minimum(Y, 1), pl.DataFrame(PROBA, schema=["-1", "0", "1"])),
    ],
    ids=range(5),
)
def test_a_column_named_after_another_class_is_refused(y, scores):
    for name in ("VectorScaling", "utility_calibration_error"):
        with pytest.raises(ValueError, match="would be read as"):
            run(name, scores, y)


def test_reordered_columns_are_refused_at_prediction():
    frame = pd.DataFrame(PROBA)
    with pytest.raises(ValueError, match="would be read as"):
        skcal.VectorScaling().fit(frame, Y).transform(frame[[2, 1, 0]])


def test_real_torch_tensors():
    torch = pytest.importorskip("torch")
    logits = torch.tensor(np.log(PROBA), dtype=torch.bfloat16, requires_grad=True)
    given = {"input_type": "logits"}
    expected = run("VectorScaling", logits.detach().double().numpy(), Y, **given)
    same(run("VectorScaling", logits, torch.tensor(Y), **given), expected)
