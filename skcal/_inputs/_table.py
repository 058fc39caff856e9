"""The one reader of the columns that a user passes, from whichever library."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from .._arrays import Array
from ._containers import (
    as_array,
    as_narwhals,
    check_same_order,
    column_names,
    count_rows,
)
from ._text import listed


class Table:
    """A frame, series, dict of columns, array, list or sparse matrix, by position.

    ``names`` is empty if the columns are merely counted. ``argument`` is what errors
    call the table. No column is converted until it is asked for.
    """

    def __init__(self, data: Any, argument: str = "features") -> None:
        self.argument, self._data = argument, _with_columns(data, argument)
        self.is_sparse = sparse.issparse(self._data)
        self.n_rows, self.width = self._data.shape
        names = [] if self.is_sparse else list(self._data.columns)
        self.names = [] if names == list(range(self.width)) else list(map(_name, names))

    def position(self, key: Any, option: str) -> int:
        """Find the column of that name, or else at that position.

        ``option`` is the argument that holds the key.
        """
        is_number = isinstance(key, Integral) and not isinstance(key, bool)
        n_named = 0 if isinstance(key, bool) else self.names.count(_name(key))
        if n_named == 1:
            return self.names.index(_name(key))
        if not n_named and is_number and -self.width <= int(key) < self.width:
            return int(key) % self.width
        found = (
            f"Its columns are {listed(self.names, 10)}: use a name that it holds once"
            if self.names
            else "Its columns have no names: use a DataFrame"
        )
        raise ValueError(
            f"{option} holds {key!r}, which does not name one column of "
            f"{self.argument}. {found}, or a position below {self.width}."
        )

    def positions(self, keys: Any, option: str) -> list[int]:
        """Find the columns of one key or of several, each once."""
        several = isinstance(keys, Iterable) and not isinstance(keys, str)
        found = [self.position(key, option) for key in (keys if several else [keys])]
        if not found:
            raise ValueError(
                f"{option} is empty. Name at least one column of {self.argument}."
            )
        return list(dict.fromkeys(found))

    def name(self, position: int) -> Any:
        """Return a column's name, or else its position."""
        return self.names[position] if self.names else position

    def column(self, position: int) -> pd.Series:
        """Return a column in pandas' own types, which keep categories and zones."""
        if self.is_sparse:
            return pd.Series(self._data[:, [position]].toarray().ravel())
        if isinstance(self._data, nw.DataFrame):
            return _from_narwhals(self._data[:, position])
        column = self._data.iloc[:, position]
        if isinstance(column.dtype, pd.ArrowDtype):
            return _from_narwhals(as_narwhals(column))
        return column

    def typed_as_numbers(self) -> list[bool]:
        """Tell of each column whether its type is one of numbers or booleans."""
        if self.is_sparse:
            return [True] * self.width
        if isinstance(self._data, nw.DataFrame):
            types = self._data.schema.dtypes()
            return [each.is_numeric() or each == nw.Boolean for each in types]
        return [each.kind in "biuf" for each in self._data.dtypes]

    def numbers(self, positions: list[int]) -> Any:
        """Return columns typed as numbers in float64: a new array, or CSR if sparse."""
        if self.is_sparse:
            values = self._data[:, positions].astype(np.float64)
            values.sum_duplicates()
            return values
        if isinstance(self._data, nw.DataFrame):
            columns = self._data[:, positions].select(nw.all().cast(nw.Float64))
            return np.array(columns.to_numpy())
        whole = positions == list(range(self.width))
        columns = self._data if whole else self._data.iloc[:, positions]
        return columns.to_numpy(np.float64, copy=True, na_value=np.nan)

    def row_keys(self) -> Array:
        """Return a number for each row, which equal rows share."""
        if self.is_sparse:
            return self._data @ np.random.default_rng(0).random(self.width)
        columns = {at: self.column(at).array for at in range(self.width)}
        frame = pd.DataFrame(columns).infer_objects()
        return pd.util.hash_pandas_object(frame, index=False).to_numpy()


def row_keys(X: Any) -> Array:
    """Return a number that equal rows share, for anything that a model may read."""
    try:
        if not (sparse.issparse(X) or column_names(X)):
            X = as_array(X).reshape(count_rows(X), -1)
        return Table(X).row_keys()
    except (TypeError, ValueError):
        # Rows such as dicts cannot be hashed, and count as distinct.
        return np.arange(count_rows(X))


def _name(key: Any) -> str | int:
    """Return a column's name as a value that any format can save."""
    return int(key) if isinstance(key, Integral) else str(key)


def _with_columns(data: Any, argument: str) -> Any:
    """Return a frame of pandas or narwhals, or a CSR array."""
    if isinstance(data, pd.DataFrame):
        return data
    if sparse.issparse(data):
        return sparse.csr_array(data)
    if isinstance(data, dict):
        check_same_order(**{argument: data})
        return pd.DataFrame(
            {key: _only_column(each, argument) for key, each in data.items()}
        )
    if isinstance(data, pd.MultiIndex):
        return data.to_frame(index=False, allow_duplicates=True)
    if isinstance(data, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(data).to_frame()
    if isinstance(frame := as_narwhals(data), nw.Series):
        return _from_narwhals(frame).to_frame(frame.name or 0)
    if frame is not None:
        return frame
    array = data if isinstance(data, np.ma.MaskedArray) else as_array(data)
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{argument} must be a table with a row per sample; got a "
            f"{type(data).__name__} of shape {array.shape}. Pass a 2-D array or a "
            "DataFrame, and collect a lazy one."
        )
    return pd.DataFrame(array, copy=False)


def _only_column(values: Any, argument: str) -> Any:
    if (table := Table(values, argument)).width != 1:
        raise ValueError(f"Each entry of {argument} must be a single column.")
    return table.column(0).array


def _from_narwhals(column: nw.Series) -> pd.Series:
    """Convert without pyarrow, which polars' own conversion would need."""
    if isinstance(dtype := column.dtype, nw.Categorical | nw.Enum):
        order = dtype.categories if isinstance(dtype, nw.Enum) else None
        return pd.Series(pd.Categorical(column.to_list(), order))
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.Series(column.to_list())
    return pd.Series(column.to_numpy())
