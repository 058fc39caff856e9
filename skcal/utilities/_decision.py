"""The utility of acting on a prediction under a cost matrix."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from .._data import UTILITY_BLOCK_ENTRIES, Array, Sample, Tensor, namespace, row_blocks
from ._base import Family, Member, Utility, table_member
from ._tables import cheapest_action, check_costs, expected_costs


class Decision(Utility):
    """Take the action of least expected cost, and pay what it really costs.

    Ties go to the first action. The payoff is minus the cost.

    Parameters
    ----------
    costs : array-like of shape (n_classes, n_actions)
        The cost of each action when each class is true, in any units. The index of a
        DataFrame is aligned by class label.

    Examples
    --------
    >>> from skcal.metrics import utility_calibration_error
    >>> from skcal.utilities import Decision
    >>> costs = [[0, 100], [800, 100]]  # wait or treat, when healthy and when ill
    >>> utility_calibration_error([0, 0, 0, 1], [0.1] * 4, utility=Decision(costs))
    120.0
    """

    def __init__(self, costs: Any) -> None:
        self.costs = costs

    def _bind(self, classes: Array) -> list[Family]:
        return [CostTables(check_costs(self.costs, classes)[0][None])]


class CostTables(Family):
    """A cost matrix per member, as ``(n_members, n_classes, n_actions)``."""

    is_cost = True

    def __init__(self, costs: Array) -> None:
        self.costs, self.size = costs, len(costs)

    def utility(self, position: int) -> Decision:
        return Decision(self.costs[position].copy())

    def describe(self, position: int) -> str:
        return "cost" if self.size == 1 else f"cost (matrix {position})"

    def payoffs(self, position: int, proba: Tensor) -> Tensor:
        costs = self.costs[position]
        return namespace(proba).lookup(-costs.T, cheapest_action(proba, costs))

    def evaluate(self, sample: Sample, positions: Array) -> Iterator[Member]:
        costs = np.ascontiguousarray(self.costs[positions].transpose(1, 0, 2))
        shape = len(positions), len(sample)
        actions = np.empty(shape, dtype=np.min_scalar_type(costs.shape[2]))
        predicted = np.empty(shape)
        width = max(sample.n_classes, costs[0].size)
        for rows in row_blocks(len(sample), width, UTILITY_BLOCK_ENTRIES):
            action, cost = expected_costs(sample.scores.proba(rows), costs)
            actions[:, rows], predicted[:, rows] = action.T, -cost.T
        for position, action, values in zip(positions, actions, predicted, strict=True):
            payoffs = -self.costs[position]
            realize = partial(_payoff_of, payoffs, action)
            yield table_member(position, values, realize, payoffs)


def _payoff_of(payoffs: Array, actions: Array, labels: Array) -> Array:
    return payoffs[labels, actions]
