"""Which rows are automated, and what is certified of them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit

import skcal
from skcal import DecisionClassifier
from skcal._noise import Observations
from skcal.decision._bounds import Cells, Moments
from skcal.decision._rule import Outcomes
from skcal.plot import DecisionCurveDisplay
from skcal.utilities import Decision


def triage(**settings):
    return DecisionClassifier(None, skcal.TemperatureScaling(), **settings)


def rows(seed, n_rows=1000):
    rng = np.random.default_rng(seed)
    risk = expit(rng.normal(0, 3, n_rows))
    return risk, rng.random(n_rows) < risk


def bound(incurred, most):
    ones = np.ones(len(incurred))
    costs = Outcomes(incurred, ones * incurred.mean(), 0 * ones, most * ones)
    cells = Cells(*np.zeros((2, len(ones)), dtype=int), (1, 1))
    return Moments.observed(Observations(ones, ones), costs, cells).upper(0.9).item()


@pytest.mark.parametrize(("errors", "n_rows"), [(0, 114), (3, 200), (40, 500), (9, 30)])
def test_the_bound_on_a_rate_is_clopper_and_pearsons(errors, n_rows):
    exact = stats.beta.ppf(0.9, errors + 1, n_rows - errors)
    assert bound(1.0 * (np.arange(n_rows) < errors), 1) == pytest.approx(
        exact, rel=5e-3
    )


def test_the_bound_on_a_cost_equals_gaffkes_draws():
    rng = np.random.default_rng(0)
    incurred = rng.choice([0, 1.0, 20], 150, p=[0.7, 0.28, 0.02])
    draws = rng.dirichlet(np.ones(151), 20_000) @ np.append(incurred, 20)
    assert bound(incurred, 20) == pytest.approx(np.quantile(draws, 0.9), rel=0.015)


@pytest.mark.filterwarnings("ignore:These rows certify no")
@pytest.mark.parametrize("design", ["plain", "clusters", "weights", "populations"])
def test_the_bound_seldom_fails(design):
    new, fails, shares = rows(999, 20_000)[0], [], []
    for seed in range(30):
        (risk, y), given, rng = rows(seed), {}, np.random.default_rng(seed + 100)
        truth = new
        if design == "clusters":
            given["groups"] = at = np.arange(1000) // 4
            risk, y = risk[at], y[at]
        elif design == "weights":
            given["sample_weight"] = rng.lognormal(size=1000)
        elif design == "populations":
            given["sensitive_features"] = noisy = np.arange(1000) % 2 == 0
            y, truth = y ^ (noisy & (rng.random(1000) < 0.04)), 0.04 + 0.92 * new
        model = triage(max_error=0.1).fit(risk, y, **given)
        accepted = ~model.needs_review(new)
        fails.append(np.minimum(truth, 1 - truth) @ accepted > 0.1 * accepted.sum())
        shares.append(accepted.mean())
    assert np.mean(fails) <= 0.24
    assert np.mean(shares) > 0.3


def test_a_map_that_memorises_certifies_nothing():
    rng = np.random.default_rng(0)
    model = DecisionClassifier(None, skcal.HistogramBinning(n_bins=300), max_error=0.3)
    with pytest.warns(UserWarning, match="certify no automation"):
        model.fit(rng.random(600), rng.random(600) < 0.5)
    assert model.needs_review(rng.random(50)).all()


def test_too_few_labels_are_counted():
    with pytest.warns(UserWarning, match=r"About [\d,]+ labels would be needed"):
        model = triage(max_error=0.02).fit(*rows(0, 200))
    assert model.needs_review([0.0, 0.5, 1.0]).all()
    assert not model.risk_coverage_["chosen"].any()
    assert 400 < model.labels_needed_ < 5000
    with pytest.warns(UserWarning, match="More labels are unlikely to help"):
        model.fit([0.3] * 500, [0, 0, 1, 0, 1] * 100)
    assert model.labels_needed_ == np.inf


def test_a_table_of_counts_certifies_as_its_rows_do():
    risk, y = [0.02, 0.02, 0.4, 0.4], [0, 1, 0, 1]
    counts = np.array([980, 20, 600, 400])
    for model in (
        triage(max_error=0.05).fit(risk, y, counts),
        triage(max_error=0.05).fit(np.repeat(risk, counts), np.repeat(y, counts)),
    ):
        assert model.needs_review([0.02, 0.4]).tolist() == [False, True]
        exact = stats.beta.ppf(0.9, 21, 980)
        assert_allclose(
            model.risk_coverage_.iloc[0, :3].tolist(), [0.5, 0.02, exact], 2e-3
        )


def test_a_population_that_is_never_held_out_is_not_certified():
    risk, y = rows(0)
    site = np.where(np.arange(1000) < 100, "north", "south")
    folds = PredefinedSplit(np.where(site == "north", -1, np.arange(1000) % 3))
    model = DecisionClassifier(
        LogisticRegression(), skcal.VectorScaling(), max_error=0.2, cv=folds
    )
    with pytest.warns(UserWarning, match="in the group north"):
        model.fit(risk[:, None], y, sensitive_features=site)


def test_overlapping_populations_each_have_their_bound():
    risk, y = rows(0)
    columns = pd.DataFrame({"a": np.arange(1000) % 2, "b": np.arange(1000) % 3})
    both, *each = (
        triage(intersect=False).fit(risk, y, sensitive_features=given).risk_coverage_
        for given in (columns, columns["a"], columns["b"])
    )
    assert_allclose(both["bound"], np.maximum(each[0]["bound"], each[1]["bound"]))


def test_capacity_marks_the_rows_where_a_review_saves_most():
    risk, y = rows(0)
    amount = np.random.default_rng(1).lognormal(2, 1, (1000, 1))
    stakes = Decision([[0, 3], [0, 3]], per_unit={0: [[0, 0], [1, 0]]})
    model = triage(costs=stakes, capacity=0.1).fit(risk, y, features=amount)
    p, size = model.predict_proba(risk)[:, 1], amount[:, 0]
    saving = np.minimum(p * size, 3) - p * np.minimum(size, 3)
    marked = model.needs_review(risk, features=amount)
    assert_array_equal(marked, saving >= np.sort(saving)[-100])
    alone = [model.needs_review(risk[[k]], features=amount[[k]])[0] for k in range(40)]
    assert_array_equal(alone, marked[:40])


def test_both_limits():
    risk, y = rows(0)
    assert (
        triage(max_error=0.1, capacity=0.5).fit(risk, y).needs_review(risk).mean()
        == 0.5
    )
    with pytest.raises(
        ValueError, match=r"cannot both hold.*A capacity of 0\.\d+ would"
    ):
        triage(max_error=0.1, capacity=0.02).fit(risk, y)


def test_the_curve_is_drawn():
    table = triage(max_error=0.1).fit(*rows(0)).risk_coverage_
    display = DecisionCurveDisplay(table).plot()
    assert_array_equal(display.line_.get_xydata(), table[["automated", "error"]])
    chosen = table[table["chosen"]].squeeze()
    assert display.ax_.lines[1].get_xdata()[0] == chosen["automated"]
    assert chosen["error"] < chosen["bound"] <= 0.1


def test_a_per_group_map_may_have_a_group_in_one_fold_alone():
    site = np.minimum(np.arange(1000), 1)
    calibrator = skcal.GroupwiseCalibration(skcal.VectorScaling())
    model = DecisionClassifier(None, calibrator, capacity=0.1)
    model.fit(*rows(0), sensitive_features=site)
    with pytest.raises(ValueError, match="had no calibration rows"):
        model.needs_review([0.5], [2])


def test_a_tiny_group_is_not_blamed_on_the_model():
    risk, y = rows(0)
    site = np.where(np.arange(1000) == abs(risk - 0.5).argmin(), "tiny", "large")
    with pytest.warns(UserWarning, match="in the group tiny. Label more rows"):
        triage(max_error=0.1).fit(risk, y, sensitive_features=site)


def test_a_warning_quotes_the_bound_that_failed():
    risk = np.repeat([0.01, 0.02, 0.5], 500)
    rank = np.arange(1500) % 500
    y = rank < np.repeat([0, 40, 250], 500)
    model = DecisionClassifier(None, skcal.InterceptScaling(), max_error=0.04)
    with pytest.warns(UserWarning, match="first test's bound, at 67% automated"):
        model.fit(risk, y)
    assert model.risk_coverage_["bound"].min() < 0.04
