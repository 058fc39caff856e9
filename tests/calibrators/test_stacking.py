import numpy as np
import pytest
from sklearn.model_selection import KFold

from skcal import (
    BaseCalibrator,
    ChainedCalibration,
    DirichletCalibration,
    IsotonicCalibration,
    StackedCalibration,
    TemperatureScaling,
    UtilityPatching,
)
from skcal._data import check_predictions
from skcal._folds import share_rows
from skcal._solvers import _blend, _temperature_search
from skcal._solvers._score_keys import score_keys
from tests.simulate import log_loss, predictions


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
    ours = _blend.likeliest_blend(likelihood, weight, prior)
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
