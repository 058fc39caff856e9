"""The weights of a blend of predictions."""

import numpy as np
from scipy.special import softmax

from ..._arrays import Array
from ..._softmax import likeliest_mixture

# Imaginary rows, each of which only one candidate predicts. They keep a small sample
# from putting all its weight on a chance winner.
PRIOR_ROWS = 3.0
# A candidate's share of them falls by this rate with each nat that it loses.
PRIOR_DECAY = 0.4
# A candidate below this share of the heaviest costs more time than it gains.
LEAST_SHARE = 0.05
LEAST_WEIGHT = 1e-3
# The summed held-out gain, in nats, that chance alone gives a few candidates.
CHANCE_GAIN = 4.0
MOST_SHRINKAGE = 0.6


def phased_weights(
    likelihood: Array, weight: Array, unchanged: Array, trust: Array, admission: Array
) -> Array:
    """Average blends, so that each candidate takes part in its share ``admission``."""
    levels, blend = np.unique(admission), np.zeros(len(admission))
    for level, share in zip(levels, np.diff(levels, prepend=0), strict=True):
        at = admission >= level
        part = blend_weights(likelihood[:, at], weight, unchanged[at], trust[at])
        blend[at] += share * part
    return blend


def contenders(
    likelihood: Array, weight: Array, unchanged: Array, admission: Array
) -> Array:
    """Return the columns that have a part in the best blends on some of the rows."""
    kept = unchanged.copy()
    # A candidate that is being phased in cannot stand in for those that it beats.
    for level in np.unique(admission):
        at = admission >= level
        blend = likeliest_mixture(likelihood[:, at], weight, np.full(at.sum(), 0.1))
        kept[at] |= blend >= LEAST_SHARE * blend.max()
    return np.flatnonzero(kept)


def blend_weights(
    likelihood: Array, weight: Array, unchanged: Array, trust: Array | float = 1.0
) -> Array:
    """Return convex weights for the columns of held-out true-class probabilities.

    ``unchanged`` marks the candidates that leave the scores as they are. The blend
    falls back on them as far as its gain over them could be noise. ``trust`` is
    how likely each candidate seems beforehand, relatively.
    """
    loss = -weight @ np.log(likelihood)
    merit = np.log(trust) - PRIOR_DECAY * loss
    # A little of every candidate makes the best blend unique.
    prior = PRIOR_ROWS * softmax(merit) + 0.01
    blend = likeliest_mixture(likelihood, weight, prior)
    # The unchanged scores cost no time, and even a little of them bounds the harm.
    # But a little of scores that are far off would swamp the total of a rare class.
    spared = unchanged & (loss <= 2 * loss.min())
    blend[~spared & (blend < LEAST_SHARE * blend.max())] = 0
    blend /= blend.sum()
    if unchanged.any():
        fallback = unchanged / unchanged.sum()
        gain = weight @ np.log((likelihood @ blend) / (likelihood @ fallback))
        shrinkage = MOST_SHRINKAGE * np.exp(-max(gain, 0) / CHANCE_GAIN)
        blend += shrinkage * (fallback - blend)
    blend[blend < LEAST_WEIGHT] = 0
    return blend / blend.sum()
