"""Rows of whatever container the caller brings: arrays, frames, lists, sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from ._scores import Array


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


def is_tensor(values: Any) -> bool:
    """Tell whether this is an array of another library than NumPy."""
    if isinstance(values, np.ndarray):
        return False
    return hasattr(type(values), "__dlpack__") and hasattr(values, "device")


def to_numpy(values: Any) -> Any:
    """Bring a tensor to NumPy, from any device, and leave anything else as it is."""
    if not is_tensor(values):
        return values
    if hasattr(values, "detach"):
        # torch converts neither a tensor with gradients nor bfloat16 by itself.
        values = values.detach().cpu()
        return (values.float() if "bfloat" in str(values.dtype) else values).numpy()
    return np.from_dlpack(values, device="cpu")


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
        from array_api_compat import array_namespace

        xp, rows = array_namespace(data), np.arange(data.shape[0])[rows]
        return xp.take(data, xp.asarray(rows, device=data.device), axis=0)
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    return data[rows] if hasattr(data, "__getitem__") else np.asarray(data)[rows]
