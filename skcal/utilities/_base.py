"""What the worst-interval search needs from a family of utilities."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, Tensor, row_dots
from .._estimator import Saveable
from .._inputs import Sample
from ._units import read_units


class Utility(Saveable, ABC):
    """A utility, or a family of them, as the user states it."""

    @abstractmethod
    def _bind(self, classes: Array) -> list["Family"]:
        """Check the parameters against the classes and lay them out by column."""

    def _feature_columns(self) -> tuple[Any, ...]:
        """Return the columns of ``features`` on which the payoffs depend."""
        return ()


class Member(NamedTuple):
    """One utility, evaluated on the rows of a sample.

    ``realize`` turns outcomes, of any shape that ends in the rows, into payoffs.
    ``magnitude`` bounds the terms summed in ``predicted``, and so its rounding error.
    ``span`` is the largest payoff less the smallest.
    """

    position: int
    predicted: Array
    realize: Callable[[Array], Array]
    magnitude: float = 1.0
    span: float = 1.0


class Family(ABC):
    """Utilities of one kind, numbered from 0, for a known list of classes."""

    size: int
    # Whether payoffs are negated costs, which reports turn back into costs.
    is_cost = False
    # Whether every payoff is 0 or 1.
    is_indicator = False
    # The columns of ``features`` on which payoffs depend; their values are "units".
    feature_columns: tuple[Any, ...] = ()

    @abstractmethod
    def utility(self, position: int) -> Utility:
        """Return one member as a public utility."""

    @abstractmethod
    def describe(self, position: int) -> str:
        """Name what one member predicts, as a noun phrase."""

    @abstractmethod
    def payoffs(self, position: int, proba: Tensor, units: Tensor = None) -> Tensor:
        """Return one member's payoff for each row and class; do not change it.

        Patches replay this, so it is written against ``namespace(proba)``.
        ``units`` holds the same rows of ``self.units(sample)``.
        """

    @abstractmethod
    def evaluate(self, sample: Sample, positions: Array) -> Iterator[Member]:
        """Evaluate up to ``chunk_size(sample)`` members in one pass over the rows."""

    def units(self, sample: Sample) -> Array:
        """Return the ``(n_rows, n_feature_columns)`` values that scale the payoffs."""
        if not self.feature_columns:
            return np.empty((len(sample), 0))
        return read_units(sample.whole_features, self.feature_columns, sample.positions)

    def stakes(self, units: Tensor) -> Tensor | None:
        """Bound how far each row's payoffs lie apart, as a column, if that varies."""
        return None

    def outcomes(self, sample: Sample, labels: Array) -> Array:
        """Reduce labels of shape ``(..., n_rows)`` to what payoffs depend on."""
        return labels

    def bounds(self, sample: Sample, outcomes: Array) -> Array:
        """Bound each member's error from above, for each set of outcomes."""
        return np.full((*outcomes.shape[:-1], self.size), np.inf)

    def mistake_size(self, member: Member, sample: Sample) -> float:
        """Return by how much one more unexpected outcome would move a row's payoff."""
        return member.span

    def row_payoffs(self, member: Member, sample: Sample) -> Iterator[Array]:
        """Yield a member's payoff for each row and class, by block of rows."""
        units = self.units(sample)
        for rows in sample.scores.blocks():
            yield self.payoffs(member.position, sample.scores.proba(rows), units[rows])

    def variances(self, member: Member, sample: Sample) -> Array:
        """Return the variance of each row's payoff, were the predictions right."""
        if self.is_indicator:
            return np.maximum(member.predicted * (1 - member.predicted), 0)
        variance, units = np.empty(len(sample)), self.units(sample)
        for rows in sample.scores.blocks():
            proba = sample.scores.proba(rows)
            payoffs = self.payoffs(member.position, proba, units[rows])
            centred = payoffs - member.predicted[rows, None]
            variance[rows] = row_dots(proba, centred**2)
        return variance


def chunk_size(sample: Sample) -> int:
    """Return how many members' predictions to hold at once: a fraction of the input."""
    share = 32 if sample.scores.on_disk else max(20 // sample.scores.values.itemsize, 4)
    entries = min(max(len(sample) * sample.n_classes // share, 2**19), 2**25)
    return max(1, entries // len(sample))


def table_member(
    position: int, predicted: Array, realize: Callable[[Array], Array], table: Array
) -> Member:
    """Build a member whose payoffs all come from ``table``."""
    # Without cancellation, one huge payoff that is never likely adds no rounding error.
    terms = table if table.min() < 0 < table.max() else predicted
    return Member(
        position, predicted, realize, float(abs(terms).max()), float(np.ptp(table))
    )


def outcome_shares(sample: Sample, outcomes: Array) -> Array:
    """Return the weighted share of each class or rank, for each set of outcomes."""
    counts = np.apply_along_axis(
        np.bincount, -1, outcomes, sample.weight, sample.n_classes
    )
    return counts / sample.size
