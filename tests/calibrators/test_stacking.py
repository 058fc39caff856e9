import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.model_selection import KFold, PredefinedSplit

from skcal import (
    BaseCalibrator,
    ChainedCalibration,
    DirichletCalibration,
    IsotonicCalibration,
    StackedCalibration,
    TemperatureScaling,
    UtilityPatching,
)
from skcal._estimator import check_predictions
from skcal._models import share_rows
from skcal._softmax import _temperature_search, likeliest_mixture, score_keys
from skcal.calibrators._stacking import condensed
from skcal.calibrators._stacking._blend import contenders
from skcal.calibrators._stacking._candidates import default_candidates
from tests.simulate import draw, log_loss, predictions


def make_folds(sample, cv):
    return share_rows(sample, cv, lambda: score_keys(sample))


class Reversed(BaseCalibrator):
    def _fit_map(self, proba, y, sample_weight):
        self.fitted_ = True

    def _apply_map(self, proba):
        return proba[:, ::-1]


def test_blend_equals_expectation_maximisation():
    generator = np.random.default_rng(0)
    likelihood, weight = (
        generator.uniform(0.01, 1, (80, 3)),
        generator.uniform(1, 2, 80),
    )
    prior = np.array([1, 0.3, 0.3])
    blend = np.full(3, 1 / 3)
    for _ in range(3000):
        blend = blend * ((weight / (likelihood @ blend)) @ likelihood) + prior
        blend /= blend.sum()
    ours = likeliest_mixture(likelihood, weight, prior)
    np.testing.assert_allclose(ours, blend, atol=1e-7)


@pytest.mark.parametrize("cv", [None, 2, KFold(3)])
def test_a_useless_candidate_is_dropped(cv):
    y, proba = predictions(2000, 2)
    stack = StackedCalibration(calibrators=[Reversed(), TemperatureScaling()], cv=cv)
    expected = TemperatureScaling().fit_transform(proba, y)
    np.testing.assert_allclose(stack.fit_transform(proba, y), expected)
    assert [type(each) for each in stack.calibrators_] == [TemperatureScaling]
    assert stack.weights_.tolist() == [1]


def test_shared_work_is_done_once_per_fold(monkeypatch):
    calls = []

    def counted(name, function):
        return lambda *arguments: (calls.append(name), function(*arguments))[1]

    search = counted("temperature", _temperature_search._fit)
    monkeypatch.setattr(_temperature_search, "_fit", search)
    monkeypatch.setattr(
        DirichletCalibration, "_fit", counted("matrix", DirichletCalibration._fit)
    )
    candidates = [
        TemperatureScaling(),
        DirichletCalibration(),
        UtilityPatching(init=DirichletCalibration()),
        ChainedCalibration([DirichletCalibration(), IsotonicCalibration()]),
    ]
    y, proba = predictions()
    StackedCalibration(calibrators=candidates, cv=3).fit(proba, y)
    assert calls.count("temperature") == calls.count("matrix") == 3 + 1


@pytest.mark.parametrize(
    ("n_rows", "n_classes"), [(1, 2), (30, 2), (30, 10), (300, 1000)]
)
def test_small_and_wide_samples_do_no_harm(n_rows, n_classes):
    y, proba = predictions(n_rows + 2000, n_classes)
    stack = StackedCalibration(classes=range(n_classes)).fit(proba[:n_rows], y[:n_rows])
    y, proba = y[n_rows:], proba[n_rows:]
    assert log_loss(y, stack.transform(proba)) < log_loss(y, proba)


def test_a_calibrated_model_loses_under_one_percent():
    ratios = []
    for seed in range(5):
        y, proba = predictions(5200, 4, sharpness=1, seed=seed)
        mapped = StackedCalibration().fit(proba[:200], y[:200]).transform(proba[200:])
        ratios.append(log_loss(y[200:], mapped) / log_loss(y[200:], proba[200:]))
    assert np.mean(ratios) < 1.01


