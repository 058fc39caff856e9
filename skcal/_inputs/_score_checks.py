"""Probabilities and logits."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._arrays import (
    EXACT_SUM,
    NARROW,
    Array,
    Scores,
    row_blocks,
    row_sums,
    to_numpy,
    widened,
)
from ._parameters import check_option

# Half precision and sloppy arithmetic stay within these.
SUM_TOLERANCE = 1e-2
ENTRY_TOLERANCE = 1e-3
# float32 misses by more where large log-likelihoods are subtracted, as in naive Bayes.
FLOAT32_SUM_TOLERANCE = 0.07
UNDERFLOW = -745.0
INPUT_TYPES = ("proba", "logits")
FLOATS = (np.float64, np.float32, np.float16)
PER_TOKEN = "For scores per token or pixel, use skcal.preprocessing.flatten_outputs."
STACK_ROWS = f"Stack rows of equal length with numpy.stack. {PER_TOKEN}"


def check_scores(X: Any, input_type: str = "proba", *, name: str = "X") -> Scores:
    """Check class scores; a single column is the second class of a binary problem."""
    values = as_matrix(X, name)
    if check_option("input_type", input_type, INPUT_TYPES) == "logits":
        _check_logits(values, name)
        if values.shape[1] == 1:
            values = np.column_stack([np.zeros(len(values)), values])
        return Scores(values, is_logits=True)
    if values.shape[1] == 1:
        if not -ENTRY_TOLERANCE <= values.min() <= values.max() <= 1 + ENTRY_TOLERANCE:
            raise _not_probabilities(values, np.arange(len(values)), name)
        positive = np.clip(values.astype(np.float64), 0, 1)
        return Scores(np.column_stack([1 - positive, positive]))
    return Scores(values, divisor=_row_divisors(values, name))


def impossible_level(scores: Scores) -> float:
    """Return how far below its row's maximum a logit is a mask, such as -1e9.

    That is where softmax underflows, unless all the logits are on a larger scale.
    """
    if not scores.is_logits:
        return -np.inf
    rows = scores.take(slice(None, None, 1 + len(scores) * scores.n_classes // 2**18))
    runner_up = np.partition(rows.log_scores(), -2, axis=1)[:, -2]
    gaps = -runner_up[(runner_up < 0) & (runner_up > -1e30)]
    typical = float(np.median(gaps)) if len(gaps) else 0.0
    # Binary margins can have long tails, so only a gap before that level shows a mask.
    far, near = gaps > -UNDERFLOW, gaps > 100
    if scores.n_classes == 2 and (not far.any() or (near & ~far).any()):
        return -1e6 * max(typical, 1.0)
    return UNDERFLOW if typical < 50 else -1e4 * typical


def plainly_probabilities(logits: Scores) -> bool:
    """Tell whether what was read as logits can hardly be other than probabilities."""
    head = logits.values[:1000]
    if not 0 <= head.min() <= head.max() <= 1:
        return False
    # One column of margins was given a column of zeros.
    if not head[:, 0].any() and logits.n_classes == 2:
        return len(head) >= 30
    return bool(abs(head.sum(axis=1) - 1).max() <= SUM_TOLERANCE)


def as_floats(X: Any, name: str) -> Array:
    """Return an array of floats of any shape, without copying one that is."""
    X = to_numpy(X)
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has masked entries. Drop those rows or fill them.")
    # scikit-learn's check_array is slower, and swaps the warning filters.
    if type(X) is np.ndarray and X.dtype in FLOATS:
        return X
    if sparse.issparse(X):
        raise TypeError(f"{name} is sparse, and must be dense. Use .toarray().")
    try:
        values = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal length. {STACK_ROWS}") from error
    if values.dtype.kind in "cMm":
        kind = "Complex" if values.dtype.kind == "c" else "Date or time"
        raise ValueError(f"{kind} data not supported: {name} must hold numbers.")
    if values.dtype == object:
        values = np.where(pd.isna(values), np.nan, values)
    try:
        return values if values.dtype in FLOATS else values.astype(np.float64)
    except ValueError as error:
        remedy = "Leave out columns of text, and write numbers with a decimal point."
        if np.ndim(values.flat[0]):
            remedy = STACK_ROWS
        elif any("%" in str(each) for each in values.flat[:1000]):
            remedy = "These are percentages as text: remove the sign and divide by 100."
        raise ValueError(f"{name} must hold numbers, but {error}. {remedy}") from error


def as_matrix(X: Any, name: str) -> Array:
    """Return a matrix of floats with some rows; a vector is one column."""
    X = as_floats(X, name)
    if X.ndim > 2:
        raise ValueError(
            f"{name} has dim {X.ndim} and shape {X.shape}, but must have a row per "
            f"sample and a column per class. {PER_TOKEN}"
        )
    if X.ndim == 0 or X.size == 0:
        raise ValueError(
            f"{name} is empty, with shape {X.shape}. Pass at least one row of scores, "
            "with a column per class."
        )
    return X[:, None] if X.ndim == 1 else X


def _check_logits(values: Array, name: str) -> None:
    for rows in row_blocks(*values.shape):
        top = widened(values[rows]).max(axis=1)
        if np.isfinite(top).all():
            continue
        _refuse_nan_and_inf(top[:, None], np.arange(rows.start, rows.stop), name)
        if values.shape[1] > 1:
            raise ValueError(
                f"Row {rows.start + top.argmin()} of {name} is -inf for every class. "
                "Drop the row, or give at least one class a finite logit."
            )


def _row_divisors(values: Array, name: str) -> Array | None:
    """Check rows of probabilities and return what to divide them by, if anything."""
    if len(values) == 1 and values.size < NARROW:
        # Python checks one short row sooner than NumPy does.
        row = values[0].tolist()
        if abs(sum(row) - 1) < EXACT_SUM / 2 and min(row) >= 0:
            return None
    divisor = None
    for rows in row_blocks(len(values), values.shape[1], 2**17):
        block = widened(values[rows])
        lowest = block.min()
        if lowest >= 0 and abs(row_sums(block) - 1).max() < 0.6 * EXACT_SUM:
            continue
        positions = np.arange(rows.start, rows.stop)
        if not lowest >= -ENTRY_TOLERANCE:
            raise _not_probabilities(block, positions, name)
        positive = np.maximum(block, 0) if lowest < 0 else block
        sums = np.einsum("ij->i", positive, dtype=np.float64)
        off = abs(sums - 1) > _tolerance(sums, values.dtype)
        if off.any():
            off[off] = ~_explained_by_rounding(block[off], sums[off], values.dtype)
        if off.any():
            raise _not_probabilities(block[off], positions[off], name)
        inexact = abs(sums - 1) > EXACT_SUM
        if lowest < 0 or inexact.any():
            divisor = np.ones(len(values)) if divisor is None else divisor
            divisor[rows] = np.where(inexact, sums, 1)
    return divisor


def _tolerance(sums: Array, dtype: np.dtype) -> float:
    # Rounding errs both ways. Rows that all fall short have lost a column.
    all_short = len(sums) >= 20 and (sums < 1 - SUM_TOLERANCE).mean() > 0.9
    narrow = dtype.itemsize < 8 and not all_short
    return FLOAT32_SUM_TOLERANCE if narrow else SUM_TOLERANCE


def sum_tolerance(n_classes: int) -> float:
    """Return the most by which a row that is accepted can miss a sum of 1."""
    return max(FLOAT32_SUM_TOLERANCE, min(n_classes * 0.005, 0.5)) + EXACT_SUM


def _explained_by_rounding(block: Array, sums: Array, dtype: np.dtype) -> Array:
    """Tell which rows hold 2 to 4 decimals and miss 1 by no more than that allows."""
    explained = np.zeros(len(block), dtype=bool)
    precision = max(float(np.finfo(dtype).eps), EXACT_SUM)
    for decimals in (2, 3, 4):
        on_grid = np.isclose(block, block.round(decimals), rtol=precision, atol=0)
        slack = min(block.shape[1] * 0.5 * 10.0**-decimals, 0.5) + precision
        explained |= on_grid.all(axis=1) & (abs(sums - 1) <= slack)
    return explained


def _refuse_nan_and_inf(block: Array, positions: Array, name: str) -> None:
    bad = (np.isnan(block) | np.isposinf(block)).any(axis=1)
    if bad.any():
        raise ValueError(
            f"{name} contains NaN or +inf, first in row {positions[bad.argmax()]}. "
            "Drop those rows, or fix the model that scored them."
        )


def _not_probabilities(block: Array, positions: Array, name: str) -> ValueError:
    """Build the error that says what the rows in ``block`` look like instead."""
    _refuse_nan_and_inf(block, positions, name)
    logits_mend = "If these are logits or margins, pass input_type='logits'."
    total = block[0].sum(dtype=np.float64)
    if block.min() < -ENTRY_TOLERANCE:
        row = positions[block.min(axis=1).argmin()]
        problem = f"row {row} has the negative entry {block.min():.4g}. {logits_mend}"
    elif block.shape[1] == 1:
        problem = (
            f"its values reach {block.max():.4g}. If these are percentages, divide "
            f"by 100. {logits_mend}"
        )
    elif total == 0:
        problem = (
            f"row {positions[0]} is all zeros and does not sum to 1. Drop the row, "
            "or give it a distribution."
        )
    elif 90 < total < 110:
        problem = (
            f"row {positions[0]} sums to {total:.4g}. These look like percentages: "
            "divide by 100."
        )
    else:
        problem = (
            f"row {positions[0]} sums to {total:.4g}, further from 1 than rounding "
            f"explains. Pass a column for every class, and normalise; for a "
            f"probability per label, use MultilabelCalibration. {logits_mend}"
        )
    return ValueError(f"{name} must hold probabilities, but {problem}")
