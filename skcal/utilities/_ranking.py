"""The order of the classes in each row. Equal probabilities rank by column order."""

from collections.abc import Callable
from typing import Any, NamedTuple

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


def ranking(
    sample: Sample, visit: Callable[[slice, Array, Any], None] | None = None
) -> Ranking:
    """Sort every row, once for all the utilities that are audited on ``sample``.

    If this call does the sorting, ``visit`` sees each block in ascending order.
    """
    if "ranking" not in sample.shared:
        head = np.empty((_head_size(sample), len(sample)))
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
            if visit is not None:
                visit(rows, ordered, divisor)
        for k in range(1, len(head)):
            head[k] += head[k - 1]
        # The margins cover float32 sums, and rows that miss 1 by rounding.
        tail = np.append(mass.cumsum()[-2::-1], 0) * 1.01 / sample.size + 2e-6
        sample.shared["ranking"] = Ranking(head, tail, ranks, class_mass)
    return sample.shared["ranking"]


def _head_size(sample: Sample) -> int:
    return min(chunk_size(sample), sample.n_classes, HEAD)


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
    deep = np.unique(ks[ks > _head_size(sample)])
    mass, starts = np.empty((len(deep), len(sample))), sample.n_classes - deep[::-1]

    def add_up(rows: slice, ordered: Array, divisor: Any) -> None:
        parts = np.add.reduceat(ordered, starts, axis=1, dtype=np.float64)
        mass[:, rows] = parts[:, ::-1].cumsum(axis=1).T / divisor

    if len(deep) and "ranking" in sample.shared:
        for rows in sample.scores.blocks():
            proba, divisor = sample.scores.unscaled(rows)
            add_up(rows, _ascending(proba), divisor)
    head = ranking(sample, add_up if len(deep) else None).head
    return [head[k - 1] if k <= len(head) else mass[deep.searchsorted(k)] for k in ks]
