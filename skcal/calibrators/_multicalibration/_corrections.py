"""Corrections to logits from features: ridge and trees, weighted on held-out rows.

A margin is added to the logits. It has a column per class, but for two classes only the
second's.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from ..._arrays import Array, Tensor, namespace, softmax_inplace
from ..._estimator import run_parallel
from ...losses import LOG_LOSS
from ._boosting import boost
from ._feature_matrix import Coding, source_columns

# Penalties, as the rows' worth of evidence that a standardised coefficient is zero.
PRIOR_ROWS = (30_000, 5000, 1000, 200, 40, 8, 1.5)
# A column is scaled as if its range were at most this many standard deviations, so that
# a rare indicator does not escape the penalty.
WIDEST_RANGE = 6
# Early stopping ends a little short, which a weight above 1 makes up for.
LARGEST_WEIGHT = 1.25
# The summed held-out gain, in nats, that tuning rounds and weights gives by chance.
CHANCE_GAIN = 3.0


class Correction(NamedTuple):
    """The margin ``linear_input @ coef + intercept + tree_weight * tree_margins``."""

    coef: Array
    intercept: Array
    trees: list[str]
    tree_weight: float
    gains: Array
    held_out_proba: Array


def as_margin(logits: Tensor) -> Tensor:
    """Return log-probabilities in the shape of a margin."""
    if logits.shape[1] != 2:
        return logits
    return namespace(logits).reshape(logits[:, 1] - logits[:, 0], (-1, 1))


def as_logits(margin: Tensor) -> Tensor:
    """Return a new array with a column for every class."""
    xp = namespace(margin)
    if margin.shape[1] > 1:
        return np.array(margin, order="F") if isinstance(margin, np.ndarray) else margin
    # Joining the transposes stores the result by column, which NumPy reduces faster.
    return xp.concat([xp.zeros_like(margin).T, margin.T]).T


@dataclass(frozen=True)
class CorrectionProblem:
    """Rows of ``tree_input`` and ``linear_input``, to fit at any weights.

    A fold is the share of each row that it trains on, and the share that it holds out.
    """

    matrix: Any
    design: Any
    coding: Coding
    offset: Array
    y: Array
    folds: list[tuple[Array, Array]]
    seed: int
    n_jobs: int | None

    def solve(self, weight: Array) -> Correction:
        """Fit both kinds in every fold, and weight them on its held-out rows."""
        folds = [(weight * train, weight * test) for train, test in self.folds]
        folds = [(train, test) for train, test in folds if train.any() and test.any()]
        n_columns, width = len(self.coding["n_codes"]), self.offset.shape[1]
        if not folds:
            coef, proba = np.zeros((self.design.shape[1], width)), self._proba(0)
            return Correction(coef, np.zeros(width), [], 0, np.zeros(n_columns), proba)
        ridge = _Ridge(self, weight)
        parameters, by_ridge = ridge.best(folds)
        shared = self.matrix, self.coding["n_codes"], self.offset, self.y
        tasks = [(*shared, *fold, self.seed + k) for k, fold in enumerate(folds)]
        models, by_trees, tree_gains = zip(
            *run_parallel(boost, tasks, self.n_jobs), strict=True
        )
        margins = np.array([np.vstack(by_ridge), np.vstack(by_trees)])
        tested = np.concatenate([np.flatnonzero(test) for _, test in folds])
        held = np.concatenate([test[test > 0] for _, test in folds])
        weights = _margin_weights(margins, self.offset[tested], self.y[tested], held)

        # A row's margin is its mean over the folds that held it out.
        total = np.zeros_like(self.offset)
        np.add.at(total, tested, held[:, None] * np.tensordot(weights, margins, 1))
        times = np.bincount(tested, held, len(total))
        coef, intercept, gains = ridge.unscaled(weights[0] * parameters)
        return Correction(
            coef,
            intercept,
            list(models) if weights[1] else [],
            float(weights[1]),
            gains + weights[1] * np.mean(tree_gains, axis=0),
            self._proba(total / np.where(times > 0, times, 1)[:, None]),
        )

    def _proba(self, margin: Any) -> Array:
        return softmax_inplace(as_logits(self.offset + margin))


class _Ridge:
    """Softmax regression from the offset. The last row of parameters is the intercept.

    Columns are standardised within the products, so that sparse ones stay sparse.
    """

    def __init__(self, problem: CorrectionProblem, weight: Array) -> None:
        self.problem, self.size = problem, weight.sum()
        design, coding = problem.design, problem.coding
        squares = design.power(2) if sparse.issparse(design) else design**2
        self.mean = weight @ design / self.size
        self.variance = np.maximum(weight @ squares / self.size - self.mean**2, 0)
        span = np.append(
            coding["high"] - coding["low"], np.ones(coding["n_codes"].sum())
        )
        scale = np.maximum(np.sqrt(self.variance), span / WIDEST_RANGE)
        self.scale = np.where(scale > 0, scale, 1)[:, None]
        proba = problem._proba(0)
        curvature = (weight @ (proba * (1 - proba))).mean() / self.size
        self.curvature = max(curvature, 1 / self.size)

    def best(self, folds: list[tuple[Array, Array]]) -> tuple[Array, list[Array]]:
        """Relax the penalty while that helps; return the mean fit and its margins."""
        problem, least = self.problem, np.inf
        fits = [np.zeros((len(self.mean) + 1, problem.offset.shape[1]))] * len(folds)
        for prior_rows in PRIOR_ROWS:
            fits = [
                self._fit(train, prior_rows, start)
                for (train, _), start in zip(folds, fits, strict=True)
            ]
            margins = [self._margin(each) for each in fits]
            loss = sum(
                _loss(problem.offset + margin, problem.y, test)[0]
                for margin, (_, test) in zip(margins, folds, strict=True)
            )
            if loss > least:
                break
            least, best = loss, np.mean(fits, axis=0)
            held = [m[test > 0] for m, (_, test) in zip(margins, folds, strict=True)]
        return best, held

    def unscaled(self, parameters: Array) -> tuple[Array, Array, Array]:
        """Return coefficients, the intercept, and the loss that each column saves."""
        coef, n_codes = parameters[:-1] / self.scale, self.problem.coding["n_codes"]
        intercept = parameters[-1] - self.mean @ coef
        saved = self.size * self.curvature * self.variance * (coef**2).sum(axis=1) / 2
        # An unknown category, a column's last code, is the mean of the known ones.
        ends = len(n_codes) + n_codes.cumsum()
        for end, count in zip(ends[n_codes > 0], n_codes[n_codes > 0], strict=True):
            coef[end - 1] = self.mean[end - count : end] @ coef[end - count : end]
        return coef, intercept, np.bincount(source_columns(self.problem.coding), saved)

    def _margin(self, parameters: Array) -> Array:
        coef = parameters[:-1] / self.scale
        return self.problem.design @ coef + (parameters[-1] - self.mean @ coef)

    def _fit(self, weight: Array, prior_rows: float, start: Array) -> Array:
        problem, penalty = self.problem, self.curvature * prior_rows
        # In these units the curvature is near 1.
        unit = (self.curvature * weight.sum() + penalty) ** -0.5

        def objective(point: Array) -> tuple[float, Array]:
            parameters = unit * point.reshape(start.shape)
            margin = problem.offset + self._margin(parameters)
            value, residual = _loss(margin, problem.y, weight)
            total = residual.sum(axis=0)
            by_coef = (residual.T @ problem.design).T - np.outer(self.mean, total)
            gradient = np.vstack([by_coef / self.scale, total]) + penalty * parameters
            return value + penalty * (parameters**2).sum() / 2, unit * gradient.ravel()

        # Stopping short is only more shrinkage, which the held-out rows judge.
        options = {"maxiter": 50, "ftol": 1e-5}
        found = minimize(
            objective,
            start.ravel() / unit,
            jac=True,
            method="L-BFGS-B",
            options=options,
        )
        return unit * found.x.reshape(start.shape)


def _loss(margin: Array, y: Array, weight: Array) -> tuple[float, Array]:
    """Return the summed log loss, and its gradient in the margin."""
    losses, residual = LOG_LOSS.of_logits(as_logits(margin), y, weight)
    return float(weight @ losses), residual[:, -margin.shape[1] :]


def _margin_weights(margins: Array, offset: Array, y: Array, weight: Array) -> Array:
    """Weight held-out margins by log loss, less the part of the gain that is noise."""

    def objective(weights: Array) -> tuple[float, Array]:
        value, residual = _loss(offset + np.tensordot(weights, margins, 1), y, weight)
        return value, np.tensordot(margins, residual, 2)

    nothing = np.zeros(len(margins))
    found = minimize(
        objective, nothing, jac=True, bounds=[(0, LARGEST_WEIGHT)] * len(margins)
    )
    gain = objective(nothing)[0] - found.fun
    return found.x * (1 - (CHANCE_GAIN / gain) ** 2) if gain > CHANCE_GAIN else nothing
