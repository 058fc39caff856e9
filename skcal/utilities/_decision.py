"""The utility of acting on a prediction under a cost matrix."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._arrays import (
    UTILITY_BLOCK_ENTRIES,
    Array,
    Tensor,
    namespace,
    row_blocks,
    row_dots,
)
from .._inputs import Sample
from .._noise import ratio
from ._base import Family, Member, Utility, table_member
from ._tables import cheapest_action, check_cost_terms, expected_costs


class Decision(Utility):
    """Take the action of least expected cost, and pay what it really costs.

    Ties go to the first action. The payoff is minus the cost. A negative cost is a
    gain, and if some action never costs anything, results speak of profit.

    Parameters
    ----------
    costs : array-like of shape (n_classes, n_actions)
        The cost of each action when each class is true, in any units. The index of a
        DataFrame is aligned by class label.
    per_unit : dict, default=None
        For costs that vary by row: maps a column of ``features``, by name or position,
        to a matrix like ``costs``. A row's costs are ``costs`` plus each column's value
        times its matrix.

    See Also
    --------
    skcal.best_action : The action that this utility takes.
    skcal.metrics.expected_cost : What those actions cost.

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import utility_calibration_error
    >>> from skcal.utilities import Decision
    >>> costs = [[0, 100], [800, 100]]  # wait or treat, when healthy and when ill
    >>> utility_calibration_error([0, 0, 0, 1], [0.1] * 4, utility=Decision(costs))
    120.0

    A check costs 5, and a fraud that passes costs its amount:

    >>> from skcal import best_action
    >>> stakes = Decision([[0, 5], [0, 5]], per_unit={"amount": [[0, 0], [1, 0]]})
    >>> best_action([0.1, 0.1], stakes, features={"amount": [20, 900]}).tolist()
    [0, 1]
    """

    def __init__(self, costs: Any, *, per_unit: Any = None) -> None:
        self.costs = costs
        self.per_unit = per_unit

    def _bind(self, classes: Array) -> list[Family]:
        costs, rates, _ = self._tables(classes)
        return [RowCosts(costs, rates) if rates else CostTables(costs[None])]

    def _feature_columns(self) -> tuple[Any, ...]:
        return tuple(self._rates())

    def _tables(self, classes: Array) -> tuple[Array, dict[Any, Array], Array]:
        """Return the costs, each column's rates and the names of the actions."""
        rates = self._rates()
        named = {f"per_unit[{key!r}]": table for key, table in rates.items()}
        (costs, *rest), actions = check_cost_terms(
            {"costs": self.costs} | named, classes
        )
        return costs, dict(zip(rates, rest, strict=True)), actions

    def _rates(self) -> Mapping[Any, Any]:
        if not isinstance(self.per_unit, Mapping | None):
            raise TypeError(
                "per_unit must be a dict from a column of features to a cost matrix, "
                f"such as {{'amount': [[0, 0], [1, 0]]}}; got {self.per_unit!r}."
            )
        return self.per_unit or {}


class CostTables(Family):
    """A cost matrix per member, as ``(n_members, n_classes, n_actions)``."""

    def __init__(self, costs: Array) -> None:
        self.costs, self.size = costs, len(costs)
        self.is_cost = self.size > 1 or not _is_profit(costs)

    def utility(self, position: int) -> Decision:
        return Decision(self.costs[position].copy())

    def describe(self, position: int) -> str:
        if self.size > 1:
            return f"cost (matrix {position})"
        return "cost" if self.is_cost else "profit"

    def payoffs(self, position: int, proba: Tensor, units: Tensor = None) -> Tensor:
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


def _is_profit(tables: Array) -> bool:
    """Tell whether some action never costs anything, and something can be earned."""
    return bool(tables.min() < 0 and (tables <= 0).all(axis=(0, 1)).any())


def _payoff_of(payoffs: Array, actions: Array, labels: Array) -> Array:
    return payoffs[labels, actions]


class RowCosts(Family):
    """One cost matrix, to which each row adds its units times their ``rates``."""

    size = 1

    def __init__(self, costs: Array, rates: dict[Any, Array]) -> None:
        self.costs, self.rates = costs, list(rates.values())
        self.feature_columns = tuple(rates)
        self.is_cost = not _is_profit(np.array([costs, *self.rates]))

    def utility(self, position: int) -> Decision:
        rates = zip(self.feature_columns, self.rates, strict=True)
        return Decision(self.costs.copy(), per_unit={k: v.copy() for k, v in rates})

    def describe(self, position: int) -> str:
        return "cost" if self.is_cost else "profit"

    def payoffs(self, position: int, proba: Tensor, units: Tensor = None) -> Tensor:
        actions = cheapest_action(proba, self.costs, self.rates, units)
        return self._payoffs_of(actions, units)

    def stakes(self, units: Tensor) -> Tensor:
        xp = namespace(units)
        base, *rates = (np.ptp(m, axis=0).max() for m in (self.costs, *self.rates))
        return xp.linear(abs(units), np.array([rates])) + float(base)

    def evaluate(self, sample: Sample, positions: Array) -> Iterator[Member]:
        units = self.units(sample)
        actions, predicted = np.empty(len(sample), np.intp), np.empty(len(sample))
        for rows in row_blocks(len(sample), max(self.costs.shape)):
            proba, part = sample.scores.proba(rows), units[rows]
            actions[rows] = cheapest_action(proba, self.costs, self.rates, part)
            predicted[rows] = row_dots(proba, self._payoffs_of(actions[rows], part))

        def realize(labels: Array) -> Array:
            payoffs = -self.costs[labels, actions]
            for column, rate in zip(units.T, self.rates, strict=True):
                payoffs -= column * rate[labels, actions]
            return payoffs

        # What each column adds to each entry, at the column's least and greatest value.
        ends = np.einsum("ek,kca->ekca", [units.min(0), units.max(0)], self.rates)
        extremes = self.costs + np.array([ends.min(0), ends.max(0)]).sum(axis=1)
        yield table_member(0, predicted, realize, -extremes)

    def mistake_size(self, member: Member, sample: Sample) -> float:
        # The largest stake of all is too seldom the one that is lost.
        spans = np.concatenate(
            [np.ptp(each, axis=1) for each in self.row_payoffs(member, sample)]
        )
        return float(ratio(sample.weight @ spans**2, sample.weight @ spans, 0.0))

    def _payoffs_of(self, actions: Tensor, units: Tensor) -> Tensor:
        xp = namespace(actions)
        payoffs = xp.lookup(-self.costs.T, actions)
        for k, rate in enumerate(self.rates):
            payoffs = payoffs - units[:, k : k + 1] * xp.lookup(rate.T, actions)
        return payoffs


def as_decision(costs: Any) -> Decision:
    """Return a cost table as a decision."""
    return costs if isinstance(costs, Decision) else Decision(costs)
