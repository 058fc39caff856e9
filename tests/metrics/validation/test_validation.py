import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

from skcal.metrics import net_benefit, reliability_table, validation_statistics
from tests.simulate import predictions

RNG = np.random.default_rng(0)
RISK = expit(RNG.normal(-0.5, 1.5, 400))
Y = (RNG.random(400) < expit(0.3 + 0.8 * logit(RISK))).astype(int)
WEIGHT = RNG.uniform(0.5, 3, 400)
TABLES = [validation_statistics, net_benefit, reliability_table]


def widths(table):
    return (table["upper"] - table["lower"]).to_numpy()


def test_the_published_values(shared_data):
    data = shared_data("extra/adnex_validation")
    table = validation_statistics(data["y"], data["proba"])
    published = {
        "auc": 0.911385,
        "brier": 0.132565,
        "observed_expected": 1.228075,
        "intercept": 0.809578,
        "slope": 0.933824,
    }
    assert table["estimate"][list(published)].to_dict() == pytest.approx(
        published, abs=1e-6
    )
    assert table.loc["ici", "estimate"] == pytest.approx(0.094, abs=1e-3)
    ends = table.loc[["intercept", "slope"], ["lower", "upper"]]
    np.testing.assert_allclose(ends, [[0.614, 1.005], [0.817, 1.05]], atol=5e-4)
    benefit = net_benefit(data["y"], data["proba"], thresholds=0.1)
    assert benefit.loc[0.1, "model"] == pytest.approx(0.442704, abs=1e-6)


@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_estimates_equal_scikit_learns(weight):
    risk = RISK.round(2).clip(0.01, 0.99)
    found = validation_statistics(Y, risk, sample_weight=weight)["estimate"]
    metrics = {"auc": roc_auc_score, "log_loss": log_loss, "brier": brier_score_loss}
    for name, metric in metrics.items():
        assert found[name] == pytest.approx(metric(Y, risk, sample_weight=weight))
    rate = np.average(Y, weights=weight)
    assert found["scaled_brier"] == pytest.approx(
        1 - found["brier"] / rate / (1 - rate)
    )
    assert found["observed_expected"] == pytest.approx(
        rate / np.average(risk, weights=weight)
    )


@pytest.mark.parametrize("kind", ["plain", "weighted", "clustered"])
def test_intercept_and_slope_equal_statsmodels(kind):
    sm = pytest.importorskip("statsmodels.api")
    rows = np.repeat(np.arange(400), 3 if kind == "clustered" else 1)
    y, odds, weight = Y[rows], logit(RISK[rows]), WEIGHT if kind == "weighted" else None
    groups = rows if kind == "clustered" else None
    table = validation_statistics(y, RISK[rows], sample_weight=weight, groups=groups)
    options = {
        "plain": {},
        "weighted": {"cov_type": "HC0"},
        "clustered": {"cov_type": "cluster", "cov_kwds": {"groups": rows}},
    }[kind]
    models = {
        "intercept": (np.ones(len(y)), odds),
        "slope": (sm.add_constant(odds), None),
    }
    for name, (design, offset) in models.items():
        model = sm.GLM(y, design, sm.families.Binomial(), offset, var_weights=weight)
        fit = model.fit(**options)
        assert table.loc[name, "estimate"] == pytest.approx(fit.params[-1], abs=1e-6)
        # Ours are t intervals, and never narrower than the usual ones under groups.
        slack = 1e-5 if kind == "plain" and name == "slope" else 0.02
        ends = table.loc[name, ["lower", "upper"]]
        np.testing.assert_allclose(ends, fit.conf_int()[-1], atol=slack)


def test_a_misfit_widens_the_intercepts_interval():
    rng = np.random.default_rng(1)
    risk, y = expit(rng.normal(0, 4, 2000)), rng.integers(2, size=2000)
    row = validation_statistics(y, risk).loc["intercept"]
    fitted = expit(logit(risk) + row["estimate"])
    sandwich = np.linalg.norm(y - fitted) / (fitted @ (1 - fitted))
    assert row["upper"] - row["estimate"] == pytest.approx(1.96 * sandwich, rel=0.01)


