"""The numbers behind reliability diagrams and residual curves."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom, norm

from .._data import Array, Sample
from ..utilities._families import bind
from ..utilities._intervals import Ordering, residuals
from ..utilities._search import worst_members
from ._binned import assign_bins
from ._resampling import independent_rows

BAND = (0.025, 0.975)


class Reliability(NamedTuple):
    """Means by bin, and the range in which a calibrated model's would fall."""

    predicted: Array
    realized: Array
    low: Array
    high: Array
    share: Array
    quantity: str


class ResidualCurve(NamedTuple):
    """The mean residual summed up to each predicted value, from 0."""

    predicted: Array
    cumulative: Array
    worst: slice
    error: float
    quantity: str


def reliability(
    sample: Sample, utility: Any, n_bins: int = 10, strategy: str = "quantile"
) -> Reliability:
    """Bin the worst member of a family; costs are shown as costs."""
    sample = independent_rows(sample)
    worst = worst_members(bind(utility, sample.classes), sample)[0]
    member, _ = worst.locate(sample)
    family, weight, values = worst.family, sample.weight, member.predicted
    limits = (0.0, 1.0) if family.is_indicator else (values.min(), values.max())
    bins = assign_bins(member, weight, n_bins, strategy, limits)
    bins = np.unique(bins, return_inverse=True)[1]
    total = np.bincount(bins, weight)

    def mean(per_row: Array) -> Array:
        return np.bincount(bins, weight * per_row) / total

    predicted = mean(values)
    realized = mean(member.realize(family.outcomes(sample, sample.y)))
    if family.is_indicator:
        # The normal band is far too narrow where hits or misses are rare.
        count = np.rint(total / mean(weight))
        low, high = (binom.ppf(q, count, predicted.clip(0, 1)) / count for q in BAND)
    else:
        spread = np.sqrt(mean(weight * family.variances(member, sample)) / total)
        low, high = (predicted + norm.ppf(q) * spread for q in BAND)
    columns = [predicted, realized, low, high, total / sample.size]
    if family.is_cost:
        flipped = (-predicted, -realized, -high, -low, columns[-1])
        columns = [column[::-1] for column in flipped]
    return Reliability._make([*columns, family.describe(worst.position)])


def residual_curve(sample: Sample, utility: Any) -> ResidualCurve:
    """Trace the worst member of a family; costs are shown as costs."""
    worst = worst_members(bind(utility, sample.classes), sample)[0]
    member, _ = worst.locate(sample)
    residual = residuals(member, worst.family.outcomes(sample, sample.y), sample.weight)
    if worst.family.is_cost:
        member, residual = member._replace(predicted=-member.predicted), -residual
    ordering = Ordering.of(member)
    cumulative = ordering.prefix_sums(residual) / sample.size
    levels = member.predicted[ordering.order[ordering.ends]]
    first, last = sorted((int(cumulative.argmin()), int(cumulative.argmax())))
    return ResidualCurve(
        np.append(levels[0], levels),
        cumulative,
        slice(first, last + 1),
        worst.error,
        worst.family.describe(worst.position),
    )
