"""The calibration intercept and slope: logistic fits on the predicted log odds."""

from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, ndtri
from sklearn.exceptions import ConvergenceWarning

from ..._arrays import Array
from ..._inputs import Sample, warn
from ..._noise import Observations
from ._events import Event, Row


def intercept_and_slope(
    event: Event, confidence: float, notes: list[str]
) -> dict[str, Row]:
    """Fit the intercept and the slope, or add to ``notes`` why they do not exist."""
    unsure = np.isfinite(event.log_odds)
    if (event.proba != event.hit)[~unsure].any():
        notes.append(
            "some probabilities of exactly 0 or 1 are wrong. They have no log odds, so "
            "intercept and slope leave them out, and log_loss counts each as 36."
        )
    hit, log_odds = event.hit[unsure], event.log_odds[unsure]
    if hit.all() or not hit.any():
        notes.append(
            "the probabilities other than 0 and 1 do not meet both outcomes, so "
            "intercept and slope are missing."
        )
        return {}
    sample, ones = event.sample.take(unsure), np.ones(len(hit))
    # Events from a few clusters agree with each other, and the sandwich trusts them.
    least = 1 + (event.inflation - 1) / event.n_carrying
    fit = partial(_last_coefficient, sample, hit, confidence=confidence, least=least)
    rows = {"intercept": fit([ones], log_odds)}
    hits, misses = log_odds[hit], log_odds[~hit]
    if np.ptp(log_odds) < 1e-9:
        notes.append("its probability is constant, so slope is missing.")
    elif hits.min() >= misses.max() or hits.max() <= misses.min():
        notes.append("its probability separates the outcomes, so slope is missing.")
    else:
        scale = log_odds.std()
        columns = [ones, (log_odds - log_odds.mean()) / scale]
        rows["slope"] = np.divide(fit(columns, 0.0), scale)
    return rows


def _last_coefficient(
    sample: Sample,
    hit: Array,
    columns: list[Array],
    offset: Any,
    confidence: float,
    least: float,
) -> Any:
    """Fit a logistic regression, and give its last coefficient a Wald interval.

    Under clusters, its variance is at ``least`` so many times that of independent rows.
    """
    design, observations = np.array(columns), Observations.of(sample)
    share, count = observations.share, observations.count
    rate = share @ hit
    # On this scale the tolerance means the same for rare events as for common ones.
    weight = share / (rate * (1 - rate))

    def loss(coef: Array) -> tuple[float, Array]:
        margin = coef @ design + offset
        value = weight @ (np.logaddexp(0, margin) - hit * margin)
        return value, design @ (weight * (expit(margin) - hit))

    def curvature(coef: Array) -> Array:
        fitted = expit(coef @ design + offset)
        return (design * (weight * fitted * (1 - fitted))) @ design.T

    start = np.zeros(len(design))
    start[0] = logit(rate) - np.mean(offset)
    found = minimize(
        loss, start, jac=True, hess=curvature, method="trust-exact", tol=1e-7
    )
    if abs(found.jac).max() > 1e-4:
        message = f"The calibration intercept or slope is inexact: {found.message}"
        warn(message, ConvergenceWarning)
    fitted = expit(found.x @ design + offset)
    lever = np.linalg.pinv(found.hess)[-1] @ design / (rate * (1 - rate))
    influence = lever * (hit - fitted)
    estimate = found.x[-1] + share @ influence

    variance = observations.cautious_variance(influence)
    critical = observations.critical_value(confidence, influence)
    if observations.weigh_alike:
        # The usual variance assumes the logistic model. It stands, unless clusters or a
        # misfit make the sandwich clearly larger.
        excess = influence**2 - lever**2 * fitted * (1 - fitted)
        usual = count @ (influence**2 - excess) / observations.number**2
        if observations.are_clustered:
            variance = max(variance, least * usual)
        elif count @ excess <= 1.5 * np.sqrt(count @ excess**2):
            variance, critical = usual, ndtri((1 + confidence) / 2)
    margin = critical * np.sqrt(variance)
    return estimate, estimate - margin, estimate + margin
