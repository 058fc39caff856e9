"""Encoded features and logits, as trees and a linear model read them.

A categorical column with ``k`` categories has ``k + 2`` codes: then come one for a
missing value and one for an unknown category. A numeric column has none.
"""

from typing import Any, TypedDict

import numpy as np
from scipy import sparse

from ..._arrays import Array, Tensor, namespace
from ..._inputs import UNSEEN

# Logits beyond this say no more than "impossible", and would swamp a linear term.
LARGEST_LOGIT = 14.0


class Coding(TypedDict):
    """An entry per column of features, and then per column of logits.

    ``missing`` replaces NaN; it is NaN itself where the trees have seen some. The
    linear model reads NaN as ``centre``, and clips to ``low`` and ``high``.
    """

    n_codes: Array
    missing: Array
    centre: Array
    low: Array
    high: Array


def with_logits(values: Any, logits: Tensor) -> Any:
    """Append the logits to encoded features."""
    xp = namespace(logits)
    parts = [values, xp.clip(logits, -LARGEST_LOGIT, LARGEST_LOGIT)]
    return (
        sparse.hstack(parts, "csr")
        if sparse.issparse(values)
        else xp.concat(parts, axis=1)
    )


def fit_coding(matrix: Any, categories: list[Any], weight: Array) -> Coding:
    """Measure the columns of ``with_logits`` on the training rows."""
    n_codes = np.zeros(matrix.shape[1], dtype=np.intp)
    n_codes[: len(categories)] = [0 if c is None else len(c) + 2 for c in categories]
    gaps = weight @ _entrywise(matrix, lambda x, _: np.isnan(x) * 1.0)
    total = weight @ _entrywise(matrix, lambda x, _: np.nan_to_num(x))
    centre = total / np.maximum(weight.sum() - gaps, 1e-9 * weight.sum())
    filled = _entrywise(matrix, lambda x, at: np.where(np.isnan(x), centre[at], x))
    low, high = (
        np.ravel(each.toarray() if sparse.issparse(each) else each) * (n_codes == 0)
        for each in (filled.min(axis=0), filled.max(axis=0))
    )
    missing = np.where(
        n_codes > 0, n_codes - 1 - (gaps > 0), np.where(gaps > 0, np.nan, centre)
    )
    return Coding(n_codes=n_codes, missing=missing, centre=centre, low=low, high=high)


def tree_input(matrix: Any, coding: Coding) -> Any:
    """Give missing values and unseen categories their stand-ins."""

    def replace(x: Tensor, at: Any) -> Tensor:
        xp, n_codes = namespace(x), coding["n_codes"][at]
        unseen = xp.constant(n_codes > 0) & (x == UNSEEN)
        x = xp.where(unseen, xp.constant(n_codes - 1.0), x)
        return xp.where(xp.isnan(x), xp.constant(coding["missing"][at]), x)

    return _entrywise(matrix, replace)


def linear_input(matrix: Any, coding: Coding) -> Any:
    """Turn ``tree_input`` into clipped numbers, followed by an indicator per code."""
    numbers, n_codes = _clipped(matrix, coding), coding["n_codes"]
    if not n_codes.any():
        return numbers
    codes = _indicated(matrix, n_codes)
    indicators = sparse.csr_array(
        (
            np.ones(codes.size),
            codes.ravel(),
            np.arange(0, codes.size + 1, codes.shape[1]),
        ),
        shape=(len(matrix), n_codes.sum()),
    )
    return sparse.hstack([sparse.csr_array(numbers), indicators], "csr")


def linear_margins(matrix: Any, coding: Coding, coef: Array) -> Tensor:
    """Return ``linear_input(matrix, coding) @ coef`` without making the indicators."""
    numbers, n_codes = _clipped(matrix, coding), coding["n_codes"]
    if sparse.issparse(matrix):
        return numbers @ coef
    xp = namespace(matrix)
    margins = xp.linear(numbers, coef[: len(n_codes)].T)
    if n_codes.any():
        by_code = xp.lookup(coef[len(n_codes) :], _indicated(matrix, n_codes))
        margins += xp.sum(by_code, axis=1)
    return margins


def source_columns(coding: Coding) -> Array:
    """Return the column that each column of ``linear_input`` comes from."""
    columns = np.arange(len(coding["n_codes"]))
    return np.append(columns, columns.repeat(coding["n_codes"]))


def _clipped(matrix: Any, coding: Coding) -> Any:
    def clip(x: Tensor, at: Any) -> Tensor:
        xp, low, high = namespace(x), coding["low"][at], coding["high"][at]
        x = xp.where(xp.isnan(x), xp.constant(coding["centre"][at]), x)
        x = xp.minimum(xp.maximum(x, xp.constant(low)), xp.constant(high))
        # Zero stays zero, so that a sparse matrix stays sparse.
        return x - xp.constant(np.clip(0, low, high))

    return _entrywise(matrix, clip)


def _indicated(matrix: Tensor, n_codes: Array) -> Tensor:
    """Return which indicator each categorical entry sets."""
    xp, at = namespace(matrix), np.flatnonzero(n_codes)
    codes = xp.astype(xp.take(matrix, xp.constant(at), axis=1), xp.int64)
    return codes + xp.constant((n_codes.cumsum() - n_codes)[at])


def _entrywise(matrix: Any, function: Any) -> Any:
    """Apply a function of values and their columns, which must map 0 to 0."""
    if not sparse.issparse(matrix):
        return function(matrix, slice(None))
    data = function(matrix.data, matrix.indices)
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)
