"""Selection leaves the best loss only for a gain that is clear of noise."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import skcal
from skcal._noise import Observations, mean_interval
from skcal.model_selection import best_calibrated, compare_calibrators
from skcal.utilities import Decision


def results(errors, losses):
    table = {}
    for name, scores in {"uc": errors, "loss": losses}.items():
        table[f"mean_test_{name}"] = -scores.mean(axis=0)
        table |= {f"split{k}_test_{name}": -row for k, row in enumerate(scores)}
    return table


def test_the_rule_equals_scipys_paired_tests():
    rng, moves = np.random.default_rng(0), 0
    for _ in range(150):
        errors = rng.normal(size=(5, 4)) + rng.normal(0, 2, 4) + 20
        losses = 1 + 0.003 * (rng.normal(size=(5, 4)) + rng.normal(size=4))
        loss, expected = losses.mean(axis=0), losses.mean(axis=0).argmin()
        margin = np.minimum(
            stats.sem(losses - losses[:, [expected]]), 2e-3 * loss.min()
        )
        error = errors.mean(axis=0)
        expected = np.argmax((loss <= loss.min() + margin) & (error <= error[expected]))
        near = [k for k in range(4) if k != expected and loss[k] <= 1.01 * loss.min()]
        clear = [
            k
            for k in near
            if stats.ttest_rel(errors[:, k], errors[:, expected], alternative="less")[1]
            < 0.05 / len(near)
            and stats.ttest_rel(losses[:, expected], losses[:, k], alternative="less")[
                1
            ]
            > 0.05
        ]
        expected = min(clear, key=lambda k: errors[:, k].mean(), default=expected)
        assert best_calibrated("uc", loss="loss")(results(errors, losses)) == expected
        moves += bool(clear)
    assert 20 < moves < 130


def test_a_tie_in_loss_goes_to_an_earlier_candidate_with_no_more_error():
    def pick(error, loss):
        noise = np.outer([1, -1, 1, -1, 0], [1, 0])
        table = results(np.array([error, 1]) + noise, np.array([loss, 1]) + noise / 50)
        return best_calibrated("uc", loss="loss")(table)

    assert (pick(0.9, 1.001), pick(1.1, 1.001), pick(0.9, 1.003)) == (0, 1, 1)


def test_one_split_leaves_the_choice_to_the_loss():
    table = results(np.array([[0.5, 0.0]]), np.array([[1.0, 1.001]]))
    assert best_calibrated("uc", loss="loss")(table) == 0


def test_a_comparison_fits_a_screen_and_bounds_the_cost():
    rng = np.random.default_rng(0)
    z = rng.normal(-1, 1, 600)
    y, costs = rng.random(600) < expit(z), np.array([[0, 100], [300, 0]])
    result = compare_calibrators(
        None,
        expit(3 * z),
        y,
        calibrators=[skcal.DirichletCalibration(), skcal.IsotonicCalibration()],
        utility=Decision(costs),
        sensitive_features=z > 0,
    )
    lines = repr(result).splitlines()
    assert max(map(len, lines)) <= 88
    assert "95% interval" in lines[0]
    incurred = costs[1 * y, 1 * (expit(3 * z) > 0.25)]
    row = result.table.loc["uncalibrated"]
    assert row["realized_cost"] == pytest.approx(incurred.mean())
    usual = stats.ttest_1samp(incurred, 0).confidence_interval()
    assert [row["cost_lower"], row["cost_upper"]] == pytest.approx(usual, abs=1.5)


@pytest.mark.parametrize("design", ["rare", "clusters", "weights"])
def test_the_interval_of_a_mean_cost_covers(design):
    rng, holds = np.random.default_rng(0), []
    rate, clusters = 0.004 if design == "rare" else 0.05, np.arange(500) // 10
    for _ in range(300):
        luck, weight = rng.random(500), np.ones(500)
        if design == "clusters":
            luck = np.where(rng.random(500) < 0.7, luck[clusters], rng.random(500))
        if design == "weights":
            weight = rng.lognormal(size=500)
        rows = Observations(weight, weight, clusters if design == "clusters" else None)
        _, lower, upper = mean_interval(rows, 80.0 * (luck < rate), 80, 0.95)
        holds.append(lower <= 80 * rate <= upper)
    assert np.mean(holds) >= 0.92
