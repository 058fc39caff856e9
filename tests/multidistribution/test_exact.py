import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import entr, rel_entr

from skcal import HistogramBinning, MultiDistributionCalibrator, max_entropy_mixture
from skcal.ambiguity import (
    ChiSquareBall,
    CVaR,
    KLBall,
    Simplex,
    TotalVariationBall,
    WassersteinBall,
)

DISTANCES = np.array([[0, 1, 3], [1, 0, 2], [3, 2, 0]])
SETS = [
    Simplex(),
    CVaR(0.3),
    KLBall(0.05),
    ChiSquareBall(0.2),
    TotalVariationBall(0.15),
    WassersteinBall(0.2, DISTANCES),
]
# Positive rates, settings, weight of the second group, prediction, value.
WORKED = [
    ((0.2, 0.7), {}, 0.6, 0.5, 0.69315),
    ((0.2, 0.7), {"loss": "brier"}, 0.6, 0.5, 0.25),
    ((0.1, 0.3), {}, 1, 0.3, 0.61086),
    ((0.1, 0.3), {"ambiguity": CVaR(0.2)}, 0.625, 0.225, 0.53316),
    ((0.1, 0.3), {"ambiguity": TotalVariationBall(0.1)}, 0.6, 0.22, 0.52691),
    ((0.1, 0.3), {"ambiguity": ChiSquareBall(0.16)}, 0.7, 0.24, 0.55108),
    ((0.1, 0.3), {"ambiguity": KLBall(0.1)}, 0.7198, 0.24396, 0.5556),
    ((0.1, 0.3), {"objective": "regret"}, 0.4663, 0.19327, 0.03257),
]


def tables(seed, shape=(3, 4, 3), zeros=0.0):
    rng = np.random.default_rng(seed)
    joint = rng.gamma(0.7, size=shape) * (rng.random(shape) >= zeros)
    joint[:, 0, 0] += 0.01
    return joint / joint.sum(axis=(1, 2), keepdims=True)


def loss_table(predictor, loss):
    if loss == "log":
        return -np.log(np.maximum(predictor, 1e-300))
    one_hot = np.eye(predictor.shape[1])
    return ((predictor[:, None, :] - one_hot) ** 2).sum(axis=2)


def bayes_loss(table, loss):
    mass = table.sum(axis=1)
    if loss == "log":
        return entr(table).sum() - entr(mass).sum()
    return 1 - ((table**2).sum(axis=1) / np.maximum(mass, 1e-300)).sum()


@pytest.mark.parametrize(("rates", "settings", "weight", "prediction", "value"), WORKED)
def test_worked_values(rates, settings, weight, prediction, value):
    y = np.concatenate([np.arange(1000) < 1000 * rate for rate in rates])
    fair = MultiDistributionCalibrator(
        HistogramBinning(), baseline="fit", shrinkage=0, tol=1e-8, **settings
    )
    fair.fit(np.full(2000, 0.5), y, sensitive_features=np.repeat([0, 1], 1000))
    found = [(fair.group_weights_, fair.predict_proba([0.5]), fair.worst_case_loss_)]
    if "objective" not in settings:
        exact = max_entropy_mixture([[[1 - rate, rate]] for rate in rates], **settings)
        found.append((exact.weights, exact.predictor, exact.entropy))
    assert fair.certified_
    for weights, predictor, entropy in found:
        assert weights[1] == pytest.approx(weight, abs=5e-4)
        assert predictor[0, 1] == pytest.approx(prediction, abs=1e-4)
        assert entropy == pytest.approx(value, abs=1e-5)


def worst_case_by_duality(ambiguity, risks, shares):
    """Write each set's largest mean as a minimum, with none of skcal's code."""
    level, price = cp.Variable(), cp.Variable(nonneg=True)
    match ambiguity:
        case Simplex():
            return cp.max(risks), []
        case CVaR(alpha=alpha):
            return level + shares @ cp.pos(risks - level) / (1 - alpha), []
        case ChiSquareBall(radius=radius):
            excess = cp.multiply(np.sqrt(shares), cp.pos(risks - level))
            return level + np.sqrt(1 + radius) * cp.norm(excess), []
        case KLBall(radius=radius):
            tilt, ones = cp.Variable(len(shares)), np.ones(len(shares))
            cone = risks - level + cp.rel_entr(price * ones, tilt) <= 0
            return level + price * radius, [cone, shares @ tilt <= price]
    distances = getattr(ambiguity, "distances", 1 - np.eye(len(shares)))
    reach = cp.hstack([cp.max(risks - price * row) for row in distances])
    return price * ambiguity.radius + shares @ reach, []


