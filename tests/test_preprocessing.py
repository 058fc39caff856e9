"""Outputs of taggers and segmenters, and votes, against plain loops."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

import skcal
from skcal.metrics import utility_calibration_error
from skcal.preprocessing import expand_votes, flatten_outputs

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(size=(6, 4, 5, 3)).astype(np.float32)
LABELS = RNG.choice([0, 1, 2, 255], size=(6, 4, 5)).astype(np.uint8)
LABELS[2] = 255
VOTES = RNG.poisson(1.0, size=(20, 3))
SCORES = RNG.normal(size=(20, 3)) + VOTES


def assert_rows(actual, scores=LOGITS):
    kept = [at for at in np.ndindex(LABELS.shape) if LABELS[at] != 255]
    expected = [[scores[at], LABELS[at], at[0]] for at in kept]
    for got, wanted in zip(actual, zip(*expected, strict=True), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("axis", [-1, 1, 2, -3])
@pytest.mark.parametrize("container", [np.asarray, list, np.ndarray.tolist])
def test_any_class_axis_in_any_container(axis, container):
    scores = container(np.moveaxis(LOGITS, -1, axis))
    for y in (LABELS, np.expand_dims(LABELS, axis)):
        assert_rows(
            flatten_outputs(scores, container(y), class_axis=axis, ignore_index=255)
        )


@pytest.mark.parametrize("container", [list, pd.Series])
def test_items_of_different_sizes(container):
    kept = LABELS != 255
    scores = container([each[at] for each, at in zip(LOGITS, kept, strict=True)])
    y = container([each[at].tolist() for each, at in zip(LABELS, kept, strict=True)])
    assert_rows(flatten_outputs(scores, y))


def test_a_file_keeps_its_precision_and_ignored_scores_are_not_read(tmp_path):
    half = np.where(LABELS[..., None] == 255, np.nan, LOGITS).astype(np.float16)
    np.save(tmp_path / "logits.npy", half)
    on_disk = np.load(tmp_path / "logits.npy", mmap_mode="r")
    rows = flatten_outputs(on_disk, LABELS, ignore_index=[-100, 255])
    assert_rows(rows, half)
    assert rows[0].dtype == np.float16


def test_torch_outputs_with_gradients():
    torch = pytest.importorskip("torch")
    scores = torch.tensor(LOGITS, requires_grad=True).permute(0, 3, 1, 2)
    y = torch.tensor(LABELS)
    assert_rows(flatten_outputs(scores, y, class_axis=1, ignore_index=255))


def test_binary_scores_need_no_class_axis():
    assert_rows(
        flatten_outputs(LOGITS[..., 0], LABELS, ignore_index=255), LOGITS[..., :1]
    )


@pytest.mark.parametrize(
    ("scores", "y", "settings", "message"),
    [
        (np.moveaxis(LOGITS, -1, 1), LABELS, {}, "Pass class_axis=1"),
        (LOGITS, LABELS, {"class_axis": 0}, "Pass class_axis=3"),
        (LOGITS, LABELS, {"class_axis": 7}, "Pass class_axis=3"),
        (LOGITS, LABELS[:, :3], {}, "pad both alike"),
        (list(LOGITS), list(LABELS[:5]), {}, "length 5"),
        (LOGITS, np.eye(3)[LABELS % 3], {}, "argmax"),
        (LOGITS[2], LABELS[2], {"ignore_index": 255}, "No position is left"),
        ([LOGITS[0], LOGITS[1, ..., :2]], LABELS[:2], {}, r"\[2, 3\] classes"),
    ],
    ids=range(8),
)
def test_outputs_that_do_not_match_name_the_mend(scores, y, settings, message):
    with pytest.raises(ValueError, match=message):
        flatten_outputs(scores, y, **settings)


@pytest.mark.parametrize("soft", [False, True])
def test_a_fit_to_votes_minimises_their_cross_entropy(soft):
    votes = VOTES / VOTES.sum(axis=1, keepdims=True).clip(1) if soft else VOTES
    best = minimize_scalar(
        lambda t: -(votes * log_softmax(SCORES / t, axis=1)).sum(), bounds=(0.1, 50)
    )
    X, y, weight, groups = expand_votes(SCORES, votes)
    scaling = skcal.TemperatureScaling(input_type="logits")
    scaling.fit(X, y, weight, groups=groups)
    assert scaling.temperature_ == pytest.approx(best.x, rel=1e-3)
    np.testing.assert_array_equal(X, SCORES[groups])
    np.testing.assert_array_equal(weight, votes[groups, y])


@pytest.mark.parametrize("container", [sparse.csc_matrix, pd.DataFrame, list])
def test_votes_in_any_container(container):
    np.testing.assert_equal(
        expand_votes(SCORES, container(VOTES)), expand_votes(SCORES, VOTES)
    )


def test_one_column_of_shares_is_the_second_class():
    np.testing.assert_equal(
        expand_votes([0.1, 0.8], [0.25, 1]),
        ([0.1, 0.1, 0.8], [0, 1, 1], [0.75, 0.25, 1], [0, 0, 1]),
    )


@pytest.mark.parametrize(
    ("scores", "votes", "message"),
    [
        (SCORES, VOTES[:, :2], "each of the 3 classes"),
        (SCORES, VOTES[1:], "each of the 20 items"),
        (SCORES[:, 0], VOTES[:, 0], "each of the 2 classes"),
        (SCORES, VOTES - 1, "not negative"),
        (SCORES, np.where(VOTES, VOTES, np.nan), "finite"),
        (SCORES, 0 * VOTES, "no vote"),
        (LOGITS, LOGITS, "a row per item"),
        (pd.DataFrame(SCORES), pd.DataFrame(VOTES)[[2, 1, 0]], "same order"),
        (np.ones((1, 50_000)), np.ones((1, 50_000)), "above the limit"),
    ],
    ids=range(9),
)
def test_bad_votes_name_the_mend(scores, votes, message):
    with pytest.raises(ValueError, match=message):
        expand_votes(scores, votes)


@pytest.mark.parametrize(
    "use",
    [
        skcal.TemperatureScaling(input_type="logits").fit,
        lambda X, y: utility_calibration_error(y, X, input_type="logits"),
    ],
    ids=["map", "metric"],
)
@pytest.mark.parametrize(
    ("scores", "y", "message"),
    [
        (LOGITS, LABELS, "flatten_outputs"),
        (LOGITS[:, 0], LABELS[:, 0], "flatten_outputs"),
        (LOGITS.reshape(-1, 3), LABELS.ravel(), "flatten_outputs.*ignore_index=255"),
        (SCORES, VOTES, "expand_votes"),
        (SCORES, np.exp(log_softmax(SCORES, axis=1)), "expand_votes"),
        (SCORES[:, 0], np.linspace(0, 1, 20), "expand_votes"),
        (SCORES, VOTES > 0, "multilabel.*MultilabelCalibration"),
        (SCORES, sparse.csr_array(VOTES > 0), "multilabel.*MultilabelCalibration"),
    ],
    ids=range(8),
)
def test_errors_point_to_the_right_tool(use, scores, y, message):
    with pytest.raises(ValueError, match=message):
        use(scores, y)


@pytest.mark.parametrize(
    ("y", "ignore_index"),
    [
        ([1, -100, 255, 0], {-100, 255}),
        ([1, -100, 255, 0], {-100: "padding", 255: "void"}.keys()),
        ([1, -2, -1, 0], range(-2, 0)),
        ([1, np.nan, np.nan, 0], np.nan),
        ([1, np.nan, -100, 0], [np.nan, -100]),
        ([1, None, pd.NA, 0], pd.NA),
        (["b", np.nan, "pad", "a"], ("pad", np.nan)),
        (["b", -100, -100, "a"], -100),
    ],
    ids=str,
)
def test_any_collection_of_marks_is_ignored(y, ignore_index):
    scores = np.arange(8.0).reshape(1, 4, 2)
    X, kept, _ = flatten_outputs(scores, [y], ignore_index=ignore_index)
    np.testing.assert_array_equal(X, scores[0, [0, 3]])
    assert kept.tolist() == [y[0], y[3]]


def test_a_mark_of_another_type_is_refused():
    with pytest.raises(ValueError, match="ignore_index holds '255'"):
        flatten_outputs(LOGITS, LABELS, ignore_index="255")


@pytest.mark.parametrize(
    ("names", "voted"),
    [
        (["p_no", "p_yes"], ["no", "yes"]),
        (["No", "Yes"], ["n_no", "n_yes"]),
        (["P(cat)", "P(dog)", "P(owl)"], ["cat_votes", "dog_votes", "owl_votes"]),
        (["logit_0", "logit_1"], [0, 1]),
        (["rest", "p_fraud"], ["ok", "fraud"]),
        (["p_yes"], ["no", "yes"]),
    ],
    ids=str,
)
def test_votes_must_be_in_the_order_of_the_scores(names, voted):
    scores = pd.DataFrame(np.zeros((1, len(names))), columns=names)
    votes = pd.DataFrame(np.eye(1, len(voted)), columns=voted)
    assert expand_votes(scores, votes)[1].tolist() == [0]
    with pytest.raises(ValueError, match="same order"):
        expand_votes(scores, votes[voted[::-1]])
