"""Whether the caller's own folds give scores that would mislead a map."""

import numpy as np

from .._arrays import Array
from .._inputs import Rows, Sample
from .._misreads import Split
from .._noise import Observations, quantile_bins
from ._likeness import ALIKE, NEAR, first_copies, gaps_between_neighbours

# Folds are looked into if one's total residual is off by so many standard errors, or if
# this share of the held-out rows has a copy, or a near one, among the training rows.
BIASED, LEAKED = 4.0, 0.1
N_BINS = 10
# The share of the log loss that a map from the caller's folds may add.
HARMLESS = 0.02


def is_suspect(rows: Rows, splits: list[Split], sample: Sample) -> bool:
    """Tell whether folds may make models extrapolate, or let them see their test.

    ``sample`` holds the scores of each test set in turn. Folds of the caller's groups,
    and those that only look ahead, mean to be unlike the others.
    """
    looks_ahead = all(train.max() < test.min() for train, test in splits)
    if rows.groups is not None or looks_ahead:
        return False
    predicted, hit = _event(sample)
    fold = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
    residual = hit - predicted - np.mean(hit - predicted)
    noise = np.sqrt(np.bincount(fold) * residual.var())
    if (abs(np.bincount(fold, residual)) > BIASED * noise).any():
        return True
    original, gaps = first_copies(rows), gaps_between_neighbours(rows)
    near = (gaps < NEAR) & (gaps.mean() <= ALIKE)
    leaked = 0
    for train, test in splits:
        trained = np.bincount(train, minlength=len(rows)) > 0
        beside = np.append(near & trained[1:], False) | np.append(
            False, near & trained[:-1]
        )
        leaked += (np.isin(original[test], original[train]) | beside[test]).sum()
    return leaked > LEAKED * len(fold)


def refuse_misleading(own: Sample, default: Sample) -> None:
    """Refuse folds whose curve clearly fails on the scores of the default folds."""
    predicted, hit = _event(default)
    losses = [
        -np.log(np.where(hit, chance, 1 - chance))
        for chance in (np.interp(predicted, *_curve(each)) for each in (own, default))
    ]
    observations = Observations.of(default)
    theirs, least = (observations.share @ each for each in losses)
    error = np.sqrt(observations.variance_of_mean(losses[0] - losses[1]))
    # The default's curve is judged on its own rows, and each curve has its noise.
    if theirs - least > HARMLESS * least + 2 * error + N_BINS / len(default):
        raise ValueError(
            "The folds of cv give scores unlike the model's on new rows: a curve "
            f"fitted to them raises the log loss from {least:.3g} to {theirs:.3g}. "
            "They hold out whole blocks of ordered rows, or split copies of a row. "
            "Pass an integer cv, or pass groups if each fold stands for a new site."
        )


def _event(sample: Sample) -> tuple[Array, Array]:
    """Return the chance and the outcome of the second class, or of the top one."""
    predicted, hit = np.empty((2, len(sample)))
    for rows in sample.scores.blocks():
        proba = sample.scores.proba(rows)
        column = 1 if sample.n_classes == 2 else proba.argmax(axis=1)
        predicted[rows], hit[rows] = (
            proba[np.arange(len(proba)), column],
            sample.y[rows] == column,
        )
    return predicted, hit


def _curve(sample: Sample) -> tuple[Array, Array]:
    predicted, hit = _event(sample)
    weight = Observations.of(sample).effective_weights()
    bins = np.unique(quantile_bins(predicted, weight, N_BINS), return_inverse=True)[1]
    size = np.bincount(bins, weight)
    return np.bincount(bins, weight * predicted) / size, (
        np.bincount(bins, weight * hit) + 0.5
    ) / (size + 1)
