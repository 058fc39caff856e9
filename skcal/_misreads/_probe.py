"""A bounded number of rows, and how clearly some scores foretell their labels."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from .._arrays import Array
from .._inputs import Sample
from .._noise import Observations, read_for_audit

# Not 0: data simulated from that seed would decide which of its rows are drawn.
SEED = 482_613_907
# No check reads more rows of one class than this, nor counts more observations.
MOST_PER_CLASS = 2000
# A larger table is not searched for counts: it has rows enough without them.
MOST_COUNTED_ENTRIES = 2**16
# Unrelated scores reach this log likelihood ratio a few times in a million.
SURE = 10.5
SLOPES = np.geomspace(0.08, 8, 10)


def class_counts(sample: Sample) -> Array:
    """Return the number of rows of each class: the one pass over all the labels."""
    if "class_counts" not in sample.shared:
        sample.shared["class_counts"] = np.bincount(sample.y, None, sample.n_classes)
    return sample.shared["class_counts"]


def some_of_each_class(sample: Sample, wanted: Array) -> Array:
    """Return the positions of about ``wanted[k]`` rows of each class, or of all."""
    y, counts = sample.y, class_counts(sample)
    chance = np.where(counts > 0, wanted / counts.clip(1), 0)
    if (chance[chance > 0] >= 1).all():
        return np.flatnonzero((chance > 0)[y])
    generator = np.random.default_rng(SEED)
    # Thin all rows as far as the rarest class allows, and then the common classes.
    if (first := chance.max()) > 0.2:
        return np.flatnonzero(generator.random(len(y), np.float32) < chance[y])
    rows = np.sort(generator.choice(len(y), round(first * len(y)), replace=False))
    return rows[first * generator.random(len(rows)) < chance[y[rows]]]


def normal_scores(values: Array, weight: Array) -> Array:
    """Replace each column by the normal quantiles of its weighted midranks."""
    scores = np.empty(values.shape)
    for at, column in enumerate(values.T):
        level = np.unique(column, return_inverse=True)[1]
        share = np.bincount(level, weight) / weight.sum()
        scores[:, at] = ndtri((share.cumsum() - share / 2).clip(1e-6, 1 - 1e-6))[level]
    return scores


def margins(logits: Array, weight: Array) -> Array:
    """Return the normal scores of each centred column's lead over the best other."""
    logits = logits - weight @ logits / weight.sum()
    second, first = np.sort(logits, axis=1)[:, -2:].T[:, :, None]
    lead = logits - np.where(logits == first, second, first)
    # Rounding must not rank rows whose scores are equal.
    return normal_scores((lead / max(abs(logits).max(), 1e-3)).round(9), weight)


def evidence_weights(sample: Sample, rows: Array, weight_type: str) -> Array:
    """Return how many observations each of these rows is worth, clusters aside."""
    probe = sample.take(rows)
    if sample.weighted and len(sample) * sample.n_classes <= MOST_COUNTED_ENTRIES:
        probe = read_for_audit(sample, weight_type).take(rows)
    if weight_type != "counts" and not Observations.of(probe).are_counted:
        probe = replace(probe, weight=probe.weight / _n_copies(probe))
    # Whether scores and labels are related does not depend on the class shares.
    weight = np.empty(len(probe))
    for label in np.unique(probe.y):
        own = probe.y == label
        worth = Observations(probe.weight[own], probe.unit_weight[own])
        weight[own] = worth.effective_weights()
        weight[own] /= max(weight[own].sum() / MOST_PER_CLASS, 1)
    return weight


def _n_copies(probe: Sample) -> Array:
    """Return among how many exact copies each row shares one observation.

    Equal scores are a coincidence where they come with several labels, or are all that
    hard predictions can be.
    """
    logits = np.arcsinh(probe.scores.log_scores().clip(-1e30))
    mixer = np.random.default_rng(SEED).random(probe.n_classes)
    key = np.unique((logits * mixer).sum(axis=1), return_inverse=True)[1]
    cell = np.unique(key * probe.n_classes + probe.y, return_inverse=True)[1]
    n_keys, n_cells = key.max() + 1, cell.max() + 1
    if n_cells > 1.1 * n_keys or n_keys <= len(np.unique(probe.y)) + 1:
        return np.ones(len(probe))
    return np.bincount(cell)[cell]


def joint_design_effect(probe: Sample, y: Array, scores: Array, weight: Array) -> float:
    """Return by what factor clusters raise the variance of a chance association.

    It takes both scores and labels that are alike within clusters.
    """
    observations = Observations(weight, weight.clip(max=1), probe.clusters)
    if not observations.are_clustered:
        return 1.0
    observations = replace(observations, unit_weight=np.ones(len(weight)))
    size = max(weight.sum() / (observations.degrees_of_freedom + 1) - 1, 1e-9)
    effects = [
        min(observations.design_effect(scores[:, k]) - 1, size)
        * min(observations.design_effect(1.0 * (y == k)) - 1, size)
        for k in np.argsort(-np.bincount(y, weight))[:4]
    ]
    return 1 + max(effects) / size


def log_likelihood_ratio(scores: Array, y: Array, weight: Array) -> float:
    """Return how much better than the class shares these normal scores foretell ``y``.

    The model is a softmax with one positive slope and a bias per class.
    """
    totals = np.bincount(y, weight)
    own = weight @ scores[np.arange(len(y)), y]
    bias, best = totals / totals.sum(), 0.0
    for slope in SLOPES:
        odds = np.exp(slope * scores)
        # Iterative scaling, from the biases of the slope before.
        for _ in range(4):
            bias = totals / ((weight / (odds @ bias)) @ odds)
        gain = slope * own + totals @ np.log(bias) - weight @ np.log(odds @ bias)
        if (gain := gain + total_entropy(totals)) < best:
            break
        best = gain
    return float(best)


def total_entropy(totals: Array) -> float:
    """Return the log likelihood ratio of a perfect forecast of these class totals."""
    return float(totals @ np.log(totals.sum() / totals))
