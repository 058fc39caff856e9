import itertools

import numpy as np
import pytest

from skcal.metrics import (
    audit_utility,
    compare_utility_errors,
    utility_calibration_error,
    utility_error_distribution,
    utility_error_posterior,
)
from skcal.utilities import Custom, Decision, RandomLinear, RandomRank
from tests import brute_force
from tests.simulate import predictions

COSTS = np.array([[0, 3.0], [5, 2], [9, 1]])


def test_the_reported_interval_holds_the_reported_numbers():
    y, proba = predictions(sharpness=3)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    audit = audit_utility(y, proba, utility=Decision(COSTS), sample_weight=weight)
    payoffs = brute_force.decision(proba, COSTS)
    predicted = (proba * payoffs).sum(axis=1)
    low, high = audit.interval
    inside = weight * (predicted > low - 1e-12) * (predicted < high + 1e-12)
    assert audit.share == pytest.approx(inside.sum() / weight.sum())
    assert audit.predicted == pytest.approx(np.average(predicted, weights=inside))
    realized = payoffs[np.arange(len(y)), y]
    assert audit.realized == pytest.approx(np.average(realized, weights=inside))
    assert audit.error == pytest.approx(brute_force.error(y, proba, payoffs, weight))
    sentence = f"you predict {-audit.predicted:.3g} and incur {-audit.realized:.3g}"
    assert f"{sentence}, and that is not noise" in repr(audit)


@pytest.mark.parametrize("utility", ["combined", Decision(COSTS), Custom(np.sqrt)])
def test_floor_and_p_value_match_enumerating_every_labelling(utility):
    y, proba = predictions(5, sharpness=1)
    given = {"labels": [0, 1, 2], "utility": utility}
    labellings = np.array(list(itertools.product(range(3), repeat=5)))
    chance = proba[np.arange(5), labellings].prod(axis=1)
    errors = np.array(
        [utility_calibration_error(a, proba, **given) for a in labellings]
    )
    audit = audit_utility(y, proba, n_resamples=10_000, **given)
    assert audit.noise_floor == pytest.approx(chance @ errors, rel=0.02)
    assert audit.p_value == pytest.approx(
        chance @ (errors > audit.error - 1e-9), abs=0.02
    )


def rejections(runs, n_rows, n_classes, sharpness, **given):
    audits = (
        audit_utility(
            *predictions(n_rows, n_classes, sharpness, seed),
            labels=range(n_classes),
            n_resamples=39,
            random_state=10_000 + seed,
            **given,
        )
        for seed in range(runs)
    )
    return np.mean([audit.p_value <= 0.05 for audit in audits])


@pytest.mark.parametrize("n_classes", [2, 20])
def test_false_alarms_are_five_percent(n_classes):
    # Three standard errors over 200 runs.
    assert rejections(200, 100, n_classes, 1.0) == pytest.approx(0.05, abs=0.046)


def test_importance_weights_cause_no_false_alarms():
    weight = np.random.default_rng(0).exponential(20, 100)
    assert rejections(200, 100, 3, 1.0, sample_weight=weight) < 0.096


def test_logits_half_again_too_sharp_are_detected():
    assert rejections(40, 400, 6, 1.5) > 0.75


def test_the_band_covers_the_family():
    y, proba = predictions(100)
    whole = utility_error_distribution(y, proba, utility=RandomLinear(3000, 1000))
    covered = []
    for seed in range(40):
        part = utility_error_distribution(y, proba, utility=RandomLinear(50, seed))
        low, high = part.band(whole.errors)
        truth = whole.ecdf(whole.errors)
        covered.append(((low <= truth) & (truth <= high)).all())
    assert np.mean(covered) >= 0.9
    assert (high - low).max() == pytest.approx(2 * np.sqrt(np.log(40) / 100))


def test_progress_is_shown_on_request(capsys):
    utility_error_distribution(*predictions(), utility=RandomRank(5))
    assert capsys.readouterr().err == ""
    utility_error_distribution(*predictions(), utility=RandomRank(5), verbose=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("sharpness", [1.0, 1.3, 2.5])
def test_the_posterior_covers_the_true_error(sharpness):
    truth = utility_calibration_error(*predictions(200_000, 3, sharpness, seed=999))
    truth *= sharpness != 1
    posteriors = [
        utility_error_posterior(*predictions(500, 3, sharpness, seed), n_draws=100)
        for seed in range(30)
    ]
    low, high = np.array([posterior.interval(0.9) for posterior in posteriors]).T
    assert np.mean((low <= truth) & (truth <= high)) > 0.78
    observed = np.mean([posterior.error for posterior in posteriors])
    corrected = np.mean([posterior.mean for posterior in posteriors])
    assert abs(corrected - truth) < abs(observed - truth) + 0.002


def test_the_better_calibrated_model_is_recognised():
    y, calibrated = predictions(2000, sharpness=1)
    _, sharp = predictions(2000, sharpness=1.6)
    forward = compare_utility_errors(y, calibrated, other_proba=sharp, n_draws=200)
    backward = compare_utility_errors(y, sharp, other_proba=calibrated, n_draws=200)
    assert forward.probability_better > 0.95
    assert forward.probability_better + backward.probability_better == pytest.approx(1)
