"""Groups, weights and rare events in everything that estimates noise."""

import warnings

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from skcal import VectorScaling, metrics
from skcal.ambiguity import AmbiguitySet, WassersteinBall
from skcal.metrics import audit_utility, utility_error_bounds
from skcal.metrics._audits import _null_errors
from skcal.utilities import ClassWise, Decision
from tests.public import METRICS, takes
from tests.simulate import predictions


def binary(seed, n_rows, mean=0.0, shift=0.0):
    rng = np.random.default_rng(seed)
    odds = rng.normal(mean, 1.2, n_rows)
    return (rng.random(n_rows) < expit(odds + shift)).astype(int), expit(odds)


def copies(seed, n_groups=60, size=8, **population):
    y, proba = binary(seed, n_groups, **population)
    group = np.repeat(np.arange(n_groups), size)
    return y[group], proba[group], group


def alarms(y, proba, **given):
    given = {"labels": [0, 1], "utility": ClassWise(1), "n_resamples": 39} | given
    return audit_utility(y, proba, **given).p_value <= 0.05


@pytest.mark.parametrize("mean", [0, -4.5])
def test_groups_keep_the_false_alarm_rate_on_copies(mean):
    samples = [copies(seed, mean=mean) for seed in range(40)]
    assert sum(alarms(y, p, groups=g) for y, p, g in samples) <= 6
    assert sum(alarms(y, p) for y, p, _ in samples) >= 12


