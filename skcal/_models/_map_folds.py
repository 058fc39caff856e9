"""A map's folds, to which rows are dealt by what they hold."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._arrays import Array
from .._inputs import Rows
from .._misreads import Split
from .._noise import Observations
from ._folds import count_folds, fold_of_clusters, run_splitter

# With up to this many distinct scores, as from a tree, equal ones are coincidence.
FEW_SCORES = 50


def share_rows(
    rows: Rows,
    cv: Any,
    keys: Callable[[], tuple[Array, Array]],
    strata: Array | None = None,
) -> list[Split]:
    """Make a map's folds, as the training and the held-out weight of each row.

    ``keys`` gives the order in which to deal the rows, and a number that rows share if
    they have the same scores. A single distinct row makes no fold.
    """
    if (n_folds := count_folds(cv)) is None:
        shares = [
            tuple(np.bincount(part, minlength=len(rows)) for part in split)
            for split in run_splitter(rows, cv, {}, sees_dropped_rows=True)
        ]
    elif rows.is_clustered:
        fold = fold_of_clusters(rows, n_folds, strata)
        shares = [(fold != k, fold == k) for k in range(n_folds)]
    else:
        shares = [(1 - held, held) for held in _deal(rows, n_folds, *keys(), strata)]
    folds = [
        (rows.weight * a, rows.weight * b) for a, b in shares if a.any() and b.any()
    ]
    if not folds and n_folds is None:
        raise ValueError(
            "No split of cv has both training and held-out rows. Pass more rows, or "
            "another cv."
        )
    return folds


def _deal(
    rows: Rows, n_folds: int, order: Array, same: Array, strata: Array | None
) -> Array:
    """Return the share of each row that each fold holds out, whatever the rows' order.

    Distinct rows are dealt in turn, and those with the same scores go together, such as
    one item's votes: otherwise they would leak into their own test. Discrete scores
    repeat by chance instead. Their copies are spread at random, or no fold would be
    typical.
    """
    strata = np.zeros(len(rows), dtype=np.intp) if strata is None else strata
    order, same = (np.unique(key, return_inverse=True)[1] for key in (order, same))
    cell = strata * len(rows) + order
    together = (same.max() >= FEW_SCORES) & (
        np.bincount(same, rows.weight) <= rows.size / 20
    )[same]
    cell = np.where(together, pd.Series(cell).groupby(same).transform("min"), cell)
    cell = np.unique(cell, return_inverse=True)[1]
    label = np.where(together, 0, np.unique(rows.y, return_inverse=True)[1])
    cells, first, cell = np.unique(
        cell * len(rows) + label, return_index=True, return_inverse=True
    )
    count = Observations.of(rows).count
    copies = np.maximum(np.rint(np.bincount(cell, count)), 1).astype(np.int64)
    several_labels = np.bincount(cells // len(rows))[cells // len(rows)] > 1
    common = copies > np.maximum(5, np.bincount(strata, count)[strata[first]] / 50)
    spread = (several_labels | common) & ~together[first]
    shares = np.eye(n_folds)[np.arange(len(cells)) % n_folds]
    drawn = np.random.default_rng(0).multinomial(
        copies[spread], np.full(n_folds, 1 / n_folds)
    )
    shares[spread] = drawn / copies[spread, None]
    return shares[cell].T


def shuffled(key: Array, seed: int = 0) -> Array:
    """Return a key with the same ties, in a random order.

    Where a key's order tells of the labels, dealing in that order would copy one fold's
    noise to the others, and a flexible fit would seem to gain by following it.
    """
    distinct, rank = np.unique(key, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct))[rank]
