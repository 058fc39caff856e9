import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy.special import softmax
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skcal
from skcal import LabelShiftCorrection, RecalibratedClassifier, VectorScaling
from tests.simulate import log_loss

SOURCE, TARGET = np.array([0.5, 0.3, 0.2]), np.array([0.1, 0.2, 0.7])
NAMES = np.array(["ant", "bee", "cat"])


def population(shares, n_rows=3000, seed=0, apart=2.0):
    """Return Gaussian classes; the log-likelihood of class k is ``apart * X[k]``."""
    generator = np.random.default_rng(seed)
    y = generator.choice(len(shares), n_rows, p=shares)
    return generator.normal(size=(n_rows, len(shares))) + apart * np.eye(len(shares))[
        y
    ], y


def posterior(X, shares, apart=2.0):
    return softmax(apart * X + np.log(shares), axis=1)


X, Y = population(TARGET)
PROBA = posterior(X, SOURCE)


def corrected(scores=PROBA, weight=None, **parameters):
    parameters.setdefault("source_prior", SOURCE)
    return LabelShiftCorrection(**parameters).fit(scores, sample_weight=weight)


@pytest.fixture(scope="module")
def model():
    X, y = population(SOURCE, seed=1)
    recalibrated = RecalibratedClassifier(LogisticRegression(), VectorScaling(), cv=2)
    return make_pipeline(StandardScaler(), recalibrated).fit(X, NAMES[y])


def test_a_given_prior_gives_bayes_rule():
    mapped = corrected(PROBA[:1], target_prior=TARGET).predict_proba(PROBA)
    np.testing.assert_allclose(mapped, posterior(X, TARGET), atol=1e-12)
    absent = corrected(target_prior=[0, 0.5, 0.5]).predict_proba(PROBA)
    assert 0 < absent[:, 0].max() < 1e-15


def test_the_estimate_is_the_shrunken_fixed_point_of_em():
    shares = SOURCE
    for _ in range(200):
        shares = posterior(X, shares).mean(axis=0)
    statistic = 2 * np.log(PROBA @ (shares / SOURCE)).sum() / (1 + len(X) / 1000)
    expected = shares + (-2 * np.log(0.02) / statistic) ** 2 * (SOURCE - shares)
    np.testing.assert_allclose(corrected().target_prior_, expected, atol=1e-5)
    np.testing.assert_allclose(expected, TARGET, atol=0.04)


@pytest.mark.parametrize(("n_classes", "n_rows"), [(2, 500), (100, 1000)])
def test_no_shift_does_no_harm(n_classes, n_rows):
    shares, apart = np.full(n_classes, 1 / n_classes), 1 + np.log10(n_classes)
    X, y = population(shares, n_rows, apart=apart)
    proba = posterior(X, shares, apart)
    mapped = LabelShiftCorrection(source_prior=shares).fit_transform(proba)
    assert log_loss(y, mapped) < 1.01 * log_loss(y, proba)


def test_weights_logits_and_labelled_priors():
    counts = np.random.default_rng(0).integers(0, 3, len(X))
    expected = corrected(np.repeat(PROBA, counts, axis=0)).target_prior_
    prior = pd.Series([20, 50, 30], index=["cat", "ant", "bee"])
    for fitted in (
        corrected(weight=counts),
        corrected(np.log(PROBA) + 7, counts, input_type="logits"),
        labelled := corrected(weight=counts, source_prior=prior),
    ):
        np.testing.assert_allclose(fitted.target_prior_, expected, atol=1e-6)
    assert labelled.classes_.tolist() == NAMES.tolist()
    backwards = corrected(
        PROBA[:, ::-1], counts, source_prior=prior.to_dict(), classes=NAMES[::-1]
    )
    np.testing.assert_allclose(backwards.target_prior_, expected[::-1], atol=1e-6)


