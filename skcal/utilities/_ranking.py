"""The order of the classes in each row. Equal probabilities rank by column order."""

from typing import NamedTuple

import numpy as np

from .._arrays import NUMPY, UTILITY_BLOCK_ENTRIES, Array
from .._inputs import Sample
from ._base import chunk_size

# Top-k errors shrink with k, so most searches never look past this.
HEAD = 100


class Ranking(NamedTuple):
    """What one sorting pass learns about a sample.

    ``head[k - 1]`` is each row's top-k mass for the first few k, ``tail[k - 1]`` bounds
    the mean mass outside the top k, and ``ranks`` places the true class, from 0.
    ``class_mass`` sums each class's weighted probability, to spare another pass.
    """

    head: Array
    tail: Array
    ranks: Array
    class_mass: Array


def descending(proba: Array) -> Array:
    """Return each row's probabilities from the largest to the smallest."""
    return _ascending(proba)[:, ::-1]


def _ascending(proba: Array) -> Array:
    # Non-negative floats order as their bits do, and integers sort faster.
    return np.sort(proba.view(f"i{proba.itemsize}"), axis=1).view(proba.dtype)


def ranking(sample: Sample) -> Ranking:
    """Sort every row, once for all the utilities that are audited on ``sample``."""
    if "ranking" not in sample.shared:
        head = np.empty((min(chunk_size(sample), sample.n_classes, HEAD), len(sample)))
        mass, class_mass = np.zeros((2, sample.n_classes))
        ranks = np.empty(len(sample), dtype=np.int32)
        for rows in sample.scores.blocks(UTILITY_BLOCK_ENTRIES):
            proba, divisor = sample.scores.unscaled(rows)
            ordered = _ascending(proba)
            head[:, rows] = ordered[:, ::-1][:, : len(head)].T / divisor
            weight = (sample.weight[rows] / divisor).astype(proba.dtype)
            mass += np.einsum("i,ij->j", weight, ordered)
            class_mass += np.einsum("i,ij->j", weight, proba)
            ranks[rows] = _true_class_ranks(proba, ordered, sample.y[rows])
        for k in range(1, len(head)):
            head[k] += head[k - 1]
        # The margins cover float32 sums, and rows that miss 1 by rounding.
        tail = np.append(mass.cumsum()[-2::-1], 0) * 1.01 / sample.size + 2e-6
        sample.shared["ranking"] = Ranking(head, tail, ranks, class_mass)
    return sample.shared["ranking"]


def _true_class_ranks(proba: Array, ordered: Array, y: Array) -> Array:
    every, n_classes = np.arange(len(y)), proba.shape[1]
    own = proba[every, y]
    # Bisect all rows at once for the last entry equal to the true class's.
    flat, starts = ordered.ravel(), every * n_classes
    last, span = starts.copy(), n_classes
    while half := span // 2:
        last += half * (flat.take(last + half) <= own)
        span -= half
    last -= starts
    ranks = n_classes - 1 - last
    tied = np.flatnonzero((last > 0) & (ordered[every, last - 1] == own))
    if len(tied):
        earlier = np.arange(n_classes) < y[tied, None]
        ranks[tied] += ((proba[tied] == own[tied, None]) & earlier).sum(axis=1)
    return ranks


def label_ranks(sample: Sample, labels: Array) -> Array:
    """Return the rank of each label, for labels of shape ``(..., n_rows)``."""
    if labels is sample.y:
        return ranking(sample).ranks
    ranks = np.empty(labels.shape, dtype=np.int32)
    for rows in sample.scores.blocks():
        table = NUMPY.ranks(sample.scores.unscaled(rows)[0])
        ranks[..., rows] = table[np.arange(len(table)), labels[..., rows]]
    return ranks


def top_mass(sample: Sample, ks: Array) -> list[Array]:
    """Return each row's top-k mass for each of ``ks``."""
    head = ranking(sample).head
    if ks.max() <= len(head):
        return [head[k - 1] for k in ks]
    mass = np.empty((len(ks), len(sample)))
    for rows in sample.scores.blocks():
        proba, divisor = sample.scores.unscaled(rows)
        top = descending(proba)[:, : ks.max()]
        mass[:, rows] = top.cumsum(axis=1, dtype=np.float64)[:, ks - 1].T / divisor
    return list(mass)
