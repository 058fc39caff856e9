"""Which of a model's rows are copies of one another, or nearly so."""

import numpy as np
import pandas as pd
from scipy import sparse

from .._arrays import Array
from .._inputs import Rows, Table, as_array, column_names, row_keys
from .._noise import labels_share_keys, ratio

MOST_COLUMNS = 200
# Copies are told from coincidence on about this many distinct rows.
PROBED_ROWS = 2000
# Neighbours are near copies below this share of the distance between any two rows.
NEAR = 0.3
# Rows are in an order if neighbours lie below this share of it on average.
ALIKE = 0.8
# Equal rows are copies if chance explains less than this share of them.
COINCIDING = 0.25
# Fewer distinct rows than this are kinds of rows, however often each is repeated.
FEWEST_OVERSAMPLED = 40
# Among visits, labels and traits change by less than this share of what chance gives.
STEADY = 0.4
FEWEST_SUBJECTS = 10


def as_numbers_of(rows: Rows, most_columns: int = MOST_COLUMNS) -> Array:
    """Return a rough numeric picture of ``X``: some of its columns, with text as codes.

    It has no columns if the rows are objects that cannot be compared.
    """
    X = rows.X
    if sparse.issparse(X):
        X = sparse.csc_array(X)
        fullest = np.argsort(-np.diff(X.indptr), kind="stable")[:most_columns]
        return X[:, fullest].toarray().astype(np.float64)
    try:
        table = Table(X if column_names(X) else as_array(X).reshape(len(rows), -1))
        positions = list(range(0, table.width, -(-table.width // most_columns)))
        is_number = table.typed_as_numbers()
        if all(is_number[at] for at in positions):
            values = table.numbers(positions)
        else:
            values = np.column_stack([_numbers(table.column(at)) for at in positions])
    except (TypeError, ValueError):
        return np.empty((len(rows), 0))
    return np.nan_to_num(values, copy=False, posinf=0, neginf=0)


def _numbers(column: pd.Series) -> Array:
    column = column.infer_objects()
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    # Scattered, so that neighbouring codes are no nearer than any others.
    return np.sin(1e3 * pd.factorize(column)[0])


def gaps_between_neighbours(rows: Rows) -> Array:
    """Return how far each row lies from the next, where 1 is as far as any two do."""
    values = _some_columns(rows)
    first, second = np.random.default_rng(0).integers(len(rows), size=(2, 1000))
    usual = abs(values[first] - values[second]).mean(axis=0)
    if not usual.any():
        return np.ones(len(rows) - 1)
    return abs(np.diff(values, axis=0)) @ (
        ratio(1.0, usual, 0.0) / np.count_nonzero(usual)
    )


def _some_columns(rows: Rows) -> Array:
    return as_numbers_of(rows, max(min(MOST_COLUMNS, 10**7 // len(rows)), 10))


def first_visits(rows: Rows, codes: Array) -> Array:
    """Return the first of the adjacent rows that share each one's label and traits.

    A site has steady traits too, but its labels vary, and the other folds need it.
    """
    itself, counts = np.arange(len(rows)), np.bincount(codes)
    changes = np.diff(codes) != 0
    if changes.sum() >= STEADY * (len(rows) - counts @ counts / len(rows)):
        return itself
    values = _some_columns(rows)
    by_class = np.lexsort((np.random.default_rng(0).random(len(rows)), codes))
    same_class = np.diff(codes[by_class]) == 0
    usual = abs(np.diff(values[by_class], axis=0))[same_class].mean(axis=0)
    steps = abs(np.diff(values[:, usual > 0], axis=0)) / usual[usual > 0]
    is_trait = steps[~changes].mean(axis=0) < STEADY
    # Sorting by label makes a site's labels steady too, so then only near copies count.
    is_sorted = changes.sum() < 2 * len(counts)
    if not is_trait.any() or (is_sorted and steps[~changes].mean() >= STEADY):
        return itself
    gaps = steps[:, is_trait | is_sorted].mean(axis=1)
    jumps = gaps > max(NEAR, 2.5 * np.median(gaps))
    if jumps.sum() < FEWEST_SUBJECTS or (is_sorted and not np.median(gaps)):
        return itself
    first = np.maximum.accumulate(itself * np.append(True, jumps | changes))
    # Without most of a class, a fold's model would be unlike the final one.
    is_bulk = np.bincount(first)[first] > np.minimum(counts[codes] / 2, len(rows) / 5)
    return np.where(is_bulk, itself, first)


def first_copies(rows: Rows) -> Array:
    """Return the first row that each is an exact copy of, which is usually itself.

    Equal rows are no copies where few possible values make them coincide.
    """
    itself = np.arange(len(rows))
    key = pd.factorize(row_keys(rows.X))[0]
    if key.max() == len(rows) - 1:
        return itself
    y = pd.factorize(rows.y if rows.y.ndim == 1 else row_keys(rows.y))[0]
    _, first, pair = np.unique(
        key * len(rows) + y, return_index=True, return_inverse=True
    )
    if not y.any() or labels_share_keys(key[first], y[first]):
        return itself
    distinct = np.unique(key, return_index=True)[1]
    values = as_numbers_of(rows.take(distinct[:: 1 + len(distinct) // PROBED_ROWS]))
    by_chance = len(distinct) * np.prod(list(map(_chance_of_a_tie, values.T)))
    if by_chance > max(0.01, COINCIDING * (1 - len(distinct) / len(rows))):
        return itself
    # A value that fills much of the table, such as all blanks, is a kind and no copy,
    # unless the rest of its class is repeated as often, as by oversampling.
    repeats = np.bincount(pair)
    of_class = pd.Series(repeats).groupby(y[first])
    is_usual = (repeats <= 3 * of_class.transform("median")) & (
        of_class.transform("size") > 2
    )
    is_common = (repeats > len(rows) / 20) & ~(
        is_usual.to_numpy() & (len(distinct) >= FEWEST_OVERSAMPLED)
    )
    is_mixed = np.bincount(key[first])[key] > 1
    return np.where(is_common[pair] | is_mixed, itself, first[pair])


def _chance_of_a_tie(column: Array) -> float:
    counts = np.unique(column, return_counts=True)[1]
    return float(counts @ (counts - 1) / max(len(column) * (len(column) - 1), 1))
