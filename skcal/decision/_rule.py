"""The action for each row's probabilities, and what it puts at risk."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._arrays import Array, Tensor, namespace, row_blocks
from .._inputs import column_names, listed
from ..utilities._decision import RowCosts, as_decision
from ..utilities._tables import cheapest_action
from ..utilities._units import read_units


class Outcomes(NamedTuple):
    """What each row's action costs: in fact, as predicted, at least and at most."""

    incurred: Array
    expected: Array
    least: Array
    most: Array


class Rule(NamedTuple):
    """A cost table in class order, with the ``rates`` of columns; None is the 0/1 loss.

    Its methods take probabilities of any array library, and serve export too.
    """

    costs: Array | None
    rates: dict[Any, Array]

    @classmethod
    def of(cls, costs: Any, classes: Array) -> tuple["Rule", Array]:
        """Check the user's costs, and return the names of the actions too."""
        if costs is None:
            return cls(None, {}), classes
        decision = as_decision(costs)
        _refuse_numbered_classes(decision.costs, classes)
        table, rates, actions = decision._tables(classes)
        is_named = any(map(column_names, [decision.costs, *decision._rates().values()]))
        is_square = table.shape[1] == len(classes)
        return cls(table, rates), classes if is_square and not is_named else actions

    def units(self, features: Any, rows: Array | None = None) -> Tensor:
        """Return the columns by which costs grow, or None."""
        return read_units(features, tuple(self.rates), rows) if self.rates else None

    def actions(self, proba: Tensor, units: Tensor) -> Tensor:
        """Return the number of each row's action."""
        if self.costs is None:
            return namespace(proba).argmax(proba, axis=1)
        return cheapest_action(proba, self.costs, self.rates.values(), units)

    def priority(self, proba: Tensor, units: Tensor, by_saving: bool) -> Tensor:
        """Return the expected cost, or the part of it that knowing the class saves."""
        xp = namespace(proba)
        if self.costs is None:
            return 1 - xp.row_max(proba)[:, 0]
        payoffs = RowCosts(self.costs, self.rates).payoffs(0, proba, units)
        if by_saving:
            payoffs = payoffs - self._best_payoffs(proba, units)
        return -xp.row_dots(proba, payoffs)[:, 0]

    def outcomes(self, proba: Array, units: Array | None, y: Array) -> Outcomes:
        """Act on labelled rows."""
        if self.costs is None:
            wrong, none = 1.0 * (proba.argmax(axis=1) != y), np.zeros(len(y))
            return Outcomes(wrong, 1 - proba.max(axis=1), none, none + 1)
        parts = []
        for rows in row_blocks(*proba.shape):
            part = None if units is None else units[rows]
            costs = 0 - RowCosts(self.costs, self.rates).payoffs(0, proba[rows], part)
            incurred = costs[np.arange(len(costs)), y[rows]]
            expected = np.vecdot(costs, proba[rows])
            parts.append([incurred, expected, costs.min(axis=1), costs.max(axis=1)])
        return Outcomes(*np.concatenate(parts, axis=1))

    def thresholds(self) -> Array:
        """Return the second class's probabilities at which the action changes."""
        first, second = 1 - np.eye(2) if self.costs is None else self.costs
        slope = second - first
        with np.errstate(divide="ignore", invalid="ignore"):
            crossings = (first - first[:, None]) / (slope[:, None] - slope)
        points = np.unique(
            [0, 1, *crossings[(crossings > 0) & (crossings < 1)].round(15)]
        )
        middles = (points[1:] + points[:-1]) / 2
        taken = self.actions(np.column_stack([1 - middles, middles]), None)
        return points[1:-1][np.diff(taken) != 0]

    def _best_payoffs(self, proba: Tensor, units: Tensor) -> Tensor:
        """Return each row's payoff for each class, were that class known."""
        assert self.costs is not None
        xp, best = namespace(proba), None
        for action in range(self.costs.shape[1]):
            payoffs = xp.every_row(-self.costs[:, action], proba)
            for k, rate in enumerate(self.rates.values()):
                payoffs = payoffs - units[:, k : k + 1] * xp.constant(rate[:, action])
            best = payoffs if best is None else xp.maximum(best, payoffs)
        return best


def _refuse_numbered_classes(costs: Any, classes: Array) -> None:
    """Name the likely cause when the costs know the labels and ``y`` has numbers.

    Sorted order is no safe guess: 1 often stands for "bad", which sorts before "good".
    """
    if not isinstance(costs, pd.DataFrame) or classes.dtype.kind not in "iu":
        return
    if np.array_equal(classes, range(len(costs))) and all(
        isinstance(each, str) and not each.strip().isdigit() for each in costs.index
    ):
        raise ValueError(
            f"The index of costs is {listed(costs.index)}, but y holds the numbers "
            f"{listed(classes)}. Make the classes its index, or transpose it if those "
            "are actions. cross_val_predict numbers the labels when asked for "
            "probabilities: give it a RecalibratedClassifier, which has the same ones."
        )
