"""Penalised softmax regression, the fit behind the scaling maps.

A design turns a block ``x`` of log-scores into logits that are linear in ``coef``::

    logits[i, c] = x[i, c] + sum_j coef[c, j] * feature[i, c, j] + bias[c]

``coef`` has a row per class, or one row that all classes share. Parameters are ``coef``
and ``bias`` flattened, and zero is the identity map.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._arrays import BLOCK_ENTRIES, LARGE_ENTRIES, Array, Scores, softmax_inplace
from .._inputs import Sample, warn
from ..losses import LOG_LOSS, Loss
from ._descent import Coordinates, descend, pool, split, whiten
from ._newton import newton
from ._weighted_problem import WeightedProblem

MAX_ITERATIONS = 2000
# Near a bound L-BFGS-B can stall on stale curvature, which a fresh start clears.
MAX_STARTS = 4
# Newton's method holds a slope for every entry and parameter.
NEWTON_PARAMETERS = 100
NEWTON_SLOPES = 2**19
NEWTON_STEPS = 50
# The summed loss that a rough fit leaves ungained; each parameter overfits by 0.5.
ROUGH_NATS = 0.1
ROUGH_ENTRIES = 2000


class Design(ABC):
    """The features and the quadratic penalty of one family of maps."""

    # Penalty per squared coefficient, in the shape of ``coef``.
    ridge: Array
    # Penalty per squared bias, or None for a map without biases.
    bias_ridge: Array | None
    # The biases that the penalty pulls toward; the parameters are relative to them.
    bias_start: Array | float = 0.0
    lowest_coef: float | None = None
    block_entries = BLOCK_ENTRIES

    @abstractmethod
    def features(self, block: Scores, dtype: type[np.floating]) -> Any:
        """Compute whatever ``logits`` and ``adjoint`` need from a block of rows."""

    @abstractmethod
    def logits(self, features: Any, coef: Array) -> Array:
        """Return new logits, without the bias."""

    @abstractmethod
    def adjoint(self, features: Any, rows: Array, power: int = 1) -> Array:
        """Return ``sum_i rows[i, c] * feature[i, c, j] ** power`` for each c and j."""

    def penalty_gradient(self, coef: Array, bias: Array) -> tuple[Array, Array]:
        """Return the gradient of the penalty, which is linear in the parameters."""
        bias_ridge = 0 if self.bias_ridge is None else self.bias_ridge
        return 2 * self.ridge * coef, 2 * bias_ridge * bias


class SoftmaxProblem(WeightedProblem):
    """Minimise a weighted loss of ``softmax(logits)`` plus the design's penalty."""

    exact_for: tuple[str, ...] = ("log",)
    # Marks the rows that enter the fit.
    counted: Array | bool = True

    def __init__(
        self, design: Design, sample: Sample, store: Callable[[Array, Array], None]
    ) -> None:
        self.design, self.sample, self.store = design, sample, store
        scores, self.targets = sample.scores, sample.y
        self.dtype = scores.fit_dtype
        self.n_bias = 0 if design.bias_ridge is None else sample.n_classes
        self.n_iter = 0
        self.kept: list[tuple[slice, Any]] | None = None
        outgrows_input = self.dtype is np.float32 and scores.values.itemsize < 4
        if not (scores.on_disk or outgrows_input):
            self.kept = list(self._blocks())

    def fit(self) -> Array:
        """Solve for the sample's own weights and log loss, and install the result."""
        size = self.design.ridge.size + self.n_bias
        parameters, solved = np.zeros(size), False
        if size <= NEWTON_PARAMETERS and self._affords_newton(size):
            parameters, self.n_iter, solved = self._newton(size)
        if not solved:
            parameters = self.solve(self.sample.weight, LOG_LOSS)
        self.install(parameters)
        return parameters

    def install(self, parameters: Array) -> None:
        coef, bias = self._split(parameters)
        self.store(coef, bias + self.design.bias_start)

    def penalty(self, parameters: Array) -> float:
        offset = parameters - self.anchor
        return 0.5 * float(offset @ self._penalty_gradient(offset))

    def row_losses(self, parameters: Array, loss: Loss) -> Array:
        return np.concatenate(
            [
                loss.expected(self._output(logits), self.targets[rows])
                for rows, _, logits in self._logit_blocks(parameters)
            ]
        )

    def objective(
        self, parameters: Array, share: Array, loss: Loss
    ) -> tuple[float, Array]:
        """Return the value and gradient, for row weights ``share`` that sum to 1."""
        value = 0.0
        by_coef = np.zeros((self.sample.n_classes, self.design.ridge.shape[1]))
        by_bias = np.zeros(self.sample.n_classes)
        for rows, features, logits in self._logit_blocks(parameters):
            targets = self._reachable(self.targets[rows], features)
            losses, residual = loss.of_logits(logits, targets, share[rows])
            value += np.einsum("i,i", share[rows], losses)
            by_coef += self.design.adjoint(features, residual)
            by_bias += np.einsum("ij->j", residual)
        penalty_gradient = self._penalty_gradient(offset := parameters - self.anchor)
        value += 0.5 * np.einsum("i,i", offset, penalty_gradient)
        gradient = np.append(
            pool(by_coef, len(self.design.ridge)), by_bias[: self.n_bias]
        )
        return float(value), gradient + penalty_gradient

    def solve(self, weight: Array, loss: Loss, start: Array | None = None) -> Array:
        weight, size = weight * self.counted, self.design.ridge.size + self.n_bias
        if not weight.any():
            return np.zeros(size)
        share = weight / weight.sum()
        parameters = self._start(share * self.sample.size) if start is None else start
        # L-BFGS-B also gives up, harmlessly, once rounding hides any further gain.
        close, self.n_iter = max(100 * self._tolerance(), 1e-7), 0
        for _ in range(MAX_STARTS):
            parameters, left, n_iter = descend(
                partial(self.objective, share=share, loss=loss),
                parameters,
                self._coordinates(parameters, share),
                self.design.lowest_coef,
                self._tolerance(),
                MAX_ITERATIONS,
            )
            self.n_iter += n_iter
            if left < close or self.n_iter >= MAX_ITERATIONS:
                break
        if not left < close:
            warn(
                f"The scaling map stopped after {self.n_iter} iterations, about "
                f"{left:.1g} above its least loss. Raise alpha, or add rows.",
                ConvergenceWarning,
            )
        return parameters

    def is_separated(self, parameters: Array) -> bool:
        """Tell whether the true class has the majority in every row."""
        return all(
            LOG_LOSS(self._output(logits), self.sample.y[rows]).max() < np.log(2) - 1e-6
            for rows, _, logits in self._logit_blocks(parameters)
        )

    def _start(self, weight: Array) -> Array:
        return np.zeros(self.design.ridge.size + self.n_bias)

    def _newton(self, size: int) -> tuple[Array, int, bool]:
        """Spell the design out as a table, and solve it by Newton's method."""
        design, y, n_coef = self.design, self.sample.y, self.design.ridge.size
        weight, units = self.sample.weight * self.counted, np.eye(size + 1, size)
        table = np.zeros((size + 1, self.sample.n_classes, len(y)))
        for rows, features in self._blocks():
            for j in (*range(n_coef), size):
                table[j, :, rows] = design.logits(features, self._split(units[j])[0]).T
        table[:n_coef] -= table[size]
        table[size] += np.reshape(design.bias_start, (-1, 1))
        table[n_coef:size] = np.eye(self.n_bias, self.sample.n_classes)[..., None]
        table -= table[:, y, np.arange(len(y))][:, None]
        lower = np.full(size, -np.inf)
        if design.lowest_coef is not None:
            lower[:n_coef] = design.lowest_coef
        return newton(
            table[size],
            table[:size],
            weight / (weight.sum() or 1),
            np.array([self._penalty_gradient(unit) for unit in units[:size]]),
            lower,
            min(NEWTON_STEPS, MAX_ITERATIONS),
        )

    def _reachable(self, targets: Array, features: Any) -> Array:
        """Return the targets without what no parameters can give any probability."""
        return targets

    def _output(self, logits: Array) -> Array:
        return softmax_inplace(logits.astype(np.float64))

    def _is_rough(self) -> bool:
        """Two classes, or few scores, are solved exactly in no more time."""
        n_classes, size = self.sample.n_classes, self.sample.size
        return self.sample.rough and n_classes > 2 and size * n_classes >= ROUGH_ENTRIES

    def _affords_newton(self, n_parameters: int) -> bool:
        n_rows, limit = len(self.sample), NEWTON_SLOPES
        if self._is_rough():
            # Rough fits to weights and to repeated rows agree only on the same path.
            n_rows, limit = max(n_rows, round(self.sample.size)), limit // 4
        return n_parameters * n_rows * self.sample.n_classes <= limit

    def _tolerance(self) -> float:
        """Return the loss to leave ungained: far below sampling error at any size."""
        wide = self.n_bias >= 500 and self.dtype is np.float32
        if wide or self.design.ridge.size > 100_000:
            return 2e-4
        if self._is_rough():
            return max(ROUGH_NATS / self.sample.size, 1e-7)
        if len(self.sample) * self.sample.n_classes > LARGE_ENTRIES:
            return 1e-7 if self.dtype is np.float32 else 1e-9
        return 1e-17 if self.sample.size * self.sample.n_classes < 2e4 else 1e-11

    def _coordinates(self, parameters: Array, share: Array) -> Coordinates:
        """Estimate each class's curvature from its features' means and variances."""
        n_classes, design = self.sample.n_classes, self.design
        first, second = np.zeros((2, n_classes, design.ridge.shape[1]))
        total = np.zeros(n_classes)
        for rows, features, logits in self._logit_blocks(parameters):
            proba = softmax_inplace(logits)
            # Mistakes count too: a confident start has little curvature of its own.
            variance = proba * (1 - proba)
            truth = np.arange(len(proba)), self.sample.y[rows]
            variance[truth] += 0.1 * (1 - proba[truth]) ** 2
            variance *= share[rows, None].astype(self.dtype)
            first += design.adjoint(features, variance)
            second += design.adjoint(features, variance, power=2)
            total += np.einsum("ij->j", variance)
        least = 1e-3 / self.sample.size
        centre, spike = np.zeros_like(first), np.zeros_like(design.ridge)
        if design.bias_ridge is not None:
            by_bias = total + 2 * design.bias_ridge + least
            centre = first / by_bias[:, None]
            if design.lowest_coef is None and len(spike) > 1:
                # What a penalised bias cannot absorb couples all a class's features.
                spike = first * np.sqrt(1 / (total + least) - 1 / by_bias)[:, None]
            total = by_bias
        spread = pool(second - centre * first, len(spike)) - spike**2
        common, scale = whiten(np.maximum(spread, 0) + 2 * design.ridge + least, spike)
        return Coordinates(
            common, np.append(scale, total[: self.n_bias] ** -0.5), centre
        )

    def _blocks(self) -> Iterator[tuple[slice, Any]]:
        if self.kept is not None:
            yield from self.kept
            return
        scores = self.sample.scores
        for rows in scores.blocks(self.design.block_entries):
            yield rows, self.design.features(scores.take(rows), self.dtype)

    def _logit_blocks(self, parameters: Array) -> Iterator[tuple[slice, Any, Array]]:
        coef, bias = self._split(parameters.astype(self.dtype))
        bias += self.design.bias_start
        for rows, features in self._blocks():
            logits = self.design.logits(features, coef)
            if self.n_bias:
                logits += bias
            yield rows, features, logits

    def _penalty_gradient(self, parameters: Array) -> Array:
        by_coef, by_bias = self.design.penalty_gradient(*self._split(parameters))
        return np.concatenate([by_coef.ravel(), by_bias])

    def _split(self, parameters: Array) -> tuple[Array, Array]:
        return split(parameters, self.design.ridge.shape)