def test_the_auc_interval_is_near_delongs():
    wins = RISK[Y == 1, None] > RISK[Y == 0]
    variance = sum(
        wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)
    )
    width = widths(validation_statistics(Y, RISK))[0]
    assert 1 < width / (2 * 1.96 * np.sqrt(variance)) < 1.08


def test_distances_equal_a_loess_fit_at_every_row():
    def fit(at):
        distance = abs(RISK - at)
        near = (1 - (distance / np.sort(distance)[299]).clip(max=1) ** 3) ** 3
        return np.polyfit(RISK - at, Y, 2, w=np.sqrt(near))[-1]

    gaps = abs(np.clip([fit(at) for at in RISK], 0, 1) - RISK)
    found = validation_statistics(Y, RISK)["estimate"][["ici", "e50", "e90"]]
    np.testing.assert_allclose(
        found, [gaps.mean(), *np.quantile(gaps, [0.5, 0.9])], atol=5e-4
    )


@pytest.mark.parametrize("function", TABLES)
def test_each_class_stands_against_the_rest(function):
    y, proba = predictions(200)
    table = function(np.array(["a", "b", "c"])[y], np.log(proba), input_type="logits")
    assert table.index.names[0] == "class"
    pd.testing.assert_frame_equal(
        table.loc["b"], function(y == 1, proba[:, 1]), atol=1e-6
    )


@pytest.mark.parametrize("function", TABLES)
def test_copies_in_one_group_and_heavier_weights_are_no_more_evidence(function):
    rows, once = np.repeat(np.arange(400), 9), widths(function(Y, RISK))
    grouped = function(Y[rows], RISK[rows], groups=rows)
    np.testing.assert_allclose(widths(grouped), once, rtol=0.15)
    heavy = function(Y, RISK, sample_weight=9, weight_type="sampling")
    np.testing.assert_allclose(widths(heavy), once, rtol=1e-5)
    counted = function(Y, RISK, sample_weight=9, weight_type="counts")
    assert (widths(counted) < 0.45 * once).all()
    with pytest.warns(UserWarning, match="fewer than the 20 groups"):
        function(Y, RISK, groups=np.arange(400) % 4)


@pytest.mark.parametrize(
    ("y", "risk", "missing", "reason"),
    [
        (0 * Y, RISK, ["auc", "scaled_brier", "intercept", "slope"], "in no row"),
        (0 * Y + 1, RISK, ["auc", "scaled_brier", "intercept", "slope"], "every row"),
        (Y, 0 * RISK + 0.3, ["slope"], "constant"),
        (RISK > 0.5, RISK, ["slope"], "separates"),
        (Y, 1.0 * Y, ["intercept", "slope"], "do not meet both"),
        (Y, 0 * RISK, ["observed_expected", "intercept", "slope"], "every probability"),
        (Y, np.where(RISK < 0.2, 0, RISK), [], "exactly 0 or 1 are wrong"),
        ([1], [0.5], ["auc", "scaled_brier", "intercept", "slope"], "every row"),
    ],
)
def test_what_cannot_be_given_is_explained(y, risk, missing, reason):
    with pytest.warns(UndefinedMetricWarning, match=reason):
        table = validation_statistics(y, risk, labels=[0, 1])
    assert table.index[table.isna().any(axis=1)].tolist() == missing
    assert reason in " ".join(table.attrs["notes"])
    for each in table.dropna(), reliability_table(y, risk, labels=[0, 1]):
        assert (widths(each) > 0).all()
    assert np.isfinite(net_benefit(y, risk, labels=[0, 1])).all(axis=None)


def test_certainty_that_comes_true_changes_no_fit():
    more = validation_statistics([*Y, 0, 1], [*RISK, 0, 1]).loc[["intercept", "slope"]]
    np.testing.assert_allclose(more, validation_statistics(Y, RISK).loc[more.index])


