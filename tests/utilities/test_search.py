import numpy as np
import pytest
from scipy.special import softmax

from skcal.metrics import utility_calibration_error as uc
from skcal.metrics import utility_error_distribution
from skcal.utilities import (
    DCG,
    ClassWise,
    Custom,
    Decision,
    Linear,
    RandomDecision,
    RandomLinear,
    RandomRank,
    Rank,
    TopClass,
    TopK,
    Union,
)
from tests import brute_force
from tests.simulate import predictions, tied_predictions


def families(proba):
    """Pair each utility with its members' payoffs, worked out independently."""
    n_rows, n_classes = proba.shape
    ranks, top = brute_force.ranks(proba), brute_force.top_k(proba)
    columns = brute_force.class_wise(proba)
    values = np.random.default_rng(1).integers(-9, 9, n_classes) / 2
    costs = 1000.0 * np.random.default_rng(2).integers(0, 5, (n_classes, 3))
    drawn = np.random.default_rng(3).uniform(-1, 1, (4, n_classes))
    drawn_costs = np.random.default_rng(3).uniform(0, 1, (4, n_classes, 3))
    return [
        (TopClass(), top[:1]),
        (TopK(2), top[1:2]),
        ("top_k", top),
        ("class_wise", columns),
        (ClassWise(1), columns[1:2]),
        ("combined", top + columns),
        (Linear(values), [np.tile(values, (n_rows, 1))]),
        (Rank(values), [values[ranks]]),
        (DCG(), [1 / np.log2(2 + ranks)]),
        (Decision(costs), [brute_force.decision(proba, costs)]),
        (Decision(-costs), [brute_force.decision(proba, -costs)]),
        (Custom(np.square), [proba**2]),
        (Union([TopK(2), Rank(values)]), [top[1], values[ranks]]),
        (RandomLinear(4, 3), [np.tile(row, (n_rows, 1)) for row in drawn]),
        (RandomRank(4, 3), [np.sort(row)[::-1][ranks] for row in drawn]),
        (RandomDecision(4, 3), [brute_force.decision(proba, c) for c in drawn_costs]),
    ]


@pytest.mark.parametrize("n_classes", [2, 3, 7])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_every_family_equals_brute_force(n_classes, tied, seed):
    y, weight, proba = tied_predictions(50, n_classes, seed)
    if not tied:
        y, proba = predictions(50, n_classes, seed=seed)
    for utility, members in families(proba):
        expected = [brute_force.error(y, proba, u, weight) for u in members]
        given = {
            "labels": range(n_classes),
            "sample_weight": weight,
            "utility": utility,
        }
        assert uc(y, proba, **given) == pytest.approx(max(expected), abs=1e-10), utility
        errors = utility_error_distribution(y, proba, **given).errors
        np.testing.assert_allclose(errors, expected, atol=1e-10, err_msg=str(utility))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sharpness", [0.5, 1.0, 2.0])
@pytest.mark.slow
def test_pruning_many_classes_loses_nothing(sharpness, dtype):
    y, proba = predictions(700, 160, sharpness, spread=0.7)
    proba = proba.astype(dtype)
    wide = proba.astype(float)
    members = brute_force.top_k(wide)[:-1] + brute_force.class_wise(wide)
    expected = max(brute_force.sorted_error(y, wide, u) for u in members)
    assert uc(y, proba, labels=range(160)) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_classes", [2, 3, 8, 9, 31, 130])
def test_ranks_hold_with_ties_and_zeros_of_either_sign(n_classes, dtype):
    generator = np.random.default_rng(0)
    proba = generator.multinomial(16, np.full(n_classes, 1 / n_classes), 200) / 16
    y = generator.integers(n_classes, size=200)
    signed = np.where((proba == 0) & (generator.random(proba.shape) < 0.5), -0.0, proba)
    errors = utility_error_distribution(
        y, signed.astype(dtype), labels=range(n_classes), utility="top_k"
    ).errors
    expected = [brute_force.error(y, proba, u) for u in brute_force.top_k(proba)]
    np.testing.assert_allclose(errors, expected, atol=1e-10)


def test_more_rows_than_fit_beside_a_packed_prediction():
    y, proba = predictions(2**18 + 5, 2)
    proba = np.column_stack([1 - proba[:, 1].round(3), proba[:, 1].round(3)])
    expected = brute_force.sorted_error(y, proba, brute_force.class_wise(proba)[1])
    assert uc(y, proba, utility=ClassWise(1)) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("y", [[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0]])
def test_equal_predictions_are_never_split(y):
    assert uc(y, [0.5] * 4, utility="class_wise") == 0


def test_equal_rows_stay_tied_through_matrix_products():
    base = np.random.default_rng(0).dirichlet(np.ones(37))
    y = np.sort(np.arange(1003) % 37)
    family = RandomLinear(33)
    errors = utility_error_distribution(y, np.tile(base, (1003, 1)), utility=family)
    payoffs = np.random.default_rng(0).uniform(-1, 1, (33, 37))
    expected = abs(payoffs @ (np.bincount(y) / 1003 - base))
    np.testing.assert_allclose(errors.errors, expected, atol=1e-12)


def test_sums_that_are_equal_on_paper_are_tied():
    proba = [[0.4, 0.2, 0.2, 0.2], [0.3, 0.3, 0.2, 0.2]] * 5
    y = [0, 0, 0, 3, 0, 3, 0, 3, 0, 3]
    assert uc(y, proba, utility=TopK(2)) == pytest.approx(0, abs=1e-12)


def test_top_k_identities():
    y, proba = predictions(n_classes=5)
    assert uc(y, proba, utility=TopK(1)) == uc(y, proba, utility=TopClass())
    assert uc(y, proba.astype(np.float32), utility=TopK(5)) == 0


def test_ties_in_half_precision_logits_rank_by_column(shared_data):
    data = shared_data("lm_distilgpt2_top1000")
    proba = softmax(data["logits"].astype(np.float32), axis=1)
    assert round(uc(data["y"], proba), 4) == 0.0521