def test_groups_keep_the_power_on_independent_rows():
    samples = [binary(seed, 500, shift=0.45) for seed in range(30)]
    grouped = sum(alarms(*each, groups=np.arange(500) // 5) for each in samples)
    assert grouped >= max(sum(alarms(*each) for each in samples) - 5, 20)


def test_a_group_per_row_changes_nothing():
    y, proba = predictions(100)
    alone = audit_utility(y, proba, groups=np.arange(100))
    assert alone.noise_floor == audit_utility(y, proba).noise_floor


@pytest.mark.parametrize(("n_sites", "said"), [(1, "independent"), (3, "alike")])
def test_a_few_sites_work_and_say_what_is_assumed(n_sites, said):
    with pytest.warns(UserWarning, match=f"fewer than the 20 groups.*{said}"):
        assert alarms(*binary(0, 3000, shift=1), groups=np.arange(3000) % n_sites)


def test_copies_in_groups_are_worth_one_row():
    y, proba, group = copies(0, 400, 5, shift=0.8)
    given = {"utility": ClassWise(1)}

    def widths(y, proba, **groups):
        bounds = utility_error_bounds(y, proba, **given, **groups)
        posterior = metrics.utility_error_posterior(y, proba, **given, **groups)
        (row,) = metrics.group_report(
            y,
            proba,
            sensitive_features=np.zeros(len(y)),
            calibrator=VectorScaling(),
            **given,
            **groups,
        ).itertuples()
        return [
            bounds.upper - bounds.lower,
            np.ptp(posterior.interval()),
            row.loss_high - row.loss_low,
            row.noise_floor,
        ]

    expected = widths(y[::5], proba[::5])
    assert widths(y, proba, groups=group) == pytest.approx(expected, rel=0.25)


def test_a_decision_guarantee_counts_its_noise_by_group():
    y, proba, group = copies(0, 200, 9)
    given = {"sensitive_features": group % 2, "costs": 1 - np.eye(2), "n_resamples": 19}
    by_row = metrics.decision_guarantee(y, proba, **given)
    by_group = metrics.decision_guarantee(y, proba, groups=group, **given)
    assert by_group.noise > 1.5 * by_row.noise


@pytest.mark.parametrize("amounts", [0, 0.5])
def test_weights_may_depend_on_the_label(amounts):
    def found(seed, shift):
        y, proba = binary(seed, 10_000, -4.5, shift)
        rng = np.random.default_rng(seed + 1000)
        kept = (y == 1) | (rng.random(len(y)) < 1 / 40)
        weight = np.where(y, 1, 40) * rng.lognormal(0, amounts, len(y))
        return alarms(
            y[kept], proba[kept], sample_weight=weight[kept], weight_type="sampling"
        )

    assert sum(found(seed, 0) for seed in range(30)) <= 5
    assert sum(found(seed, 0.7) for seed in range(10)) >= 8


def test_amounts_are_sampling_weights_unless_they_are_declared_as_counts():
    y, proba = binary(3, 200)
    loans = np.random.default_rng(0).integers(20, 200, 200)
    for weight in (loans, loans + 0.5):
        assert not alarms(y, proba, sample_weight=weight)
        assert alarms(y, proba, sample_weight=weight, weight_type="counts")
        assert not alarms(y, proba, sample_weight=weight, weight_type="sampling")


def test_a_table_of_counts_keeps_its_power():
    assert alarms([0, 1, 0, 1], [0.2, 0.2, 0.6, 0.6], sample_weight=[70, 30, 20, 80])


@pytest.mark.parametrize(
    "name", [name for name in METRICS if takes(getattr(metrics, name), "utility")]
)
def test_every_utility_metric_takes_features_and_logits(name):
    assert takes(getattr(metrics, name), "features")
    assert takes(getattr(metrics, name), "input_type")


def test_logits_equal_their_softmax():
    y, proba = predictions(100)
    logits = np.log(proba) + 3
    assert utility_error_bounds(y, logits, input_type="logits").upper == pytest.approx(
        utility_error_bounds(y, proba).upper
    )
    both = metrics.compare_utility_errors(
        y, logits, other_proba=logits, input_type="logits", n_draws=20
    )
    assert both.second.error == pytest.approx(audit_utility(y, proba).error)


def test_bounds_on_a_constant_score_match_the_binomial_interval():
    y = np.arange(1000) < 300
    bounds = utility_error_bounds(y, np.full(1000, 0.2), confidence=0.99)
    exact = np.array(stats.binomtest(300, 1000).proportion_ci(0.99)) - 0.2
    assert [bounds.lower, bounds.upper] == pytest.approx(exact, abs=0.005)
    assert repr(bounds).startswith("With 99% confidence the true error is at least 0.0")


@pytest.mark.parametrize("risk", [0, 1e-6, 0.005])
def test_no_event_neither_convicts_nor_acquits(risk):
    given = {"y_true": np.zeros(100), "y_proba": np.full(100, risk), "labels": [0, 1]}
    bounds = utility_error_bounds(**given)
    low, high = metrics.utility_error_posterior(**given).interval()
    assert bounds.lower == low == 0
    # The rule of three: a risk of 3 in 100 could have given these rows.
    assert 0.03 < bounds.upper < 0.07
    assert 0.03 < high < 0.07


def test_the_posterior_covers_an_error_near_the_noise():
    odds = 1.2 * stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    truth, missed = np.mean(expit(odds + 0.3) - expit(odds)), 0
    for seed in range(100):
        low, high = metrics.utility_error_posterior(
            *binary(seed, 200, shift=0.3), utility=ClassWise(1), n_draws=100
        ).interval()
        missed += not low <= truth <= high
    assert missed <= 9


def test_a_rare_class_among_common_ones_reaches_zero():
    proba = np.tile([0.5, 0.495, 0.005], (200, 1))
    posterior = metrics.utility_error_posterior(
        np.arange(200) % 2, proba, labels=[0, 1, 2], utility=ClassWise(2)
    )
    assert posterior.interval()[0] == 0


def test_the_loss_of_a_group_without_events_leaves_room_for_some():
    (row,) = metrics.group_report(
        np.zeros(100),
        np.full(100, 0.01),
        labels=[0, 1],
        sensitive_features=np.zeros(100),
        calibrator=VectorScaling(),
    ).itertuples()
    assert row.loss_low < stats.bernoulli(0.01).entropy() < row.loss_high


@pytest.mark.parametrize("utility", ["combined", Decision([[0, 1], [4, 0]])])
def test_the_shortcut_for_many_rows_gives_the_same_noise(monkeypatch, utility):
    y, proba = binary(0, 3000, shift=1)
    exact = audit_utility(y, proba, utility=utility)
    monkeypatch.setattr(_null_errors, "MANY_ROWS", 1000)
    quick = audit_utility(y, proba, utility=utility)
    assert quick.noise_floor != exact.noise_floor
    assert quick.noise_floor == pytest.approx(exact.noise_floor, rel=0.12)


def test_the_sentence_speaks_of_the_second_class():
    y = np.where(np.arange(10_000) < 6, "sick", "fit")
    audit = audit_utility(y, np.full(10_000, 0.0002), n_resamples=9)
    assert "(class sick) of 0.0002, you predict 0.0002 and get 0.0006" in repr(audit)
    asked = audit_utility(
        y, np.full(10_000, 0.0002), utility="top_class", n_resamples=9
    )
    assert "accuracy of 0.99980, you predict 0.99980 and get 0.99940" in repr(asked)
    both_sides = audit_utility(
        [0, 1] * 100, [0.1] * 100 + [0.9] * 100, utility="combined"
    )
    assert "predict 0.1 and get 0.5; for the 50% of cases" in repr(both_sides)


def test_top_class_errors_that_cancel_are_pointed_out():
    rng = np.random.default_rng(0)
    risk, luck = rng.uniform(0.2, 0.8, 1000), rng.random(1000)
    metric = metrics.binned_calibration_error
    with pytest.warns(UserWarning, match=r"cancel.*about 0\.[12]"):
        assert metric(luck < risk + 0.2, risk, kind="top_class") < 0.06
    with warnings.catch_warnings(action="error"):
        metric(luck < risk, risk, kind="top_class")
        metric(*predictions(1000, 10, sharpness=3))


def test_a_wasserstein_ball_knows_which_groups_it_holds_alone():
    rng = np.random.default_rng(0)
    distances, shares = rng.random((5, 5)) * (1 - np.eye(5)), rng.dirichlet([3] * 5)
    ball = WassersteinBall(np.sort(shares @ distances)[1:3].mean(), distances)
    by_solver = AmbiguitySet._holds_alone(ball, shares)
    assert by_solver.sum() == 2
    assert ball._holds_alone(shares).tolist() == by_solver.tolist()


def test_too_large_a_search_for_a_rule_is_refused():
    y, proba = predictions(1500, 150)
    with pytest.raises(ValueError, match="Merge groups or actions"):
        metrics.decision_guarantee(
            y,
            proba,
            labels=range(150),
            sensitive_features=np.arange(1500) % 500,
            costs=np.tile(1 - np.eye(150), 3),
        )


def test_dropping_hopeless_actions_keeps_the_best_rule(monkeypatch):
    y, proba = predictions(300, 8)
    costs = np.random.default_rng(0).random((8, 12))
    given = {"sensitive_features": np.arange(300) % 3, "costs": costs, "n_resamples": 0}
    every = metrics.decision_guarantee(y, proba, **given)
    monkeypatch.setattr(
        "skcal.metrics._populations._decision_guarantee.MANY_CHOICES", 0
    )
    few = metrics.decision_guarantee(y, proba, **given)
    assert few.best_worst_cost == pytest.approx(every.best_worst_cost)
    assert few.best_worst_cost < few.worst_cost


def test_a_rare_event_that_did_not_occur_refutes_no_rule():
    assert metrics.decision_guarantee(
        np.zeros(400),
        np.full(400, 0.005),
        labels=[0, 1],
        sensitive_features=np.arange(400) % 2,
        costs=[[0, 1], [300, 0]],
        n_resamples=9,
    ).holds
