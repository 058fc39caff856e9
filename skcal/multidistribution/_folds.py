"""Folds that hold every group and class in proportion, whatever the order of rows."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._scores import Array, Sample
from .._validation._labels import as_array
from ..calibrators._folds import deal
from ..calibrators._histogram import RESOLUTION, grid_codes
from ..losses import LOG_LOSS

# Copies of a row stay together while they are less than this part of a stratum's fold.
LARGEST_BLOCK = 0.5


def held_out_fractions(
    strata: Array, contents: Array, weight: Array, n_folds: int
) -> Array:
    """Return, for each fold, the fraction of each row's weight that it holds out.

    Distinct rows are dealt out in the order of their stratum and contents, so weights
    act as repeats do. Only a value common enough to unbalance the folds, as with scores
    that take a few values, has its copies spread over them at random.
    """
    _, rank = np.unique(contents, return_inverse=True)
    _, block = np.unique(strata * (rank.max() + 1) + rank, return_inverse=True)
    copies = np.maximum(np.rint(np.bincount(block, weight)), 1).astype(np.int64)
    fold_weight = np.zeros(len(copies))
    fold_weight[block] = np.bincount(strata, weight)[strata] / n_folds
    common = copies > np.maximum(LARGEST_BLOCK * fold_weight, n_folds - 1)
    return deal(copies, common, n_folds)[block].T


def score_contents(sample: Sample) -> Array:
    """Return a key for each row of scores that rounding does not change."""
    return grid_codes(LOG_LOSS.of_rows(sample) * (RESOLUTION * 1e5))


def feature_contents(X: Any, n_rows: int) -> Array:
    """Return a key that is equal for equal rows of ``X``."""
    if sparse.issparse(X):
        return X @ np.random.default_rng(0).random(X.shape[1])
    try:
        table = X if isinstance(X, pd.DataFrame) else as_array(X).reshape(n_rows, -1)
        frame = pd.DataFrame(table).infer_objects()
        return pd.util.hash_pandas_object(frame, index=False).to_numpy()
    except (TypeError, ValueError):
        # Rows such as dicts cannot be hashed, and count as distinct.
        return np.arange(n_rows)
