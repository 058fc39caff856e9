"""The columns of a table on their way through a pipeline that is being traced."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from numbers import Real
from typing import Any

import ndonnx as ndx
import numpy as np
import pandas as pd
from scipy import sparse

from .._arrays import Array, Tensor
from ._graph import GRAPH
from ._inputs import MISSING, Input, as_text, blank_refusal

# Stands for every value that the fit did not see. XGBoost refuses only what sorts last.
UNKNOWN = "~unseen category"
N_CUTS = 8


@dataclass(frozen=True)
class Column:
    """Column ``at`` of the matrix ``block``, or a column of text.

    While it is ``offset + scale`` times column ``position`` of ``source``, probes can
    reach any value of it. Text that is ``filled`` in changes a column only in name.
    """

    block: Tensor
    at: int = 0
    source: Input | None = None
    position: int = 0
    offset: float = 0.0
    scale: float = 1.0
    filled: tuple[tuple[Any, Any], ...] = ()

    @property
    def is_text(self) -> bool:
        """Whether it holds strings."""
        return bool(self.block.dtype == ndx.utf8)

    def note(self, values: Any) -> None:
        """Have the check try these values of the column."""
        if self.source is not None and self.scale:
            values = (
                values
                if self.is_text
                else (np.asarray(values, float) - self.offset) / self.scale
            )
            self.source.known[self.position] += list(values)

    def note_gap(self, mark: Any) -> None:
        """Have the check write a missing number as None, if that is a step's mark."""
        if mark is None and self.source is not None:
            self.source.gaps[self.position] = None

    def alone(self) -> Tensor:
        """Return the column by itself."""
        return Frame([self], None).matrix() if not self.is_text else self.block

    def lookup(self, categories: Sequence[Any]) -> tuple[Tensor, list[Any]]:
        """Return each row's place in a list of the values that the column may hold.

        The list has the categories, then a missing value, and last an unknown one.
        """
        known = [each for each in categories if not pd.isna(each)]
        if not self.is_text:
            if self.source is not None and any(isinstance(v, str) for v in known):
                raise self.source.lacks_text(self.position)
            levels = np.array(known, dtype=float)
            self.note(levels)
            found = GRAPH.positions(
                self.alone(), levels if known else np.array([np.inf])
            )
            found = ndx.where(found < 0, len(known) + 1.0, found)
            place = ndx.where(ndx.isnan(found), float(len(known)), found)
            unknown = np.floor(levels.max(initial=0)) + 1
            self.note([unknown])
            gap = None if any(each is None for each in categories) else np.nan
            self.note_gap(gap)
            values = [*known, self._after_filling(gap), unknown]
            return ndx.astype(place, ndx.int64), values
        assert self.source is not None
        marks = [*categories, *(old for old, _ in self.filled)]
        forms = {repr(each): each for each in marks if pd.isna(each)}
        # An imputer of NaN leaves None to the encoder, and then the rows held that.
        seen = [each for each in categories if pd.isna(each) or each == MISSING]
        known += [
            old for old, _ in self.filled if not pd.isna(old) and old not in known
        ]
        if len(seen) > 1 or MISSING in known:
            raise blank_refusal(self.source.label(self.position))
        gap = next(iter([*seen, *forms.values()]), self.source.gaps[self.position])
        self.source.gaps[self.position] = gap
        self.note(known)
        places = {
            text: at for at, each in enumerate([*known, gap]) for text in _texts(each)
        }
        place = ndx.extensions.static_map(self.block, places, len(known) + 1)
        return place, list(map(self._after_filling, [*known, gap, UNKNOWN]))

    def _after_filling(self, value: Any) -> Any:
        for old, new in self.filled:
            if repr(old) == repr(value) or (
                isinstance(old, str) and isinstance(value, str) and old == value
            ):
                value = new
        return value


def _texts(value: Any) -> list[str]:
    """Return the ways in which a client may write a value."""
    forms = [value]
    # pandas turns whole ends into floats in a column that has a gap.
    if isinstance(value, pd.Interval) and isinstance(value.left, Real):
        ends = float(value.left), float(value.right)
        forms.append(pd.Interval(*ends, value.closed))
        if all(each.is_integer() for each in ends):
            forms.append(pd.Interval(*map(int, ends), value.closed))
    return list(map(as_text, forms))


@dataclass(frozen=True)
class Frame:
    """Traced columns, beside what the real steps have made of one ``example`` row."""

    columns: list[Column]
    example: Any

    @classmethod
    def of(cls, X: "Input | Tensor | Frame", example: Any = None) -> "Frame":
        """Take an input's columns, or a matrix's."""
        if isinstance(X, Frame):
            return X
        if not isinstance(X, Input):
            width = X.shape[1]
            example = np.full((1, width), 1 / width) if example is None else example
            return cls([Column(X, at) for at in range(width)], example)
        if any(X.is_text):
            blocks = (
                X.column(at) if text else X.numbers(at)
                for at, text in enumerate(X.is_text)
            )
            columns = [Column(block, 0, X, at) for at, block in enumerate(blocks)]
        else:
            whole = ndx.reshape(X.whole(), (-1, len(X.is_text)))
            is_single = np.array([each == np.float32 for each in X.dtypes])
            if is_single.any() and not is_single.all():
                whole = ndx.where(GRAPH.constant(is_single), GRAPH.single(whole), whole)
            columns = [Column(whole, at, X, at) for at in range(len(X.is_text))]
        return cls(columns, X.as_given(X.table[:1]))

    @property
    def is_sparse(self) -> bool:
        """Whether the real steps hold these columns as a sparse matrix."""
        return bool(sparse.issparse(self.example))

    def matrix(self) -> Tensor:
        """Return the columns as one matrix of float64."""
        parts = []
        for _, run in groupby(self.columns, lambda each: id(each.block)):
            columns = list(run)
            block, places = columns[0].block, [each.at for each in columns]
            if columns[0].is_text:
                assert columns[0].source is not None
                columns[0].source.numbers(columns[0].position)
            if places != list(range(block.shape[1])):
                block = ndx.take(block, GRAPH.constant(np.array(places)), axis=1)
            parts.append(block)
        return parts[0] if len(parts) == 1 else ndx.concat(parts, axis=1)

    def holding(self, matrix: Tensor) -> list[Column]:
        """Return the same columns with new values."""
        return [
            replace(each, block=matrix, at=at) for at, each in enumerate(self.columns)
        ]

    def note_cuts(self, features: Array, cuts: Array) -> None:
        """Have the check try both sides of some split points of each column."""
        for at, own in pd.Series(cuts).groupby(features):
            own = np.unique(own[np.isfinite(own) & (abs(own) < 1e30)])
            own = own[np.linspace(0, len(own) - 1, min(len(own), N_CUTS)).astype(int)]
            if not self.columns[at].is_text:
                self.columns[at].note(
                    np.outer(own + 1e-9, [1 - 1e-5, 1 + 1e-5]).ravel()
                )
