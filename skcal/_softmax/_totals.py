"""Comparing and matching the predicted and the observed total of each class."""

from collections.abc import Iterable

import numpy as np

from .._arrays import Array, normalised
from .._inputs import Sample

N_ROUNDS = 20


def match_totals(
    proba: Array, weight: Array, totals: Array, extra: float = 0.5
) -> Array:
    """Scale each class of positive ``proba`` to its total plus ``extra`` rows."""
    return normalised(proba * matching_factors(proba, weight, totals, extra))


def matching_factors(proba: Array, weight: Array, totals: Array, extra: float) -> Array:
    """Return the factors of ``match_totals``, the largest of which is 1."""
    ratio = np.ones(len(totals))
    for _ in range(N_ROUNDS):
        ratio = (totals + extra) / ((weight / (proba @ ratio)) @ proba)
        ratio /= ratio.max()
    return ratio


def missed_and_wasted(
    sample: Sample, blocks: Iterable[tuple[slice, Array]]
) -> tuple[Array, Array]:
    """Return the mass that each class lacks on its own rows, and has on the others.

    The logarithm of their ratio is about the bias that the class needs. ``blocks``
    yields rows with their probabilities, which are overwritten.
    """
    wasted, own = np.zeros(sample.n_classes), np.empty(len(sample))
    for rows, proba in blocks:
        truth = np.arange(len(proba)), sample.y[rows]
        own[rows], proba[truth] = proba[truth], 0
        wasted += np.einsum("i,ij->j", sample.weight[rows].astype(proba.dtype), proba)
    return np.bincount(sample.y, sample.weight * (1 - own), len(wasted)), wasted
