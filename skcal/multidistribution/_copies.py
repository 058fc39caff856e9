"""Two ways to play on laws of labels with an estimator that takes only labels."""

from typing import Any

import numpy as np

from .._arrays import Array
from ._learners import Learner, Player

# Each row gets a copy for every class, or else as many as keep the rows near this.
COPIED_ROWS, FEWEST_COPIES = 20_000, 3


class LabelsPlayer(Player):
    """Fits a learner to the rows' labels, and judges each fit by their laws."""

    def __init__(self, learner: Learner, laws: Array) -> None:
        self.learner, self.laws = learner, laws
        self.rows, self.merges = learner.rows, learner.merges
        self.pooled = learner.pooled

    def fit(self, weight: Array, start: Any = None) -> Any:
        return self.learner.fit(weight, start)

    def row_losses(self, member: Any) -> Array:
        return self.learner.loss.expected(self.learner.proba(member), self.laws)

    def fitted_estimator(self, member: Any) -> Any:
        return self.learner.fitted_estimator(member)


class CopiesPlayer(Player):
    """Fits a learner to copies of each row, whose labels stand for its law."""

    def __init__(self, original: Learner, laws: Array) -> None:
        self.rows = original.rows
        self.source, labels, self.share = labelled_copies(laws, original.y)
        self.inner = original.relabelled(self.source, labels, self.share)
        self.exact, self.merges = self.inner.exact, self.inner.merges

    def fit(self, weight: Array, start: Any = None) -> Any:
        return self.inner.fit(weight[self.source] * self.share, start)

    def row_losses(self, member: Any) -> Array:
        return np.bincount(self.source, self.share * self.inner.row_losses(member))

    def penalty(self, member: Any) -> float:
        return self.inner.penalty(member)

    def fitted_estimator(self, member: Any) -> Any:
        return self.inner.fitted_estimator(member)


def labelled_copies(laws: Array, y: Array) -> tuple[Array, Array, Array]:
    """Return each copy's row, its label and its share of that row's weight.

    The rows themselves come first, so that no class is lost. Where the other classes
    are too many, evenly spaced quantiles of their law stand for them.
    """
    rows, others = np.arange(len(y)), laws.copy()
    own, others[rows, y] = laws[rows, y], 0
    n_draws = max(FEWEST_COPIES, COPIED_ROWS // len(y)) - 1
    if n_draws < laws.shape[1] - 1:
        step = others.sum(axis=1, keepdims=True) / n_draws
        reached = others.cumsum(axis=1) / np.where(step > 0, step, 1)
        reached += np.random.default_rng(0).uniform(1e-9, 1 - 1e-9, (len(y), 1))
        others = step * np.diff(np.floor(reached), prepend=0, axis=1)
    source, labels = others.nonzero()
    return np.r_[rows, source], np.r_[y, labels], np.r_[own, others[source, labels]]
