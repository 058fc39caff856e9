"""Passes over blocks of rows, in as few NumPy calls as each shape allows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# No map returns less than this, and it stands in for 0 wherever a logarithm is needed.
PROBA_FLOOR = 1e-30
# A block and its temporaries stay in the processor's second-level cache.
BLOCK_ENTRIES = 2**16
# Utility passes gain more from fewer NumPy calls than from staying in that cache.
UTILITY_BLOCK_ENTRIES = 2**18
# NumPy reduces short rows slowly, so blocks narrower than this are stored by column.
NARROW = 128
# NumPy converts half precision several times slower than it looks the value up.
_HALF_VALUES = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def row_blocks(
    n_rows: int, n_columns: int, entries: int = BLOCK_ENTRIES
) -> Iterator[slice]:
    """Cut ``n_rows`` into consecutive slices of about ``entries`` entries."""
    step = max(1, entries // n_columns)
    for start in range(0, n_rows, step):
        yield slice(start, min(start + step, n_rows))


def widened(block: Array) -> Array:
    """Convert half precision to float32, and leave other blocks alone."""
    if block.dtype != np.float16:
        return block
    return _HALF_VALUES.take(block.view(np.uint16), mode="wrap")


def row_dots(left: Array, right: Array) -> Array:
    """Return the dot product of each pair of rows, by whichever route is faster."""
    if left.shape[1] < NARROW:
        return np.einsum("ij,ij->i", left, right)
    return np.vecdot(left, right)


def row_sums(block: Array) -> Array:
    """Return the sum of each row."""
    if block.shape[1] < NARROW:
        return np.einsum("ij->i", block)
    return np.vecdot(block, np.ones(block.shape[1], block.dtype))


def softmax_inplace(logits: Array) -> Array:
    """Overwrite each row of ``logits`` with its softmax."""
    logits -= logits.max(axis=1, keepdims=True)
    np.exp(logits, out=logits)
    logits *= 1 / row_sums(logits)[:, None]
    return logits


def smooth(proba: Array, size: float) -> Array:
    """Mix in one uniform row's worth of mass, for a sample of ``size`` rows."""
    return proba * float(size / (size + 1)) + float(1 / proba.shape[1] / (size + 1))


def normalised(table: Array) -> Array:
    """Scale each row to sum to 1."""
    return table / table.sum(axis=1, keepdims=True)
