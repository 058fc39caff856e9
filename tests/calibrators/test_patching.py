import copy

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning

from skcal import TemperatureScaling, UtilityPatching, VectorScaling
from skcal._arrays import project_to_simplex
from skcal._estimator import check_predictions
from skcal._noise import as_evidence
from skcal.metrics import audit_utility, expected_cost, utility_error_distribution
from skcal.metrics import utility_calibration_error as uc
from skcal.utilities import ClassWise, Decision, RandomLinear, RandomRank
from skcal.utilities._families import bind
from skcal.utilities._standard_error import standard_error
from tests.simulate import brier, halves, log_loss, predictions


def after_each_patch(fitted, proba):
    partial = copy.copy(fitted)
    for count in range(len(fitted.patches_) + 1):
        partial.patches_ = fitted.patches_[:count]
        yield partial.predict_proba(proba)


@pytest.mark.parametrize(
    ("update", "loss"), [("euclidean", brier), ("entropic", log_loss)]
)
@pytest.mark.parametrize("learning_rate", [None, 1.0])
def test_every_step_lowers_the_loss_and_replay_is_the_fit(update, loss, learning_rate):
    y, proba = predictions(300, 4, sharpness=3)
    weight = np.random.default_rng(0).uniform(0.5, 2, 300)
    fitted = UtilityPatching(
        init="passthrough", update=update, tol=0.015, learning_rate=learning_rate
    ).fit(proba, y, weight)
    stages = list(after_each_patch(fitted, proba))
    assert len(stages) > 5
    assert (np.diff([loss(y, stage, weight) for stage in stages]) < 0).all()
    errors = [uc(y, stage, sample_weight=weight) for stage in stages]
    recorded = [patch.error for patch in fitted.patches_] + [fitted.error_]
    np.testing.assert_allclose(errors, recorded, atol=1e-9)
    assert errors[-1] <= 0.015


@pytest.mark.parametrize("single_precision", [False, True])
def test_a_large_family_ends_with_a_full_audit(single_precision, monkeypatch):
    if single_precision:
        monkeypatch.setattr("skcal.calibrators._patching._map.HUGE_ENTRIES", 0)
    y, proba = predictions(800, 60)
    fitted = UtilityPatching(init="passthrough", tol=0.02, classes=range(60))
    left = uc(y, fitted.fit_transform(proba, y), labels=range(60))
    assert left <= 0.02
    assert left == pytest.approx(fitted.error_, abs=1e-6)


def test_projection_equals_a_quadratic_program():
    for point in np.random.default_rng(0).normal(size=(5, 6)):
        nearest = minimize(
            lambda p, x=point: np.square(p - x).sum(),
            np.full(6, 1 / 6),
            bounds=[(0, 1)] * 6,
            constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
            tol=1e-12,
        )
        np.testing.assert_allclose(
            project_to_simplex(point[None])[0], nearest.x, atol=1e-6
        )


@pytest.mark.parametrize("update", ["entropic", "euclidean"])
def test_units_of_the_costs_do_not_matter(update):
    y, proba = predictions(1000, sharpness=3)
    costs = np.array([[0, 0.3], [1, 0.2], [0.6, 0.1]])
    small, large = (
        UtilityPatching(utility=Decision(c), init="passthrough", update=update).fit(
            proba, y
        )
        for c in (costs, 50_000 * costs + 7)
    )
    assert len(small.patches_) > 0
    np.testing.assert_allclose(
        large.transform(proba), small.transform(proba), atol=1e-8
    )


def test_a_calibrated_model_is_left_nearly_alone():
    y, proba = predictions(5000, sharpness=1)
    patched = UtilityPatching(init="passthrough").fit_transform(proba, y)
    assert abs(patched - proba).mean() < 0.01


@pytest.mark.parametrize("offset", [-8, 4, 15])
def test_on_offset_scores_it_earns_what_platt_scaling_earns(offset):
    rng = np.random.default_rng(0)
    z = rng.normal(-3, 1.5, 23_000)
    y, score = (rng.random(len(z)) < expit(z)).astype(int), expit(z + offset)
    costs = [[0, 100], [0, -400]]
    patched, platt = (
        -expected_cost(
            y[3000:], m.fit(score[:3000], y[:3000]).transform(score[3000:]), costs=costs
        )
        for m in (
            UtilityPatching(utility=Decision(costs)),
            TemperatureScaling(fit_intercept=True),
        )
    )
    assert patched > 0.95 * platt > 0


@pytest.mark.parametrize("update", ["entropic", "euclidean"])
@pytest.mark.parametrize("init", [None, "passthrough"])
def test_masked_classes_stay_impossible(update, init):
    rng = np.random.default_rng(0)
    masked = rng.permuted(np.tile(np.arange(5) < 2, (400, 1)), axis=1)
    z = np.where(masked, -np.inf, rng.normal(0, 1.5, masked.shape))
    y = (z + rng.gumbel(size=z.shape)).argmax(axis=1)
    fitted = UtilityPatching(init=init, update=update, tol=0.02, input_type="logits")
    assert fitted.fit_transform(2 * z, y)[masked].max() < 1e-12
    assert fitted.patches_


