from functools import partial

import numpy as np
import pandas as pd
import pytest

from skcal import max_entropy_mixture
from skcal.metrics import decision_guarantee
from skcal.utilities import Decision

# Two sites with 20% and 70% positives, for which the min-max prediction is 0.5.
TWO_SITES = {
    "y_true": ["ill", "well"] * 2,
    "y_proba": [0.5] * 4,
    "sensitive_features": [0, 0, 1, 1],
    "sample_weight": [200, 800, 700, 300],
}


def test_a_cost_with_another_hardest_mixture_breaks_the_guarantee():
    costs = pd.DataFrame({"wait": [0, 2000], "treat": [1000, 0]}, ["well", "ill"])
    check = decision_guarantee(**TWO_SITES, costs=costs, n_resamples=50)
    assert not check.holds
    assert check.group_costs == pytest.approx([800, 300])
    # Treating two in three at random costs both sites the same.
    assert check.best_group_costs == pytest.approx([2000 / 3] * 2)


def test_a_cost_with_the_same_hardest_mixture_keeps_it():
    joint = np.array([[[0.45, 0.05], [0.05, 0.45]], [[0.35, 0.15], [0.15, 0.35]]])
    group, cell, y = np.indices(joint.shape).reshape(3, -1)
    check = decision_guarantee(
        y,
        max_entropy_mixture(joint).predictor[cell],
        sensitive_features=group,
        sample_weight=joint.ravel(),
        costs=1 - np.eye(2),
        n_resamples=0,
    )
    assert check.holds
    assert [check.worst_cost, check.best_worst_cost] == pytest.approx([0.3, 0.3])


@pytest.mark.parametrize("seed", range(4))
def test_best_cost_equals_the_largest_bayes_cost_of_a_mixture(seed):
    rng = np.random.default_rng(seed)
    joint, costs = (
        rng.dirichlet(np.ones(12), 2).reshape(2, 4, 3),
        rng.normal(size=(3, 4)),
    )
    group, cell, y = np.indices(joint.shape).reshape(3, -1)
    check = decision_guarantee(
        y,
        rng.dirichlet(np.ones(3), 4)[cell],
        sensitive_features=group,
        sample_weight=joint.ravel(),
        costs=costs,
        n_resamples=0,
    )
    share = np.linspace(0, 1, 20001)[:, None, None]
    mixtures = share * joint[0] + (1 - share) * joint[1]
    value = (mixtures @ costs).min(axis=2).sum(axis=1).max()
    assert check.best_worst_cost == pytest.approx(value, abs=1e-4)


def test_noise_is_not_mistaken_for_a_better_rule():
    def holds(seed, power):
        rng = np.random.default_rng(seed)
        proba, group = rng.random(1000), rng.integers(3, size=1000)
        y = rng.random(1000) < proba**power
        costs = [[0, 1], [2, 0]]
        return decision_guarantee(
            y, proba, sensitive_features=group, costs=costs, n_resamples=30
        ).holds

    assert sum(holds(seed, power=1) for seed in range(10)) >= 9
    assert not holds(0, power=3)


@pytest.mark.parametrize("prohibitive", [1e6, 1e9, 1e18])
@pytest.mark.parametrize("n_copies", [1, 0.02])
def test_an_action_that_is_ruled_out_changes_nothing(prohibitive, n_copies):
    rows = TWO_SITES | {"sample_weight": n_copies * np.array([200, 800, 700, 300])}
    plain, wider = (
        decision_guarantee(**rows, costs=costs, n_resamples=30)
        for costs in ([[2, 0], [0, 1]], [[2, 0, prohibitive], [0, 1, prohibitive]])
    )
    assert wider.holds == plain.holds
    assert wider.best_worst_cost == pytest.approx(2 / 3)
    assert wider.noise == pytest.approx(plain.noise, abs=1e-4)


def test_small_noisy_groups_do_not_hide_what_a_large_one_shows():
    check = decision_guarantee(
        [1, 0] * 6,
        [0.55] * 2 + [0.1] * 10,
        sensitive_features=np.arange(12) // 2,
        costs=[[0, 1], [1, 0]],
        sample_weight=[498_700, 501_300] + [4, 36] * 5,
        weight_type="counts",
        n_resamples=79,
    )
    assert not check.holds


def test_a_decision_stands_for_its_table_unless_costs_vary_by_row():
    rows, costs = ([0, 1, 0, 1], [0.4, 0.4, 0.6, 0.6]), [[0, 1], [3, 0]]
    check = partial(decision_guarantee, *rows, sensitive_features=[0, 0, 1, 1])
    assert check(costs=Decision(costs)).worst_cost == check(costs=costs).worst_cost
    with pytest.raises(ValueError, match="Leave out per_unit"):
        check(costs=Decision(costs, per_unit={0: costs}))
