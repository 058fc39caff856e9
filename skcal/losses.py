"""Proper losses, each with its entropy, derivatives and minimisers.

Estimators and metrics name them as ``loss="log"`` and ``loss="brier"``; this module
exports nothing else.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import entr

from ._arrays import (
    Array,
    normalised,
    project_to_simplex,
    row_dots,
    row_sums,
    softmax_inplace,
)
from ._inputs import Sample, check_option

__all__: list[str] = []

# The clip of sklearn.metrics.log_loss, so that the two agree on exact zeros.
LOG_LOSS_CLIP = float(np.finfo(np.float64).eps)


class Loss(ABC):
    """A proper loss on rows of float64 probabilities."""

    name: str

    @abstractmethod
    def __call__(self, proba: Array, y: Array) -> Array:
        """Return the loss of each row, where ``y`` holds column indices."""

    def expected(self, proba: Array, targets: Array) -> Array:
        """Return each row's loss for its label, or its mean over a law of labels."""
        if targets.ndim == 1:
            return self(proba, targets)
        return row_dots(self.table(proba), targets)

    @abstractmethod
    def entropy(self, proba: Array) -> Array:
        """Return the expected loss of each row under its own distribution."""

    @abstractmethod
    def table(self, proba: Array) -> Array:
        """Return the loss of each row for every label."""

    @abstractmethod
    def of_logits(self, logits: Array, y: Array, share: Array) -> tuple[Array, Array]:
        """Return row losses and, overwriting ``logits``, their weighted gradient.

        ``y`` holds a column index for each row, or a law over the columns.
        """

    @abstractmethod
    def best_above(self, frequencies: Array, floor: Array) -> Array:
        """Minimise each row's loss over the distributions nowhere below ``floor``."""

    @abstractmethod
    def best_within(self, bounds: Array) -> Array:
        """Return, for each row, a distribution whose losses are within ``bounds``."""

    @abstractmethod
    def entropy_terms(self, entries: Any, mass: Any) -> tuple[Any, list[Any]]:
        """Return cvxpy terms that sum to the entropy of cells, with their constraints.

        ``mass`` holds the total of each entry's cell.
        """

    def scale(self, n_classes: int) -> float:
        """Return the factor from the loss that solvers see to the one that is shown."""
        return 1.0

    def of_rows(self, sample: Sample) -> Array:
        """Return the loss of each row of a sample, as it is shown."""
        scores = sample.scores
        return self.scale(sample.n_classes) * np.concatenate(
            [self(scores.proba(rows), sample.y[rows]) for rows in scores.blocks()]
        )

    def mean(self, sample: Sample) -> float:
        """Return the weighted mean loss of a sample."""
        return float(np.average(self.of_rows(sample), weights=sample.weight))


class _LogLoss(Loss):
    name = "log"

    def __call__(self, proba: Array, y: Array) -> Array:
        return -np.log(np.maximum(proba[np.arange(len(y)), y], LOG_LOSS_CLIP))

    def entropy(self, proba: Array) -> Array:
        return entr(proba).sum(axis=-1)

    def table(self, proba: Array) -> Array:
        return -np.log(np.maximum(proba, LOG_LOSS_CLIP))

    def of_logits(self, logits: Array, y: Array, share: Array) -> tuple[Array, Array]:
        if y.ndim == 2:
            logits -= logits.max(axis=1, keepdims=True)
            mean = row_dots(logits, y)
            residual = np.exp(logits, out=logits)
            total = row_sums(residual)
            residual *= 1 / total[:, None]
            residual -= y
            residual *= share.astype(logits.dtype)[:, None]
            return np.log(total, dtype=np.float64) - mean, residual
        truth = np.arange(len(y)), y
        at_truth = logits[truth]
        # Logits built on log-probabilities rarely need the usual shift.
        if logits.max() > 30 or at_truth.min() < -30:
            logits -= logits.max(axis=1, keepdims=True)
            at_truth = logits[truth]
        residual = np.exp(logits, out=logits)
        total = row_sums(residual).astype(np.float64)
        residual *= (share / total).astype(logits.dtype)[:, None]
        residual[truth] -= share
        return np.log(total) - at_truth, residual

    def best_above(self, frequencies: Array, floor: Array) -> Array:
        free = frequencies > 0
        while True:
            left = 1 - floor.sum(axis=1, keepdims=True, where=~free)
            scaled = left * normalised(frequencies * free)
            if not (free & (scaled < floor)).any():
                return np.where(free, scaled, floor)
            free &= scaled >= floor

    def best_within(self, bounds: Array) -> Array:
        return softmax_inplace(-bounds)

    def entropy_terms(self, entries: Any, mass: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        return -cp.rel_entr(entries, mass), []


class _BrierLoss(Loss):
    """The squared distance to the one-hot label, summed over classes."""

    name = "brier"

    def scale(self, n_classes: int) -> float:
        # As in scikit-learn, that of two classes is the event's squared error alone.
        return 0.5 if n_classes == 2 else 1.0

    def __call__(self, proba: Array, y: Array) -> Array:
        return 2 - 2 * proba[np.arange(len(y)), y] - self.entropy(proba)

    def entropy(self, proba: Array) -> Array:
        return 1 - np.einsum("...c,...c->...", proba, proba)

    def table(self, proba: Array) -> Array:
        return 2 - 2 * proba - self.entropy(proba)[:, None]

    def of_logits(self, logits: Array, y: Array, share: Array) -> tuple[Array, Array]:
        proba = softmax_inplace(logits)
        error = proba.copy(order="K")
        if y.ndim == 2:
            error -= y
        else:
            error[np.arange(len(y)), y] -= 1
        losses = np.einsum("ij,ij->i", error, error).astype(np.float64)
        if y.ndim == 2:
            losses += self.entropy(y)
        error -= np.einsum("ij,ij->i", error, proba)[:, None]
        proba *= error
        proba *= 2 * share[:, None]
        return losses, proba

    def best_above(self, frequencies: Array, floor: Array) -> Array:
        left = 1 - floor.sum(axis=1, keepdims=True)
        return floor + project_to_simplex(frequencies - floor, left)

    def best_within(self, bounds: Array) -> Array:
        excess = np.minimum(bounds - bounds.min(axis=1, keepdims=True), 2)
        return project_to_simplex(-excess / 2)

    def entropy_terms(self, entries: Any, mass: Any) -> tuple[Any, list[Any]]:
        import cvxpy as cp

        # A rotated cone for each entry: square * mass >= entry ** 2.
        square = cp.Variable(entries.size)
        sides = cp.vstack([2 * entries, square - mass])
        return entries - square, [cp.SOC(square + mass, sides, axis=0), entries >= 0]


LOG_LOSS: Loss = _LogLoss()
BRIER_LOSS: Loss = _BrierLoss()


def get_loss(name: str) -> Loss:
    """Look up a loss by the name that users give it."""
    losses = {"log": LOG_LOSS, "brier": BRIER_LOSS}
    return losses[check_option("loss", name, losses)]
