"""A smooth curve of outcomes on predictions, and its noise."""

from typing import NamedTuple

import numpy as np

from ..._arrays import Array
from ..._inputs import Sample
from ..._noise import Observations, quantiles, ratio

# The share of the weight in each local quadratic fit: the default of R's loess.
SPAN = 0.75
# Rows are pooled in cells, and the curve is joined up between knots. Both lie at this
# many quantiles and as many equal steps, so that sparse tails keep their detail.
N_CELLS, N_KNOTS = 256, 40


class Loess(NamedTuple):
    """How far outcomes lie above predictions at each knot, with two covariances.

    ``seen`` is measured on the residuals. ``expected`` spreads the same noise as the
    predictions say it would fall, so it also speaks where no event occurred.
    """

    knots: Array
    gap: Array
    seen: Array
    expected: Array

    @classmethod
    def of(
        cls,
        sample: Sample,
        predicted: Array,
        realized: Array,
        variances: Array,
        span: float = 1.0,
    ) -> "Loess":
        """Smooth the outcomes, given their predicted variances.

        ``span`` is the largest outcome less the smallest.
        """
        # Slopes between smaller numbers would overflow.
        predicted = np.where(abs(predicted) < 1e-100, 0, predicted)
        observations, residual = Observations.of(sample), realized - predicted
        share, unit = observations.share, observations.unit_share
        edges = _landmarks(predicted, share, N_CELLS)
        cells = np.searchsorted(edges, predicted)
        cells = (np.bincount(cells) > 0).cumsum()[cells] - 1
        mass = np.bincount(cells, share)
        levels = np.bincount(cells, share * predicted) / mass
        knots = _landmarks(levels, mass, N_KNOTS)
        smoother = _local_quadratic(levels, mass, knots)
        gap = smoother @ np.bincount(cells, share * residual)

        left = residual - np.interp(predicted, knots, gap)
        totals = observations.cell_totals(left, cells, len(mass))
        seen = smoother @ (totals.T @ totals).toarray() @ smoother.T
        expected = np.bincount(cells, share * unit * (variances + 1e-12 * span**2))
        # One more mistake is added, for a sample that has none.
        noise = (share * unit) @ left**2 + (unit.min() * span) ** 2
        expected = (
            expected
            * observations.design_effect(residual)
            * ratio(noise, expected.sum(), 0)
        )
        return cls(knots, gap, seen, (smoother * expected) @ smoother.T)

    def standard_errors(self) -> Array:
        """Return the larger of the two at each knot."""
        return np.sqrt(np.maximum(self.seen.diagonal(), self.expected.diagonal()))


def _landmarks(values: Array, weight: Array, count: int) -> Array:
    """Return values at equal steps of weight and of size; all, if there are few."""
    distinct = np.unique(values)
    if len(distinct) <= 2 * count:
        return distinct
    steps = np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], count))
    return np.union1d(
        distinct[steps], quantiles(values, weight, np.linspace(0, 1, count))
    )


def _local_quadratic(levels: Array, mass: Array, knots: Array) -> Array:
    """Return the matrix from the cells' weighted totals to the curve at the knots."""
    offset = levels - knots[:, None]
    nearest = abs(offset).argsort(axis=1)
    last = (mass[nearest].cumsum(axis=1) < SPAN * (1 - 1e-9)).sum(axis=1)
    reach = abs(levels[nearest[np.arange(len(knots)), last]] - knots)
    offset = (offset / np.maximum(reach, 1e-300)[:, None]).clip(-1, 1)
    powers = np.stack([np.ones_like(offset), offset, offset**2], axis=-1)
    near = 1 - offset**2 * abs(offset)
    weighted = powers * (near * near**2)[..., None]
    gram = (weighted * mass[:, None]).mT @ powers
    # Each knot is a level, so its fit is defined even where the quadratic is not.
    first = np.linalg.pinv(gram, 1e-10, hermitian=True)[:, :1]
    return (first @ weighted.mT)[:, 0]
