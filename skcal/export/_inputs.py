"""The inputs of a graph: one matrix of numbers, or a typed input for each column."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import ndonnx as ndx
import numpy as np
import pandas as pd
import spox.opset.ai.onnx.v21 as op
from scipy import sparse

from .._arrays import Array, Tensor, to_numpy
from .._inputs import (
    UNSEEN,
    Layout,
    Table,
    Vocabulary,
    as_array,
    column_names,
    encode_features,
    layout_positions,
    plain_value,
)
from ..utilities._units import read_units
from ._graph import GRAPH, refusal

MISSING = ""


class Input:
    """A table that the graph reads, with any number of rows like those of ``example``.

    ``table`` is the example with numbered columns, and ``arguments`` are the graph's
    own inputs. While tracing, ``known`` collects the values that matter to the model in
    each column, and ``valid`` the marks of the rows that skcal would accept.
    """

    def __init__(self, name: str, example: Any) -> None:
        self.name, self.example = name, (example := to_numpy(example))
        self.names: list[Any] = column_names(example)
        self.shape: tuple[int, ...]
        if self.names or isinstance(example, pd.DataFrame):
            columns = Table(example)
            self.table = pd.DataFrame(
                {
                    at: columns.column(at).reset_index(drop=True)
                    for at in range(columns.width)
                }
            )
            self.shape = (columns.width,)
        else:
            rows = example.toarray() if sparse.issparse(example) else as_array(example)
            self.table = pd.DataFrame(
                rows.reshape(len(rows), -1) if rows.size else None
            )
            self.shape = rows.shape[1:]
        if self.table.empty:
            raise ValueError("The example rows are empty. Pass at least one row.")
        self.dtypes = [_number_type(column) for _, column in self.table.items()]
        self.is_text = [each is None for each in self.dtypes]
        self.known: dict[int, list[Any]] = defaultdict(list)
        # How a column spells a missing value to the model; for numbers, NaN by default.
        self.gaps = {
            at: next(iter(self.table[at][self.table[at].isna()]), np.nan)
            for at in np.flatnonzero(self.is_text).tolist()
        }
        self.valid: list[Tensor] = []
        self.arguments = self._declare()

    @property
    def by_column(self) -> bool:
        """Whether each column is an input of its own."""
        is_matrix_of_groups = self.name == "sensitive_features" and all(self.is_text)
        return any(self.is_text) and bool(self.shape) and not is_matrix_of_groups

    @property
    def dtype(self) -> Any:
        """The type of the one input: the example's floats, whole groups, or doubles."""
        if any(self.is_text):
            return np.dtype(object)
        common = np.result_type(*self.dtypes)
        is_kept = common.kind == "f" or self.name == "sensitive_features"
        return common if is_kept else np.dtype(np.float64)

    def label(self, position: int) -> str:
        """Return a column's name."""
        return str(self.names[position]) if self.names else f"x{position}"

    def _declare(self) -> dict[str, Tensor]:
        if not self.by_column:
            dtype = ndx.utf8 if any(self.is_text) else ndx.from_numpy_dtype(self.dtype)
            return {self.name: ndx.argument(shape=("N", *self.shape), dtype=dtype)}
        prefix = "" if self.name == "X" else f"{self.name}."
        arguments = {
            prefix + self.label(at): ndx.argument(
                shape=("N", 1), dtype=ndx.utf8 if is_text else ndx.float64
            )
            for at, is_text in enumerate(self.is_text)
        }
        if len(arguments) < len(self.is_text) or "" in arguments:
            raise refusal(
                f"{self.name}, whose columns name the graph's inputs,",
                "Give each column a name of its own.",
            )
        return arguments

    def feed(self, table: pd.DataFrame) -> dict[str, Array]:
        """Return rows like those of ``self.table`` as the graph takes them."""
        if self.by_column:
            columns = (
                _fed(table[at], text)[:, None] for at, text in enumerate(self.is_text)
            )
            return dict(zip(self.arguments, columns, strict=True))
        if any(self.is_text):
            rows = np.column_stack([_fed(column, True) for _, column in table.items()])
        elif self.dtype.kind == "f":
            rows = table.to_numpy(self.dtype, na_value=np.nan)
        else:
            rows = table.to_numpy(self.dtype)
        return {self.name: rows.reshape(len(table), *self.shape)}

    def as_given(self, table: pd.DataFrame) -> Any:
        """Return such rows in the example's kind of container."""
        if self.names or isinstance(self.example, pd.DataFrame):
            return table.set_axis(self.names or self.example.columns, axis=1)
        rows = table.to_numpy().reshape(len(table), *self.shape)
        return sparse.csr_matrix(rows) if sparse.issparse(self.example) else rows

    def whole(self) -> Tensor:
        """Return all columns as one matrix of float64."""
        if any(self.is_text):
            return ndx.concat(list(map(self.numbers, range(len(self.is_text)))), axis=1)
        return ndx.astype(self.arguments[self.name], ndx.float64)

    def column(self, position: int) -> Tensor:
        """Return one column as it comes."""
        values = list(self.arguments.values())
        if self.by_column:
            return values[position]
        if values[0].ndim == 1:
            return values[0][:, None]
        return ndx.take(values[0], GRAPH.constant(np.array([position])), axis=1)

    def numbers(self, position: int) -> Tensor:
        """Return one column in float64, rounded as the example's type rounds it."""
        if self.is_text[position]:
            raise refusal(
                f"Column {self.label(position)!r} of {self.name}, which holds text "
                "and is read as a number,",
                "A graph parses no text. Convert the column with pandas.to_numeric.",
            )
        column = self.column(position)
        if self.dtypes[position] == np.float32:
            column = ndx.astype(column, ndx.float32)
        return ndx.astype(column, ndx.float64)

    def codes(self, position: int, categories: list[Any], seen: Any = ()) -> Tensor:
        """Trace ``Vocabulary.find`` for a column; a missing value is NaN."""
        self.known[position] += categories
        if not any(isinstance(each, str) for each in categories):
            return self._number_codes(position, categories)
        categories = list(map(as_text, categories))
        if not self.is_text[position]:
            raise self.lacks_text(position)
        if MISSING in categories:
            raise blank_refusal(self.label(position))
        written = _fed(self.table[position].drop_duplicates(), True).tolist()
        known = _spellings(categories, [*seen, *written]) | {MISSING: UNSEEN - 1}
        codes = ndx.extensions.static_map(text := self.column(position), known, UNSEEN)
        # A graph cannot tidy text, so it refuses a spelling that it does not know.
        words = (r"\s+".join(map(_escaped, each.split())) for each in categories)
        pattern = rf"(?i)\s*({'|'.join(words)})\s*"
        is_akin = ndx.asarray(op.regex_full_match(text.unwrap_spox(), pattern=pattern))
        self.valid.append(~is_akin | (codes != UNSEEN))
        return ndx.where(codes < UNSEEN, np.nan, ndx.astype(codes, ndx.float64))

    def lacks_text(self, position: int) -> ValueError:
        """Build the error for an example column that should hold text."""
        found = "only NaN" if self.table[position].isna().all() else "numbers"
        return ValueError(
            f"Column {self.label(position)!r} of the example rows holds {found}, and "
            "held text in fit. Pass rows that have its text."
        )

    def _number_codes(self, position: int, categories: list[Any]) -> Tensor:
        if self.dtype.kind in "iu":
            # Whole numbers may be too long for float64.
            column = ndx.astype(self.column(position), ndx.int64)
            places = {int(each): at for at, each in enumerate(categories)}
            return ndx.astype(
                ndx.extensions.static_map(column, places, UNSEEN), ndx.float64
            )
        if len(np.unique(levels := np.array(categories, dtype=float))) < len(levels):
            raise refusal(
                f"Column {self.label(position)!r}, whose codes are too long for a "
                "double,",
                "Write them as text.",
            )
        return GRAPH.positions(self.numbers(position), levels)

    def encoded(self, layout: Layout) -> Tensor:
        """Trace ``encode_features``."""
        positions = layout_positions(Table(self.example), layout)
        if self.shape and not (any(self.is_text) or any(layout["categories"])):
            return ndx.take(self.whole(), GRAPH.constant(np.array(positions)), axis=1)
        seen = layout.get("spellings", [])
        columns = [
            self.codes(at, categories, seen) if categories else self.numbers(at)
            for at, categories in zip(positions, layout["categories"], strict=True)
        ]
        return ndx.concat(columns, axis=1)

    def amounts(self, columns: Iterable[Any]) -> Tensor:
        """Return the columns by which costs grow."""
        places = (Table(self.example).position(key, "per_unit") for key in columns)
        return ndx.concat(list(map(self.numbers, places)), axis=1)

    def units(self, columns: tuple[Any, ...]) -> Tensor:
        """Trace ``read_units``."""
        self.refuse(~ndx.isfinite(values := self.amounts(columns)))
        return values

    def refuse(self, entries: Tensor) -> None:
        """Have the graph give NaN for the rows that hold a marked entry."""
        self.valid.append(GRAPH.row_sums(ndx.astype(entries, ndx.float64)) == 0)


