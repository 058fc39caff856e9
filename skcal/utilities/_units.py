"""The columns of ``features`` by which a row's costs grow."""

import reprlib
from functools import singledispatch
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._arrays import Array
from .._inputs import as_table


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
    table = as_table(features)
    positions = [unit_position(table, key) for key in columns]
    if sparse.issparse(table):
        table = pd.DataFrame(table[:, positions].toarray())
        positions = list(range(len(columns)))
    chosen = slice(None) if rows is None else rows
    return np.column_stack(
        [
            _numbers(table.iloc[:, at].array[chosen], key)
            for at, key in zip(positions, columns, strict=True)
        ]
    )


def unit_position(table: Any, key: Any) -> int:
    """Find a column by its name, or else by its position."""
    width = table.shape[1]
    names = list(getattr(table, "columns", range(width)))
    if names.count(key) == 1:
        return names.index(key)
    counted = names == list(range(width))
    # Among columns that are named by numbers, a number is never a position.
    by_position = counted or not any(isinstance(name, Integral) for name in names)
    if by_position and isinstance(key, Integral) and -width <= int(key) < width:
        return int(key) % width
    found = (
        f"It has {width} unnamed column(s): use a position, or pass a DataFrame"
        if counted
        else f"Its columns are {reprlib.repr(names)}"
    )
    raise ValueError(
        f"per_unit needs the column {key!r}, which features must hold exactly once. "
        f"{found}."
    )


def _numbers(column: Any, key: Any) -> Array:
    values = np.asarray(column)
    try:
        if values.dtype.kind in "mMc":
            raise TypeError(f"Its type is {values.dtype}.")
        values = np.where(pd.isna(values), np.nan, values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The column {key!r} of features must hold numbers, since costs are "
            f"multiples of it. Convert it. {error}"
        ) from error
    if not np.isfinite(values).all():
        raise ValueError(
            f"The column {key!r} of features has missing or infinite values, so those "
            "rows have no costs. Fill the values, or drop the rows."
        )
    return values