def test_with_no_event_the_ratio_keeps_the_exact_poisson_bound():
    with pytest.warns(UndefinedMetricWarning):
        table = validation_statistics([0] * 2000, [0.001] * 2000, labels=[0, 1])
    bound = stats.chi2.ppf(0.975, 2) / 2 / 2
    assert table.loc["observed_expected"].tolist() == pytest.approx(
        [0, 0, bound], 0.01, 1e-9
    )


def test_net_benefit_equals_its_definition():
    thresholds, risk = np.array([0.7, 0, 0.1 + 0.2]), RISK.round(1)
    table = net_benefit(
        Y, risk.astype("f"), thresholds=thresholds, sample_weight=WEIGHT
    )
    for t, row in table.iterrows():
        gain = np.where(Y, 1, -t / (1 - t))
        expected = np.average([gain * (risk >= t - 1e-9), gain], 1, WEIGHT)
        assert row[["model", "treat_all", "treat_none"]].tolist() == pytest.approx(
            [*expected, 0]
        )
    gain = np.where(Y, 1, -1) * (RISK >= 0.5)
    (width,) = widths(net_benefit(Y, RISK, thresholds=0.5))
    assert 1 < width / (2 * 1.96 * stats.sem(gain)) < 1.07


def test_default_thresholds_follow_a_rare_event():
    y = np.arange(1000) < 5
    assert net_benefit(y, [0.005] * 1000).index[[0, -1]].tolist() == [0.001, 0.099]


@pytest.mark.parametrize(
    "thresholds", [[10, 20], [1], [np.nan], [], np.zeros(1001), "a"]
)
def test_bad_thresholds(thresholds):
    with pytest.raises(ValueError, match="thresholds"):
        net_benefit(Y, RISK, thresholds=thresholds)


def test_bins_have_exact_binomial_intervals_and_tests():
    table = reliability_table(Y, RISK, bins=[0.2, 0.6], confidence=0.9)
    for interval, row in table.iterrows():
        inside = (interval.left < RISK) & (interval.right >= RISK)
        k, n, chance = Y[inside].sum(), inside.sum(), RISK[inside].mean()
        tail = min(stats.binom.cdf(k, n, chance), stats.binom.sf(k - 1, n, chance))
        ends = stats.binomtest(k, n).proportion_ci(0.9)
        expected = n, chance, k / n, *ends, min(2 * tail, 1)
        assert row[:6].tolist() == pytest.approx(expected)


def test_downsampled_rows_give_the_exact_interval_of_their_odds():
    y, weight = np.repeat([1, 0], [6, 30]), np.repeat([1, 100], [6, 30])
    table = reliability_table(
        y, [0.002] * 36, sample_weight=weight, weight_type="sampling"
    )
    ends = expit(logit(stats.binomtest(6, 36).proportion_ci()) - np.log(100))
    np.testing.assert_allclose(table[["lower", "upper"]], [ends])


def test_grades_keep_their_order_and_their_rows():
    grade = pd.cut(pd.Series(RISK), [0, 0.1, 0.5, 1], labels=["AAA", "AA", "A"])
    weight = np.arange(400) % 3 > 0
    table = reliability_table(Y, RISK, bins=grade, sample_weight=weight)
    assert table.index.tolist() == ["AAA", "AA", "A"]
    rates = pd.Series(Y)[weight].groupby(grade, observed=True).mean()
    np.testing.assert_allclose(table["observed"], rates)
    few = reliability_table([0] * 99 + [1], [0.01] * 97 + [0.1, 0.2, 0.2])
    assert few["rows"].tolist() == [97, 1, 2]


@pytest.mark.parametrize("bins", [0, 2.5, [0.5, 0.2], [10, 50], ["a", None] * 200])
def test_bad_bins(bins):
    with pytest.raises(ValueError, match="bins"):
        reliability_table(Y, RISK, bins=bins)
