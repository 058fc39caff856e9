"""Declared populations, and clusters of rows that belong together."""

from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from ._containers import check_length, column_names
from ._table import Table
from ._vocabulary import factorize

MAX_POPULATIONS = 5000
# Beyond this many values, fractions or nearly all single rows are measurements or ids.
MAX_CONTINUOUS_VALUES = 100
HOW_TO_PASS_GROUPS = (
    "Pass sensitive_features to fit, or name their column of X with sensitive_column; "
    "around a map, set that on RecalibratedClassifier. In a pipeline or a search, "
    "sensitive_features needs the step's prefix or metadata routing."
)


def check_populations(
    sensitive_features: Any,
    n_rows: int,
    counted: Array | slice = slice(None),
    intersect: bool = True,
) -> tuple[Array, Array]:
    """Read groups to fit or report on; the ``counted`` rows must not have too many.

    The result names intersections, also if only each column's values are groups.
    """
    every, all_codes = read_membership(sensitive_features, n_rows)
    codes = all_codes[counted]
    groups = every[np.flatnonzero(np.bincount(codes))]
    if intersect or not isinstance(every[0], tuple):
        _refuse_too_many([groups], len(codes))
    else:
        columns = pd.DataFrame(groups.tolist()).items()
        _refuse_too_many([np.asarray(each.unique()) for _, each in columns], len(codes))
    return every, all_codes


def _refuse_too_many(partitions: list[Array], n_rows: int) -> None:
    n_groups = sum(map(len, partitions))
    if n_groups > MAX_POPULATIONS:
        cause = f"above the limit of {MAX_POPULATIONS:,}"
    elif any(
        len(groups) > MAX_CONTINUOUS_VALUES
        and (len(groups) > 0.9 * n_rows or _has_fractions(groups))
        for groups in partitions
    ):
        cause = f"in {n_rows:,} rows, and looks continuous or like an identifier"
    else:
        return
    raise ValueError(
        f"sensitive_features makes {n_groups:,} groups, {cause}. Bin a continuous "
        "column (pandas.qcut) or merge rare groups. Min-max fits and group metrics "
        "also take each column by itself, with intersect=False. For robustness without "
        "groups, use MultiDistributionCalibrator(over='rows')."
    )


def population_columns(sensitive_features: Any) -> list[str]:
    """Return the names of the columns of membership, if it has several named ones."""
    is_dict = isinstance(sensitive_features, dict)
    names = list(
        map(str, sensitive_features if is_dict else column_names(sensitive_features))
    )
    return names if len(names) > 1 else []


def check_population_columns(sensitive_features: Any, fitted: list[str]) -> None:
    """Refuse columns in another order than at fit, which name other intersections."""
    if fitted and (given := population_columns(sensitive_features)) and given != fitted:
        raise ValueError(
            f"sensitive_features has the columns {given}, and had {fitted} in fit. "
            "Pass the same columns in the same order."
        )


def _has_fractions(groups: Array) -> bool:
    return groups.dtype.kind == "f" and bool((groups != groups.round()).any())


def rows_by_code(codes: Array) -> list[Array]:
    """Return the positions of each group's rows, from one sort."""
    return np.split(
        np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]
    )


def read_membership(
    values: Any, n_rows: int, argument: str = "sensitive_features", merge: bool = True
) -> tuple[Array, Array]:
    """Return the sorted distinct values and each row's position among them.

    Several columns give their intersections, each named by a tuple. Values that are to
    be looked up in a ``Vocabulary`` do not ``merge``: it knows which spellings are one.
    """
    if values is None:
        raise ValueError(
            "sensitive_features is missing. Pass the group of each row, or name its "
            "column in X with sensitive_column."
        )
    table = Table(values, argument)
    if not table.width:
        raise ValueError(
            f"{argument} must have a row per sample and one or more columns."
        )
    check_length(argument, table.n_rows, n_rows)
    if not n_rows:
        raise ValueError(f"{argument} is empty. Pass at least one row.")
    columns = [table.column(at) for at in range(table.width)]
    if len(columns) == 1 and isinstance(columns[0].iloc[0], tuple):
        columns = [each for _, each in pd.DataFrame(columns[0].tolist()).items()]
    # Two clusters taken for one cost a little power, so their ids are never in doubt.
    strict = argument != "groups"
    levels, codes = zip(
        *(factorize(each, argument, strict, merge) for each in columns), strict=True
    )
    if (missing := np.min(codes, axis=0) < 0).any():
        raise ValueError(
            f"{argument} has missing values (NaN or None), first in row "
            f"{missing.argmax()}. Drop those rows, or put them in a group "
            "of their own such as 'unknown'."
        )
    if len(columns) == 1:
        return levels[0], codes[0]
    cells, present = pd.MultiIndex.from_arrays(codes).factorize(sort=True)
    parts = (
        as_objects(each)[present.get_level_values(at)] for at, each in enumerate(levels)
    )
    return np.fromiter(zip(*parts, strict=True), object), cells


def as_objects(values: Array) -> Array:
    """Convert to Python objects; NumPy would turn nanosecond dates into integers."""
    return pd.Series(values, dtype=values.dtype).to_numpy(object)


def choose_populations(X: Any, sensitive_column: Any, sensitive_features: Any) -> Any:
    """Return each row's population from whichever source is given; two must agree."""
    if sensitive_column is None:
        return sensitive_features
    table = Table(X, "X")
    if table.width == 1 and not table.names and np.ndim(X) == 1:
        raise ValueError(
            "sensitive_column needs a 2-D X. Pass sensitive_features instead."
        )
    positions = table.positions(sensitive_column, "sensitive_column")
    chosen = pd.DataFrame({table.name(at): table.column(at).array for at in positions})
    if sensitive_features is not None:
        codes = (
            read_membership(each, table.n_rows)[1]
            for each in (chosen, sensitive_features)
        )
        if not np.array_equal(*(pd.factorize(each)[0] for each in codes)):
            raise ValueError(
                "sensitive_column and sensitive_features give different groups. "
                "Pass only one of them."
            )
    if isinstance(X, pd.DataFrame):
        chosen.index = X.index
    return chosen
