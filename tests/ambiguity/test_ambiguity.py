import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog, minimize
from scipy.special import rel_entr
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skcal import MultiDistributionCalibrator, VectorScaling
from skcal.ambiguity import (
    AmbiguitySet,
    ChiSquareBall,
    CVaR,
    KLBall,
    Simplex,
    TotalVariationBall,
    WassersteinBall,
)
from skcal.ambiguity._matrix_game import nearly_best_mix, solve_matrix_game
from tests.simulate import predictions

BALLS = [KLBall, ChiSquareBall, TotalVariationBall]
CLOSED_FORMS = [Simplex(), CVaR(0.3), CVaR(0.9)] + [
    ball(radius) for ball in BALLS for radius in (0.02, 0.6, 50.0)
]


def draw(seed, size=6):
    rng = np.random.default_rng(seed)
    return rng.normal(size=size).round(seed % 2 * 5), rng.dirichlet(np.full(size, 2))


class ByConstraints(AmbiguitySet):
    def __init__(self, inner):
        self.inner = inner

    def constraints(self, weights, shares):
        return self.inner.constraints(weights, shares)


@pytest.mark.parametrize("ambiguity", CLOSED_FORMS, ids=repr)
def test_closed_form_solves_the_constraints(ambiguity):
    for seed in range(4):
        losses, shares = draw(seed)
        closed = ambiguity.worst_case(losses, shares)
        solved = ByConstraints(ambiguity).worst_case(losses, shares)
        assert closed @ losses == pytest.approx(solved @ losses, abs=1e-6)
        assert closed.min() >= 0
        assert closed.sum() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")
@pytest.mark.parametrize(
    ("ambiguity", "slack"),
    [
        (CVaR(0.4), lambda w, s: s / 0.6 - w),
        (KLBall(0.1), lambda w, s: 0.1 - rel_entr(w, s).sum()),
        (ChiSquareBall(0.7), lambda w, s: 0.7 - ((w - s) ** 2 / s).sum()),
    ],
)
def test_worst_case_matches_a_general_optimiser(ambiguity, slack):
    losses, shares = draw(1)
    reference = minimize(
        lambda w: -w @ losses,
        shares,
        bounds=[(1e-12, 1)] * len(shares),
        constraints=[
            {"type": "eq", "fun": lambda w: w.sum() - 1},
            {"type": "ineq", "fun": slack, "args": (shares,)},
        ],
        tol=1e-12,
    )
    worst = ambiguity.worst_case(losses, shares)
    np.testing.assert_allclose(worst, reference.x, atol=1e-4)


@pytest.mark.parametrize("size", [6, 60])
def test_wasserstein_matches_its_dual_program(size):
    rng = np.random.default_rng(size)
    losses, shares = rng.random(size) ** 4, rng.dirichlet(np.ones(size))
    distances = 1000 * rng.random((size, size)) ** 0.2 * (1 - np.eye(size))
    # Minimise radius * price + shares @ v with v[i] + price * d[i, j] >= losses[j].
    bounds = np.column_stack([distances.ravel(), np.repeat(np.eye(size), size, axis=0)])
    dual = linprog(
        [400, *shares],
        -bounds,
        -np.tile(losses, size),
        bounds=[(0, None)] + [(None, None)] * size,
    )
    worst = WassersteinBall(400, distances).worst_case(losses, shares)
    assert worst @ losses == pytest.approx(dual.fun, abs=1e-6)


def test_total_variation_is_transport_at_unit_distance():
    losses, shares = draw(5)
    np.testing.assert_allclose(
        TotalVariationBall(0.3).worst_case(losses, shares),
        WassersteinBall(0.3, 1 - np.eye(6)).worst_case(losses, shares),
        atol=1e-5,
    )


@pytest.mark.parametrize(
    "ambiguity",
    [CVaR(0), WassersteinBall(0, 1 - np.eye(6)), *(ball(0) for ball in BALLS)],
    ids=repr,
)
def test_radius_zero_holds_only_the_shares(ambiguity):
    losses, shares = draw(1)
    np.testing.assert_allclose(ambiguity.worst_case(losses, shares), shares, atol=1e-8)


@pytest.mark.parametrize("ambiguity", CLOSED_FORMS, ids=repr)
def test_shares_count_as_repeats(ambiguity):
    losses, counts = np.array([0.3, 0.9, 0.1, 0.9]), np.array([3, 1, 4, 2])
    repeated = ambiguity.worst_case(np.repeat(losses, counts), np.ones(10))
    np.testing.assert_allclose(
        np.bincount(np.repeat(range(4), counts), repeated),
        ambiguity.worst_case(losses, counts),
        atol=1e-10,
    )


def test_a_subclass_with_new_constraints_loses_the_closed_form():
    class Capped(ChiSquareBall):
        def constraints(self, weights, shares):
            return [*super().constraints(weights, shares), weights <= 0.6]

    worst = Capped(1.0).worst_case([0, 1], [0.5, 0.5])
    np.testing.assert_allclose(worst, [0.4, 0.6], atol=1e-6)


