"""Payoffs and costs as users give them, aligned with the classes."""

from typing import Any

import numpy as np
import pandas as pd

from .._data import Array, Tensor, namespace

# Expected costs this close, relatively, differ by rounding alone.
COST_TIE = 1e-13


def finite_table(name: str, values: Any) -> Array:
    """Convert to a new float64 array without NaN or infinities."""
    try:
        table = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a rectangular table of numbers. Put class labels in a "
            "pandas index, not among the values."
        ) from error
    if not np.isfinite(table).all():
        raise ValueError(
            f"{name} contains NaN or infinity. Use a large finite number for an "
            "outcome that must be avoided."
        )
    return table


def by_class(name: str, table: Any, classes: Array) -> Any:
    """Put the rows of a pandas object in class order; other tables already are."""
    if not isinstance(table, pd.Series | pd.DataFrame):
        return table
    labels, wanted = table.index.tolist(), classes.tolist()
    if len(labels) == len(wanted) and set(labels) == set(wanted):
        position = {label: row for row, label in enumerate(labels)}
        return table.iloc[[position[label] for label in wanted]]
    # A default index is no claim about labels, unless it could be read as some.
    if labels == list(range(len(labels))) and not set(labels) & set(wanted):
        return table
    raise ValueError(
        f"{name} must be labelled with each class once: the classes are {wanted[:10]} "
        f"and its labels are {labels[:10]}. Relabel or transpose it, or pass a plain "
        "array in class order."
    )


def check_costs(costs: Any, classes: Array) -> tuple[Array, Array]:
    """Return the ``(n_classes, n_actions)`` cost matrix and the actions' names."""
    matrix = finite_table("costs", by_class("costs", costs, classes))
    if matrix.ndim != 2 or len(matrix) != len(classes) or not matrix.size:
        raise ValueError(
            f"costs must have shape (n_classes, n_actions), a row for each of the "
            f"{len(classes)} true classes; got shape {matrix.shape}. If the rows are "
            "actions, transpose it."
        )
    return matrix, np.asarray(getattr(costs, "columns", range(matrix.shape[1])))


def expected_costs(proba: Array, costs: Array) -> tuple[Array, Array]:
    """Return the first cheapest action and its expected cost.

    ``costs`` has shape ``(n_classes, ..., n_actions)``; the results ``(n_rows, ...)``.
    """
    expected = np.tensordot(proba, costs, axes=1)
    magnitude = expected if costs.min() >= 0 else np.tensordot(proba, abs(costs), 1)
    tied = expected <= expected.min(axis=-1, keepdims=True) + COST_TIE * magnitude
    action = tied.argmax(axis=-1)
    return action, np.take_along_axis(expected, action[..., None], axis=-1)[..., 0]


def cheapest_action(proba: Tensor, costs: Array) -> Tensor:
    """Return each row's action of least expected cost; ties go to the first."""
    xp = namespace(proba)
    gain = xp.linear(proba, -costs.T)
    tied = gain + COST_TIE * xp.linear(proba, abs(costs.T)) >= xp.row_max(gain)
    return xp.argmax(xp.astype(tied, xp.int32), axis=1)
