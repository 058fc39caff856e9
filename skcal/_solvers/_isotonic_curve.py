"""The isotonic fit of 0/1 outcomes on scores."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import isotonic_regression

from .._data import Array

# Scores this close, relatively, differ by rounding alone.
TIE = 1e-12
# Interpolating between smaller scores would overflow.
SMALLEST = 1e-200


def isotonic_curve(
    hit_scores: Array,
    hit_weight: Array,
    entries: Iterable[tuple[Array, Array]],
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
    for scores, entry_weight in entries:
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
    # One row at the step's own score keeps small steps away from 0 and 1.
    value = isotonic_regression((hits + centre) / (weight + 1), weights=weight + 1).x
    first = [[0.0], [0.0]] if centre[0] > 2 * SMALLEST else [[], []]
    last = [[1.0], [1.0]] if centre[-1] < 1 - TIE else [[], []]
    return np.hstack([first, [centre, value], last])
