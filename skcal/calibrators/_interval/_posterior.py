"""The posterior of an event's log-odds, as a smooth function of its score.

The model is ``a + b x + tau s f``, for the score's logit x and a Matérn 3/2 process f
on a blend of x and its rank. The stretch s grows toward certainty, where a floor or a
ceiling takes the log-odds far from a line and few events show it. Each tau has a
Laplace posterior, and these are averaged by their evidence.
"""

import numpy as np
from scipy.special import expit, softmax

from ..._arrays import Array
from ..._inputs import Sample
from ..._noise import (
    Observations,
    quantile_bins,
    quantiles,
    ratio,
    weights_follow_labels,
)

MIN_KNOTS, MAX_KNOTS, LENGTH = 16, 40, 0.2
AMPLITUDES = np.array([0.35, 0.7, 1.4, 2.8])
# The prior standard deviation of a, and of b for a standardised logit.
LINE_SCALE = 5.0
# Rows are pooled, and the curve is kept, at this many steps of the blend.
N_POINTS = 101
N_NOISE_BINS = 8
RANK_SHARE = 0.3
# At these log-odds, the process has twice the variance that it has at even odds.
STRETCH_ODDS, MAX_STRETCH = 2.0, 3.0


def log_odds_posterior(sample: Sample, logit: Array, hit: Array) -> Array:
    """Return a grid of logits, and the log-odds' mean and standard deviation on it."""
    weight, (low, high) = sample.weight, (logit.min(), logit.max())
    steps = np.linspace(0, 1, N_POINTS)
    marks = np.maximum.accumulate(quantiles(logit, weight, steps))
    marks, tie = np.unique(marks, return_inverse=True)
    rank = np.bincount(tie, steps) / np.bincount(tie)
    blend = RANK_SHARE * rank + (1 - RANK_SHARE) * (marks - low) / (high - low or 1.0)
    centre = np.average(logit, weights=weight)
    scale = max(np.sqrt(np.average((logit - centre) ** 2, weights=weight)), 0.5)

    # Beyond the rows, the process forgets them as it would within.
    beyond = max(high - low, 1.0) * np.array([0.05, 0.15, 0.4, 1.0, 100.0])
    marks = np.r_[low - beyond[::-1], marks, high + beyond]
    outside = (1 - RANK_SHARE) * beyond / max(high - low, 1.0)
    blend = np.r_[blend[0] - outside[::-1], blend, blend[-1] + outside]

    cell = np.unique(
        np.rint(np.interp(logit, marks, blend) * 2 * N_POINTS), return_inverse=True
    )[1]
    mass = np.bincount(cell, weight)
    x, rate = (np.bincount(cell, weight * each) / mass for each in (logit, hit))

    def line(at: Array) -> Array:
        return LINE_SCALE * np.column_stack([np.ones(len(at)), (at - centre) / scale])

    straight = _laplace(line(x), rate, mass)[0][0]
    # More rows narrow the interval, until what the knots cannot follow would show.
    n_knots = np.clip(round(2 * sample.size ** (1 / 3)), MIN_KNOTS, MAX_KNOTS)
    knots = np.linspace(0, 1, n_knots)
    whiten = np.linalg.inv(np.linalg.cholesky(_matern(knots[:, None] - knots))).T

    def design(at: Array) -> tuple[Array, Array]:
        wiggles = _matern(np.interp(at, marks, blend)[:, None] - knots) @ whiten
        stretch = np.hypot(1, line(at) @ straight / STRETCH_ODDS).clip(max=MAX_STRETCH)
        unexplained = stretch**2 * (1 - np.square(wiggles).sum(axis=1))
        return np.hstack([line(at), stretch[:, None] * wiggles]), unexplained

    features = design(x)[0]
    fitted = expit(features @ _laplace(features, rate, mass)[0][1])
    size = mass / _inflation(sample, logit, hit, cell, fitted)
    modes, covariances, evidence = _laplace(features, rate, size)

    grid = np.union1d(marks, np.interp(steps, blend, marks))
    features, unexplained = design(grid)
    means = modes @ features.T
    variances = np.einsum("gi,tij,gj->tg", features, covariances, features)
    variances += np.outer(
        AMPLITUDES**2, unexplained.clip(0) * ((grid < low) | (grid > high))
    )
    share = softmax(evidence)
    mean = share @ means
    return np.array([grid, mean, np.sqrt(share @ (variances + (means - mean) ** 2))])


def _matern(distance: Array) -> Array:
    reach = np.sqrt(3) * abs(distance) / LENGTH
    return (1 + reach) * np.exp(-reach)


def _laplace(features: Array, rate: Array, size: Array) -> tuple[Array, Array, Array]:
    """Return the mode, covariance and log-evidence for each amplitude."""
    precision = np.ones((len(AMPLITUDES), features.shape[1]))
    precision[:, 2:] /= AMPLITUDES[:, None] ** 2

    def loss(coef: Array) -> Array:
        odds = coef @ features.T
        fit = (np.logaddexp(0, odds) - rate * odds) @ size
        return fit + (precision * coef**2).sum(axis=-1) / 2

    coef, fractions = 0 * precision, 0.5 ** np.arange(0, 24, 2)[:, None, None]
    for _ in range(100):
        chance = expit(coef @ features.T)
        gradient = ((chance - rate) * size) @ features + precision * coef
        hessian = (features.T * (size * chance * (1 - chance))[:, None]) @ features
        hessian += precision[:, None] * np.eye(features.shape[1])
        step = np.linalg.solve(hessian, gradient[..., None])[..., 0]
        if (decrement := np.vecdot(step, gradient).max()) < 1e-12 * size.sum():
            break
        # Near the mode, a full step is right.
        tries = coef - (fractions if decrement > 0.1 else fractions[:1]) * step
        coef = tries[loss(tries).argmin(axis=0), np.arange(len(coef))]
    volume = np.log(precision).sum(axis=1) - np.linalg.slogdet(hessian)[1]
    return coef, np.linalg.inv(hessian), volume / 2 - loss(coef)


def _inflation(
    sample: Sample, logit: Array, hit: Array, cell: Array, fitted: Array
) -> Array:
    """Return the factor by which weights and clusters raise each cell's variance."""
    observations, weight = Observations.of(sample), sample.weight
    # The weights add up to the effective sample size, which may lower their unit too.
    unit = np.minimum(sample.unit_weight, weight)
    factor = np.ones(len(fitted))
    if not observations.weigh_alike:
        part = quantile_bins(logit, weight, N_NOISE_BINS)
        local = ratio(np.bincount(part, weight * unit), np.bincount(part, weight), 1)
        factor = np.bincount(cell, weight * local[part]) / np.bincount(cell, weight)
        if weights_follow_labels(sample) and 0 < hit.sum() < len(hit):
            misses, hits = (
                np.average(unit[at], weights=weight[at]) for at in (~hit, hit)
            )
            factor = misses * fitted + hits * (1 - fitted)
    if sample.clusters is None or not sample.is_clustered:
        return factor
    residual = weight * (hit - fitted[cell])
    together = np.square(np.bincount(sample.clusters, residual)).sum()
    assumed = weight @ (factor * fitted * (1 - fitted))[cell]
    n_clusters = sample.clusters.max() + 1
    return factor * max(together / assumed * n_clusters / max(n_clusters - 2, 1), 1.0)
