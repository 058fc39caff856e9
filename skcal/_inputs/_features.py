"""A table of features: its columns as they were at fit, and its values as numbers."""

from collections.abc import Hashable
from functools import singledispatch
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from scipy import sparse

from .._arrays import Array
from ._containers import as_array

# The code of a category that the layout does not list.
UNSEEN = -1
# Strings are text or identifiers, not categories, if there are more than this many and
# nearly every row has its own, or they are as long as sentences.
FEW_STRINGS = 25
OWN_STRING_SHARE = 0.8
SENTENCE_WORDS = 5
NUMERIC_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
LEAVE_OUT = "or leave it out by naming the others in columns="


class Layout(TypedDict):
    """How a table is read. It holds plain values only, so an estimator can save it.

    ``names`` has an entry for each column that is read: its name, or its position if
    the table has no names. ``positions`` finds those columns among all ``width`` of the
    table. ``categories`` has a sorted list for a categorical column, None for numbers.
    """

    names: list[Any]
    named: bool
    positions: list[int]
    width: int
    categories: list[list[Any] | None]


def as_table(features: Any) -> Any:
    """Return a pandas DataFrame or a CSR array, with a row per sample."""
    if sparse.issparse(features):
        return sparse.csr_array(features)
    if isinstance(features, pd.DataFrame):
        return features
    if isinstance(features, pd.Series):
        return features.to_frame()
    if isinstance(features, dict) or hasattr(features, "columns"):
        names = features if isinstance(features, dict) else features.columns
        return pd.DataFrame({name: _by_position(features[name]) for name in names})
    if isinstance(features, np.ma.MaskedArray):
        return pd.DataFrame(features)
    array = as_array(features)
    if array.ndim not in (1, 2):
        raise ValueError(
            "features must be a table with a row per sample; got shape "
            f"{array.shape}. Pass a 2-D array or a DataFrame."
        )
    return pd.DataFrame(array, copy=False)


def read_layout(features: Any, columns: Any = None) -> Layout:
    """Choose a table's columns, and tell its numbers from its categories.

    Strings and categorical types are categories. Booleans and integers are numbers.
    """
    table = as_table(features)
    header = _header(table)
    positions = _chosen(columns, header, table.shape[1])
    names = [header[each] for each in positions] if header else positions
    if not positions:
        raise ValueError("features has no columns to read. Pass at least one.")
    if header:
        _positions_of(names, header)
    kinds = (
        "f" * table.shape[1]
        if sparse.issparse(table)
        else [each.kind for each in table.dtypes]
    )
    return Layout(
        names=names,
        named=bool(header),
        positions=positions,
        width=table.shape[1],
        categories=[
            None if kinds[at] in "biuf" else _categories(table.iloc[:, at], name)
            for at, name in zip(positions, names, strict=True)
        ],
    )


@singledispatch
def encode_features(features: Any, layout: Layout) -> Any:
    """Return the layout's columns as float64: a new array, or CSR for sparse input.

    A category becomes its position in the layout's list, or ``UNSEEN``. A missing value
    of either kind becomes NaN. Export registers the same for the inputs of its graphs.
    """
    table = as_table(features)
    positions = layout_positions(table, layout)
    all_numbers = all(each is None for each in layout["categories"])
    if sparse.issparse(table) and all_numbers:
        values = table[:, positions].astype(np.float64)
        values.sum_duplicates()
        infinite = values.indices[np.isinf(values.data)]
    else:
        if sparse.issparse(table):
            table = pd.DataFrame(table[:, positions].toarray())
        elif positions != list(range(table.shape[1])):
            table = table.iloc[:, positions]
        if all_numbers and all(each.kind in "biuf" for each in set(table.dtypes)):
            values = table.to_numpy(np.float64, copy=True, na_value=np.nan)
        else:
            values = np.empty(table.shape, order="F")
            for at, (_, column) in enumerate(table.items()):
                name, categories = layout["names"][at], layout["categories"][at]
                values[:, at] = _encode_column(column, name, categories)
        infinite = np.flatnonzero(np.isinf(values).any(axis=0))
    if len(infinite):
        raise ValueError(
            f"Column {layout['names'][infinite[0]]!r} of features has infinite values. "
            "Clip them, or replace them with NaN."
        )
    return values


def _by_position(column: Any) -> Any:
    """Drop a column's index, and keep what its type says about categories."""
    if isinstance(column, pd.Series):
        return column.array
    if str(getattr(column, "dtype", "")).startswith(("Categorical", "Enum")):
        return pd.Categorical(column.to_list())
    return column if isinstance(column, list) else np.asarray(column)


def _header(table: Any) -> list[Any]:
    """Return the names of the columns, or nothing if they are merely counted."""
    names = [] if sparse.issparse(table) else table.columns.tolist()
    if names == list(range(len(names))):
        return []
    return [each if isinstance(each, str | int) else str(each) for each in names]


