"""Encoded features and logits, as trees and a linear model read them.

A categorical column with ``k`` categories has ``k + 2`` codes: then come one for a
missing value and one for an unknown category. A numeric column has none.
"""

from typing import Any, TypedDict

import numpy as np
from scipy import sparse

from .._data import UNSEEN, Array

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


def with_logits(values: Any, logits: Array) -> Any:
    """Append the logits to encoded features."""
    parts = [values, logits.clip(-LARGEST_LOGIT, LARGEST_LOGIT)]
    return sparse.hstack(parts, "csr") if sparse.issparse(values) else np.hstack(parts)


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

    def replace(x: Array, at: Any) -> Array:
        n_codes = coding["n_codes"][at]
        x = np.where((n_codes > 0) & (x == UNSEEN), n_codes - 1, x)
        return np.where(np.isnan(x), coding["missing"][at], x)

    return _entrywise(matrix, replace)


def linear_input(matrix: Any, coding: Coding) -> Any:
    """Turn ``tree_input`` into clipped numbers, followed by an indicator per code."""

    def clip(x: Array, at: Any) -> Array:
        low, high = coding["low"][at], coding["high"][at]
        x = np.where(np.isnan(x), coding["centre"][at], x)
        # Zero stays zero, so that a sparse matrix stays sparse.
        return x.clip(low, high) - np.clip(0, low, high)

    numbers, n_codes = _entrywise(matrix, clip), coding["n_codes"]
    if not n_codes.any():
        return numbers
    at = np.flatnonzero(n_codes)
    codes = (matrix[:, at] + (n_codes.cumsum() - n_codes)[at]).astype(np.intp).ravel()
    indicators = sparse.csr_array(
        (np.ones(len(codes)), codes, np.arange(0, len(codes) + 1, len(at))),
        shape=(len(matrix), n_codes.sum()),
    )
    return sparse.hstack([sparse.csr_array(numbers), indicators], "csr")


def source_columns(coding: Coding) -> Array:
    """Return the column that each column of ``linear_input`` comes from."""
    columns = np.arange(len(coding["n_codes"]))
    return np.append(columns, columns.repeat(coding["n_codes"]))


def _entrywise(matrix: Any, function: Any) -> Any:
    """Apply a function of values and their columns, which must map 0 to 0."""
    if not sparse.issparse(matrix):
        return function(matrix, slice(None))
    data = function(matrix.data, matrix.indices)
    return sparse.csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)
