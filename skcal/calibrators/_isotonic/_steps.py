"""The isotonic fit of 0/1 outcomes on scores."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from ..._arrays import Array

# Scores this close, relatively, differ by rounding alone.
TIE = 1e-12
# Interpolating between smaller scores would overflow.
SMALLEST = 1e-200

# Yields the scores and weights of all outcomes, hits included, a block at a time.
Entries = Callable[[], Iterable[tuple[Array, Array]]]


class Runs(NamedTuple):
    """Outcomes of neighbouring scores that the fit never parts, in order."""

    weight: Array
    hits: Array
    lowest: Array
    highest: Array


def pooled_runs(
    hit_scores: Array, hit_weight: Array, entries: Entries, cuts: Array | tuple = ()
) -> Runs:
    """Start a run at each hit and at each of ``cuts``.

    The misses that follow a hit always share its fitted value, so they are pooled with
    it up front, and only the hits need sorting.
    """
    hit_scores = np.maximum(hit_scores, SMALLEST)
    edges = np.union1d(hit_scores, cuts) * (1 - TIE)
    n_runs = len(edges) + 1
    weight, highest, lowest = np.zeros(n_runs), np.zeros(n_runs), np.ones(n_runs)
    for scores, entry_weight in entries():
        scores = np.maximum(scores, SMALLEST)
        run = np.searchsorted(edges, scores, side="right")
        weight += np.bincount(run, entry_weight, n_runs)
        np.minimum.at(lowest, run, scores)
        np.maximum.at(highest, run, scores)
    run = np.searchsorted(edges, hit_scores, side="right")
    hits, used = np.bincount(run, hit_weight, n_runs), weight > 0
    return Runs(weight[used], hits[used], lowest[used], highest[used])


def fit_steps(runs: Runs) -> tuple[Array, Array]:
    """Return the first run of each step, and the step's value."""
    fitted = isotonic_regression(runs.hits / runs.weight, weights=runs.weight).x
    starts = np.flatnonzero(np.diff(fitted, prepend=-1) > TIE)
    return starts, fitted[starts]


def step_curve(hit_scores: Array, hit_weight: Array, entries: Entries) -> Array:
    """Return the ``(2, n_knots)`` knots of a curve that follows the steps."""
    runs = pooled_runs(hit_scores, hit_weight, entries)
    starts, value = fit_steps(runs)
    ends = np.append(starts[1:], len(runs.weight)) - 1
    x = np.column_stack([runs.lowest[starts] * (1 - TIE), runs.highest[ends]]).ravel()
    return np.array([np.maximum.accumulate(x), np.repeat(value, 2)])