def _chosen(columns: Any, header: list[Any], width: int) -> list[int]:
    if columns is None:
        return list(range(width))
    keys = [columns] if isinstance(columns, str | Integral) else list(columns)
    positions = []
    for key in keys:
        is_number = isinstance(key, Integral) and not isinstance(key, bool)
        if (is_number or isinstance(key, str)) and key in header:
            positions.append(header.index(key))
        elif is_number and -width <= int(key) < width:
            positions.append(int(key) % width)
        else:
            raise ValueError(
                f"columns holds {key!r}, which is no column of features. Use positions "
                f"below {width}, or names if features is a DataFrame."
            )
    return list(dict.fromkeys(positions))


def _positions_of(names: list[Any], header: list[Any]) -> list[int]:
    index = pd.Index(header, dtype=object)
    if missing := pd.Index(names, dtype=object).difference(index, sort=False).tolist():
        raise ValueError(
            f"features lacks the columns {missing[:10]}, which it had in fit. Pass the "
            "same columns, or fit again."
        )
    positions = index.get_indexer_for(names)
    if len(positions) > len(names):
        raise ValueError(
            f"features has several columns named {index[index.duplicated()][0]!r}. "
            "Give each column a name of its own."
        )
    return positions.tolist()


def layout_positions(table: Any, layout: Layout) -> list[int]:
    """Find the layout's columns: by name if both tables have names."""
    header, width = _header(table), table.shape[1]
    if header and layout["named"]:
        positions = _positions_of(layout["names"], header)
        # Only where columns were chosen may the others come and go.
        if len(positions) < layout["width"] or positions == list(range(width)):
            return positions
        new = [each for each in header if each not in layout["names"]]
        change = f"the new columns {new[:10]}" if new else "its columns in a new order"
        raise ValueError(
            f"features has {change} since fit. Pass the same columns in the same "
            "order, or fit again."
        )
    if width != layout["width"]:
        raise ValueError(
            f"features has {width} columns, and had {layout['width']} in fit. Pass the "
            "same columns in the same order, or fit again."
        )
    return layout["positions"]


def _kind(values: Any) -> str:
    kind = pd.api.types.infer_dtype(pd.Series(values).dropna(), skipna=True)
    return "number" if kind in NUMERIC_KINDS else kind


def _categories(column: pd.Series, name: Hashable) -> list[Any] | None:
    """Return the categories that occur in a column, or None if it holds numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _levels(column.cat.remove_unused_categories().cat.categories)
    if (kind := _kind(column)) in ("number", "empty"):
        return None
    if kind != "string":
        raise ValueError(
            f"Column {name!r} of features holds {kind} values, which are neither all "
            "numbers nor all strings. Convert it to numbers or to categories, "
            f"{LEAVE_OUT}."
        )
    strings = sorted(map(str, column.dropna().unique()))
    if len(strings) > FEW_STRINGS and (
        len(strings) > OWN_STRING_SHARE * column.count()
        or np.median([len(each.split()) for each in strings]) >= SENTENCE_WORDS
    ):
        raise ValueError(
            f"Column {name!r} of features looks like raw text or an identifier: it has "
            f"{len(strings):,} distinct strings in {len(column):,} rows. Turn it into "
            "numbers first (TfidfVectorizer), declare categories with "
            f"astype('category'), {LEAVE_OUT}."
        )
    return strings


def _plain(categories: pd.Index) -> list[Any]:
    """Return numbers and strings as they are, and intervals or dates as their text."""
    numeric = _kind(categories) == "number"
    return categories.tolist() if numeric else [str(each) for each in categories]


def _levels(categories: pd.Index) -> list[Any]:
    return sorted(set(_plain(categories)))


def _encode_column(
    column: pd.Series, name: Hashable, categories: list[Any] | None
) -> Array:
    if categories is None:
        if column.dtype.kind not in "biuf":
            column = column.astype(object)
            if (kind := _kind(column)) not in ("number", "empty"):
                raise ValueError(
                    f"Column {name!r} of features holds {kind} values, and held "
                    "numbers in fit. Convert it with pandas.to_numeric, or fit again."
                )
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, found = pd.factorize(column)
    found = _plain(pd.Index(list(found)))
    if (
        found
        and categories
        and isinstance(found[0], str) != isinstance(categories[0], str)
    ):
        raise ValueError(
            f"Column {name!r} of features holds values such as {found[0]!r}, and held "
            f"categories such as {categories[0]!r} in fit. Pass it in the same form, "
            "or fit again."
        )
    known = {each: code for code, each in enumerate(categories)}
    return np.array([*(known.get(each, UNSEEN) for each in found), np.nan])[codes]
