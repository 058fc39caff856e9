"""Group membership."""

import datetime as dt
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._arrays import Array
from ._containers import as_array, check_length

MAX_GROUPS = 5000
# Beyond this many values, fractions or nearly all single rows are measurements or ids.
MAX_CONTINUOUS_GROUPS = 100


def read_groups(
    sensitive_features: Any, n_rows: int, name: str = "sensitive_features"
) -> tuple[Array, Array]:
    """Return the sorted distinct groups and each row's position among them.

    Several columns give their intersections, each named by a tuple.
    """
    if sensitive_features is None:
        raise ValueError(
            "sensitive_features is missing. Pass the group of each row, or name its "
            "column in X with sensitive_column."
        )
    if hasattr(sensitive_features, "columns") or isinstance(sensitive_features, dict):
        sensitive_features = _as_rows(sensitive_features)
    table = as_array(sensitive_features)
    if table.ndim == 1 and len(table) and isinstance(table[0], tuple):
        table = as_array(table.tolist())
    if table.ndim not in (1, 2) or 0 in table.shape[1:]:
        raise ValueError(
            f"{name} must have a row per sample and one or more columns; "
            f"got shape {table.shape}."
        )
    check_length(name, len(table), n_rows)
    if not n_rows:
        raise ValueError(f"{name} is empty. Pass at least one row.")
    missing = pd.isna(table) | np.ma.getmask(sensitive_features)
    if missing.any():
        raise ValueError(
            f"{name} has missing values (NaN or None), first in row "
            f"{missing.nonzero()[0][0]}. Drop those rows, or put them in a group "
            "of their own such as 'unknown'."
        )
    table = table.reshape(n_rows, -1)
    if table.shape[1] == 1:
        codes, groups = pd.factorize(table[:, 0], sort=True)
        return np.asarray(pd.Series(groups).infer_objects()), codes
    codes, groups = pd.MultiIndex.from_arrays(list(table.T)).factorize(sort=True)
    return groups.to_numpy(), codes


def _as_rows(columns: Any) -> Array:
    """Stack a frame's or a dict's columns by position, each keeping its own type."""
    if isinstance(columns, pd.DataFrame):
        return columns.to_numpy(dtype=object)
    names = columns if isinstance(columns, dict) else columns.columns
    return np.column_stack([_as_objects(as_array(columns[name])) for name in names])


def _as_objects(values: Array) -> Array:
    """Convert to Python objects; NumPy would turn nanosecond dates into integers."""
    if values.dtype.kind not in "Mm":
        return values.astype(object)
    return pd.Series(values.ravel()).to_numpy(object).reshape(values.shape)


def group_keys(groups: Array) -> list[Any]:
    """Return keys to look groups up by, under which a date is equal in every unit."""
    keys = _as_objects(groups).tolist()
    return list(map(_key, keys)) if groups.dtype == object else keys


def _key(group: Any) -> Any:
    if type(group) is tuple:
        return tuple(map(_key, group))
    return pd.Timestamp(group) if type(group) in (dt.date, np.datetime64) else group


def check_groups(
    sensitive_features: Any, n_rows: int, counted: Array | slice = slice(None)
) -> tuple[Array, Array]:
    """Read groups to fit or report on; the ``counted`` rows must not have too many."""
    every, all_codes = read_groups(sensitive_features, n_rows)
    codes = all_codes[counted]
    groups = every[np.flatnonzero(np.bincount(codes))]
    if len(groups) > MAX_GROUPS:
        cause = f"above the limit of {MAX_GROUPS:,}"
    elif len(groups) > MAX_CONTINUOUS_GROUPS and (
        len(groups) > 0.9 * len(codes) or _has_fractions(groups)
    ):
        cause = f"in {len(codes):,} rows, and looks continuous or like an identifier"
    else:
        return every, all_codes
    raise ValueError(
        f"sensitive_features makes {len(groups):,} groups, {cause}. Bin a continuous "
        "column (pandas.qcut) or merge rare groups. For robustness without groups, "
        "use MultiDistributionCalibrator(over='rows')."
    )


def group_columns(sensitive_features: Any) -> list[str]:
    """Return the names of the columns of membership, if it has several named ones."""
    keys = sensitive_features if isinstance(sensitive_features, dict) else ()
    names = list(map(str, getattr(sensitive_features, "columns", keys)))
    return names if len(names) > 1 else []


def check_group_columns(sensitive_features: Any, fitted: list[str]) -> None:
    """Refuse columns in another order than at fit, which name other intersections."""
    if fitted and (given := group_columns(sensitive_features)) and given != fitted:
        raise ValueError(
            f"sensitive_features has the columns {given}, and had {fitted} in fit. "
            "Pass the same columns in the same order."
        )


def _has_fractions(groups: Array) -> bool:
    return groups.dtype.kind == "f" and bool((groups != groups.round()).any())


def choose_groups(X: Any, sensitive_column: Any, sensitive_features: Any) -> Any:
    """Return group membership from whichever source is given; two must agree."""
    if sensitive_column is None:
        return sensitive_features
    membership = select_columns(X, sensitive_column)
    if sensitive_features is not None:
        both = membership, sensitive_features
        codes = (read_groups(each, len(membership))[1] for each in both)
        if not np.array_equal(*(pd.factorize(each)[0] for each in codes)):
            raise ValueError(
                "sensitive_column and sensitive_features give different groups. "
                "Pass only one of them."
            )
    return membership


def select_columns(X: Any, sensitive_column: Any) -> Array:
    """Read group membership from ``X`` by column name, index or a list of them."""
    X = _as_table(X)
    columns = [_column(X, at) for at in column_positions(X, sensitive_column)]
    return columns[0] if len(columns) == 1 else _as_rows(dict(enumerate(columns)))


def column_positions(X: Any, sensitive_column: Any) -> list[int]:
    """Return where the columns that ``sensitive_column`` names stand in ``X``."""
    listed = isinstance(sensitive_column, list | tuple | np.ndarray | pd.Index)
    keys = list(sensitive_column) if listed else [sensitive_column]
    if not keys:
        raise ValueError("sensitive_column is empty. Name at least one column of X.")
    X = _as_table(X)
    if len(X.shape) != 2:
        raise ValueError(
            f"sensitive_column needs a 2-D X; got shape {X.shape}. Pass "
            "sensitive_features instead."
        )
    return [_column_position(X, key) for key in keys]


def _as_table(X: Any) -> Any:
    return X if hasattr(X, "columns") or sparse.issparse(X) else as_array(X)


def _column_position(X: Any, key: Any) -> int:
    names, width = list(getattr(X, "columns", [])), X.shape[1]
    if isinstance(key, str) and names.count(key) == 1:
        return names.index(key)
    if isinstance(key, Integral) and not isinstance(key, bool):
        if key in names and names.index(key) != key:
            raise ValueError(
                f"sensitive_column={key} is ambiguous: it is a position, and also the "
                "name of another column. Give the columns of X text names."
            )
        if -width <= int(key) < width:
            return int(key) % width
    raise ValueError(
        f"sensitive_column={key!r} does not name one column of X. Use an index below "
        f"{width}, or a name if X is a DataFrame."
    )


def _column(X: Any, position: int) -> Array:
    if sparse.issparse(X):
        return X.tocsc()[:, [position]].toarray().ravel()
    return np.asarray((X.iloc if hasattr(X, "iloc") else X)[:, position])


def rows_by_group(codes: Array) -> list[Array]:
    """Return the positions of each group's rows, from one sort."""
    return np.split(
        np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]
    )
