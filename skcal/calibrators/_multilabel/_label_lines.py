"""A logistic line per label, shrunk toward a common line by empirical Bayes."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..._arrays import Array

LOWEST_SLOPE = 0.01
# The spread of the labels' biases and slopes leans toward this, by two labels' worth.
USUAL_SPREAD = np.diag([0.3, 0.15]) ** 2
SPREAD_LABELS = 2
# The common line leans toward no change, so that separable rows leave it finite.
MEAN_LABELS = 0.1
MAX_ROUNDS = 30
EM_STEPS = 10
MAX_HALVINGS = 30
TOLERANCE = 1e-3


class Counts(NamedTuple):
    """The weight of each label's rows in each cell of scores, and its positive part.

    Entries are sorted by label, and every label has some.
    """

    label: Array
    cell: Array
    total: Array
    positive: Array


def fit_label_lines(counts: Counts, logit: Array) -> tuple[Array, Array]:
    """Return each label's slope and bias on ``logit``, which has a value per cell.

    The lines are draws from one normal distribution. Each round fits that distribution
    by EM to a quadratic model of every label's loss, and then takes a Newton step
    toward every line's posterior mode.
    """
    x = logit[counts.cell]
    centre = np.average(x, weights=counts.total * expit(x) * expit(-x))
    labels = _Labels(counts, x - centre)
    unchanged = np.array([centre, 1.0])
    lines = np.tile(unchanged, (counts.label[-1] + 1, 1))
    mean, precision = unchanged, np.eye(2)
    for done in range(MAX_ROUNDS):
        gradient, hessian = labels.derivatives(lines)
        # At first the lines are too far off for the quadratic model.
        for _ in range(min(done, EM_STEPS)):
            covariance = np.linalg.inv(hessian + precision)
            pull = gradient + (lines - mean) @ precision
            modes = lines - np.einsum("lij,lj->li", covariance, pull)
            mean, precision = _common_distribution(modes, covariance, unchanged)
        pull = gradient + (lines - mean) @ precision
        step = _newton_step(pull, hessian + precision, LOWEST_SLOPE - lines[:, 1])
        lines += labels.shortened(step, lines, mean, precision)
        if done and abs(step).max() < TOLERANCE:
            break
    bias, slope = lines.T
    return slope.copy(), bias - centre * slope


def _common_distribution(
    modes: Array, covariance: Array, unchanged: Array
) -> tuple[Array, Array]:
    """Return the mean and the precision of the lines, given their posteriors."""
    mean = (modes.sum(axis=0) + MEAN_LABELS * unchanged) / (len(modes) + MEAN_LABELS)
    scatter = (modes - mean).T @ (modes - mean) + covariance.sum(axis=0)
    spread = (scatter + SPREAD_LABELS * USUAL_SPREAD) / (len(modes) + SPREAD_LABELS)
    return mean, np.linalg.inv(spread)


def _newton_step(gradient: Array, hessian: Array, lowest: Array) -> Array:
    """Minimise each quadratic, with a step in the slope of at least ``lowest``."""
    slope = np.maximum(-np.linalg.solve(hessian, gradient[..., None])[:, 1, 0], lowest)
    bias = -(gradient[:, 0] + hessian[:, 0, 1] * slope) / hessian[:, 0, 0]
    return np.column_stack([bias, slope])


class _Labels:
    """Every label's logistic regression on ``x``; a line is a bias and a slope."""

    def __init__(self, counts: Counts, x: Array) -> None:
        self.counts, self.x = counts, x
        self.starts = np.flatnonzero(np.diff(counts.label, prepend=-1))

    def derivatives(self, lines: Array) -> tuple[Array, Array]:
        """Return the gradient and the Hessian of each label's summed log loss."""
        x, (_, _, total, positive) = self.x, self.counts
        p = expit(self._margins(lines))
        residual, curvature = total * p - positive, total * p * (1 - p)
        moments = self._sums(curvature, curvature * x, curvature * x * x)
        return self._sums(residual, residual * x), moments[:, [[0, 1], [1, 2]]]

    def shortened(
        self, step: Array, lines: Array, mean: Array, precision: Array
    ) -> Array:
        """Halve in place each step that would raise its label's penalised loss."""
        _, _, total, positive = self.counts

        def losses(at: Array) -> Array:
            z = self._margins(at)
            fit = self._sums(total * np.logaddexp(0, z) - positive * z)[:, 0]
            return fit + np.einsum("li,ij,lj->l", at - mean, precision, at - mean) / 2

        # Only a step that moves some margin far can overshoot.
        if abs(self._margins(step)).max() > 0.5:
            before = losses(lines)
            for _ in range(MAX_HALVINGS):
                if not (worse := losses(lines + step) > before * (1 + 1e-9)).any():
                    break
                step[worse] /= 2
        return step

    def _margins(self, lines: Array) -> Array:
        return lines[:, 0][self.counts.label] + lines[:, 1][self.counts.label] * self.x

    def _sums(self, *terms: Array) -> Array:
        return np.column_stack([np.add.reduceat(term, self.starts) for term in terms])
