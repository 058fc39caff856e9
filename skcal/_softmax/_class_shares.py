"""The class shares of unlabelled rows, from probabilities calibrated at other shares.

A row's probabilities over the source shares are its likelihood under each class, up to
a factor. The rows are a mixture of the classes, whose weights are the shares.
"""

import numpy as np

from .._arrays import Array
from .._inputs import Sample
from ._mixture import likeliest_mixture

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
    likeliest = likeliest_mixture(likelihood, sample.weight, TRACE * source, source)
    # Without a shift, this statistic averages the number of free shares.
    statistic = 2 * sample.weight @ np.log(likelihood @ likeliest)
    noise = 2 * (sample.n_classes - 1)
    shares = source + (1 - noise / max(statistic, noise)) * (likeliest - source)
    one_label = np.maximum(shares * (1 - shares), source * (1 - source))
    variances = _variances(likelihood, sample.weight, shares)
    return shares, variances > one_label / FEWEST_LABELS


def _variances(likelihood: Array, weight: Array, shares: Array) -> Array:
    """Invert the observed information, with one labelled row added to bound it."""
    root = np.sqrt(shares)
    scores = likelihood / (likelihood @ shares)[:, None] - 1
    scores *= root
    scores *= np.sqrt(weight)[:, None]
    covariance = np.linalg.inv(scores.T @ scores + np.eye(len(shares)))
    # The shares sum to 1, so nothing varies along root.
    return shares * (covariance.diagonal() - shares)