@pytest.mark.parametrize("design", ["amounts", "downsampled", "clustered"])
def test_the_noise_level_is_the_spread_of_the_mean_residual(design):
    rng, means, levels = np.random.default_rng(0), [], []
    for _ in range(150):
        proba, weight, groups = expit(rng.normal(-3, 1.5, 4000)), np.ones(4000), None
        chance = rng.random(4000)
        if design == "clustered":
            groups = np.arange(4000) // 10
            proba, chance = proba[groups], chance[groups]
        y = (chance < proba).astype(int)
        if design == "amounts":
            weight = np.where(proba > 0.3, 3000.0, 100.0)
        if design == "downsampled":
            weight = np.where(y, 1, 10.0 * (rng.random(4000) < 0.1))
        sample = as_evidence(check_predictions(y, proba, None, weight, groups=groups))
        (family,) = bind(ClassWise(1), sample.classes)
        (member,) = family.evaluate(sample, np.array([0]))
        means.append(np.average(y - proba, weights=weight))
        levels.append(standard_error(family, member, sample))
    assert np.mean(levels) == pytest.approx(np.std(means), rel=0.2)


def test_lowering_confidence_keeps_the_top_class_unless_it_is_the_wrong_one():
    y, proba = predictions(2000, 10, sharpness=3)
    patching = UtilityPatching(utility="top_class", init="passthrough")
    patched = patching.fit_transform(proba, y)
    assert uc(y, patched, utility="top_class") < uc(y, proba, utility="top_class") / 10
    assert (patched.argmax(axis=1) == proba.argmax(axis=1)).all()
    wrong = patching.set_params(classes=[0, 1]).fit([0.55] * 500, [0, 0, 0, 0, 1] * 100)
    assert wrong.transform([0.55])[0, 1] == pytest.approx(0.2, abs=0.05)


def test_running_out_of_steps_warns():
    y, proba = predictions()
    with pytest.warns(ConvergenceWarning, match="Raise max_iter or tol"):
        assert len(UtilityPatching(tol=0, max_iter=3).fit(proba, y).patches_) == 3


def test_what_a_nested_map_declares_is_honoured():
    y, proba = predictions()
    inner = VectorScaling(input_type="logits", classes=[2, 1, 0])
    nested = UtilityPatching(init=inner).fit_transform(np.log(proba[:, ::-1]), y)
    plain = UtilityPatching(init=VectorScaling()).fit_transform(proba, y)
    np.testing.assert_allclose(nested[:, ::-1], plain, atol=1e-6)
    with pytest.raises(ValueError, match="different classes"):
        UtilityPatching(init=inner, classes=[0, 1, 2]).fit(proba, y)


def test_beats_temperature_on_held_out_cifar(shared_data):
    logits, y, new, new_y = halves(shared_data("cifar100_vgg19_ce"))
    scaled = TemperatureScaling(input_type="logits").fit(logits, y).transform(new)
    fitted = UtilityPatching(input_type="logits").fit(logits, y)
    patched = fitted.transform(new)
    assert fitted.score(new, new_y) > fitted.init_.score(new, new_y) - 0.002
    assert uc(new_y, patched) < 0.43 * uc(new_y, scaled)
    assert log_loss(new_y, patched) < log_loss(new_y, scaled)


def test_closes_the_held_out_gap_in_cost(shared_data):
    logits, y, new, new_y = halves(shared_data("pathmnist_resnet50"))
    costs = np.tile([0.0, 2000.0, 9000.0], (9, 1))
    costs[7:] = [50_000, 12_000, 3000]

    def gap(proba):
        predicted = (proba @ costs).min(axis=1).mean()
        return abs(expected_cost(new_y, proba, costs=costs) - predicted)

    raw = softmax(new.astype(float), axis=1)
    patching = UtilityPatching(utility=Decision(costs), input_type="logits")
    patched = patching.fit(logits, y).transform(new)
    assert gap(patched) < gap(raw) / 5
    assert audit_utility(new_y, raw, utility=Decision(costs)).p_value < 0.01


@pytest.mark.parametrize("family", [RandomLinear, RandomRank])
def test_moves_the_ecdf_of_fresh_utilities_left(shared_data, family):
    logits, y, new, new_y = halves(shared_data("pathmnist_resnet50"))
    before, after = (
        utility_error_distribution(
            new_y,
            each.fit(logits, y).transform(new),
            utility=family(100, random_state=1),
        ).quantile([0.25, 0.5, 0.9])
        for each in (
            TemperatureScaling(input_type="logits"),
            UtilityPatching(utility=family(50, random_state=0), input_type="logits"),
        )
    )
    assert (after < 0.7 * before).all()