def test_hard_labels_become_their_error_rates():
    y = np.array([0] * 900 + [1] * 100 + [1] * 700 + [0] * 300)
    mapped = (
        StackedCalibration().fit([0.0] * 1000 + [1.0] * 1000, y).transform([0.0, 1.0])
    )
    # Two standard errors of a rate over 1,000 rows.
    np.testing.assert_allclose(mapped[:, 1], [0.1, 0.7], atol=0.03)


def test_copies_of_a_row_share_a_fold():
    y, proba = predictions(100)
    sample = check_predictions(np.tile(y, 2), np.tile(proba, (2, 1)))
    folds = make_folds(sample, 5)
    np.testing.assert_array_equal(sum(test for _, test in folds), 1)
    for train, test in folds:
        assert not (train * test).any()
        np.testing.assert_array_equal(test[:100], test[100:])


def test_a_chain_is_its_maps_in_turn():
    y, proba = predictions()
    steps = [DirichletCalibration(), IsotonicCalibration()]
    expected = steps[1].fit_transform(steps[0].fit_transform(proba, y), y)
    np.testing.assert_allclose(
        ChainedCalibration(steps).fit_transform(proba, y), expected
    )


def test_a_faulty_map_of_ones_own_is_named():
    class Negative(Reversed):
        def _apply_map(self, proba):
            return -proba

    with pytest.raises(ValueError, match=r"Negative\._apply_map must return"):
        Negative().fit([0.2, 0.8], [0, 1]).transform([0.5])


def test_splits_may_be_masks_and_must_fit_the_rows():
    y, proba = predictions(100)
    sample, even = check_predictions(y, proba), np.arange(100) % 2 == 0
    np.testing.assert_array_equal(make_folds(sample, [(even, ~even)]), [(even, ~even)])
    with pytest.raises(ValueError, match="cannot split these 100 rows"):
        make_folds(sample, [([0, 1], [100])])


@pytest.mark.parametrize("n_rows", [150, 1000])
@pytest.mark.parametrize("shape", [np.sin, np.tanh, np.negative])
def test_a_monotone_stack_keeps_the_order_of_binary_rows(n_rows, shape):
    generator = np.random.default_rng(0)
    z = generator.normal(0, 2, n_rows + 1000)
    y = generator.random(len(z)) < expit(3 * shape(z) - 1)
    # Long tails, as naive Bayes has, which the members round flat.
    margin = np.sinh(z)
    stack = StackedCalibration(
        monotone=True, input_type="logits", classes=[False, True]
    )
    mapped = stack.fit(margin[:n_rows], y[:n_rows]).transform(np.sort(margin))
    assert (np.diff(mapped[:, 1]) > 0).all()


def test_a_monotone_stack_keeps_the_top_class_where_the_default_does_not():
    y, proba = predictions(1500, 4)
    proba = softmax(np.log(proba) + np.array([3, 0, 0, -3]), axis=1)
    monotone = StackedCalibration(monotone=True).fit_transform(proba, y)
    np.testing.assert_array_equal(monotone.argmax(axis=1), proba.argmax(axis=1))
    assert log_loss(y, monotone) < 0.9 * log_loss(y, proba)
    free = StackedCalibration().fit_transform(proba, y)
    assert (free.argmax(axis=1) != proba.argmax(axis=1)).mean() > 0.1


@pytest.mark.parametrize(
    "member",
    [
        Reversed(),
        IsotonicCalibration(per_class=False, strict=False),
        TemperatureScaling(fit_intercept=True),
        ChainedCalibration([TemperatureScaling(), DirichletCalibration()]),
    ],
    ids=repr,
)
def test_a_monotone_stack_refuses_a_map_that_can_reorder(member):
    y, proba = predictions()
    with pytest.raises(
        ValueError, match=r"monotone=True, but .* can change the ranking"
    ):
        StackedCalibration(calibrators=[member], monotone=True).fit(proba, y)


