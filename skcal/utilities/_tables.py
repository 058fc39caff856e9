"""Payoffs and costs as users give them, aligned with the classes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array, Tensor, namespace
from .._inputs import Vocabulary, column_names
from .._misreads import check_layout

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
    columns = Vocabulary(wanted, f"The index of {name}").find(labels, any_form=True)
    if sorted(columns) == list(range(len(wanted))):
        return table.iloc[columns.argsort()]
    # A default index is no claim about labels, unless it could be read as some.
    if labels == list(range(len(labels))) and not set(labels) & set(wanted):
        return table
    raise ValueError(
        f"{name} must be labelled with each class once: the classes are {wanted[:10]} "
        f"and its labels are {labels[:10]}. Make the classes its index, transpose it, "
        "or pass a plain array in class order."
    )


def check_costs(costs: Any, classes: Array, name: str = "costs") -> tuple[Array, Array]:
    """Return the ``(n_classes, n_actions)`` cost matrix and the actions' names."""
    check_layout(name, costs, classes)
    matrix = finite_table(name, by_class(name, costs, classes))
    if matrix.ndim != 2 or len(matrix) != len(classes) or not matrix.size:
        raise ValueError(
            f"{name} must have shape (n_classes, n_actions), a row for each of the "
            f"{len(classes)} true classes; got shape {matrix.shape}. If the rows are "
            "actions, transpose it."
        )
    return matrix, np.asarray(
        costs.columns
        if isinstance(costs, pd.DataFrame)
        else column_names(costs) or range(matrix.shape[1])
    )


def check_cost_terms(
    tables: dict[str, Any], classes: Array
) -> tuple[list[Array], Array]:
    """Return named cost matrices that are to be added up, and the actions' names."""
    checked = {name: check_costs(each, classes, name) for name, each in tables.items()}
    frames = [name for name, each in tables.items() if column_names(each)]
    first = (frames or list(tables))[0]
    shape, actions = checked[first][0].shape, checked[first][1]
    matrices = []
    for name, (matrix, own) in checked.items():
        if matrix.shape != shape or (name in frames and set(own) != set(actions)):
            raise ValueError(
                f"{name} must have the same actions as {first}, {actions.tolist()}; "
                f"got {own.tolist()}."
            )
        if name in frames and own.tolist() != actions.tolist():
            matrix = matrix[:, pd.Index(own).get_indexer(actions)]
        matrices.append(matrix)
    plain = [name for name in tables if name not in frames]
    for name in frames if plain else ():
        table = tables[name]
        if (ordered := by_class(name, table, classes)) is not table and (
            not ordered.index.equals(table.index)
        ):
            raise ValueError(
                f"The rows of {name} are not in class order, {classes.tolist()[:10]}, "
                f"so it is not clear how those of {plain[0]} are meant. Make it a "
                "DataFrame with an index of class labels too."
            )
    return matrices, actions


def expected_costs(proba: Array, costs: Array) -> tuple[Array, Array]:
    """Return the first cheapest action and its expected cost.

    ``costs`` has shape ``(n_classes, ..., n_actions)``; the results ``(n_rows, ...)``.
    """
    expected = np.tensordot(proba, costs, axes=1)
    magnitude = expected if costs.min() >= 0 else np.tensordot(proba, abs(costs), 1)
    n_actions = costs.shape[-1]
    action = _first_best(
        -expected.reshape(-1, n_actions), magnitude.reshape(-1, n_actions)
    )
    action = action.reshape(expected.shape[:-1])
    return action, np.take_along_axis(expected, action[..., None], axis=-1)[..., 0]


def cheapest_action(
    proba: Tensor, costs: Array, rates: Iterable[Array] = (), units: Tensor = None
) -> Tensor:
    """Return each row's action of least expected cost; ties go to the first.

    Each row adds to ``costs`` its ``units`` times their ``rates``.
    """
    xp = namespace(proba)
    gain, magnitude = xp.linear(proba, -costs.T), xp.linear(proba, abs(costs.T))
    for k, rate in enumerate(rates):
        gain = gain - units[:, k : k + 1] * xp.linear(proba, rate.T)
        magnitude = magnitude + abs(units[:, k : k + 1]) * xp.linear(proba, abs(rate.T))
    return _first_best(gain, magnitude)


def _first_best(gain: Tensor, magnitude: Tensor) -> Tensor:
    """Return each row's first column whose gain is the largest, but for rounding."""
    xp = namespace(gain)
    tied = gain + COST_TIE * magnitude >= xp.row_max(gain)
    return xp.argmax(xp.astype(tied, xp.int32), axis=1)
