"""Survey weights, amounts, copies and counts, at the default, through everything."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import skcal
from skcal import metrics
from skcal.model_selection import compare_calibrators
from skcal.report import validate
from tests.inputs.test_inputs import (
    AUDITS,
    ON_SCORES,
    PROBA,
    SUBJECTS,
    N,
    Y,
    measure,
    run,
)
from tests.public import METRICS, WITHOUT_TREES, sites, takes
from tests.simulate import predictions

pytestmark = pytest.mark.filterwarnings(r"ignore:Q\* rests on")
MONEY = np.ceil(np.random.default_rng(0).lognormal(6, 0.6, N))


def size(scores, y, weight=None, **params):
    return skcal.HistogramBinning(**params).fit(scores, y, weight).sample_size_


def kish(weight):
    return weight.sum() ** 2 / (weight @ weight)


def tally(total, n_grades=10, excess=1.0):
    """Return a row per grade and outcome, with counts that add up to ``total``."""
    proba = np.linspace(0.02, 0.3, n_grades).repeat(2)
    y = np.tile([0, 1], n_grades)
    rate = np.where(y, excess * proba, 1 - excess * proba)
    return y, proba, np.rint(total / n_grades * rate).astype(int)


@pytest.mark.parametrize("name", SUBJECTS)
def test_the_scale_of_fractional_weights_does_not_matter(name):
    small, large = (run(name, PROBA, Y, weight=(MONEY + 0.5) * k) for k in (1e-9, 1))
    # A group's size is its total weight.
    kept = slice(None) if name != "group_report" else np.arange(len(small)) % 11 > 0
    np.testing.assert_allclose(small[kept], large[kept], atol=2e-4)


@pytest.mark.parametrize("name", AUDITS)
def test_audits_read_whole_amounts_as_sampling_weights(name):
    declared = measure(name, PROBA, Y, MONEY, weight_type="sampling")
    np.testing.assert_array_equal(measure(name, PROBA, Y, MONEY), declared)


@pytest.mark.parametrize("name", AUDITS)
def test_audits_read_a_table_of_counts_as_counts(name):
    y, proba, count = tally(5000, excess=1.2)
    given = proba, y, count, np.arange(20) // 2 % 2
    declared = measure(name, *given, weight_type="counts")
    np.testing.assert_array_equal(measure(name, *given), declared)


@pytest.mark.parametrize("name", WITHOUT_TREES)
def test_copies_of_every_row_fit_like_one(name):
    rows = np.arange(N).repeat(10)
    copied = run(name, PROBA[rows], Y[rows], groups=sites(N)[rows], new=PROBA)
    np.testing.assert_allclose(copied, run(name, PROBA, Y), atol=1e-4)


@pytest.mark.parametrize("name", ON_SCORES)
def test_maps_read_a_table_of_counts_as_counts(name):
    y, proba, count = tally(1e5, excess=1.5)
    given = {"weight": count, "groups": np.arange(20) // 2 % 2}
    declared = run(name, proba, y, weight_type="counts", **given)
    np.testing.assert_array_equal(run(name, proba, y, **given), declared)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n_rows", [30, 400, 30_000])
@pytest.mark.parametrize("decimals", [1, 12])
def test_amounts_are_worth_about_the_size_of_kish(seed, n_rows, decimals):
    y, proba = predictions(n_rows, 2, seed=seed)
    money = np.ceil(np.random.default_rng(seed).lognormal(5, 0.7, n_rows))
    assert 0.5 < size(proba[:, 1].round(decimals), y, money) / kish(money) < 2


def test_downsampled_rows_have_the_size_of_kish():
    y, proba = predictions(500, 2)
    weight = np.where(y, 1, 5)
    assert size(proba, y, weight) == pytest.approx(kish(weight))


def test_copies_are_found_in_a_large_sample_in_any_order():
    y, proba = predictions(5000, 4)
    rows = np.random.default_rng(0).permutation(np.arange(5000).repeat(6))
    assert size(proba[rows], y[rows]) == pytest.approx(5000)


@pytest.mark.parametrize("n_classes", [2, 10])
@pytest.mark.parametrize("n_rows", [60, 3000])
def test_scores_that_tie_by_chance_are_no_copies(n_classes, n_rows):
    y, proba = predictions(n_rows + 300, n_classes, spread=3)
    votes = KNeighborsClassifier().fit(proba[:300], y[:300]).predict_proba(proba[300:])
    for scores in votes, proba[300:].round(2):
        assert size(scores, y[300:], classes=range(n_classes)) == n_rows


def test_a_table_of_counts_may_be_split_by_something_unseen():
    y, proba, count = map(
        np.concatenate, zip(tally(1e4), tally(3e4, excess=1.2), strict=True)
    )
    assert size(proba, y, count) == count.sum()
    assert (
        metrics.audit_utility(y, proba, sample_weight=count).counted_rows == count.sum()
    )


def test_coarse_scores_with_an_id_are_no_table_of_counts():
    y, proba = predictions(300, 2)
    given = {"sample_weight": np.resize(MONEY, 300), "groups": np.arange(300)}
    assert metrics.audit_utility(y, proba.round(1), **given).counted_rows is None


def test_counts_give_the_intervals_of_their_rows():
    y, proba, count = tally(4000, excess=1.2)
    for metric in (
        metrics.validation_statistics,
        metrics.reliability_table,
        metrics.net_benefit,
    ):
        pd.testing.assert_frame_equal(
            metric(y, proba, sample_weight=count),
            metric(y.repeat(count), proba.repeat(count)),
            atol=1e-5,
        )


@pytest.mark.parametrize(("n_classes", "per_score"), [(2, 400), (3, 60), (12, 6)])
def test_counts_give_the_noise_of_their_rows(n_classes, per_score):
    scores = predictions(40, n_classes, sharpness=1, spread=0.7)[1]
    table = np.random.default_rng(0).multinomial(per_score, scores)
    rows, y = table.nonzero()
    count = table[rows, y]

    def noise(y, rows, **given):
        given |= {"labels": range(n_classes), "utility": "top_class"}
        segments = metrics.audit_segments(y, scores[rows], features=rows % 2, **given)
        return [
            metrics.audit_utility(
                y, scores[rows], n_resamples=999, **given
            ).noise_floor,
            metrics.utility_error_bounds(y, scores[rows], **given).upper,
            metrics.utility_error_posterior(y, scores[rows], **given).interval()[1],
            *segments.segments[["rows", "z"]].iloc[0],
        ]

    counted = noise(y, rows, sample_weight=count, weight_type="counts")
    assert counted == pytest.approx(
        noise(y.repeat(count), rows.repeat(count)), rel=0.12
    )


@pytest.mark.parametrize("rate", [1, 1e-4])
def test_audits_of_huge_counts_keep_their_level(rate):
    y, proba, _ = tally(1)
    proba, alarms = rate * proba, []
    for seed in range(60):
        events = np.random.default_rng(seed).binomial(10**6, proba[::2])
        count = np.column_stack([10**6 - events, events]).ravel()
        audit = metrics.audit_utility(
            y, proba, sample_weight=count, n_resamples=39, random_state=seed
        )
        alarms.append(audit.p_value <= 0.05)
    assert sum(alarms) <= 8


def test_a_table_of_counts_costs_memory_by_its_rows():
    y, proba, count = tally(1e12, excess=1.001)
    site = np.arange(20) // 2 % 2
    tracemalloc.start()
    report = validate(
        y, proba, sample_weight=count, sensitive_features=site, features=site
    )
    metrics.group_report(y, proba, sample_weight=count, sensitive_features=site)
    comparison = compare_calibrators(
        None, proba, y, sample_weight=count, calibrators=[skcal.VectorScaling()], cv=2
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert report.audit.p_value <= 0.05
    assert report.reliability["rows"].sum() == count.sum()
    assert comparison.audits["uncalibrated"].counted_rows == count.sum()


def test_bins_keep_their_level_under_weights_that_ignore_the_label():
    accused = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        proba = expit(rng.normal(-3, 0.5, 2000))
        weight = np.where(rng.random(2000) < 0.1, 10, 1)
        table = metrics.reliability_table(
            rng.random(2000) < proba, proba, sample_weight=weight
        )
        accused.extend(table["p_value"] <= 0.05)
    assert np.mean(accused) <= 0.07


@pytest.mark.parametrize("scale", [1e-3, 50])
def test_a_wrapped_model_gets_its_weights_unchanged(scale):
    weight, model = scale * 0.98 ** np.arange(N), LogisticRegression(tol=1e-10)
    expected = model.fit(PROBA, Y, weight).predict_proba(PROBA)
    wrapper = skcal.RecalibratedClassifier(model, skcal.VectorScaling()).fit(
        PROBA, Y, weight
    )
    fair = skcal.MultiDistributionCalibrator(model).fit(PROBA, Y, weight, np.zeros(N))
    np.testing.assert_allclose(wrapper.estimator_.predict_proba(PROBA), expected)
    np.testing.assert_allclose(fair.predict_proba(PROBA), expected, atol=1e-4)


def test_unlabelled_ties_are_no_copies():
    proba = (
        np.random.default_rng(0).beta(*np.tile([[3, 3, 2], [2, 2, 3]], 1000)).round(2)
    )
    shifts = [
        skcal.LabelShiftCorrection(source_prior=0.5, weight_type=each).fit(proba)
        for each in ("auto", "counts")
    ]
    np.testing.assert_array_equal(*(each.target_prior_ for each in shifts))


def test_an_unknown_weight_type_is_refused_before_the_model_is_fitted():
    wrapper = skcal.RecalibratedClassifier(GaussianNB(priors=[2]), weight_type="survey")
    with pytest.raises(ValueError, match="weight_type must be one of"):
        wrapper.fit(PROBA, Y)


@pytest.mark.parametrize("seed", range(3))
def test_a_split_table_of_counts_may_lack_its_empty_cells(seed):
    rng, grades = np.random.default_rng(seed), np.linspace(0.004, 0.1, 10).repeat(12)
    events = rng.binomial(total := rng.integers(200, 600, 120), 1.5 * grades)
    y, proba, count = (
        np.tile([0, 1], 120),
        grades.repeat(2),
        np.c_[total - events, events].ravel(),
    )
    assert not count.all()
    assert size(proba, y, count) == total.sum()
    assert metrics.audit_utility(y, proba, sample_weight=count).p_value <= 0.05


@pytest.mark.parametrize("thinning", [1, 10])
def test_amounts_on_grades_are_no_table_of_counts(thinning):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        proba = rng.choice([0.02, 0.05, 0.1, 0.2], 3000)
        y = rng.random(3000) < proba
        weight = np.ceil(rng.lognormal(4, 1, 3000)) * np.where(y, 1, thinning)
        weight *= y | (rng.random(3000) < 1 / thinning)
        table = metrics.reliability_table(y, proba, sample_weight=weight)
        assert table["rows"].sum() == np.count_nonzero(weight)


def test_one_much_repeated_row_leaves_the_others_their_worth():
    y, proba = predictions(2000)
    rows = np.append(np.arange(2000), np.full(400, proba[np.arange(2000), y].argmin()))
    assert size(proba[rows], y[rows]) == 2400


def test_a_few_large_weights_without_an_event_need_a_weight_type():
    y, proba, count = np.zeros(8), np.linspace(0.01, 0.05, 8), np.arange(100, 900, 100)
    given = {"labels": [0, 1], "sample_weight": count}
    with pytest.raises(ValueError, match="weight_type='counts'"):
        metrics.audit_utility(y, proba, **given)
    assert (
        metrics.audit_utility(y, proba, weight_type="counts", **given).p_value <= 0.05
    )
    assert (
        metrics.audit_utility(y, proba, weight_type="sampling", **given).p_value > 0.05
    )


@pytest.mark.parametrize(
    "name", [n for n in METRICS if not takes(getattr(metrics, n), "weight_type")]
)
def test_a_metric_without_a_weight_type_does_not_ask_for_one(name):
    y, proba, count = np.zeros(8), np.linspace(0.01, 0.05, 8), np.arange(100, 900, 100)
    np.testing.assert_allclose(
        measure(name, proba, y, count, classes=[0, 1]),
        measure(name, proba, y, count / 7, classes=[0, 1]),
    )


def test_a_declared_weight_type_serves_both_models_of_a_comparison():
    y, proba, count = np.zeros(8), np.linspace(0.01, 0.05, 8), np.arange(100, 900, 100)
    given = {"weight": count, "classes": [0, 1]}
    with pytest.raises(ValueError, match="weight_type='counts'"):
        measure("compare_utility_errors", proba, y, **given)
    found = measure("compare_utility_errors", proba, y, weight_type="counts", **given)
    assert np.isfinite(found).all()


@pytest.mark.parametrize("routing", [False, True])
def test_folds_share_the_counts_of_a_table(routing):
    y, proba, count = tally(1e5, 20, excess=1.4)
    order = np.random.default_rng(0).permutation(40)
    y, proba, count = y[order], proba[order], count[order]
    grade = pd.get_dummies(proba).to_numpy()
    with config_context(enable_metadata_routing=routing):
        model = LogisticRegression(tol=1e-8, max_iter=1000)
        model = model.set_fit_request(sample_weight=True) if routing else model
        wrapper = skcal.RecalibratedClassifier(model).fit(grade, y, count)
    np.testing.assert_allclose(
        wrapper.predict_proba(grade)[:, 1], 1.4 * proba, atol=0.01
    )
    found = compare_calibrators(
        None, proba, y, sample_weight=count, calibrators=[skcal.VectorScaling()]
    )
    assert found.recommended == "VectorScaling"
