"""The isotonic fit of 0/1 outcomes on scores."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit

from ..._arrays import Array, smooth
from ..._softmax import match_totals

# Scores this close, relatively, differ by rounding alone.
TIE = 1e-12
# Interpolating between smaller scores would overflow.
SMALLEST = 1e-200
# The log-odds beyond its outer steps at which a strict curve has further knots.
BEYOND = np.array([0.5, 1, 2, 4, 8])


def isotonic_curve(
    hit_scores: Array,
    hit_weight: Array,
    entries: Callable[[], Iterable[tuple[Array, Array]]],
    strict: bool,
) -> Array:
    """Return the ``(2, n_knots)`` knots of the isotonic fit of 0/1 outcomes on scores.

    ``entries`` yields the scores and weights of all outcomes, hits included. The misses
    that follow a hit always share its fitted value, so they are pooled with it up
    front, and only the hits need sorting.
    """
    edges = np.unique(np.maximum(hit_scores, SMALLEST)) * (1 - TIE)
    n_runs = len(edges) + 1
    weight, score_sum, highest = np.zeros((3, n_runs))
    for scores, entry_weight in entries():
        scores = np.maximum(scores, SMALLEST)
        run = np.searchsorted(edges, scores, side="right")
        weight += np.bincount(run, entry_weight, n_runs)
        score_sum += np.bincount(run, entry_weight * scores, n_runs)
        np.maximum.at(highest, run, scores)
    run = np.searchsorted(edges, np.maximum(hit_scores, SMALLEST), side="right")
    used = weight > 0
    hits = np.bincount(run, hit_weight, n_runs)[used]
    weight, score_sum, highest = weight[used], score_sum[used], highest[used]
    lowest = np.append(0, edges)[used]

    fitted = isotonic_regression(hits / weight, weights=weight).x
    starts = np.flatnonzero(np.diff(fitted, prepend=-1) > TIE)
    if not strict:
        ends = np.append(starts[1:], len(fitted)) - 1
        x = np.column_stack([lowest[starts], highest[ends]]).ravel()
        return np.array([np.maximum.accumulate(x), np.repeat(fitted[starts], 2)])

    weight, hits, score_sum = np.add.reduceat([weight, hits, score_sum], starts, axis=1)
    centre = score_sum / weight
    # One row at the step's own score, less any bias, keeps small steps from 0 and 1.
    size = weight.sum()
    totals = np.array([hits.sum(), max(size - hits.sum(), 0)])
    own = smooth(np.column_stack([centre, 1 - centre]).clip(0), size)
    prior = match_totals(own, weight, totals)[:, 0]
    value = isotonic_regression((hits + prior) / (weight + 1), weights=weight + 1).x
    knots, value = _with_tails(centre, value)

    # Lines between centres overshoot a convex curve, which a shift in log-odds mends.
    reach = np.zeros(len(knots) + 1)
    for scores, entry_weight in entries():
        part, left = np.modf(np.interp(scores, knots, np.arange(len(knots))))
        for step, share in enumerate([1 - part, part]):
            reach += np.bincount(
                left.astype(int) + step, entry_weight * share, len(reach)
            )
    both = np.column_stack([value, 1 - value])
    return np.array([knots, match_totals(both, reach[:-1], totals, 0.1)[:, 0]])


def _with_tails(centre: Array, value: Array) -> Array:
    """Extend a curve to 0 and 1 at half its mean slope in log-odds.

    Half of an outer step's rows lie beyond its centre, so a straight line to the corner
    would predict far too much of a rare class.
    """
    x, y = logit(centre.clip(SMALLEST, 1 - TIE)), logit(value)
    slope = np.clip(np.ptp(y) / (np.ptp(x) + 1), 0.02, 1) / 2
    below = expit([x[0] - BEYOND[::-1], y[0] - slope * BEYOND[::-1]])
    above = expit([x[-1] + BEYOND, y[-1] + slope * BEYOND])
    parts = [np.array([centre, value])]
    if centre[0] > 2 * SMALLEST:
        parts = [np.array([[0], [below[1, 0] / 2]]), below, *parts]
    if centre[-1] < 1 - TIE:
        parts += [above[:, above[0] < 1], np.array([[1], [(1 + above[1, -1]) / 2]])]
    return np.hstack(parts)
