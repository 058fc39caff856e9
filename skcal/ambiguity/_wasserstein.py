"""The set of mixtures within a transport cost of the shares."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._arrays import Array
from .._inputs import UNSEEN, Vocabulary, as_objects
from .._noise import ratio
from ._base import Region
from ._sets import Ball

# The transport plan has a variable for each pair of groups.
MAX_TRANSPORT_GROUPS = 500
# A plan starts with each group's moves to its nearest, and gains a few at a time.
FIRST_NEIGHBOURS, NEW_MOVES = 12, 4
# The solver's dual values are no more exact than this.
LEAST_GAIN = 1e-8


class WassersteinBall(Ball):
    """Weights that the shares can be moved to at a transport cost of ``radius``.

    Parameters
    ----------
    radius : float
        The budget, in the units of ``distances``. 0 is the pooled fit, unless some
        groups are at distance 0 from each other.
    distances : array-like or DataFrame of shape (n_groups, n_groups)
        The cost of moving all of the population from the row's group to the column's;
        non-negative with a zero diagonal. An array follows the sorted groups, and a
        DataFrame is aligned by its labels.

    See Also
    --------
    skcal.ambiguity.TotalVariationBall

    Examples
    --------
    >>> from skcal.ambiguity import WassersteinBall
    >>> ball = WassersteinBall(0.2, distances=[[0, 2], [2, 0]])
    >>> ball.worst_case([0.3, 0.6], shares=[0.5, 0.5]).round(3)
    array([0.4, 0.6])
    """

    # The groups that an aligned copy follows, so that a fold can narrow it again.
    _groups: list[Any] | None = None

    def __init__(self, radius: float, distances: Any) -> None:
        self.radius = radius
        self.distances = distances

    def constraints(self, weights: Any, shares: Array) -> list[Any]:
        """Return the constraints of a transport plan from the shares to the weights."""
        return Transport(self, shares, len(shares)).constraints(weights)

    def _region(self, shares: Array) -> Region:
        return Transport(self, shares, FIRST_NEIGHBOURS)

    def _is_pooled(self) -> bool:
        free = self._matrix() == 0
        return self._radius() == 0 and np.array_equal(free, np.eye(len(free)))

    def _surely_holds(self, weights: Array, shares: Array) -> bool:
        return np.array_equal(weights, shares)

    def _holds_alone(self, shares: Array) -> Array:
        # The only plan that leaves one group everything moves every share there.
        return shares @ self._matrix(len(shares)) <= self._radius() * (1 + 1e-9)

    def _for_populations(self, groups: Array) -> "WassersteinBall":
        table, labels = self.distances, as_objects(groups).tolist()
        if self._groups is not None:
            index = pd.Index(self._groups, tupleize_cols=False)
            table = pd.DataFrame(table, index, index)
        if isinstance(table, pd.DataFrame):
            rows, columns = (_positions(axis, labels) for axis in table.axes)
            if rows and columns:
                table = table.iloc[rows, columns].to_numpy()
            elif any(list(axis) != list(range(len(axis))) for axis in table.axes):
                raise ValueError(
                    "The index and the columns of distances must each name every "
                    f"group once. The groups are {labels}."
                )
        aligned = copy(self)
        aligned.distances, aligned._groups = table, labels
        aligned.distances = aligned._matrix(len(labels))
        return aligned

    def _matrix(self, n_groups: int | None = None) -> Array:
        table = self.distances
        if isinstance(table, pd.DataFrame):
            table = table.sort_index().sort_index(axis=1)
        distances = np.atleast_1d(np.asarray(table, dtype=np.float64))
        size = len(distances) if n_groups is None else n_groups
        if distances.shape != (size, size):
            raise ValueError(
                "distances must have a row and a column for each group, so shape "
                f"{(size, size)}; got {distances.shape}."
            )
        if not (np.isfinite(distances) & (distances >= 0)).all():
            raise ValueError("distances must be finite and not negative.")
        return distances


class Transport(Region):
    """Plans that use only some moves between groups: a best one needs very few.

    The dual values of a solution price all the others, as in column generation.
    """

    def __init__(self, ball: WassersteinBall, shares: Array, n_nearest: int) -> None:
        super().__init__(ball, shares)
        distances, radius = ball._matrix(len(shares)), ball._radius()
        if len(shares) > MAX_TRANSPORT_GROUPS:
            raise ValueError(
                f"WassersteinBall handles up to {MAX_TRANSPORT_GROUPS} groups; got "
                f"{len(shares):,}. Merge groups, or use ChiSquareBall."
            )
        if distances.diagonal().any():
            raise ValueError(
                "distances must have a zero diagonal: staying in a group costs nothing."
            )
        # Each move is measured by the most of it that the radius pays for, so that a
        # prohibitive distance leaves the others above the solver's tolerance.
        scale = np.maximum(distances, radius)
        self.mass, self.cost = (
            ratio(radius, scale, 1.0),
            ratio(distances, scale, 0.0),
        )
        self.open = np.eye(len(shares), dtype=bool) | _lowest(distances, n_nearest)

    def constraints(self, weights: Any) -> list[Any]:
        import cvxpy as cp

        size, mass = len(self.shares), self.mass[self.open]
        used, moves = cp.Variable(len(mass), nonneg=True), np.arange(len(mass))
        leaving, arriving = (
            sparse.csr_array((mass, (ends, moves)), (size, len(mass))) @ used
            for ends in self.open.nonzero()
        )
        spent = self.cost[self.open] @ used
        return [leaving == self.shares, arriving == weights, spent <= 1]

    def widen(self, constraints: list[Any]) -> bool:
        if self.open.all() or self.ambiguity._is_pooled():
            return False
        leaving, arriving, budget = (each.dual_value for each in constraints[1:4])
        loss = self.mass * (leaving[:, None] + arriving) + budget * self.cost
        loss[self.open] = np.inf
        if loss.min() > -LEAST_GAIN:
            return False
        self.open |= _lowest(loss, NEW_MOVES)
        self.version += 1
        return True


def _lowest(table: Array, count: int) -> Array:
    """Mark each row's lowest entries."""
    return table.argsort(axis=1, kind="stable").argsort(axis=1) < count


def _positions(axis: pd.Index, labels: list[Any]) -> list[int] | None:
    positions = Vocabulary(axis, "sensitive_features").find(labels, any_form=True)
    return None if axis.has_duplicates or UNSEEN in positions else positions.tolist()
