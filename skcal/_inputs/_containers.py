"""Rows of whatever container the caller brings: arrays, frames, lists, sparse."""

from itertools import combinations
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from .._arrays import Array, is_tensor, take_rows, to_numpy


def count_rows(X: Any) -> int:
    """Return the number of rows of anything that an estimator may take."""
    shape = getattr(X, "shape", None)
    return shape[0] if shape else len(X if hasattr(X, "__len__") else np.asarray(X))


def check_length(name: str, length: int, n_rows: int) -> None:
    """Require one entry per row."""
    if length != n_rows:
        raise ValueError(
            f"Inconsistent numbers of samples: {name} has length {length}, but there "
            f"are {n_rows} rows. Pass one entry per row."
        )


def as_array(values: Any) -> Array:
    """Convert by position, without letting NumPy turn NaN or numbers into text."""
    if not isinstance(values, list | tuple):
        return np.asarray(to_numpy(values))
    if values and is_tensor(values[0]):
        # A tensor is hashed by its identity, so equal ones would count as distinct.
        values = [np.asarray(to_numpy(each)).tolist() for each in values]
    return np.asarray(values, dtype=object)


def as_narwhals(data: Any) -> Any:
    """Return a frame or series of any library as narwhals', and None for the rest."""
    if isinstance(data, np.ndarray | list | tuple | None):
        return None
    found = nw.from_native(data, pass_through=True, eager_only=True, allow_series=True)
    return found if isinstance(found, nw.DataFrame | nw.Series) else None


def column_names(data: Any, of_series: bool = False) -> list[Any]:
    """Return the names of a frame's columns, and on request the name of a series."""
    # narwhals refuses the repeated names that pandas allows.
    frame = data if isinstance(data, pd.DataFrame | pd.Series) else as_narwhals(data)
    if isinstance(frame, pd.DataFrame | nw.DataFrame):
        return list(frame.columns)
    named = of_series and frame is not None and frame.name not in (None, "")
    return [frame.name] if named else []


def index_rows(data: Any, rows: Array | slice) -> Any:
    """Select rows by position, keeping the container's type."""
    if isinstance(data, list | tuple) and not isinstance(rows, slice):
        return [data[row] for row in rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    if is_tensor(data):
        return take_rows(data, rows)
    if isinstance(data, pd.DataFrame | pd.Series):
        return data.iloc[rows]
    if (frame := as_narwhals(data)) is not None:
        return frame[np.arange(len(frame))[rows]].to_native()
    return data[rows] if hasattr(data, "__getitem__") else np.asarray(data)[rows]


def check_same_order(**arguments: Any) -> None:
    """Refuse pandas objects whose indexes hold the same rows in two orders."""
    for name in [name for name, each in arguments.items() if isinstance(each, dict)]:
        arguments |= {f"{name}[{k!r}]": v for k, v in arguments[name].items()}
    indexes = [
        (name, each.index)
        for name, each in arguments.items()
        if isinstance(each, pd.DataFrame | pd.Series)
    ]
    for (name, index), (other_name, other) in combinations(indexes, 2):
        if (
            (len(index), index.nlevels) == (len(other), other.nlevels)
            and not index.equals(other)
            and index.isin(other).all()
            and other.isin(index).all()
        ):
            raise ValueError(
                f"{name} and {other_name} have the same index in two orders, so their "
                "rows may not match. Align them with .loc or .sort_index(), or pass "
                ".to_numpy() to match them by position."
            )
