"""A table of features: its columns as they were at fit, and its values as numbers."""

import re
from functools import singledispatch
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd
from scipy import sparse

from .._arrays import Array
from ._table import Table
from ._vocabulary import Vocabulary, factorize

# A number as a spreadsheet may write it: with a sign, a currency or separators.
DIGITS = r"(\d+(,\d\d)*([.,'\s]\d{3})*([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?"
MARKS = r"([^\w.,]|[a-z]{1,2}\$|usd|eur|gbp|chf|jpy|cny|inr|brl|cad|aud|kr|rs\.?)*"
NUMBER = re.compile(MARKS + DIGITS + MARKS, re.IGNORECASE)
MEASUREMENT = re.compile(MARKS + DIGITS + r"\s*[^\W\d]*" + MARKS, re.IGNORECASE)
# A few values such as "<18", "65+" or "36 months" are categories.
BAND = re.compile(r"[<>≤≥]|\d\s*\+|\d\s*-\s*\d")
MOST_BANDS = 12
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
    ``spellings`` lists the other ways in which the fit saw them written.
    """

    names: list[Any]
    named: bool
    positions: list[int]
    width: int
    categories: list[list[Any] | None]
    spellings: NotRequired[list[str]]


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


def layout_positions(table: Table, layout: Layout) -> list[int]:
    """Find the layout's columns: by name if both tables have names."""
    header, width = table.names, table.width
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


def read_layout(features: Any, columns: Any = None) -> Layout:
    """Choose a table's columns, and tell its numbers from its categories.

    Strings and categorical types are categories. Booleans and integers are numbers.
    """
    table = Table(features)
    if not table.width:
        raise ValueError("features has no columns to read. Pass at least one.")
    every = list(range(table.width))
    positions = every if columns is None else table.positions(columns, "columns")
    names, is_number = list(map(table.name, positions)), table.typed_as_numbers()
    if table.names:
        _positions_of(names, table.names)
    categories, spellings = [], set()
    for at, name in zip(positions, names, strict=True):
        categories.append(
            None if is_number[at] else _categories(table.column(at), name)
        )
        if known := categories[-1]:
            written = table.column(at).unique()
            spellings |= {each for each in written if isinstance(each, str)} - {*known}
    return Layout(
        names=names,
        named=bool(table.names),
        positions=positions,
        width=table.width,
        categories=categories,
        spellings=sorted(map(str, spellings)),
    )


@singledispatch
def encode_features(features: Any, layout: Layout) -> Any:
    """Return the layout's columns as float64: a new array, or CSR for sparse input.

    A category becomes its position in the layout's list, or ``UNSEEN``. A missing value
    of either kind becomes NaN. Export registers the same for the inputs of its graphs.
    """
    table = Table(features)
    positions, is_number = layout_positions(table, layout), table.typed_as_numbers()
    if all(is_number[at] for at in positions) and not any(layout["categories"]):
        values = table.numbers(positions)
    else:
        values = np.empty((table.n_rows, len(positions)), order="F")
        for n, at in enumerate(positions):
            name, categories = layout["names"][n], layout["categories"][n]
            values[:, n] = _encode_column(table.column(at), name, categories)
    infinite = (
        values.indices[np.isinf(values.data)]
        if sparse.issparse(values)
        else np.flatnonzero(np.isinf(values).any(axis=0))
    )
    if len(infinite):
        raise ValueError(
            f"Column {layout['names'][infinite[0]]!r} of features has infinite values. "
            "Clip them, or replace them with NaN."
        )
    return values


def _categories(column: pd.Series, name: Any) -> list[Any] | None:
    """Return the categories that occur in a column, or None if it holds numbers."""
    where = f"Column {name!r} of features"
    if not isinstance(column.dtype, pd.CategoricalDtype):
        if (kind := _kind(column)) in ("number", "empty"):
            return None
        if kind in ("string", "mixed", "mixed-integer"):
            _refuse_numbers_as_text(column, where)
        if kind != "string":
            raise ValueError(
                f"{where} holds {kind} values, which are neither all numbers nor all "
                f"strings. Convert it to numbers or to categories, {LEAVE_OUT}."
            )
        _refuse_free_text(column, where)
    values = pd.Index(factorize(column, where)[0])
    # Intervals and dates are kept as their text, which any format can save.
    return sorted(values.tolist() if _kind(values) == "number" else map(str, values))


def _refuse_numbers_as_text(column: pd.Series, where: str) -> None:
    values = column.dropna().astype(str).unique().tolist()
    few = len(values) <= MOST_BANDS
    if few and any(map(BAND.search, values)):
        return
    pattern = NUMBER if few else MEASUREMENT
    if sum(bool(pattern.fullmatch(each)) for each in values) > len(values) / 2:
        unread = pd.isna(pd.to_numeric(pd.Series(values), errors="coerce"))
        raise ValueError(
            f"{where} holds numbers as text, such as {values[unread.argmax()]!r}. "
            "Convert it with pandas.to_numeric, or with read_csv's na_values, decimal "
            f"and thousands; declare codes with astype('category'); {LEAVE_OUT}."
        )


def _refuse_free_text(column: pd.Series, where: str) -> None:
    strings = column.dropna().unique()
    if len(strings) > FEW_STRINGS and (
        len(strings) > OWN_STRING_SHARE * column.count()
        or np.median([len(each.split()) for each in strings]) >= SENTENCE_WORDS
    ):
        raise ValueError(
            f"{where} looks like raw text or an identifier: it has "
            f"{len(strings):,} distinct strings in {len(column):,} rows. Turn it into "
            "numbers first (TfidfVectorizer), declare categories with "
            f"astype('category'), {LEAVE_OUT}."
        )


def _encode_column(column: pd.Series, name: Any, categories: list[Any] | None) -> Array:
    where = f"Column {name!r} of features"
    if categories is None:
        return as_numbers(column, where, "and held numbers in fit")
    codes, found = pd.factorize(column)
    return np.append(Vocabulary(categories, where).find(found), np.nan)[codes]


def as_numbers(column: pd.Series, where: str, why: str) -> Array:
    """Return a column in float64, with NaN for missing values; text is refused."""
    if column.dtype.kind not in "biuf":
        column = column.astype(object)
        if (kind := _kind(column)) not in ("number", "empty"):
            values = column.dropna()
            unread = pd.to_numeric(values.astype(str), errors="coerce").isna()
            raise ValueError(
                f"{where} holds {kind} values such as "
                f"{values.iloc[unread.argmax()]!r}, {why}. Convert it with "
                "pandas.to_numeric."
            )
    return column.to_numpy(np.float64, na_value=np.nan)
