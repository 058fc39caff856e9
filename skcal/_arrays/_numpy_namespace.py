"""The operations of ``Namespace`` in fewer NumPy calls, and fewer passes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._blocks import NARROW, Array, row_sums, softmax_inplace
from ._namespace import Namespace

# Up to this many entries, the number of calls decides the time.
FEW_ENTRIES = 2**9


class NumPyNamespace(Namespace):
    """Each method gives what the one that it replaces gives, up to rounding."""

    def constant(self, values: Array) -> Array:
        return values

    def astype(self, x: Array, dtype: Any, copy: bool = True) -> Array:
        return x.astype(dtype, copy=copy)

    def cumulative_sum(self, x: Array, axis: int) -> Array:
        # NumPy 2.0 lacks the standard's name.
        return x.cumsum(axis)

    def every_row(self, values: Array, x: Array) -> Array:
        return values[None] if len(x) == 1 else np.broadcast_to(values, x.shape)

    def at_least(self, x: Array, lowest: float) -> Array:
        return np.maximum(x, lowest)

    def between(self, x: Array, low: float, high: float) -> Array:
        if len(x) == 1:
            return np.array(low < x.item() < high, ndmin=2)
        return super().between(x, low, high)

    def times(self, x: Array, factors: Array) -> Array:
        return x * factors

    def row_sums(self, x: Array) -> Array:
        if x.size <= FEW_ENTRIES:
            return np.add.reduce(x, 1, keepdims=True)
        return row_sums(x)[:, None]

    def row_dots(self, x: Array, factors: Array) -> Array:
        if len(x) == 1 and x.itemsize == 8:
            return x.dot(factors.T)
        return np.einsum("ij,ij->i", x, factors, dtype=np.float64)[:, None]

    def row_max(self, x: Array) -> Array:
        return np.maximum.reduce(x, 1, keepdims=True)

    def normalised(self, x: Array) -> Array:
        if len(x) == 1:
            return x / (
                x.item(0) + x.item(1) if x.size == 2 else np.add.reduce(x, None)
            )
        x *= 1 / row_sums(x)[:, None]
        return x

    def softmax(self, x: Array) -> Array:
        if len(x) != 1:
            return softmax_inplace(x)
        if x.size == 2 and x.itemsize == 8:
            margin = x.item(1) - x.item(0)
            odds = math.exp(-abs(margin))
            large, small = 1 / (1 + odds), odds / (1 + odds)
            return np.array((small, large) if margin > 0 else (large, small), ndmin=2)
        x = np.exp(x - x.item(x.argmax()))
        return x / np.add.reduce(x, None)

    def linear(self, x: Array, matrix: Array) -> Array:
        return matrix.dot(x.T).T if len(matrix) < NARROW else x @ matrix.T

    def blend(self, weights: Array, parts: Sequence[Array]) -> Array:
        if parts[0].size > FEW_ENTRIES:
            return super().blend(weights, parts)
        return np.add.reduce(np.array(parts) * weights[:, None, None])

    def lookup(self, table: Array, index: Array) -> Array:
        return table.take(index, axis=0)

    def bins(self, edges: Array, x: Array) -> Array:
        return edges.searchsorted(x, "right")

    def interp(self, x: Array, curves: Sequence[Array]) -> Array:
        if len(curves) == 1:
            return np.interp(x, *curves[0])
        if len(x) == 1:
            return np.array([list(map(_on_curve, x[0].tolist(), curves))])
        columns = zip(x.T, curves, strict=True)
        return np.array([np.interp(column, *curve) for column, curve in columns]).T

    def hinges(self, x: Array, knots: Array, bends: Array) -> Array:
        if x.size <= FEW_ENTRIES:
            return np.add.reduce(np.minimum(x[:, :, None], knots) * bends, 2)
        # Between two knots the sum is a line, whose slope and level are looked up.
        slope, level = np.zeros((2, len(bends), len(knots) + 1))
        slope[:, :-1] = bends[:, ::-1].cumsum(axis=1)[:, ::-1]
        level[:, 1:] = (bends * knots).cumsum(axis=1)
        passed = np.zeros_like(x, dtype=np.min_scalar_type(len(knots)))
        for knot in knots:
            passed += (x > knot).view(np.uint8)
        at = passed.astype(np.intp)
        if len(bends) > 1:
            at += slope.shape[1] * np.arange(len(bends))
        # take() is quick only along the memory, and returns the order of its index.
        flip = np.transpose if at.flags.f_contiguous else np.asarray
        total = flip(slope.take(flip(at), mode="clip"))
        total *= x
        total += flip(level.take(flip(at), mode="clip"))
        return total

    def find_rows(self, table: Array, codes: Array) -> Array:
        if table.ndim == 1 and table[-1] < len(codes):
            place = np.full(table[-1] + 2, -1)
            place[table] = np.arange(len(table))
            return place.take(codes[:, 0], mode="clip")
        known = sortable_rows(table)
        wanted = sortable_rows(codes.reshape(-1, *table.shape[1:]))
        at = np.minimum(known.searchsorted(wanted), len(known) - 1)
        return np.where(known[at] == wanted, at, -1)

    def ranks(self, proba: Array) -> Array:
        order = np.argsort(-proba, axis=1, kind="stable")
        ranks = np.empty(proba.shape, dtype=np.int32)
        np.put_along_axis(ranks, order, np.arange(proba.shape[1]), axis=1)
        return ranks

    def top_class(self, proba: Array) -> Array:
        return proba.argmax(axis=1)[:, None]

    def in_top(self, proba: Array, k: int) -> Array:
        if len(proba) == 1 and (k == 1 or proba.size < NARROW):
            top = np.zeros(proba.shape, dtype=bool)
            first = proba.argmax() if k == 1 else (-proba[0]).argsort(kind="stable")[:k]
            top[0][first] = True
            return top
        if k == 1:
            return np.arange(proba.shape[1]) == self.top_class(proba)
        narrow = proba.shape[1] < NARROW
        ordered = np.sort(proba, axis=1) if narrow else np.partition(proba, -k, axis=1)
        top = proba >= ordered[:, -k, None]
        if np.count_nonzero(top) > k * len(proba):
            tied = top.sum(axis=1) > k
            top[tied] = self.ranks(proba[tied]) < k
        return top

    def where_rows(
        self,
        chosen: Array,
        change: Callable[[Array, Array], Array],
        x: Array,
        other: Array,
    ) -> Array:
        rows = chosen.nonzero()[0]
        if len(rows) == len(x):
            return change(x, other).astype(x.dtype, copy=False)
        if len(rows):
            x[rows] = change(x[rows], other[rows])
        return x


NUMPY = NumPyNamespace(np, "cpu")


def _on_curve(at: float, curve: Array) -> float:
    after = int(curve[0].searchsorted(at, "right"))
    if not 0 < after < curve.shape[1]:
        return curve.item(1, -1 if after else 0)
    (start, end), (low, high) = curve[:, after - 1 : after + 1].tolist()
    return low + (high - low) / (end - start) * (at - start)


def sortable_rows(codes: Array) -> Array:
    """View each row of a matrix of codes as one value."""
    if codes.ndim == 1:
        return codes
    rows = np.ascontiguousarray(codes, dtype="<i4")
    return rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel()