def as_text(value: Any) -> str:
    """Write a value as the graph takes it."""
    return MISSING if pd.isna(value) else str(plain_value(value))


def blank_refusal(column: str) -> ValueError:
    """Build the error for values that a graph could not tell from a missing one."""
    return refusal(
        f"Column {column!r}, which has several kinds of missing value,",
        "A graph has only the empty string for them. Replace None and '' by NaN, or by "
        "a name, and fit again.",
    )


def _number_type(column: pd.Series) -> Any:
    """Return the NumPy type of a column's numbers, or None if it holds no numbers."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    elif dtype == np.dtype(object) and column.notna().any():
        dtype = column.dropna().infer_objects().dtype
    if dtype.kind not in "biuf":
        return None
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return np.dtype(np.float64) if dtype.kind != "f" and column.hasnans else dtype


def _fed(column: pd.Series, is_text: bool) -> Array:
    if not is_text:
        return column.astype(object).to_numpy(np.float64, na_value=np.nan)
    if column.dtype == object:
        # A column that the model ignores may hold lists, which have no hash.
        column = column.where(column.map(pd.api.types.is_hashable), column.map(repr))
    codes, values = pd.factorize(column)
    return np.array([*map(as_text, values), MISSING], dtype=object)[codes]


def _escaped(word: str) -> str:
    return re.sub(
        r"[\x00-\x2f\x3a-\x40\x5b-\x60\x7b-\x7f]", lambda m: f"\\x{ord(m[0]):02x}", word
    )


def _spellings(categories: list[str], seen: list[str]) -> dict[str, int]:
    """Code the texts that skcal is known to read as a category."""
    vocabulary, known = Vocabulary(categories, "features"), {}
    cases = (
        way(each) for each in categories for way in (str.lower, str.upper, str.title)
    )
    for text in {*categories, *seen, *cases}:
        # An ambiguous spelling is an error in skcal, and has no code.
        with suppress(ValueError):
            if (code := int(vocabulary.find([text])[0])) != UNSEEN:
                known[text] = code
    return dict(sorted(known.items()))


encode_features.register(Input, Input.encoded)
read_units.register(Input, Input.units)
