"""The class shares of unlabelled rows, from probabilities calibrated at other shares.

A row's probabilities over the source shares are its likelihood under each class, up to
a factor. The rows are a mixture of the classes, whose weights are the shares.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from .._arrays import Array
from .._inputs import Sample, warn

MAX_CLASSES = 5000
# A trace of the source shares, in rows, keeps the optimum off the simplex's edge.
TRACE = 1e-3
# A share is in doubt if so many labelled rows would estimate it better.
FEWEST_LABELS = 20


def estimate_shares(sample: Sample, source: Array) -> tuple[Array, Array]:
    """Return the shrunken shares, and which of them the rows leave in doubt."""
    if sample.n_classes > MAX_CLASSES:
        raise ValueError(
            f"Shares are estimated for up to {MAX_CLASSES:,} classes; got "
            f"{sample.n_classes:,}. Pass target_prior."
        )
    likelihood = sample.scores.proba() / source
    likeliest = _most_likely(likelihood, sample.weight, source)
    # Without a shift, this statistic averages the number of free shares.
    statistic = 2 * sample.weight @ np.log(likelihood @ likeliest)
    noise = 2 * (sample.n_classes - 1)
    shares = source + (1 - noise / max(statistic, noise)) * (likeliest - source)
    one_label = np.maximum(shares * (1 - shares), source * (1 - source))
    variances = _variances(likelihood, sample.weight, shares)
    return shares, variances > one_label / FEWEST_LABELS


def _most_likely(likelihood: Array, weight: Array, source: Array) -> Array:
    """Find the fixed point of EM, in far fewer passes when the classes overlap."""
    step, size = source**-0.5, weight.sum() + TRACE

    def shares_at(point: Array) -> Array:
        return np.maximum(softmax(np.log(source) + step * point), 1e-100)

    def objective(point: Array) -> tuple[float, Array]:
        shares = shares_at(point)
        mixture = likelihood @ shares
        value = weight @ np.log(mixture) + TRACE * source @ np.log(shares)
        counts = shares * ((weight / mixture) @ likelihood) + TRACE * source
        return -value / size, step * (shares - counts / size)

    options = {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 2000}
    result = minimize(
        objective, 0 * source, jac=True, method="L-BFGS-B", options=options
    )
    if abs(result.jac).max() > 1e-4:
        warn(
            f"The class shares had not settled after {result.nit} iterations. Check "
            "that source_prior belongs to this model, or pass target_prior.",
            ConvergenceWarning,
        )
    return shares_at(result.x)


def _variances(likelihood: Array, weight: Array, shares: Array) -> Array:
    """Invert the observed information, with one labelled row added to bound it."""
    root = np.sqrt(shares)
    scores = likelihood / (likelihood @ shares)[:, None] - 1
    scores *= root
    scores *= np.sqrt(weight)[:, None]
    covariance = np.linalg.inv(scores.T @ scores + np.eye(len(shares)))
    # The shares sum to 1, so nothing varies along root.
    return shares * (covariance.diagonal() - shares)