@pytest.mark.parametrize("centre", [0, -8])
def test_condensed_rows_keep_their_totals_zeros_and_fit(centre):
    generator = np.random.default_rng(0)
    z = generator.normal(centre, 2, 60_000)
    y = (generator.random(len(z)) < expit(z)).astype(int)
    score = expit(2 * z + 1)
    score[np.flatnonzero(y == 0)[:50]] = 0
    weight = generator.integers(1, 4, len(z))
    sample = check_predictions(y, score, sample_weight=weight)
    few = condensed(sample)
    assert len(few) < 4000
    np.testing.assert_allclose(np.bincount(few.y, few.weight), np.bincount(y, weight))
    few_scores = few.scores.proba()[:, 1]
    assert few.weight[few_scores == 0].sum() == weight[score == 0].sum()
    platt = TemperatureScaling(fit_intercept=True, weight_type="counts")
    whole = platt.fit(score, y, weight).temperature_
    assert platt.fit(few_scores, few.y, few.weight).temperature_ == pytest.approx(
        whole, rel=1e-3
    )


@pytest.mark.parametrize("grouped", [False, True])
def test_a_large_binary_stack_nears_the_true_loss(grouped):
    y, proba = predictions(40_000, 2)
    truth = predictions(40_000, 2, sharpness=1)[1]
    groups = np.arange(20_000) // 10 if grouped else None
    stack = StackedCalibration().fit(proba[:20_000], y[:20_000], groups=groups)
    mapped = stack.transform(proba[20_000:])
    assert log_loss(y[20_000:], mapped) < 1.001 * log_loss(y[20_000:], truth[20_000:])


def test_weights_equal_repeated_rows_where_trials_are_rough_and_race():
    y, proba = predictions(1200, 6)
    count = np.random.default_rng(0).integers(1, 4, 1200)
    weighted = StackedCalibration(weight_type="counts").fit(proba, y, count)
    repeated = StackedCalibration(weight_type="counts").fit(
        proba.repeat(count, axis=0), y.repeat(count)
    )
    np.testing.assert_allclose(
        weighted.predict_proba(proba), repeated.predict_proba(proba), atol=1e-5
    )


@pytest.mark.parametrize("by_group", [False, True])
def test_an_untypical_first_fold_drops_no_candidate(by_group):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(2400, 4)) - [0, 0, 0, 20]
    y = draw(softmax(logits / 2 + [1, 0, -2.5, -9], axis=1), rng)
    # The first fold is a small site with the rarest class, where the model is right.
    logits[:2, 3] = 20
    proba = softmax(logits, axis=1)
    y[:60], fold = draw(proba[:60], rng), np.append([0] * 60, 1 + np.arange(2340) % 2)
    cv, groups = (None, fold) if by_group else (PredefinedSplit(fold), None)
    stack = StackedCalibration(cv=cv).fit(proba, y, groups=groups)
    plain = DirichletCalibration().fit(proba, y)
    assert log_loss(y, stack.transform(proba)) < 1.05 * log_loss(
        y, plain.transform(proba)
    )


def test_a_candidate_that_is_being_phased_in_does_not_oust_the_next_best():
    likelihood, unchanged = np.array([[0.1, 0.2, 0.5, 0.9]]), np.arange(4) == 0
    left = contenders(likelihood, np.array([500]), unchanged, np.array([1, 1, 1, 0.1]))
    assert left.tolist() == [0, 2, 3]


@pytest.mark.parametrize(("rows_per_class", "rank"), [(20, 32), (60, 60), (200, None)])
def test_a_wide_matrix_gains_rank_with_the_rows(rows_per_class, rank):
    y, count = np.arange(210), np.full(210, rows_per_class)
    proba = softmax(5 * np.eye(210), axis=1)
    sample = check_predictions(y, proba, None, count, weight_type="counts")
    assert default_candidates(sample)[2].calibrator.max_rank == rank
