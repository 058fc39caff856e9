"""Intervals that leave room for events too rare to have occurred."""

from typing import Any

import numpy as np
from scipy import stats
from scipy.special import betaincinv, ndtr

from .._arrays import Array
from ._bins import ratio
from ._observations import Observations


def with_unseen(margin: Array | float, z: Array | float, step: float) -> Array:
    """Widen a margin of ``z`` standard errors upward, as Wilson's interval does.

    Each further event adds ``step`` to the mean and raises its variance, so a sample
    with no event still leaves room for about ``z**2`` of them.
    """
    shift = np.square(z) * step / 2
    return shift + np.hypot(margin, shift)


def padded_interval(
    estimate: Any,
    variance: Any,
    down: Any,
    up: Any,
    critical: float,
    positive: bool = False,
) -> Array:
    """Return an interval whose ends allow for one more row that moves the estimate.

    A variance measured on few events is smallest just when too few occurred. So each
    end starts from the estimate and variance after one more step, ``down`` or ``up``.
    A ``positive`` sum is taken to be gamma (Fay and Feuer, Statistics in Medicine,
    1997), and others normal.
    """
    centre = np.array([estimate - down, estimate + up])
    variance = np.array([variance + down**2, variance + up**2])
    if not positive:
        return centre + critical * np.sqrt(variance) * [[-1], [1]]
    centre, tail = centre.clip(1e-100), ndtr(-critical)
    shape = ratio(centre**2, variance, np.inf).clip(1e-100, 1e30)
    ends = [stats.gamma.ppf(tail, shape[0]), stats.gamma.isf(tail, shape[1])]
    lower, upper = centre * ends / shape
    return np.array([lower, upper if np.isfinite(variance[1]) else np.inf])


def clopper_pearson(hits: Array, misses: Array, tail: float) -> Array:
    """Return the exact ends for a proportion, from counts that need not be whole."""
    lower = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0)
    upper = np.where(misses > 0, 1 - betaincinv(misses, hits + 1, tail), 1)
    return np.array([lower, upper])


def mean_interval(
    observations: Observations,
    values: Array,
    mistake_size: float,
    confidence: float,
    by_label: bool = False,
) -> tuple[float, float, float]:
    """Return a mean with its interval, if one more row may be off by ``mistake_size``.

    If weights go ``by_label``, that row weighs as much as the others that are far off.
    """
    estimate = float(observations.share @ values)
    deviation = values - estimate
    # The clusters that fail as a whole may all be missing from the sample.
    per_unit = observations.number / observations.multiplicity.sum()
    step = mistake_size * max(observations.design_effect(values), np.sqrt(per_unit))
    of_any = 0.0 if by_label else observations.step(np.ones(len(values), dtype=bool))
    step *= max(observations.step(abs(deviation) > mistake_size / 2), of_any)
    critical = observations.critical_value(confidence, deviation)
    error = np.sqrt(observations.cautious_variance(values))
    margin = float(with_unseen(critical * error, critical, step))
    return estimate, estimate - margin, estimate + margin
