"""Curves for a report, from which no row's score or label can be read.

Their points lie on a fixed lattice of round numbers, with several rows between any two.
"""

from typing import Any

import numpy as np

from ..._arrays import Array
from ..._inputs import Sample
from ..._noise import Observations, quantiles
from ._curves import (
    Reliability,
    ResidualCurve,
    reliability,
    residual_curve,
    smooth_reliability,
    worst_member,
)

# A report shows no figure of fewer observations than this.
MIN_CELL = 5
N_STEPS = 100


def rounded_outward(low: Any, high: Any) -> tuple[Array, Array]:
    """Widen ranges to the lattice, so that their ends are no row's own value."""
    return _on_lattice(low, np.floor), _on_lattice(high, np.ceil)


def _on_lattice(values: Any, way: Any) -> Array:
    """Round to two significant digits; just below 1, to two of the distance from it."""
    values = np.asarray(values, dtype=float)
    size = np.where((values > 0.9) & (values < 1), 1 - values, abs(values))
    scale = 10 ** (1 - np.floor(np.log10(size.clip(1e-12))))
    return way((values * scale).round(6)) / scale + 0.0


def published_curves(sample: Sample, utility: Any) -> tuple[Reliability, ResidualCurve]:
    """Return a reliability diagram and a residual curve."""
    family, member = worst_member(sample, utility)
    values = 0 - member.predicted if family.is_cost else member.predicted
    exact, count = residual_curve(sample, utility), Observations.of(sample).count
    grid = _grid(values, sample.weight)
    below = np.bincount(np.searchsorted(grid, values), count, len(grid)).cumsum()[
        : len(grid)
    ]
    kept, last = [0], 0.0
    for at in range(1, len(grid) - 1):
        if min(below[at] - last, count.sum() - below[at]) >= 2 * MIN_CELL:
            kept.append(at)
            last = below[at]
    grid = grid[[*kept, -1]]
    heights = exact.cumulative[np.searchsorted(exact.predicted, grid, "right") - 1]
    heights[0], heights[-1] = 0, exact.cumulative[-1]
    first, stop = sorted((int(heights.argmin()), int(heights.argmax())))
    curve = exact._replace(
        predicted=grid, cumulative=heights, worst=slice(first, stop + 1)
    )
    return reliability(sample, utility, fewest=MIN_CELL), curve


def published_smooth(sample: Sample, utility: Any, confidence: float) -> Reliability:
    """Return a smooth reliability curve, and the distribution of the predictions."""
    exact = smooth_reliability(sample, utility, confidence)
    assert exact.scores is not None
    # The few outermost rows would draw the curve's ends by themselves.
    outer = int(
        len(exact.scores) * min(MIN_CELL / Observations.of(sample).number, 0.49)
    )
    scores = exact.scores.clip(exact.scores[outer], exact.scores[-1 - outer])
    scores = _on_lattice(scores, np.rint)
    grid, counts = np.unique(scores, return_counts=True)
    gaps = np.array([exact.realized, exact.low, exact.high]) - exact.predicted
    heights = (
        (grid + np.interp(grid, exact.predicted, gap)).clip(0, 1) for gap in gaps
    )
    realized, low, high = heights
    return Reliability(
        grid, realized, low, high, counts / len(scores), *exact[5:7], scores
    )


def _grid(values: Array, weight: Array) -> Array:
    """Return round numbers at equal steps of weight and of size, around all values."""
    low, high = rounded_outward(values.min(), values.max())
    steps = np.linspace(0, 1, N_STEPS + 1)
    inner = np.append(quantiles(values, weight, steps), low + steps * (high - low))
    return np.r_[low, np.unique(_on_lattice(inner, np.ceil).clip(low, high)), high]
