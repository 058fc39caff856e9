import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import entr, softmax
from sklearn.calibration import calibration_curve
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from skcal import TemperatureScaling
from skcal.metrics import (
    binned_calibration_error,
    calibration_distance_bounds,
    loss_decomposition,
    smooth_calibration_error,
    utility_calibration_error,
    weighted_calibration_error,
)
from skcal.utilities import ClassWise, Decision
from tests import brute_force
from tests.simulate import brier, log_loss, predictions, tied_predictions


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_binned_errors_follow_scikit_learns_curve(strategy):
    y, proba = predictions(300, 3)

    def one_vs_rest(hit, score):
        true, predicted = calibration_curve(hit, score, n_bins=15, strategy=strategy)
        counts = np.histogram(score, 15, (0, 1))[0] if strategy == "uniform" else None
        return np.average(
            abs(true - predicted),
            weights=None if counts is None else counts[counts > 0],
        )

    top = one_vs_rest(proba.argmax(axis=1) == y, proba.max(axis=1))
    by_class = [one_vs_rest(y == c, proba[:, c]) for c in range(3)]
    for given, expected in [
        ((y, proba, "top_class"), top),
        ((y, proba, "class_wise"), np.mean(by_class)),
        ((y == 2, proba[:, 2], "positive"), by_class[2]),
    ]:
        ours = binned_calibration_error(*given[:2], kind=given[2], strategy=strategy)
        assert ours == pytest.approx(expected)
    assert top <= 15 * utility_calibration_error(y, proba, utility="top_class")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bin_edges(dtype):
    def error(y, score):
        score = np.array(score, dtype)
        return binned_calibration_error(y, score, kind="positive", n_bins=10)

    assert error([1, 0, 0, 1], [0, 0.05, 1, 0.95]) == pytest.approx(0.95 / 2)
    assert error([1, 0], [0.3, 0.25]) == pytest.approx(0.225)


def test_one_bin_hides_what_intervals_see():
    y, proba = [1] + [0] * 20 + [1] * 19, [0.45] * 20 + [0.55] * 20
    assert binned_calibration_error(y, proba, kind="positive", n_bins=3) < 1e-12
    assert utility_calibration_error(y, proba, utility="class_wise") == pytest.approx(
        0.2
    )


def witness_program(y, proba, payoffs, weight, span):
    predicted, residual = brute_force.predicted_and_residual(y, proba, payoffs, weight)
    order, steps = predicted.argsort(), np.diff(np.eye(len(y)), axis=0)
    gaps = np.tile(np.diff(predicted[order]) / span, 2)
    return -linprog(
        -residual[order], np.vstack([steps, -steps]), gaps, bounds=(-1, 1)
    ).fun


@pytest.mark.parametrize("seed", range(10))
def test_smooth_error_equals_a_linear_program(seed):
    y, weight, proba = tied_predictions(80, 3, seed)
    if seed % 2:
        y, proba = predictions(80, 3, sharpness=1 + seed % 3, seed=seed)
    costs = np.array([[0, 300.0], [500, 200], [900, 100]])
    for utility, members, span in [
        ("top_class", brute_force.top_k(proba)[:1], 1),
        ("combined", brute_force.top_k(proba) + brute_force.class_wise(proba), 1),
        (Decision(costs), [brute_force.decision(proba, costs)], 900),
    ]:
        expected = max(witness_program(y, proba, u, weight, span) for u in members)
        ours = smooth_calibration_error(y, proba, sample_weight=weight, utility=utility)
        assert ours == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_bounds_hold_the_distance_found_by_transport(seed):
    y, proba = predictions(30, 2, sharpness=3, seed=seed)
    grid = np.linspace(0, 1, 101)
    moved_in_full = np.kron(np.eye(30), np.ones(101))
    calibrated = np.hstack([np.diag(label - grid) for label in y])
    distance = linprog(
        abs(proba[:, 1:] - grid).ravel(),
        A_eq=np.vstack([moved_in_full, calibrated]),
        b_eq=np.append(np.full(30, 1 / 30), np.zeros(101)),
    ).fun
    bounds = calibration_distance_bounds(y, proba, utility=ClassWise(1))
    assert bounds.lower <= distance <= bounds.upper <= bounds.upper_by_recalibration


def test_weighted_error_is_its_definition():
    y, weight, proba = tied_predictions(80, 3, seed=0)
    residual = np.eye(3)[y] - proba
    expected = [
        abs(np.average((f(proba) * residual).sum(axis=1), weights=weight))
        for f in (np.sqrt, np.square)
    ]
    for witness, value in [
        (np.sqrt, expected[0]),
        (np.square(proba), expected[1]),
        ([np.sqrt, np.square], max(expected)),
    ]:
        ours = weighted_calibration_error(
            y, proba, sample_weight=weight, witness=witness
        )
        assert ours == pytest.approx(value)


@pytest.mark.parametrize(("loss", "score"), [("log", log_loss), ("brier", brier)])
@pytest.mark.parametrize("sharpness", [1.0, 2.5])
def test_decomposition_recovers_the_true_terms(loss, score, sharpness):
    y, proba = predictions(5000, sharpness=sharpness)
    parts = loss_decomposition(y, proba, loss=loss)
    assert parts.loss == pytest.approx(score(y, proba))
    assert parts.calibration + parts.refinement == pytest.approx(parts.loss)
    truth = predictions(5000, sharpness=1)[1]
    assert parts.refinement == pytest.approx(score(y, truth), abs=0.004)


# Ferrer and Ramos, "Evaluating Posterior Probabilities" (TMLR 2025), table 2: log loss
# over label entropy raw, with a temperature and with a bias; raw top-class error in %.
PUBLISHED = {
    "cifar10_resnet20_ce": (0.122, 0.101, 0.101, 3.9),
    "cifar10_vgg19_ce": (0.153, 0.104, 0.103, 5.0),
    "cifar100_resnet20_ce": (0.266, 0.244, 0.243, 10.3),
    "cifar100_vgg19_ce": (0.392, 0.247, 0.247, 19.7),
    "pathmnist_resnet50": (0.329, 0.140, 0.102, 7.2),
    "agnews_gpt2": (0.814, 0.797, 0.536, 18.4),
    "iemocap_wav2vec": (0.635, 0.618, 0.615, 6.3),
}


@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.slow
def test_published_table(shared_data, name):
    data = shared_data(name)
    y, proba = data["y"], softmax(data["logits"].astype(float), axis=1)
    raw, *calibrated, top_class = PUBLISHED[name]
    entropy = entr(np.bincount(y) / len(y)).sum()
    assert round(100 * binned_calibration_error(y, proba), 1) == top_class
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for biased, expected in zip([False, True], calibrated, strict=True):
        scaling = TemperatureScaling(fit_intercept=biased)
        parts = loss_decomposition(y, proba, calibrator=scaling)
        assert round(parts.loss / entropy, 3) == raw
        assert parts.refinement / entropy == pytest.approx(expected, abs=0.002)
        mapped = cross_val_predict(scaling, proba, y, cv=folds, method="predict_proba")
        assert log_loss(y, mapped) / entropy == pytest.approx(expected, abs=0.002)
