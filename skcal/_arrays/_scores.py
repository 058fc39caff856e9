"""Checked class scores, read in row blocks so that large inputs are never copied."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ._blocks import BLOCK_ENTRIES, NARROW, Array, row_blocks, softmax_inplace, widened

# Rows this close to summing to 1 are left alone: dividing would break exact ties.
EXACT_SUM = 1e-6
# Above this size, iterative fits keep float32 input in float32.
LARGE_ENTRIES = 2**18
# Above this size, so do the scores that one map hands to the next in a fit.
HUGE_ENTRIES = 2**22
# Scores closer than this are one value to float32, or after a round trip to logits.
SCORE_RESOLUTION = 1e-6


@dataclass(frozen=True)
class Scores:
    """An ``(n_rows, n_classes)`` matrix of valid probabilities or logits.

    ``values`` may be the caller's own array or a memory map, and is never written to.
    ``divisor`` holds the sums of rows that need renormalising and 1 for the others.
    ``index`` selects rows without copying them. Logits further than ``impossible``
    below their row's maximum count as probability 0.
    """

    values: Array
    is_logits: bool = False
    divisor: Array | None = None
    index: Array | None = None
    impossible: float = -np.inf

    def __len__(self) -> int:
        return len(self.values if self.index is None else self.index)

    @property
    def n_classes(self) -> int:
        """The number of columns."""
        return self.values.shape[1]

    @property
    def fit_dtype(self) -> type[np.floating]:
        """The precision in which an iterative fit passes over these scores."""
        large = len(self) * self.n_classes > LARGE_ENTRIES
        return np.float32 if large and self.values.itemsize < 8 else np.float64

    @property
    def on_disk(self) -> bool:
        """Whether the scores are a memory-mapped file, which may exceed memory."""
        owner: Any = self.values
        while owner is not None and not isinstance(owner, np.memmap):
            owner = getattr(owner, "base", None)
        return owner is not None

    def blocks(self, entries: int = BLOCK_ENTRIES) -> Iterator[slice]:
        """Yield the row slices in which to read the scores."""
        return row_blocks(len(self), self.n_classes, entries)

    def take(self, rows: Array | slice) -> "Scores":
        """Select rows lazily."""
        if self.index is not None:
            return replace(self, index=self.index[rows])
        if isinstance(rows, slice):
            divisor = None if self.divisor is None else self.divisor[rows]
            return Scores(
                self.values[rows], self.is_logits, divisor, None, self.impossible
            )
        return replace(self, index=np.arange(len(self))[rows])

    def proba(self, rows: slice = slice(None), *, widen: bool = True) -> Array:
        """Return probabilities, possibly as a view that must not be changed.

        They are float64, unless ``widen`` is false and float32 holds them exactly.
        """
        if self.is_logits:
            return softmax_inplace(self.log_scores(rows))
        at = self._positions(rows)
        block = widened(self.values[at])
        if self.divisor is not None:
            return np.maximum(block, 0, dtype=np.float64) / self.divisor[at, None]
        if not widen and block.dtype == np.float32:
            return block
        return block.astype(np.float64, copy=False)

    def unscaled(self, rows: slice, columns: Array | None = None) -> tuple[Array, Any]:
        """Return multiples of the probabilities, and what to divide each row by.

        A pass that keeps little of a block so avoids dividing all of it in float64.
        """
        if self.is_logits:
            proba = self.proba(rows)
            return proba if columns is None else proba[:, columns], 1.0
        at = self._positions(rows)
        block = self.values[at]
        block = widened(block if columns is None else block[:, columns])
        if self.divisor is None:
            return block, 1.0
        return np.maximum(block, 0) if block.min() < 0 else block, self.divisor[at]

    def raw_logits(self) -> Array:
        """Return a copy of the logits as the caller gave them."""
        return np.array(self.values[self._positions(slice(None))])

    def log_scores(
        self, rows: slice = slice(None), dtype: DTypeLike = np.float64
    ) -> Array:
        """Return new logits whose row maximum is 0; probability 0 becomes ``-inf``."""
        order: Any = "F" if self.n_classes < NARROW else "C"
        if self.is_logits:
            logits = np.array(
                widened(self.values[self._positions(rows)]), dtype, order=order
            )
        else:
            with np.errstate(divide="ignore"):
                logits = np.log(self.proba(rows, widen=False), dtype=dtype, order=order)
        with np.errstate(over="ignore"):
            logits -= logits.max(axis=1, keepdims=True)
        if self.impossible > -np.inf and logits.min() < self.impossible:
            logits[logits < self.impossible] = -np.inf
        return logits

    def _positions(self, rows: slice) -> Array | slice:
        return rows if self.index is None else self.index[rows]