def test_a_frozen_model_brings_its_source_prior(model):
    fitted = clone(LabelShiftCorrection(FrozenEstimator(model))).fit(X, "ignored")
    np.testing.assert_allclose(fitted.source_prior_, SOURCE, atol=0.04)
    np.testing.assert_allclose(fitted.target_prior_, TARGET, atol=0.05)
    assert fitted.score(X, NAMES[Y]) > model.score(X, NAMES[Y])
    again = LabelShiftCorrection(FrozenEstimator(fitted)).fit(X)
    np.testing.assert_allclose(again.predict_proba(X), fitted.predict_proba(X))
    dump = skops.io.dumps(fitted)
    opened = skops.io.loads(dump, trusted=skops.io.get_untrusted_types(data=dump))
    for saved in (opened, pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(saved.predict_proba(X), fitted.predict_proba(X))


def test_the_recorded_prior_is_the_one_that_the_map_was_fitted_for():
    X, y = population([0.8, 0.2], 1000)
    frozen = FrozenEstimator(LogisticRegression().fit(X, y))
    balanced = 1 / np.bincount(y)[y]
    weighted = RecalibratedClassifier(frozen, VectorScaling()).fit(X, y, balanced)
    np.testing.assert_allclose(weighted.source_prior_, [0.5, 0.5])
    robust = skcal.MultiDistributionCalibrator(VectorScaling(), over="classes")
    robust = RecalibratedClassifier(frozen, robust).fit(X, y)
    corrected = LabelShiftCorrection(FrozenEstimator(robust)).fit(X)
    assert robust.predict_proba(X)[:, 1].mean() > y.mean() + 0.04
    assert corrected.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.005)


def test_a_model_saved_without_a_prior_asks_for_one(model):
    old = pickle.loads(pickle.dumps(model))
    del old[-1].source_prior_
    with pytest.raises(ValueError, match="Pass source_prior"):
        LabelShiftCorrection(FrozenEstimator(old)).fit(X)
    with pytest.raises(TypeError, match="FrozenEstimator"):
        LabelShiftCorrection(model).fit(X)


@pytest.mark.parametrize(
    ("scores", "source"),
    [
        (np.tile(SOURCE, (1000, 1)), SOURCE),
        (np.full(1000, 0.002), 0.002),
        (PROBA[:5], SOURCE),
        (PROBA @ [[1, 0, 0], [0, 0.6, 0.4], [0, 0.6, 0.4]], SOURCE),
    ],
    ids=["no information", "none on a rare class", "few rows", "two classes alike"],
)
def test_shares_that_the_rows_cannot_identify_warn(scores, source):
    with pytest.warns(UserWarning, match="cannot identify"):
        assert np.isfinite(corrected(scores, source_prior=source).target_prior_).all()


def test_rows_of_one_class_are_identified():
    assert corrected(PROBA[Y == 2]).target_prior_[2] > 0.97


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"source_prior": None}, "Pass source_prior"),
        ({"source_prior": [0.5, 0.5]}, "each of the 3 classes"),
        ({"source_prior": [0.5, 0.5, 0]}, r"no share to \[2\]"),
        ({"target_prior": [0.5, 0.2, 0.1]}, "sum to 1"),
        ({"target_prior": [1.5, -0.5, 0]}, "from 0 to 1"),
        ({"target_prior": {"a": 0.5, "b": 0.5}}, "each class once"),
        ({"scores": np.log(PROBA)}, "input_type"),
    ],
)
def test_bad_arguments_name_their_cause(parameters, message):
    with pytest.raises(ValueError, match=message):
        corrected(**parameters)


BLIND = [
    skcal.TemperatureScaling(),
    skcal.StackedCalibration(monotone=True, cv=2),
    skcal.ChainedCalibration([skcal.SplineScaling(), skcal.TemperatureScaling()]),
    skcal.IntervalCalibration(skcal.TemperatureScaling()),
]


@pytest.mark.parametrize("calibrator", BLIND, ids=lambda each: type(each).__name__)
def test_a_map_without_a_bias_is_corrected_as_well_as_any(calibrator):
    rows = population(SOURCE, 3000, seed=5)
    biased = FrozenEstimator(LogisticRegression(class_weight="balanced").fit(*rows))
    model = FrozenEstimator(RecalibratedClassifier(biased, calibrator).fit(*rows))
    for shares in SOURCE, TARGET:
        X, y = population(shares, 3000, seed=6)
        fitted = LabelShiftCorrection(model).fit(X)
        np.testing.assert_allclose(fitted.target_prior_, shares, atol=0.06)
        best = log_loss(y, posterior(X, shares))
        assert log_loss(y, fitted.predict_proba(X)) < 1.02 * best


def test_a_bare_map_without_a_bias_is_refused():
    bare = FrozenEstimator(skcal.TemperatureScaling().fit(PROBA, Y))
    with pytest.raises(ValueError, match="no bias per class"):
        LabelShiftCorrection(bare, source_prior=SOURCE).fit(PROBA)


