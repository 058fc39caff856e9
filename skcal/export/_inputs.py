"""The inputs of a graph, shaped and typed after example rows."""

from contextlib import suppress
from typing import Any

import ndonnx as ndx
import numpy as np
import pandas as pd
from scipy import sparse

from .._arrays import Tensor, to_numpy
from .._inputs import (
    UNSEEN,
    Layout,
    Table,
    Vocabulary,
    as_array,
    column_names,
    encode_features,
    layout_positions,
)
from ..utilities._units import read_units
from ._graph import GRAPH

# How NumPy and pandas print a missing value.
MISSING = ["nan", "None", "<NA>", "NaT"]


class Input:
    """One input of the graph, with any number of rows like those of ``example``.

    A table that has any text is a matrix of strings, whose numbers the graph parses.
    ``rows`` is the example as the graph takes it. ``valid`` collects columns that mark
    the rows whose values skcal would accept.
    """

    def __init__(self, example: Any) -> None:
        self.example = example = to_numpy(example)
        self.names: list[Any] = column_names(example)
        if self.names:
            columns = Table(example)
            table = pd.DataFrame(
                {at: columns.column(at).array for at in range(columns.width)}
            )
            rows = table.to_numpy()
        else:
            rows = example.toarray() if sparse.issparse(example) else as_array(example)
            table = pd.DataFrame(rows.reshape(len(rows), -1) if rows.size else None)
        if not rows.size:
            raise ValueError("The example rows are empty. Pass at least one row.")
        dtypes = table.infer_objects().dtypes
        self.kinds = [
            getattr(getattr(each, "categories", None), "dtype", each).kind
            for each in dtypes
        ]
        self.has_text = not set(self.kinds) <= set("biuf")
        if self.has_text:
            self.rows, dtype = rows.astype(str).astype(object), ndx.utf8
        else:
            if rows.dtype == object:
                rows = np.where(pd.isna(rows), np.nan, rows).astype(np.float64)
            self.rows, dtype = rows, ndx.from_numpy_dtype(rows.dtype)
        self.values = ndx.argument(shape=("N", *rows.shape[1:]), dtype=dtype)
        self.valid: list[Tensor] = []

    def whole(self) -> Tensor:
        """Return the input as it is if it holds text, and otherwise in float64."""
        return self.values if self.has_text else ndx.astype(self.values, ndx.float64)

    def column(self, position: int) -> Tensor:
        """Return one column, as strings if it holds text and otherwise in float64."""
        is_number = self.kinds[position] in "biuf"
        return self.numbers(position) if is_number else self._as_given(position)

    def numbers(self, position: int) -> Tensor:
        """Return one column in float64."""
        column = self._as_given(position)
        if self.has_text:
            for words, number in (MISSING, "nan"), (["True"], "1"), (["False"], "0"):
                if number == "nan" or self.kinds[position] == "b":
                    column = ndx.where(
                        ndx.extensions.isin(column, words), number, column
                    )
        return ndx.astype(column, ndx.float64)

    def equals(self, position: int, value: Any) -> Tensor:
        """Mark, as a column, the rows that have ``value`` at ``position``."""
        if not isinstance(value, int | float):
            return self._text(position) == str(value)
        # Whole numbers may be too long for float64.
        if self.rows.dtype.kind in "iu" and value == int(value):
            return ndx.astype(self._as_given(position), ndx.int64) == int(value)
        return self.numbers(position) == float(value)

    def encoded(self, layout: Layout) -> Tensor:
        """Trace ``encode_features``."""
        positions = layout_positions(Table(self.example), layout)
        if self.values.ndim == 2 and not (self.has_text or any(layout["categories"])):
            values = ndx.take(self.whole(), GRAPH.constant(np.array(positions)), axis=1)
        else:
            values = ndx.concat(
                [
                    self._codes(at, categories, layout.get("spellings", []))
                    for at, categories in zip(
                        positions, layout["categories"], strict=True
                    )
                ],
                axis=1,
            )
        self._refuse(ndx.isinf(values))
        return values

    def units(self, columns: tuple[Any, ...]) -> Tensor:
        """Trace ``read_units``."""
        table = Table(self.example)
        values = ndx.concat(
            [self.numbers(table.position(key, "per_unit")) for key in columns], axis=1
        )
        self._refuse(~ndx.isfinite(values))
        return values

    def _refuse(self, entries: Tensor) -> None:
        self.valid.append(GRAPH.row_sums(ndx.astype(entries, ndx.int64)) == 0)

    def _codes(
        self, position: int, categories: list[Any] | None, seen: list[str]
    ) -> Tensor:
        if not categories:
            return self.numbers(position)
        if isinstance(categories[0], str):
            known = dict.fromkeys(MISSING, UNSEEN - 1) | _spellings(
                categories, [*seen, *self._written(position)]
            )
            codes = ndx.extensions.static_map(self._text(position), known, UNSEEN)
            missing = codes < UNSEEN
        else:
            column, levels = self.numbers(position), np.array(categories, dtype=float)
            codes, missing = GRAPH.bins(levels[1:], column), ndx.isnan(column)
            codes = ndx.where(GRAPH.lookup(levels, codes) == column, codes, UNSEEN)
        return ndx.where(missing, np.nan, ndx.astype(codes, ndx.float64))

    def _text(self, position: int) -> Tensor:
        if not self.has_text:
            raise ValueError(
                f"Column {position} of the example rows holds numbers, and held text "
                "in fit. Pass it in the same form."
            )
        return self._as_given(position)

    def _written(self, position: int) -> list[str]:
        """Return the distinct texts of a column in the example rows."""
        columns = self.rows.reshape(len(self.rows), -1)
        return pd.unique(columns[:, position]).tolist() if self.has_text else []

    def _as_given(self, position: int) -> Tensor:
        if self.values.ndim == 1:
            return self.values[:, None]
        return ndx.take(self.values, GRAPH.constant(np.array([position])), axis=1)


def _spellings(categories: list[str], seen: list[str]) -> dict[str, int]:
    """Code the texts that skcal reads as a category; a graph cannot tidy text."""
    vocabulary, known = Vocabulary(categories, "features"), {}
    cases = (
        way(each) for each in categories for way in (str.lower, str.upper, str.title)
    )
    for text in {*categories, *seen, *cases}:
        # A doubtful spelling is an error in skcal, and has no code.
        with suppress(ValueError):
            if (code := int(vocabulary.find([text])[0])) != UNSEEN:
                known[text] = code
    return dict(sorted(known.items()))


encode_features.register(Input, Input.encoded)
read_units.register(Input, Input.units)
