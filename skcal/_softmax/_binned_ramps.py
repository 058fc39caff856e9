"""One spline for very many classes, fitted to a histogram of each row.

A shared curve does not tell the classes apart, so those of nearly equal score in a row
can stand as one, with their count. The solver then never returns to the scores.
"""

import numpy as np

from .._arrays import Array
from .._inputs import Sample
from ._newton import newton
from ._ramps import Ramps
from ._softmax_problem import NEWTON_STEPS

N_BINS = 40


def fit_binned_ramps(design: Ramps, sample: Sample) -> tuple[Array, int, bool]:
    """Return the coefficients, the number of steps and whether they are the optimum."""
    x, count = _histograms(design, sample)
    slopes = np.array(
        [x.clip(*ends) for ends in zip(design.knots, design.knots[1:], strict=False)]
    )
    slopes -= slopes[:, :1].copy()
    with np.errstate(divide="ignore"):
        base = x - x[0] + np.log(count)
    units = np.eye(len(slopes))[:, None]
    penalty = np.vstack(
        [design.penalty_gradient(each, np.empty(0))[0] for each in units]
    )
    lower = np.full(len(slopes), design.lowest_coef)
    share = sample.weight / sample.size
    coef, n_steps, solved = newton(base, slopes, share, penalty, lower, NEWTON_STEPS)
    return coef[None], n_steps, solved


def _histograms(design: Ramps, sample: Sample) -> Array:
    """Return mean features and counts by bin and row; bin 0 is the label's alone."""
    scores, n_bins = sample.scores, N_BINS + 1
    total, count = both = np.empty((2, n_bins, len(sample)))
    for rows in scores.blocks():
        x = design.log_features(scores.take(rows), scores.fit_dtype)
        cell = (x * float((N_BINS - 1) / design.knots[0]) + 1.5).astype(np.intp)
        cell[np.arange(len(x)), sample.y[rows]] = 0
        cell += n_bins * np.arange(len(x))[:, None]
        for table, weight in (total, x.ravel()), (count, None):
            sums = np.bincount(cell.ravel(), weight, n_bins * len(x))
            table[:, rows] = sums.reshape(-1, n_bins).T
    total /= np.maximum(count, 1)
    return both
