"""Bins of weighted values."""

from typing import Any

import numpy as np

from .._arrays import Array

# A value this close to an edge is on it, whether it came as float32 or as float64.
ON_EDGE = 1e-7


def quantiles(values: Array, weight: Array, shares: Any) -> Array:
    """Return inverted-CDF quantiles that rounding in the weights does not move."""
    order = values.argsort()
    cumulative = weight[order].cumsum()
    wanted = cumulative[-1] * np.multiply(shares, 1 - 1e-10)
    return values[order[np.searchsorted(cumulative, wanted)]]


def quantile_bins(
    values: Array, weight: Array, n_bins: int, rounding: float = 0.0
) -> Array:
    """Return each value's bin of about equal weight; ties can leave some empty.

    Values within ``rounding`` of an edge, or within their own rounding, are on it.
    """
    edges = quantiles(values, weight, np.arange(1, n_bins) / n_bins)
    return np.searchsorted(edges + np.maximum(rounding, 1e-13 * abs(edges)), values)


def uniform_bins(values: Array, n_bins: int, low: float, high: float) -> Array:
    """Return each value's bin of equal width; a bin holds its right edge."""
    place = (values - low) / (high - low or 1.0)
    bins = np.ceil(place * (1 - ON_EDGE) * n_bins) - 1
    return bins.clip(0, n_bins - 1).astype(np.intp)


def quantile_edges(values: Array, weight: Array, n_bins: int) -> Array:
    """Return edges, midway between distinct values, of bins of about equal weight.

    Unlike a quantile itself, such an edge also suits values that are yet to come.
    """
    distinct, position = np.unique(values, return_inverse=True)
    below = np.cumsum(np.bincount(position, weight))[:-1] / weight.sum()
    apart = np.diff(distinct) > 1e-12 * abs(distinct[1:])
    middles, below = ((distinct[:-1] + distinct[1:]) / 2)[apart], below[apart]
    if not len(middles):
        return middles
    # The offset settles exact ties between two gaps alike for any scale of weights.
    targets = np.arange(1, n_bins) / n_bins - 1e-10
    nearest = np.searchsorted((below[:-1] + below[1:]) / 2, targets)
    return middles[np.unique(nearest)]


def merged_bins(bins: Array, count: Array, fewest: float) -> Array:
    """Renumber bins from 0, joining neighbours until each has the ``fewest`` in all."""
    bins = np.unique(bins, return_inverse=True)[1]
    merged, number, held = [], 0, 0.0
    for size in np.bincount(bins, count):
        merged.append(number)
        if (held := held + size) >= fewest:
            number, held = number + 1, 0.0
    return np.minimum(merged, max(number - 1, 0))[bins]


def centred_in_bins(values: Array, weight: Array, bins: Array) -> Array:
    """Subtract from each value the weighted mean of its bin."""
    return (
        values
        - np.bincount(bins, weight * values)[bins] / np.bincount(bins, weight)[bins]
    )


def ratio(top: Any, bottom: Any, otherwise: Any) -> Array:
    """Divide, with a stand-in where there is nothing to divide by."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)