def test_the_calibration_rows_noise_is_no_shift():
    frozen, ratios = (
        FrozenEstimator(LogisticRegression().fit(*population(SOURCE, 5000))),
        [],
    )
    X, y = population(SOURCE, 20_000, seed=99)
    for seed in range(1, 13):
        model = RecalibratedClassifier(frozen, VectorScaling())
        model.fit(*population(SOURCE, 1000, seed=seed))
        fitted = LabelShiftCorrection(FrozenEstimator(model)).fit(X)
        ratios.append(
            log_loss(y, fitted.predict_proba(X)) / log_loss(y, model.predict_proba(X))
        )
    assert np.mean(ratios) < 1.003


def test_visits_of_one_patient_are_no_shift():
    moves, patient = [], np.arange(4000) // 40
    for seed in range(20):
        proba = posterior(population(SOURCE, 100, seed=seed)[0], SOURCE)[patient]
        fit = LabelShiftCorrection(source_prior=1e5 * SOURCE).fit
        with warnings.catch_warnings(action="ignore"):
            shares = [fit(proba, groups=each).target_prior_ for each in (None, patient)]
        moves.append(abs(shares - SOURCE).max(axis=1))
    alone, grouped = np.mean(moves, axis=0)
    assert grouped < 0.015 < 0.04 < alone


def test_rows_that_contradict_label_shift_keep_the_source(model):
    with pytest.warns(UserWarning, match="fit no mixture"):
        blurred = LabelShiftCorrection(FrozenEstimator(model)).fit(X / 3 + [0.3, 0, 0])
    np.testing.assert_array_equal(blurred.target_prior_, blurred.source_prior_)
    beyond = 1 / (1 + np.exp(-np.random.default_rng(0).normal(1.5, 1, 5000)))
    with pytest.warns(UserWarning, match="fit no mixture"):
        assert (
            LabelShiftCorrection(source_prior=0.5).fit(beyond).target_prior_[1] == 0.5
        )


def test_one_column_must_say_which_class_it_is():
    shift = LabelShiftCorrection(
        source_prior={"fraud": 0.5, "ok": 0.5}, target_prior={"fraud": 0.1, "ok": 0.9}
    )
    with pytest.raises(ValueError, match="Pass classes="):
        shift.fit([0.5])
    shift.set_params(classes=["ok", "fraud"])
    np.testing.assert_allclose(shift.fit_transform([0.5]), [[0.9, 0.1]])
    with pytest.raises(ValueError, match="percentages as text"):
        shift.set_params(target_prior={"fraud": "10%", "ok": "90%"}).fit([0.5])


@pytest.mark.parametrize(
    "calibrator",
    [
        skcal.IntervalCalibration(skcal.TemperatureScaling()),
        skcal.GroupwiseCalibration(skcal.StackedCalibration(monotone=True)),
        skcal.ChainedCalibration([skcal.StackedCalibration(monotone=True)]),
        skcal.MultiDistributionCalibrator(VectorScaling()),
    ],
)
def test_a_nested_map_whose_totals_are_off_is_refused(calibrator):
    X, y = population(SOURCE, 200)
    proba = softmax(2 * X, axis=1)
    by_group = skcal.GroupwiseCalibration | skcal.MultiDistributionCalibrator
    sites = (
        {"sensitive_features": X[:, 0] > 1} if isinstance(calibrator, by_group) else {}
    )
    frozen = FrozenEstimator(clone(calibrator).fit(proba, y, **sites))
    with pytest.raises(ValueError, match="would pass for a shift"):
        LabelShiftCorrection(frozen, source_prior=SOURCE).fit(proba, **sites)


def test_a_min_max_map_over_classes_starts_from_its_worst_shares():
    X, y = population(SOURCE, 600)
    robust = skcal.MultiDistributionCalibrator(VectorScaling(), over="classes")
    frozen = FrozenEstimator(robust.fit(softmax(2 * X, axis=1), y))
    new = softmax(2 * population(TARGET)[0], axis=1)
    with pytest.raises(ValueError, match="worst mixture"):
        LabelShiftCorrection(frozen, source_prior=SOURCE).fit(new)
    shift = LabelShiftCorrection(frozen, source_prior=robust.group_weights_).fit(new)
    np.testing.assert_allclose(shift.target_prior_, TARGET, atol=0.06)


def test_few_groups_identify_no_shift():
    proba = softmax(2 * population(TARGET)[0] + np.log(SOURCE), axis=1)
    with pytest.warns(UserWarning, match="cannot identify"):
        LabelShiftCorrection(source_prior=SOURCE).fit(proba, groups=np.arange(3000) % 3)
