"""The array API, and the few further operations that predictions are written in.

Each is stated here against the standard, which serves tensors and exported graphs.
``_numpy_namespace`` replaces those that the serving benchmark shows to be slow.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._blocks import Array
from ._conversion import to_numpy

# An array of NumPy, of another array library, or of a graph that is being traced.
Tensor = Any

# A search compares each value with at most this many edges at a time.
FAN_OUT = 24
# Libraries can round equal probabilities this far apart, relatively.
TIE = 1e-13


class Namespace:
    """A library's array API, with further operations on float64 matrices of rows.

    Arguments of the type ``Array`` are fitted NumPy arrays. Nothing here depends on the
    number of rows or branches on their values, which a traced graph does not know.
    """

    def __init__(self, library: Any, device: Any) -> None:
        self.library, self.device = library, device

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        vars(self)[name] = getattr(self.library, name)
        return vars(self)[name]

    def constant(self, values: Array) -> Tensor:
        """Bring a NumPy array to the library and the device."""
        return self.asarray(np.array(values, order="C"), device=self.device)

    def through_numpy(
        self, name: str, function: Callable[[Array], Array], x: Tensor
    ) -> Tensor:
        """Call what only NumPy can compute; export refuses it by ``name``."""
        return self.constant(function(to_numpy(x)))

    def with_features(
        self, change: Callable[[Tensor, Any], Tensor], x: Tensor, features: Any
    ) -> Tensor:
        """Return ``change(x, features)``, in NumPy for LightGBM's sake."""
        return self.constant(change(to_numpy(x), features))

    def every_row(self, values: Array, x: Tensor) -> Tensor:
        """Return a vector as the same row for each row of ``x``, by broadcasting."""
        return self.constant(values[None])

    def at_least(self, x: Tensor, lowest: float) -> Tensor:
        """Return a copy with the entries below ``lowest`` raised to it."""
        return self.clip(x, min=lowest)

    def between(self, x: Tensor, low: float, high: float) -> Tensor:
        """Mark the entries that lie strictly between two numbers."""
        if low == -np.inf:
            return x < high
        return x > low if high == np.inf else (x > low) & (x < high)

    def times(self, x: Tensor, factors: Tensor) -> Tensor:
        """Multiply by numbers or by booleans."""
        return x * self.astype(factors, x.dtype, copy=False)

    def row_sums(self, x: Tensor) -> Tensor:
        """Return the sum of each row, as a column."""
        return self.sum(x, axis=1, keepdims=True)

    def row_dots(self, x: Tensor, factors: Tensor) -> Tensor:
        """Return the dot product of each pair of rows, as a column."""
        return self.row_sums(self.times(x, factors))

    def row_max(self, x: Tensor) -> Tensor:
        """Return the largest entry of each row, as a column."""
        return self.max(x, axis=1, keepdims=True)

    def normalised(self, x: Tensor) -> Tensor:
        """Divide each row by its sum; ``x`` may be overwritten."""
        return x / self.row_sums(x)

    def softmax(self, x: Tensor) -> Tensor:
        """Return the softmax of each row; ``x`` may be overwritten."""
        return self.normalised(self.exp(x - self.row_max(x)))

    def linear(self, x: Tensor, matrix: Array) -> Tensor:
        """Return ``x @ matrix.T``."""
        return self.matmul(x, self.constant(matrix.T))

    def blend(self, weights: Array, parts: Sequence[Tensor]) -> Tensor:
        """Return the weighted sum of matrices."""
        total = float(weights[0]) * parts[0]
        for weight, part in zip(weights[1:].tolist(), parts[1:], strict=True):
            total += weight * part
        return total

    def lookup(self, table: Array, index: Tensor) -> Tensor:
        """Return ``table[index]``, for integers of any shape."""
        found = self.take(self.constant(table), self.reshape(index, (-1,)), axis=0)
        return self.reshape(found, (-1, *index.shape[1:], *table.shape[1:]))

    def bins(self, edges: Array, x: Tensor) -> Tensor:
        """Count the sorted ``edges`` that are at most each entry of a matrix."""
        return self._count(edges[None], self.expand_dims(x, axis=2))

    def interp(self, x: Tensor, curves: Sequence[Array]) -> Tensor:
        """Follow ``(2, n_knots)`` curves as NumPy does: one, or one for each column."""
        width = 1 + max(curve.shape[1] for curve in curves)
        start = np.full((len(curves), width), np.nan)
        level, slope = np.zeros((2, len(curves), width))
        for row, (knots, values) in enumerate(curves):
            n, run = len(knots), np.diff(knots)
            start[row, : n + 1] = np.append(0, knots)
            level[row, : n + 1] = np.append(values[0], values)
            np.divide(np.diff(values), run, out=slope[row, 1:n], where=run > 0)
        at = self._count(start[:, 1:], self.expand_dims(x, axis=2))
        at += self.constant(width * np.arange(len(curves)))
        rise = self.lookup(slope.ravel(), at) * (x - self.lookup(start.ravel(), at))
        return self.lookup(level.ravel(), at) + rise

    def hinges(self, x: Tensor, knots: Array, bends: Array) -> Tensor:
        """Return the sum over k of ``bends[:, k] * minimum(x, knots[k])``."""
        capped = self.minimum(x, self.constant(knots[:, None, None]))
        return self.sum(capped * self.constant(bends.T[:, None]), axis=0)

    def find_rows(self, table: Array, codes: Tensor) -> Tensor:
        """Return where each row of codes stands in a table of distinct rows, or -1.

        Codes are not negative, and those of a row sum to less than ``2**21``. The table
        is in the order of ``sortable_rows``.
        """
        table, keys = table.reshape(len(table), -1), np.array([])
        generator = np.random.default_rng(0)
        while len(keys) < len(table):
            # The keys are whole numbers that float64 holds exactly.
            factors = generator.integers(1, 2**32, (1, table.shape[1])).astype(float)
            keys, order = np.unique(table @ factors[0], return_index=True)
        key = self.linear(self.astype(codes, self.float64), factors)
        at = self.lookup(order, self.reshape(self.bins(keys[1:], key), (-1,)))
        differs = self.lookup(table.astype(np.int64), at) != self.astype(
            codes, self.int64
        )
        return self.where(
            self.sum(self.astype(differs, self.int64), axis=1) > 0, -1, at
        )

    def ranks(self, proba: Tensor) -> Tensor:
        """Rank the classes of each row from 0; equal ones rank by column."""
        order = self.argsort(self._untied(proba), axis=1, descending=True)
        return self.argsort(order, axis=1)

    def top_class(self, proba: Tensor) -> Tensor:
        """Return each row's first class, as ``ranks`` orders them, as a column."""
        return self.argmax(self._untied(proba), axis=1, keepdims=True)

    def in_top(self, proba: Tensor, k: int) -> Tensor:
        """Mark the ``k`` first classes of each row, as ``ranks`` orders them."""
        untied = self._untied(proba)
        if k == 1:
            return untied >= self.row_max(untied)
        return untied >= self.sort(untied, axis=1, descending=True)[:, k - 1 : k]

    def where_rows(
        self,
        chosen: Tensor,
        change: Callable[[Tensor, Tensor], Tensor],
        x: Tensor,
        other: Tensor,
    ) -> Tensor:
        """Put ``change(x, other)`` in the rows that the column ``chosen`` marks.

        ``x`` may be overwritten.
        """
        return self.where(chosen, change(x, other), x)

    def _count(self, edges: Array, x: Tensor) -> Tensor:
        """Search a row of edges for each column of ``x``, page by page."""
        n_pages = edges.shape[1] // FAN_OUT + 1
        # No value reaches a NaN.
        pages = np.full((len(edges), n_pages * FAN_OUT), np.nan)
        pages[:, : edges.shape[1]] = edges
        if n_pages == 1:
            reached = self.constant(pages[:, : max(edges.shape[1], 1)]) <= x
            return self.sum(self.astype(reached, self.int64), axis=2)
        page = self._count(pages[:, FAN_OUT - 1 : -1 : FAN_OUT], x)
        first = self.constant(n_pages * np.arange(len(edges)))
        reached = self.lookup(pages.reshape(-1, FAN_OUT), first + page) <= x
        return page * FAN_OUT + self.sum(self.astype(reached, self.int64), axis=2)

    def _untied(self, proba: Tensor) -> Tensor:
        """Tilt probabilities so that equal ones fall with their column, zeros too."""
        column = np.arange(proba.shape[1])
        return proba * self.constant(1 - TIE * column) - self.constant(1e-300 * column)
