"""Utilities stated class by class: fixed payoffs, or a function that returns them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import UTILITY_BLOCK_ENTRIES, Array, Tensor, namespace
from .._inputs import Sample, encode_labels
from ._base import Family, Member, Utility, outcome_shares, table_member
from ._tables import by_class, finite_table


class ClassWise(Utility):
    """A payoff of 1 for one class, which audits that class's probability.

    Parameters
    ----------
    label : class label, default=None
        The class. None is the family of all classes.

    See Also
    --------
    skcal.utilities.TopClass
    skcal.utilities.Linear

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import utility_calibration_error
    >>> from skcal.utilities import ClassWise
    >>> utility_calibration_error([0, 1, 1, 1], [0.5] * 4, utility=ClassWise())
    0.25
    """

    def __init__(self, label: Any = None) -> None:
        self.label = label

    def _bind(self, classes: Array) -> list[Family]:
        if self.label is None:
            return [Columns(classes, np.arange(len(classes)))]
        # Each prediction binds a patch's class, and the full check takes longer.
        if isinstance(self.label, str | int) and self.label in (
            labels := classes.tolist()
        ):
            return [Columns(classes, np.array([labels.index(self.label)]))]
        label = np.array([self.label], dtype=object)
        return [Columns(classes, encode_labels(label, classes))]


class Columns(Family):
    """The probability of each of some classes."""

    is_indicator = True

    def __init__(self, classes: Array, columns: Array) -> None:
        self.classes, self.columns, self.size = classes, columns, len(columns)

    def utility(self, position: int) -> ClassWise:
        return ClassWise(self.classes.item(self.columns[position]))

    def describe(self, position: int) -> str:
        return f"probability (class {self.utility(position).label})"

    def payoffs(self, position: int, proba: Tensor, units: Tensor = None) -> Tensor:
        is_class = np.zeros(len(self.classes), dtype=bool)
        is_class[self.columns[position]] = True
        return namespace(proba).every_row(is_class, proba)

    def evaluate(self, sample: Sample, positions: Array) -> Iterator[Member]:
        columns = self.columns[positions]
        predicted = np.empty((len(columns), len(sample)))
        for rows in sample.scores.blocks(UTILITY_BLOCK_ENTRIES):
            proba, divisor = sample.scores.unscaled(rows, columns)
            predicted[:, rows] = proba.T / divisor
        for position, column, values in zip(positions, columns, predicted, strict=True):
            yield Member(position, values, partial(np.equal, column))

    def bounds(self, sample: Sample, outcomes: Array) -> Array:
        if "ranking" in sample.shared:
            mass = sample.shared["ranking"].class_mass
        else:
            mass = np.zeros(sample.n_classes)
            for rows in sample.scores.blocks(UTILITY_BLOCK_ENTRIES):
                proba, divisor = sample.scores.unscaled(rows)
                weight = (sample.weight[rows] / divisor).astype(proba.dtype)
                mass += np.einsum("i,ij->j", weight, proba)
        # The margin covers summing each block in float32.
        mass = mass * 1.01 / sample.size
        return np.maximum(outcome_shares(sample, outcomes), mass)[..., self.columns]


class Linear(Utility):
    """A fixed payoff for each class.

    Parameters
    ----------
    payoffs : array-like of shape (n_classes,) or (n_utilities, n_classes)
        The payoffs, in any units; several rows make a family. A dict, a Series or the
        columns of a DataFrame are aligned by class label.

    See Also
    --------
    skcal.utilities.RandomLinear

    References
    ----------
    Hegazy, Jordan and Dieuleveut, "Scalable Utility-Aware Multiclass Calibration",
    AISTATS 2026.

    Examples
    --------
    >>> from skcal.metrics import utility_calibration_error
    >>> from skcal.utilities import Linear
    >>> profit = Linear({"churn": -200, "stay": 40})
    >>> y = ["churn", "stay", "stay", "stay"]
    >>> utility_calibration_error(y, [0.5] * 4, utility=profit)
    60.0
    """

    def __init__(self, payoffs: Any) -> None:
        self.payoffs = payoffs

    def _bind(self, classes: Array) -> list[Family]:
        given = self.payoffs
        if isinstance(given, dict | pd.Series | pd.DataFrame):
            labelled = pd.Series(given) if isinstance(given, dict) else given.T
            given = by_class("payoffs", labelled, classes).T
        table = np.atleast_2d(finite_table("payoffs", given))
        if table.shape[1:] != (len(classes),) or not len(table):
            raise ValueError(
                f"payoffs must have one value for each of the {len(classes)} classes, "
                f"or rows of them; got shape {np.shape(given)}."
            )
        return [PayoffTable(table)]


class PayoffTable(Family):
    """A row of payoffs per member, indexed by outcome."""

    def __init__(self, table: Array) -> None:
        self.table, self.size = table, len(table)

    def utility(self, position: int) -> Utility:
        return Linear(self.table[position].copy())

    def describe(self, position: int) -> str:
        return "payoff" if self.size == 1 else f"payoff (utility {position})"

    def payoffs(self, position: int, proba: Tensor, units: Tensor = None) -> Tensor:
        return namespace(proba).every_row(self.table[position], proba)

    def evaluate(self, sample: Sample, positions: Array) -> Iterator[Member]:
        table = self.table[positions]
        predicted = np.empty((len(table), len(sample)))
        for rows in sample.scores.blocks(UTILITY_BLOCK_ENTRIES):
            predicted[:, rows] = table @ self._outcome_proba(sample, rows).T
        for position, payoffs, values in zip(positions, table, predicted, strict=True):
            yield table_member(position, values, payoffs.take, payoffs)

    def _outcome_proba(self, sample: Sample, rows: slice) -> Array:
        return sample.scores.proba(rows)


class Custom(Utility):
    """Any payoff that depends on the prediction.

    Parameters
    ----------
    function : callable
        Maps an ``(n, n_classes)`` matrix of probabilities to the payoff of each row
        for each true class, in the same shape. It is called on blocks of rows, so a
        row's payoffs must depend on that row alone. To save an estimator that holds
        it, define it at the top level of a module.

    See Also
    --------
    skcal.utilities.Decision
    skcal.utilities.Linear

    Examples
    --------
    >>> from skcal.metrics import utility_calibration_error
    >>> from skcal.utilities import Custom
    >>> def in_prediction_set(proba):
    ...     return proba > 0.3
    >>> utility = Custom(in_prediction_set)
    >>> utility_calibration_error([0, 1], [0.75, 0.75], utility=utility)
    0.25
    """

    def __init__(self, function: Callable[[Array], Any]) -> None:
        self.function = function

    def _bind(self, classes: Array) -> list[Family]:
        if not callable(self.function):
            raise TypeError(
                f"Custom takes a function of the probabilities; got {self.function!r}. "
                "For fixed payoffs use Linear."
            )
        return [_Function(self.function)]


class _Function(Family):
    size = 1

    def __init__(self, function: Callable[[Array], Any]) -> None:
        self.function = function

    def utility(self, position: int) -> Custom:
        return Custom(self.function)

    def describe(self, position: int) -> str:
        return "payoff"

    def payoffs(self, position: int, proba: Tensor, units: Tensor = None) -> Tensor:
        call = partial(call_on_proba, "The Custom function", self.function)
        return namespace(proba).through_numpy("A Custom utility", call, proba)

    def evaluate(self, sample: Sample, positions: Array) -> Iterator[Member]:
        def blocks() -> Iterator[tuple[Array, Array, slice]]:
            for rows in sample.scores.blocks():
                proba = sample.scores.proba(rows)
                yield proba, self.payoffs(0, proba), rows

        def realize(labels: Array) -> Array:
            parts = [u[np.arange(len(u)), labels[..., at]] for _, u, at in blocks()]
            return np.concatenate(parts, axis=-1)

        predicted, extremes = np.empty(len(sample)), []
        for proba, payoffs, rows in blocks():
            predicted[rows] = np.einsum("ij,ij->i", proba, payoffs)
            extremes += [payoffs.min(), payoffs.max()]
        yield table_member(0, predicted, realize, np.array(extremes))


def call_on_proba(name: str, function: Callable[[Array], Any], proba: Array) -> Array:
    """Call a user's function on a copy, and require a value per row and class."""
    values = finite_table(f"{name}'s result", function(proba.astype(np.float64)))
    if values.shape != proba.shape:
        raise ValueError(
            f"{name} must return a value per row and class, shape {proba.shape}; got "
            f"shape {values.shape}."
        )
    return values
