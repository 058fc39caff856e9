"""A model's default folds: runs of neighbouring rows, dealt in turn.

Whole blocks would make each model extrapolate to a date or a site that it never saw.
Single rows would leak one subject's visits into their own test. Runs do neither.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from .._arrays import Array
from .._inputs import Rows, rows_by_code
from ._likeness import ALIKE, NEAR, first_copies, first_visits, gaps_between_neighbours

N_RUNS = 50
# A class is dealt by itself if a fold's count of it is off by so many deviations.
UNEVEN = 3


def fold_of_runs(rows: Rows, codes: Array, n_folds: int) -> Array:
    """Return each row's fold, or -1 for a class of one row, which is always trained on.

    ``codes`` numbers the classes from 0. Exact copies of a row share its fold, and so
    do a subject's adjacent visits.
    """
    original = first_visits(rows, codes)[first_copies(rows)]
    distinct, place, copies = np.unique(
        original, return_inverse=True, return_counts=True
    )
    codes, counts = codes[distinct], np.bincount(codes[distinct])
    n_folds = min(n_folds, counts.max())
    if n_folds < 2:
        return np.full(len(rows), -1)
    n_rounds = -(-N_RUNS // n_folds)
    gaps = gaps_between_neighbours(
        rows if len(distinct) == len(rows) else rows.take(distinct)
    )
    run = _runs(gaps, min(n_rounds * n_folds, len(codes)), n_folds)
    table = sparse.coo_array((copies, (run, codes))).toarray()
    fold = _dealt(table, n_folds)[run]

    held = sparse.coo_array(
        (np.ones(len(codes)), (fold, codes)), (n_folds, len(counts))
    ).toarray()
    expected = counts / n_folds
    uneven = abs(held - expected).max(axis=0) > UNEVEN * np.sqrt(expected)
    uneven |= held.max(axis=0) > np.ceil(
        np.maximum(expected + np.sqrt(expected), counts / 2)
    )
    uneven |= held.max(axis=0) == counts
    # Rows sorted by label can be dealt exactly, at no cost to their neighbours.
    uneven |= np.count_nonzero(np.diff(codes)) < 2 * len(counts)
    start = 0
    for code, places in enumerate(rows_by_code(codes)):
        if uneven[code]:
            rounds = max(round(n_rounds * len(places) / len(codes)), 1)
            n_parts = min(rounds * n_folds, len(places))
            fold[places] = (
                start + np.arange(len(places)) * n_parts // len(places)
            ) % n_folds
            start += n_parts
    fold[counts[codes] == 1] = -1
    return fold[place]


def _runs(gaps: Array, n_runs: int, n_folds: int) -> Array:
    """Cut rows into runs of about equal length, where neighbours differ most."""
    n_rows = len(gaps) + 1
    cuts = np.arange(1, n_runs) * n_rows // n_runs - 1
    if gaps.mean() > ALIKE:
        return np.searchsorted(cuts, np.arange(n_rows))
    reach = (n_rows // n_runs - 1) // 2
    window = cuts[:, None] + np.arange(-reach, reach + 1)
    # The tilt keeps a cut where it was, unless a gap nearby is clearly wider.
    tilt = 1 - 0.5 * abs(window - cuts[:, None]) / max(reach, 1)
    cuts = window[
        np.arange(len(cuts)), (np.minimum(gaps[window], 1) * tilt).argmax(axis=1)
    ]
    # Near copies that outlast a run stay together too, if that leaves enough runs.
    apart = np.flatnonzero(gaps > NEAR)
    if (
        len(apart) >= 2 * n_folds
        and np.diff([-1, *apart, n_rows - 1]).max() <= n_rows / n_folds
    ):
        nearest = np.searchsorted((apart[1:] + apart[:-1]) / 2, cuts)
        cuts = np.unique(apart[nearest])
    return np.searchsorted(cuts, np.arange(n_rows))


def _dealt(table: Array, n_folds: int) -> Array:
    """Give each fold a run in every round, and level the counts of the classes."""
    table = table / np.sqrt(np.maximum(table.sum(axis=0), 1))
    held, fold = np.zeros((n_folds, table.shape[1])), np.empty(len(table), np.intp)
    for start in range(0, len(table), n_folds):
        runs = table[start : start + n_folds]
        _, chosen = linear_sum_assignment((runs @ held.T).round(9))
        fold[start : start + n_folds] = chosen
        held[chosen] += runs
    turn = np.arange(len(table)) // n_folds
    same_round = turn[:, None] == turn
    for _ in range(len(table)):
        # By how much each exchange of two runs would change the sum of squared counts.
        lean, overlap = table @ held[fold].T, table @ table.T
        change = lean - lean.diagonal()[:, None] + overlap.diagonal()[:, None] - overlap
        change = np.where(same_round, change + change.T, 0).round(9)
        first, second = np.unravel_index(change.argmin(), change.shape)
        if change[first, second] >= 0:
            break
        held[fold[first]] += table[second] - table[first]
        held[fold[second]] += table[first] - table[second]
        fold[[first, second]] = fold[[second, first]]
    return fold
