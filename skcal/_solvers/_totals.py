"""Predictions rescaled to the labels' totals, as a prior for cells of few rows."""

import numpy as np

from .._data import Array, normalised

N_ROUNDS = 20


def match_totals(proba: Array, weight: Array, totals: Array) -> Array:
    """Scale each class of positive ``proba`` until it expects its total plus a half."""
    ratio = np.ones(len(totals))
    for _ in range(N_ROUNDS):
        ratio = (totals + 0.5) / ((weight / (proba @ ratio)) @ proba)
        ratio /= ratio.max()
    return normalised(proba * ratio)