def test_distances_align_by_label():
    names = ["c", "a", "b"]
    table = pd.DataFrame([[0, 1, 2], [3, 0, 4], [5, 6, 0]], names, names)
    ball = WassersteinBall(1, table)
    aligned = ball._for_populations(np.array(["a", "c"]))
    assert aligned.distances.tolist() == [[0, 3], [1, 0]]
    with pytest.raises(ValueError, match="name every group"):
        ball._for_populations(np.array(["a", "z"]))


def test_sets_are_plain_parameters():
    ball = pickle.loads(pickle.dumps(clone(KLBall(0.1)).set_params(radius=0.2)))
    assert ball.get_params() == {"radius": 0.2}


class Given(AmbiguitySet):
    def __init__(self, build):
        self.build = build

    def constraints(self, weights, shares):
        return self.build(weights)


@pytest.mark.parametrize(
    ("ambiguity", "message"),
    [
        *((ball(-0.1), "radius must be") for ball in BALLS),
        (KLBall(np.nan), "radius must be"),
        (CVaR(1), "alpha must be"),
        (WassersteinBall(-1, 1 - np.eye(2)), "radius must be"),
        (WassersteinBall(1, 1 - np.eye(3)), "a row and a column for each group"),
        (WassersteinBall(1, np.eye(2) - 1), "not negative"),
        (WassersteinBall(1, np.ones((2, 2))), "zero diagonal"),
        (Given(lambda w: [w >= 0.6]), "is empty"),
        (Given(lambda w: [cp.norm(w) >= 0.8]), "convex"),
        (Given(lambda w: w <= 0.6), "list of cvxpy"),
    ],
)
def test_bad_sets_are_named(ambiguity, message):
    with pytest.raises(ValueError, match=message):
        ambiguity.worst_case([0.1, 0.2], [0.5, 0.5])


def test_an_early_stop_of_the_solver_is_an_error(monkeypatch):
    solve = cp.Problem.solve
    monkeypatch.setattr(cp.Problem, "solve", lambda p, **kw: solve(p, max_iter=1, **kw))
    with pytest.raises(RuntimeError, match="user_limit"):
        ByConstraints(KLBall(0.1)).worst_case(*draw(1))


def test_an_inaccurate_solution_warns(monkeypatch):
    solve = cp.Problem.solve
    beyond_reach = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-30)
    monkeypatch.setattr(
        cp.Problem, "solve", lambda p, **kw: solve(p, **kw | beyond_reach)
    )
    with pytest.warns(ConvergenceWarning, match="optimal_inaccurate"):
        ByConstraints(KLBall(0.1)).worst_case(*draw(1))


@pytest.mark.parametrize("far", [1e6, 1e9, 1e300])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e7])
def test_a_prohibitive_distance_leaves_the_radius_in_force(far, unit):
    distances = np.array([[0, unit, 0], [unit, 0, 0], [0, 0, 0]], float)
    distances[2, :2] = distances[:2, 2] = max(far, 1e9 * unit)
    ball = WassersteinBall(0.1 * unit, distances)
    worst = ball.worst_case([0.2, 0.9, 0.5], [0.4, 0.3, 0.3])
    np.testing.assert_allclose(worst, [0.3, 0.4, 0.3], atol=1e-6)


class EveryMove(WassersteinBall):
    def constraints(self, weights, shares):
        return super().constraints(weights, shares)


@pytest.mark.parametrize("shrinkage", [0, "auto"])
def test_a_fit_that_adds_moves_as_needed_equals_one_with_all(shrinkage):
    y, proba = predictions(4000, 2)
    site = np.arange(4000) % 40
    y = np.where(np.arange(4000) < 50 * site, 0, y)
    distances = abs(np.arange(40)[:, None] - np.arange(40))
    # With shrinkage, the measured loss is settled only to about the root of the gap.
    settings = {"shrinkage": shrinkage, "tol": 1e-7}
    few, every = (
        MultiDistributionCalibrator(
            VectorScaling(), ambiguity=ball(12, distances), **settings
        ).fit(proba, y, sensitive_features=site)
        for ball in (WassersteinBall, EveryMove)
    )
    assert few.certified_
    assert few.worst_case_loss_ == pytest.approx(every.worst_case_loss_, abs=3e-4)


@pytest.mark.parametrize("shape", [(2, 2, 1), (5, 3, 40), (20, 10, 30)])
def test_newton_s_mix_is_as_near_the_linear_program_s_as_it_says(shape):
    costs = np.random.default_rng(0).exponential(size=shape) / shape[2]
    flat, choice = costs.reshape(shape[0], -1), np.tile(range(shape[2]), shape[1])
    least = (flat @ solve_matrix_game(-flat, choice)[0]).max()
    mix = nearly_best_mix(costs, 3e-3)
    np.testing.assert_allclose(mix.sum(axis=0), 1)
    assert least - 1e-9 <= (flat @ mix.ravel()).max() <= least + 3e-3
