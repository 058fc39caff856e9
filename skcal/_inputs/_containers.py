"""Rows of whatever container the caller brings: arrays, frames, lists, sparse."""

from typing import Any

import numpy as np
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
    listed = isinstance(values, list | tuple)
    return np.asarray(to_numpy(values), dtype=object if listed else None)


def index_rows(data: Any, rows: Array | slice) -> Any:
    """Select rows by position, keeping the container's type."""
    if isinstance(data, list | tuple) and not isinstance(rows, slice):
        return [data[row] for row in rows]
    if sparse.issparse(data):
        return data.tocsr()[rows]
    if is_tensor(data):
        return take_rows(data, rows)
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    return data[rows] if hasattr(data, "__getitem__") else np.asarray(data)[rows]
