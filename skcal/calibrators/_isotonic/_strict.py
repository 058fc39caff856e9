"""A strictly increasing curve through the steps of an isotonic fit."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit, rel_entr

from ..._arrays import Array
from ..._softmax import newton
from ._steps import SMALLEST, TIE, Entries, Runs, fit_steps, pooled_runs

# A step borrows so many rows from a logistic curve; half, at a misfit of so many nats.
PRIOR_ROWS, MISFIT_NATS = 16.0, 0.25
# It also gets so many rows of each outcome, which keep it from 0 and 1.
EVEN_ROWS = 0.25
# A jump is spread over the rows, on either side, that hold this many nats on its place.
JUMP_NATS = 6.0
# The log-odds that are added evenly along the curve, so that no part of it is flat.
LEAST_RISE = 0.02
# Beyond its outer steps the curve keeps a slope for this far in log-odds.
TAIL = 8.0
# Lines between knots at these log-odds follow a curve in log-odds, and round to no tie.
LOWEST, HIGHEST = logit([SMALLEST, 1 - TIE])
GRID = np.r_[LOWEST, -448:-16:16, -16:17:2, HIGHEST]
# Runs are cut at these scores, to show where the rows between two hits lie.
CUTS = expit(np.union1d(GRID, np.arange(-8, 8, 0.25)))
MAX_STEPS = 50


def strict_curve(hit_scores: Array, hit_weight: Array, entries: Entries) -> Array:
    """Return the ``(2, n_knots)`` knots of the curve.

    It joins the middles of steps that differ by little more than noise, and keeps a
    jump as sharp as the rows show it to be.
    """
    runs = pooled_runs(hit_scores, hit_weight, entries, CUTS)
    starts = fit_steps(runs)[0]
    weight, hits = np.add.reduceat([runs.weight, runs.hits], starts, axis=1)
    below = np.cumsum(weight) - weight
    middle = _log_odds_at(runs, below + weight / 2)
    value = _shrunk(_logistic(middle, weight, hits), weight, hits)
    level = logit(value.clip(TIE, 1 - TIE))

    # The symmetric divergence of two rates is what each row tells of the jump's place.
    divergence = np.maximum(np.diff(value) * np.diff(level), TIE)
    reach = np.concatenate([[np.inf], JUMP_NATS / divergence, [np.inf]])
    first = below + np.minimum(reach[:-1], weight / 2)
    last = below + weight - np.minimum(reach[1:], weight / 2)
    x = _log_odds_at(runs, np.column_stack([first, last]).ravel())
    y = np.repeat(level, 2) + LEAST_RISE * (x - x[0]) / (np.ptp(x) + 1)
    knots, y = _on_grid(x, y)
    return np.array([knots, _with_total(knots, y, hits.sum(), entries)])


def _shrunk(curve: Array, weight: Array, hits: Array) -> Array:
    """Return the steps' rates, drawn to a curve as far as their rows agree with it."""
    curve, misses = curve.clip(TIE, 1 - TIE), (weight - hits).clip(0)
    misfit = rel_entr(hits, weight * curve) + rel_entr(misses, weight * (1 - curve))
    borrowed = PRIOR_ROWS / (1 + misfit / MISFIT_NATS)
    rows = weight + borrowed + 2 * EVEN_ROWS
    rates = (hits + borrowed * curve + EVEN_ROWS) / rows
    return isotonic_regression(rates, weights=rows).x


def _log_odds_at(runs: Runs, rank: Array) -> Array:
    """Return the log-odds of the scores that have these weights below them."""
    above = np.cumsum(runs.weight)
    # A rank on the border of two runs lies halfway between them, whatever the rounding.
    margin = 1e-3 * np.minimum(runs.weight, 1)
    ends = np.column_stack([above - runs.weight + margin, above - margin]).ravel()
    scores = np.column_stack([runs.lowest, runs.highest]).ravel()
    return np.interp(rank, ends, logit(np.minimum(scores, 1 - TIE)))


def _logistic(x: Array, weight: Array, hits: Array) -> Array:
    """Fit a rising logistic curve to the steps, and return its value at each."""
    size = weight.sum()
    terms = np.array([np.ones(len(x)), x - weight @ x / size])
    # Half a row of each outcome keeps the level finite.
    count = np.array([weight - hits, hits]).clip(0) + 0.5 * weight / size
    # The slope is pulled toward 1, or toward what brings wide scores to a usual spread.
    slope = 3 / max(3, np.sqrt(weight @ terms[1] ** 2 / size))
    start = np.array([logit(count[1].sum() / count.sum()), slope])
    # A row for each step's misses, then for its hits; the other outcome's logit moves.
    slopes = np.zeros((2, 2, 2 * len(x)))
    slopes[:, 1, : len(x)], slopes[:, 0, len(x) :] = terms, -terms
    base, penalty = np.einsum("i,ijk", start, slopes), np.diag([0, 0.5 / size])
    lower = np.array([-np.inf, -slope])
    change = newton(base, slopes, count.ravel() / size, penalty, lower, MAX_STEPS)[0]
    return expit((start + change) @ terms)


def _on_grid(x: Array, y: Array) -> tuple[Array, Array]:
    """Extend a curve in log-odds at half its mean slope, with its knots as scores.

    Half of an outer step's rows lie beyond its middle, so a straight line to the corner
    would predict far too much of a rare class.
    """
    slope = np.clip(np.ptp(y) / (np.ptp(x) + 1), 0.02, 1) / 2
    at, far = np.union1d(x, GRID), 2 * TAIL - LOWEST
    x = np.concatenate([[-far, x[0] - TAIL], x, [x[-1] + TAIL, far]])
    drop = slope * TAIL + np.array([np.log(2), 0])
    y = np.concatenate([y[0] - drop, y, y[-1] + drop[::-1]])
    knots = expit(at)
    apart = np.diff(knots, prepend=-1) > knots * TIE / 2
    return knots[apart], np.interp(at[apart], x, y)


def _with_total(knots: Array, log_odds: Array, hits: float, entries: Entries) -> Array:
    """Shift the log-odds until the curve predicts as many hits as the rows hold."""
    reach = np.zeros(len(knots) + 1)
    for scores, entry_weight in entries():
        part, left = np.modf(np.interp(scores, knots, np.arange(len(knots))))
        for step, share in enumerate([1 - part, part]):
            reach += np.bincount(
                left.astype(int) + step, entry_weight * share, len(reach)
            )
    reach = reach[:-1]
    # A tenth of a row of each outcome keeps the shift finite.
    wanted = (hits + 0.1) / (reach.sum() + 0.2) * reach.sum()
    for _ in range(MAX_STEPS):
        value = expit(log_odds)
        shift = (wanted - reach @ value) / (reach @ (value * (1 - value)) + TIE)
        log_odds = log_odds + min(max(shift, -2), 2)
        if abs(shift) < 1e-7:
            break
    return expit(log_odds)
