"""Telling classes that are ruled out from probabilities that happen to be 0."""

import numpy as np
from scipy.special import logsumexp

from .._arrays import Array
from ._sample import Sample

# Finite logits this low, or near the level of masks, suggest that zeros underflowed.
NEAR_UNDERFLOW = -80.0
N_LOWEST = 20
INSPECTED_ENTRIES = 2**15
# Rounding moves the logarithm of a row's sum by up to these: in decimals, in float32.
COARSE_ROUNDING, FINE_ROUNDING = 0.02, 1e-5


def zeros_are_masks(sample: Sample) -> bool:
    """Tell whether a class of probability 0 should stay impossible.

    It should not if a label says otherwise, or if the zero may be a count of no votes,
    a rounding, an underflow or a class that a list of the likeliest left out. Those do
    come true, however few rows have shown it.
    """
    if sample.n_classes == 2:
        return False
    step = 1 + len(sample) * sample.n_classes // INSPECTED_ENTRIES
    scores = sample.scores.take(slice(None, None, step))
    logits = scores.log_scores()
    possible = logits > -1e30
    lowest = logits.min(where=possible, initial=0)
    log_sum = np.zeros(1)
    if scores.is_logits:
        log_sum = logsumexp(scores.raw_logits().astype(np.float64), axis=1)
        if _truncated(log_sum, possible):
            return False
    if abs(log_sum).max() > COARSE_ROUNDING:
        # Logits that are not the logarithms of probabilities are masked on purpose.
        deliberate = lowest > scores.impossible / 2
    else:
        deliberate = (
            not possible.all()
            and lowest > NEAR_UNDERFLOW
            and possible.sum(axis=1).min() > 1
            and not _on_a_grid(scores.proba())
        )
    return bool(deliberate) and not _zero_came_true(sample)


def _truncated(log_sum: Array, possible: Array) -> bool:
    """Tell whether logits are the log-probabilities of each row's likeliest classes.

    No row then sums to more than 1, and rows with a gap fall short by more than
    rounding, which errs as far upward. The likeliest class alone has at least 1 / C.
    """
    highest = log_sum.max()
    shortfall = -log_sum.min(where=~possible.all(axis=1), initial=0)
    return bool(
        -np.log(possible.shape[1]) < highest < COARSE_ROUNDING
        and shortfall > max(3 * highest, FINE_ROUNDING)
    )


def _on_a_grid(proba: Array) -> bool:
    """Tell whether the smallest probabilities of distinct rows repeat, as votes do."""
    distinct = np.unique(proba, axis=0)
    smallest = np.sort(distinct[distinct > 0])[:N_LOWEST]
    return len(smallest) < N_LOWEST or (np.diff(np.log(smallest)) < 1e-9).any()


def _zero_came_true(sample: Sample) -> bool:
    scores = sample.scores
    rows = np.arange(len(scores)) if scores.index is None else scores.index
    own = scores.values[rows, sample.y].astype(np.float64)
    # Only the rows whose label has a far lower score than usual need a closer look.
    low = np.median(own) + scores.impossible / 2 if scores.is_logits else 0.0
    suspects = sample.take(own <= max(low, -1e30))
    return any(
        suspects.scores.log_scores(rows)[np.arange(len(y)), y].min() <= -1e30
        for rows in suspects.scores.blocks()
        for y in [suspects.y[rows]]
    )
