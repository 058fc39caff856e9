"""A rough first calibration, on whose log-probabilities the flexible maps act.

Penalties pull a map toward this start, so it must already undo any gross fault: the
scale of the scores and, as far as the rows show one, their bias.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from .._arrays import PROBA_FLOOR, Array, Scores
from .._inputs import Sample
from ._shared_scale import fit_affine
from ._temperature_search import fit_temperature, tempered
from ._totals import missed_and_wasted

# With more classes than this, the biases are many enough to tell their own spread.
FEW_CLASSES = 12
# The inverse variances of the biases that are tried; the last stands for no bias.
PRECISIONS = np.geomspace(0.1, 1e4, 26)[:, None]
# Offsets further apart than this come before the smoothing, or it hides the scores.
WIDEST_LATE_OFFSET = 3.0


class LogFeatures(NamedTuple):
    """The settings of ``tempered``; a call returns the logarithm of its output."""

    temperature: float = 1.0
    smoothing: float = 0.0
    offset: Array | None = None
    floor: float = -np.inf

    def __call__(self, block: Scores, dtype: type[np.floating] = np.float64) -> Array:
        proba = tempered(block, *self, dtype=dtype)
        if not self.smoothing:
            np.maximum(proba, PROBA_FLOOR, out=proba)
        return np.log(proba, out=proba)


def fit_log_features(
    sample: Sample, biased: bool = True
) -> tuple[LogFeatures, Array | float]:
    """Return the start's features, and the offsets that are still to be added to them.

    One uniform row is mixed in, which bounds the features.
    """
    start = fit_start(sample, biased)
    kept = (1 - start.smoothing) * sample.size / (sample.size + 1)
    start = start._replace(smoothing=1 - kept)
    if start.offset is None or np.ptp(start.offset) > WIDEST_LATE_OFFSET:
        return start, 0.0
    return start._replace(offset=None), start.offset


def fit_start(sample: Sample, biased: bool = True) -> LogFeatures:
    """Fit a temperature and, if ``biased``, the offsets that noise does not explain."""
    pooled = fit_temperature(sample)
    plain = LogFeatures(pooled.value, pooled.smoothing)
    if not biased:
        if pooled.bound != "flat":
            return plain
        # Badly biased scores may rank well, and flattening them would lose that.
        affine = fit_affine(sample)
        return LogFeatures(affine.temperature, affine.smoothing, None, affine.floor)
    if "start" not in sample.shared:
        few = sample.n_classes <= FEW_CLASSES or pooled.bound == "flat"
        sample.shared["start"] = (_shrunk if few else _pooled)(sample, plain)
    return sample.shared["start"]


def _shrunk(sample: Sample, plain: LogFeatures) -> LogFeatures:
    """Move toward the fit with free biases, by James and Stein's share of the way."""
    affine = fit_affine(sample)
    free = LogFeatures(*affine[:4])
    gain = summed_loss(sample, plain) - summed_loss(sample, free)
    by_chance = (sample.n_classes - 1) / 2
    if gain <= by_chance:
        return plain
    if free.floor > -np.inf:
        return free
    share = 1 - by_chance / gain
    inverse = share / free.temperature + (1 - share) / plain.temperature
    return LogFeatures(1 / inverse, plain.smoothing, share * affine.bias)


def _pooled(sample: Sample, plain: LogFeatures) -> LogFeatures:
    """Offset each class by the ratio of the mass that it missed to what it wasted.

    The first is taken for a Poisson count around the second times a gamma factor, whose
    likeliest spread sets how far the ratios shrink toward 1.
    """
    scores = sample.scores
    blocks = (
        (rows, tempered(scores.take(rows), *plain, dtype=scores.fit_dtype))
        for rows in scores.blocks()
    )
    missed, wasted = missed_and_wasted(sample, blocks)
    a = PRECISIONS
    terms = gammaln(missed + a) - gammaln(a) + a * np.log(a)
    best = (terms - (missed + a) * np.log(wasted + a)).sum(axis=1).argmax()
    if best == len(a) - 1:
        return plain
    return plain._replace(offset=np.log((missed + a[best]) / (wasted + a[best])))


def summed_loss(sample: Sample, features: LogFeatures) -> float:
    """Return the summed log loss of the probabilities that the features stand for."""
    scores, own = sample.scores, np.empty(len(sample))
    for rows in scores.blocks():
        proba = tempered(scores.take(rows), *features, dtype=scores.fit_dtype)
        own[rows] = proba[np.arange(len(proba)), sample.y[rows]]
    return float(-sample.weight @ np.log(np.maximum(own, PROBA_FLOOR)))
