"""The worst interval of one utility, from prefix sums of its residuals."""

from typing import NamedTuple

import numpy as np

from .._arrays import Array
from ._base import Member

# Predictions closer than this share of their magnitude are ties: equal rows can come
# out of a matrix product a few units of rounding apart.
RESOLUTION = 2.0**-44
# What is left of 64 bits for the row number, beside a prediction at that resolution.
ROW_BITS = 18


class Ordering(NamedTuple):
    """Rows sorted by predicted utility; ``ends`` marks the last row of each tie."""

    order: Array
    ends: Array

    @classmethod
    def of(cls, member: Member) -> "Ordering":
        """Sort the rows of a member."""
        predicted = member.predicted
        steps = (predicted - predicted.min()) / (member.magnitude * RESOLUTION or 1.0)
        level = steps.astype(np.int64).view(np.uint64)
        if len(level) <= 2**ROW_BITS:
            # Sorting numbers that carry their row is several times faster than argsort.
            level <<= ROW_BITS
            level |= np.arange(len(level), dtype=np.uint64)
            level.sort()
            order = (level & (2**ROW_BITS - 1)).view(np.int64)
            level >>= ROW_BITS
        else:
            order = level.argsort()
            level = level[order]
        ends = np.ones(len(level), dtype=bool)
        np.greater(level[1:] - level[:-1], 1, out=ends[:-1])
        return cls(order, ends)

    def prefix_sums(self, values: Array) -> Array:
        """Sum ``(..., n_rows)`` values over the first 0, 1, 2, ... ties."""
        sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
        values.take(self.order, axis=-1).cumsum(axis=-1, out=sums[..., 1:])
        if self.ends.all():
            return sums
        return sums.compress(np.append(True, self.ends), axis=-1)


class Interval(NamedTuple):
    """The rows on which a utility is furthest off.

    ``gap`` is the weighted sum of realised less predicted utility on ``rows``. ``low``
    and ``high`` lie midway to the neighbouring rows, or at infinity if there are none.
    """

    gap: float
    rows: Array
    low: float
    high: float


def residuals(member: Member, outcomes: Array, weight: Array) -> Array:
    """Return realised less predicted utility, times the weights."""
    residual = member.realize(outcomes) - member.predicted
    residual *= weight
    return residual


def worst_interval(member: Member, residual: Array) -> Interval:
    """Find the interval of predicted utility with the largest summed residual."""
    ordering = Ordering.of(member)
    sums = ordering.prefix_sums(residual)
    # Taking the first of near-equal extremes keeps rounding from choosing among them.
    slack = 1e-9 * np.ptp(sums)
    peak = int((sums >= sums.max() - slack).argmax())
    trough = int((sums <= sums.min() + slack).argmax())
    first, last = sorted((peak, trough)) if peak != trough else (0, len(sums) - 1)
    edges = np.append(0, np.flatnonzero(ordering.ends) + 1)
    start, stop = edges[first], edges[last]

    def midway(edge: int) -> float:
        return float(member.predicted[ordering.order[edge - 1 : edge + 1]].mean())

    return Interval(
        gap=float(sums[last] - sums[first]),
        rows=ordering.order[start:stop],
        low=midway(start) if start > 0 else -np.inf,
        high=midway(stop) if stop < len(residual) else np.inf,
    )
