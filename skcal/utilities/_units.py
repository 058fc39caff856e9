"""The columns of ``features`` by which a row's costs grow."""

from functools import singledispatch
from typing import Any

import numpy as np

from .._arrays import Array
from .._inputs import Table, as_numbers


@singledispatch
def read_units(
    features: Any, columns: tuple[Any, ...], rows: Array | None = None
) -> Array:
    """Return the named columns, of all rows or of ``rows``, as finite floats.

    Export registers the same for the inputs of its graphs.
    """
    if features is None:
        raise ValueError(
            f"The costs vary with {list(columns)}, and no features were given. Pass "
            "features= with those columns."
        )
    table, units = Table(features), []
    for key in columns:
        column = table.column(table.position(key, "per_unit"))
        where = f"Column {key!r} of features"
        column = column if rows is None else column.iloc[rows]
        units.append(as_numbers(column, where, "and costs are multiples of it"))
        if not np.isfinite(units[-1]).all():
            raise ValueError(
                f"{where} has missing or infinite values, so those rows have no costs. "
                "Fill the values, or drop the rows."
            )
    return np.column_stack(units)