@pytest.mark.parametrize("loss", ["log", "brier"])
@pytest.mark.parametrize("ambiguity", SETS, ids=lambda each: type(each).__name__)
def test_three_routes_reach_one_value(ambiguity, loss):
    counts = np.random.default_rng(1).integers(1, 30, size=(3, 4, 3)) ** 2
    totals = counts.sum(axis=(1, 2))
    exact = max_entropy_mixture(counts, loss=loss, ambiguity=ambiguity)

    predictor = cp.Variable((4, 3), nonneg=True)
    if loss == "log":
        losses = -cp.log(predictor)
    else:
        losses = 1 - 2 * predictor + cp.square(predictor) @ np.ones((3, 3))
    risks = cp.hstack([cp.sum(cp.multiply(t / t.sum(), losses)) for t in counts])
    worst, cones = worst_case_by_duality(ambiguity, risks, totals / totals.sum())
    direct = cp.Problem(cp.Minimize(worst), [cp.sum(predictor, axis=1) == 1, *cones])
    assert exact.entropy == pytest.approx(direct.solve(cp.CLARABEL), abs=1e-6)
    np.testing.assert_allclose(exact.predictor, predictor.value, atol=1e-3)

    group, cell, y = np.indices(counts.shape).reshape(3, -1)
    scores = np.random.default_rng(0).dirichlet(np.ones(3), 4)
    fair = MultiDistributionCalibrator(
        HistogramBinning(strategy="distinct", classes=[0, 1, 2]),
        ambiguity=ambiguity,
        loss=loss,
        shrinkage=0,
        tol=1e-7,
    ).fit(scores[cell], y, counts.ravel(), sensitive_features=group)
    assert fair.worst_case_loss_ == pytest.approx(exact.entropy, abs=2e-7)
    np.testing.assert_allclose(fair.predict_proba(scores), exact.predictor, atol=1e-3)


@pytest.mark.parametrize("loss", ["log", "brier"])
@pytest.mark.parametrize("seed", range(18))
def test_saddle_point_and_calibration_bound(seed, loss):
    joint, ambiguity = tables(seed, zeros=0.3 * (seed // 6)), SETS[seed % 6]
    saddle = max_entropy_mixture(joint, loss=loss, ambiguity=ambiguity)
    np.testing.assert_allclose(saddle.predictor.sum(axis=1), 1)
    risks = (joint * loss_table(saddle.predictor, loss)).sum(axis=(1, 2))
    hardest = np.tensordot(saddle.weights, joint, 1)
    assert bayes_loss(hardest, loss) == pytest.approx(saddle.entropy)
    assert saddle.weights @ risks == pytest.approx(saddle.entropy, abs=1e-5)
    for direction in [risks, *np.random.default_rng(seed).normal(size=(3, 3))]:
        weights = ambiguity.worst_case(direction, np.ones(3))
        assert weights @ risks <= saddle.entropy + 1e-5
        entropy = bayes_loss(np.tensordot(weights, joint, 1), loss)
        # With a prediction per cell, the calibration error is the excess loss.
        assert -1e-9 <= weights @ risks - entropy <= saddle.entropy - entropy + 1e-5


@pytest.mark.parametrize("seed", range(5))
def test_calibration_error_falls_to_zero_toward_the_hardest_mixture(seed):
    joint = tables(seed)
    saddle = max_entropy_mixture(joint)
    for vertex in np.eye(3):
        errors = []
        for step in np.linspace(0, 1, 8):
            table = np.tensordot(vertex + step * (saddle.weights - vertex), joint, 1)
            expected = table.sum(axis=1, keepdims=True) * saddle.predictor
            errors.append(rel_entr(table, expected).sum())
        assert np.diff(errors).max() < 1e-8
        assert errors[-1] == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("loss", ["log", "brier"])
def test_a_cell_that_the_hardest_mixture_leaves_empty_is_still_safe(loss):
    # Predicting the second cell uniformly, or as the first, would exceed the value.
    joint = np.array([[[0.8, 0.2], [0, 0], [0, 0]], [[0, 0], [0.02, 0.98], [0, 0]]])
    saddle = max_entropy_mixture(joint, loss=loss)
    assert saddle.weights == pytest.approx([1, 0], abs=1e-6)
    risks = (joint * loss_table(saddle.predictor, loss)).sum(axis=(1, 2))
    assert risks.max() == pytest.approx(bayes_loss(joint[0], loss), abs=1e-6)
    np.testing.assert_allclose(saddle.predictor.sum(axis=1), 1)


def test_entropy_matches_a_general_optimiser():
    joint = tables(7, (2, 5, 4))
    reference = minimize(
        lambda w: -bayes_loss(np.tensordot([w[0], 1 - w[0]], joint, 1), "log"),
        [0.5],
        bounds=[(0, 1)],
    )
    assert max_entropy_mixture(joint).entropy == pytest.approx(-reference.fun)


def test_prior_centres_the_set():
    saddle = max_entropy_mixture(tables(0), ambiguity=KLBall(0), prior=[2, 1, 1])
    assert saddle.weights == pytest.approx([0.5, 0.25, 0.25])


@pytest.mark.parametrize(
    ("joint", "settings", "message"),
    [
        (np.ones((2, 2)), {}, "n_groups, n_cells, n_classes"),
        (-np.ones((2, 1, 2)), {}, "non-negative"),
        ([[[1, 1]], [[0, 0]]], {}, "group 1 is all zeros"),
        (np.ones((2, 1, 2)), {"prior": [1, 1, 1]}, "prior must hold"),
        (np.ones((2, 1, 2)), {"loss": "hinge"}, "loss must be"),
    ],
)
def test_bad_tables_are_named(joint, settings, message):
    with pytest.raises(ValueError, match=message):
        max_entropy_mixture(joint, **settings)
