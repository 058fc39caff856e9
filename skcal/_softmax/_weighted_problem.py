"""A fit that can be solved again for other row weights."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Self

from .._arrays import Array
from ..losses import Loss


class WeightedProblem(ABC):
    """A map's fit to one sample, with everything but the row weights held fixed.

    Min-max fits solve it many times. Parameters are flat arrays, and a convex blend of
    valid parameters is valid.
    """

    # Names of the losses that are convex in the parameters and minimised exactly.
    exact_for: tuple[str, ...]
    # Each row's label, or a law over the classes that stands in for it.
    targets: Array
    # The parameters that the penalty pulls toward.
    anchor: Array | float = 0.0

    def with_targets(self, targets: Array, anchor: Array) -> Self:
        """Return the problem for a law of labels in each row, with a new anchor."""
        other = copy(self)
        other.targets, other.anchor = targets, anchor
        return other

    @abstractmethod
    def solve(self, weight: Array, loss: Loss, start: Array | None = None) -> Array:
        """Minimise the weighted mean loss plus the penalty; weights may be zero."""

    @abstractmethod
    def row_losses(self, parameters: Array, loss: Loss) -> Array:
        """Return the loss of each row of the sample."""

    @abstractmethod
    def penalty(self, parameters: Array) -> float:
        """Return the penalty, on the scale of a mean loss."""

    @abstractmethod
    def install(self, parameters: Array) -> None:
        """Store the parameters in the map that posed this problem."""
