"""Keys by which rows of scores are dealt to folds."""

import numpy as np

from .._arrays import SCORE_RESOLUTION, Array, grid_codes, row_sums
from .._inputs import Sample
from ..losses import LOG_LOSS
from ._temperature_search import fit_temperature, tempered


def score_keys(sample: Sample) -> tuple[Array, Array]:
    """Rank rows by confidence; scores that differ by rounding or scale alone tie."""
    temperature = fit_temperature(sample).value
    dtype = sample.scores.fit_dtype
    direction = np.sin(np.arange(1, sample.n_classes + 1), dtype=dtype)
    # The first key ignores the order of the classes, and the second does not.
    confidence, fingerprint = np.empty((2, len(sample)))
    for rows in sample.scores.blocks():
        root = np.sqrt(tempered(sample.scores.take(rows), temperature, 0, dtype=dtype))
        confidence[rows], fingerprint[rows] = row_sums(root), row_sums(root * direction)
    rank = _tie_ranks(confidence) * len(sample) + _tie_ranks(fingerprint)
    return rank, rank


def loss_keys(sample: Sample) -> tuple[Array, Array]:
    """Rank rows by their log loss, to a precision that rounding does not reach."""
    loss = grid_codes(LOG_LOSS.of_rows(sample) * (SCORE_RESOLUTION * 1e5))
    return loss, score_keys(sample)[1]


def _tie_ranks(values: Array) -> Array:
    """Rank values, giving one rank to those that differ by rounding alone."""
    order = values.argsort()
    ranks = np.empty(len(values), dtype=np.int64)
    ranks[order] = np.append(0, np.diff(values[order]) > 1e-11).cumsum()
    return ranks
