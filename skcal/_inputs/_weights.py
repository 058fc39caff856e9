"""Weights, and how much evidence they and the groups of a sample add up to."""

from typing import Any

import numpy as np

from .._arrays import Array
from ._containers import check_length
from ._score_checks import as_floats

WEIGHT_TYPES = ("auto", "counts", "sampling")
# The spread between fewer units than this is too noisy to measure a correlation.
FEWEST_UNITS = 30
N_LEVELS = 10
CHANCE_MULTIPLE = 3


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return new float64 weights whose sum is the sample size.

    Weights count as repeated rows, but never as fewer rows than carry weight: weights
    that sum to 1 would otherwise let every penalty swamp the data.
    """
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weight = as_floats(sample_weight, "sample_weight").astype(np.float64, copy=False)
    if weight.ndim != 1:
        raise ValueError(
            f"sample_weight must be 1-D, one weight per row; got shape {weight.shape}."
        )
    check_length("sample_weight", len(weight), n_rows)
    bad = ~(np.isfinite(weight) & (weight >= 0))
    if bad.any():
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {bad.argmax()} "
            f"has {weight[bad.argmax()]}. Use 0 to leave a row out."
        )
    if not weight.any():
        raise ValueError(
            "Every sample_weight is zero. Give at least one row a positive weight."
        )
    return weight / min(1.0, weight.sum() / np.count_nonzero(weight))


def design_effect(values: Array, level: Array, weight: Array, clusters: Array) -> float:
    """Return by what factor the clusters raise the variance of a weighted sum.

    Values are centred among rows of a like ``level``, so that a trend which all
    clusters share is not taken for correlation. A few large clusters are cut by level:
    a site's own offset costs little knowledge of the trend.
    """
    n_parts = -(-FEWEST_UNITS // (clusters.max() + 1))
    n_levels = max(min(N_LEVELS, (clusters.max() + 1) // 5), n_parts)
    edges = np.quantile(level, np.arange(1, n_levels) / n_levels)
    cell = np.searchsorted(edges, level)
    means = np.bincount(cell, weight * values)[cell] / np.bincount(cell, weight)[cell]
    centred = values - means
    unit = clusters * n_parts + cell * n_parts // n_levels
    sums = np.bincount(unit, weight * centred)
    variances = np.bincount(unit, weight * centred**2)
    # A correlation that chance explains changes nothing.
    chance = variances.sum() + CHANCE_MULTIPLE * np.sqrt(2 * variances @ variances)
    return float(sums @ sums / variances.sum()) if sums @ sums > chance + 1e-12 else 1.0
