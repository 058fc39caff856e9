"""The numbers behind reliability diagrams and residual curves."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from ..._arrays import Array
from ..._inputs import Sample
from ..._noise import Observations, merged_bins, quantiles
from ...utilities._base import Family, Member
from ...utilities._families import families_of
from ...utilities._intervals import Ordering, residuals
from ...utilities._search import worst_members
from .._errors import assign_bins
from ._events import BinnedEvent, Event
from ._loess import Loess

# Below this mean probability, linear axes would crowd most rows into one corner.
RARE = 0.05
N_QUANTILES = 2000


class Reliability(NamedTuple):
    """Realised against predicted values, with a band.

    For bins, the band is where a calibrated model's means would fall. For a smooth
    curve it is a confidence band, and ``scores`` holds quantiles of the predictions.
    """

    predicted: Array
    realized: Array
    low: Array
    high: Array
    share: Array
    quantity: str
    is_rare: bool = False
    scores: Array | None = None


class ResidualCurve(NamedTuple):
    """The mean residual summed up to each predicted value, from 0."""

    predicted: Array
    cumulative: Array
    worst: slice
    error: float
    quantity: str
    is_rare: bool = False


def reliability(
    sample: Sample,
    utility: Any,
    n_bins: int = 10,
    strategy: str = "quantile",
    fewest: int = 0,
) -> Reliability:
    """Bin the worst member of a family; costs are shown as costs.

    A bin of under the ``fewest`` observations joins its neighbour.
    """
    family, member = worst_member(sample, utility)
    weight, values = sample.weight, member.predicted
    observations, unit = Observations.of(sample), sample.unit_weight
    payoffs = member.realize(family.outcomes(sample, sample.y))
    limits = (0.0, 1.0) if family.is_indicator else (values.min(), values.max())
    bins = assign_bins(member, weight, n_bins, strategy, limits)
    bins = merged_bins(bins, observations.count, fewest)
    total = np.bincount(bins, weight)

    def mean(per_row: Array) -> Array:
        return np.bincount(bins, weight * per_row) / total

    predicted, realized = mean(values), mean(payoffs)
    if family.is_indicator:
        # The normal band is far too narrow where hits or misses are rare.
        low, high = BinnedEvent.of(Event(sample, payoffs > 0, values), bins).band(0.95)
    else:
        variance = mean(unit * family.variances(member, sample))
        if not observations.weigh_alike:
            # Weights may depend on the labels, which the predictions know nothing of.
            left = payoffs - values - (realized - predicted)[bins]
            variance = np.maximum(variance, mean(unit * left**2))
        variance *= observations.cell_design_effects(payoffs - values, bins) / total
        margin = -ndtri(observations.tail(0.95)) * np.sqrt(variance)
        low, high = predicted - margin, predicted + margin
    columns = predicted, realized, low, high, total / sample.size
    return _diagram(sample, family, member, *columns)


def smooth_reliability(
    sample: Sample, utility: Any, confidence: float = 0.95
) -> Reliability:
    """Smooth the worst member of a family, but for the outermost 0.1% at each end."""
    family, member = worst_member(sample, utility)
    payoffs = member.realize(family.outcomes(sample, sample.y))
    variances = family.variances(member, sample)
    curve = Loess.of(sample, member.predicted, payoffs, variances, member.span)
    steps = np.linspace(0.001, 0.999, N_QUANTILES)
    scores = quantiles(member.predicted, sample.weight, steps)
    grid = np.unique(curve.knots.clip(scores[0], scores[-1]))
    realized = grid + np.interp(grid, curve.knots, curve.gap)
    margin = np.interp(grid, curve.knots, curve.standard_errors())
    margin *= Observations.of(sample).critical_value(confidence)
    heights = np.array([realized, realized - margin, realized + margin])
    if family.is_indicator:
        heights = heights.clip(0, 1)
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, member.predicted)
    share = np.bincount(nearest, sample.weight, len(grid)) / sample.size
    diagram = _diagram(sample, family, member, grid, *heights, share)
    return diagram._replace(scores=-scores if family.is_cost else scores)


def residual_curve(sample: Sample, utility: Any) -> ResidualCurve:
    """Trace the worst member of a family; costs are shown as costs."""
    family, member = worst_member(sample, utility)
    residual = residuals(member, family.outcomes(sample, sample.y), sample.weight)
    if family.is_cost:
        member, residual = member._replace(predicted=-member.predicted), -residual
    ordering = Ordering.of(member)
    cumulative = ordering.prefix_sums(residual) / sample.size
    levels = member.predicted[ordering.order[ordering.ends]]
    first, last = sorted((int(cumulative.argmin()), int(cumulative.argmax())))
    return ResidualCurve(
        np.append(levels[0], levels),
        cumulative,
        slice(first, last + 1),
        float(np.ptp(cumulative)),
        family.describe(member.position),
        _is_rare(sample, family, member),
    )


def worst_utility(sample: Sample, utility: Any) -> Any:
    """Return the member of a family that is furthest off."""
    worst = worst_members(families_of(utility, sample), sample)[0]
    return worst.family.utility(worst.position)


def worst_member(sample: Sample, utility: Any) -> tuple[Family, Member]:
    """Evaluate the member of a family that is furthest off."""
    worst = worst_members(families_of(utility, sample), sample)[0]
    (member,) = worst.family.evaluate(sample, np.array([worst.position]))
    return worst.family, member


def _is_rare(sample: Sample, family: Family, member: Member) -> bool:
    mean = np.average(member.predicted, weights=sample.weight)
    return family.is_indicator and bool(mean < RARE)


def _diagram(
    sample: Sample, family: Family, member: Member, *columns: Array
) -> Reliability:
    predicted, realized, low, high, share = columns
    if family.is_cost:
        flipped = -predicted, -realized, -high, -low, share
        predicted, realized, low, high, share = (column[::-1] for column in flipped)
    quantity, is_rare = (
        family.describe(member.position),
        _is_rare(sample, family, member),
    )
    return Reliability(predicted, realized, low, high, share, quantity, is_rare)
