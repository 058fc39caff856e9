"""Folds of a sample of scores, as shares of each row's weight."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from .._scores import Array, Sample
from .._validation import check_integer
from ._temperature_search import fit_temperature, tempered

# A fold is the weights of its training rows and of its held-out rows.
Fold = tuple[Array, Array]


def make_folds(sample: Sample, cv: Any) -> list[Fold]:
    """Split a sample, leaving out folds that lack training or held-out rows.

    A splitter sees all the caller's rows, those of zero weight included.
    """
    if isinstance(cv, Integral):
        shares = _shares_by_content(sample, check_integer("cv", cv, at_least=2))
        return _usable([(1 - share, share) for share in shares], sample)
    y = np.zeros(sample.n_input_rows, dtype=np.intp)
    y[sample.rows] = sample.y
    every = np.arange(len(y))
    try:
        pairs = [
            (np.isin(sample.rows, every[train]), np.isin(sample.rows, every[test]))
            for train, test in check_cv(cv, y, classifier=True).split(y[:, None], y)
        ]
    except (IndexError, ValueError) as error:
        raise ValueError(
            f"cv cannot split these {len(y)} rows: {error} For a group splitter, pass "
            "list(splitter.split(scores, y, groups))."
        ) from error
    if not (folds := _usable(pairs, sample)):
        raise ValueError("No split of cv has both training and held-out rows.")
    return folds


def _usable(shares: list[Fold], sample: Sample) -> list[Fold]:
    return [
        (sample.weight * train, sample.weight * test)
        for train, test in shares
        if train.any() and test.any()
    ]


def _shares_by_content(sample: Sample, n_folds: int) -> Array:
    """Deal rows to folds by what they hold, so that their order does not matter.

    Distinct rows are dealt in turn, in order of confidence, and a row's copies go with
    it: otherwise they would leak into its own test. Discrete scores, as of trees,
    repeat by chance instead. Those copies are spread at random, or no fold would be
    typical.
    """
    confidence, fingerprint = _row_keys(sample)
    score_id = _tie_ranks(confidence) * len(sample) + _tie_ranks(fingerprint)
    score_id = np.unique(score_id, return_inverse=True)[1]
    cells, cell = np.unique(score_id * sample.n_classes + sample.y, return_inverse=True)
    copies = np.maximum(np.rint(np.bincount(cell, sample.weight)), 1).astype(np.int64)
    cell_score = cells // sample.n_classes
    several_labels = np.bincount(cell_score)[cell_score] > 1
    by_chance = several_labels | (copies > max(5, sample.size / 50))
    return deal(copies, by_chance, n_folds)[cell].T


def deal(copies: Array, spread: Array, n_folds: int) -> Array:
    """Return each cell's share in each fold: whole and in turn, unless ``spread``."""
    shares = np.eye(n_folds)[np.arange(len(copies)) % n_folds]
    even = np.full(n_folds, 1 / n_folds)
    drawn = np.random.default_rng(0).multinomial(copies[spread], even)
    shares[spread] = drawn / copies[spread, None]
    return shares


def _row_keys(sample: Sample) -> tuple[Array, Array]:
    """Return a key that ignores the order of the classes, and one that does not."""
    temperature = fit_temperature(sample).value
    direction = np.sin(np.arange(1, sample.n_classes + 1))
    confidence, fingerprint = np.empty((2, len(sample)))
    for rows in sample.scores.blocks():
        root = np.sqrt(tempered(sample.scores.take(rows), temperature, smoothing=0))
        confidence[rows], fingerprint[rows] = root.sum(axis=1), root @ direction
    return confidence, fingerprint


def _tie_ranks(values: Array) -> Array:
    """Rank values, giving one rank to those that differ by rounding alone."""
    order = values.argsort()
    ranks = np.empty(len(values), dtype=np.int64)
    ranks[order] = np.append(0, np.diff(values[order]) > 1e-11).cumsum()
    return ranks
