"""Proper losses with their entropies.

Estimators and metrics name them as ``loss="log"`` and ``loss="brier"``; this module
exports nothing else.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import entr

from ._scores import Array, Sample
from ._validation import check_option

__all__: list[str] = []

# The clip of sklearn.metrics.log_loss, so that the two agree on exact zeros.
LOG_LOSS_CLIP = float(np.finfo(np.float64).eps)


class Loss(ABC):
    """A proper loss on rows of float64 probabilities."""

    name: str

    @abstractmethod
    def __call__(self, proba: Array, y: Array) -> Array:
        """Return the loss of each row, where ``y`` holds column indices."""

    @abstractmethod
    def entropy(self, proba: Array) -> Array:
        """Return the expected loss of each row under its own distribution."""

    def __reduce__(self) -> tuple[object, tuple[str]]:
        # Losses are compared by identity, which must survive the trip to a worker.
        return get_loss, (self.name,)

    def of_rows(self, sample: Sample) -> Array:
        """Return the loss of each row of a sample."""
        scores = sample.scores
        return np.concatenate(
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


class _BrierLoss(Loss):
    """The squared distance to the one-hot label, summed over classes."""

    name = "brier"

    def __call__(self, proba: Array, y: Array) -> Array:
        return 2 - 2 * proba[np.arange(len(y)), y] - self.entropy(proba)

    def entropy(self, proba: Array) -> Array:
        return 1 - np.einsum("...c,...c->...", proba, proba)


LOG_LOSS, BRIER_LOSS = _LogLoss(), _BrierLoss()


def get_loss(name: str) -> Loss:
    """Look up a loss by the name that users give it."""
    losses = {"log": LOG_LOSS, "brier": BRIER_LOSS}
    return losses[check_option("loss", name, losses)]
