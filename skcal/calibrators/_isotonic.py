"""Isotonic calibration."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from .._scores import Array, Sample, Scores, smooth
from .._validation import check_flag
from ._base import BaseCalibrator

# Scores this close, relatively, differ by rounding alone.
TIE = 1e-12
# Interpolating between smaller scores would overflow.
SMALLEST = 1e-200


def isotonic_curve(
    hit_scores: Array,
    hit_weight: Array,
    entries: Iterable[tuple[Array, Array]],
    strict: bool,
) -> Array:
    """Return the ``(2, n_knots)`` knots of the isotonic fit of 0/1 outcomes on scores.

    ``entries`` yields the scores and weights of all outcomes, hits included. The misses
    that follow a hit always share its fitted value, so they are pooled with it up
    front, and only the hits need sorting.
    """
    edges = np.unique(np.maximum(hit_scores, SMALLEST)) * (1 - TIE)
    n_runs = len(edges) + 1
    weight, score_sum, highest = np.zeros((3, n_runs))
    for scores, entry_weight in entries:
        scores = np.maximum(scores, SMALLEST)
        run = np.searchsorted(edges, scores, side="right")
        weight += np.bincount(run, entry_weight, n_runs)
        score_sum += np.bincount(run, entry_weight * scores, n_runs)
        np.maximum.at(highest, run, scores)
    run = np.searchsorted(edges, np.maximum(hit_scores, SMALLEST), side="right")
    used = weight > 0
    hits = np.bincount(run, hit_weight, n_runs)[used]
    weight, score_sum, highest = weight[used], score_sum[used], highest[used]
    lowest = np.append(0, edges)[used]

    fitted = isotonic_regression(hits / weight, weights=weight).x
    starts = np.flatnonzero(np.diff(fitted, prepend=-1) > TIE)
    if not strict:
        ends = np.append(starts[1:], len(fitted)) - 1
        x = np.column_stack([lowest[starts], highest[ends]]).ravel()
        return np.array([np.maximum.accumulate(x), np.repeat(fitted[starts], 2)])

    weight, hits, score_sum = np.add.reduceat([weight, hits, score_sum], starts, axis=1)
    centre = score_sum / weight
    # One row at the step's own score keeps small steps away from 0 and 1.
    value = isotonic_regression((hits + centre) / (weight + 1), weights=weight + 1).x
    first = [[0.0], [0.0]] if centre[0] > 2 * SMALLEST else [[], []]
    last = [[1.0], [1.0]] if centre[-1] < 1 - TIE else [[], []]
    return np.hstack([first, [centre, value], last])


class IsotonicCalibration(BaseCalibrator):
    """A non-decreasing curve from each class's probability to its frequency.

    Rows are normalised afterwards. One uniform row's worth of mass is mixed in, so
    that no class gets probability 0.

    Parameters
    ----------
    per_class : bool, default=True
        Whether each class has its own one-vs-rest curve. One shared curve needs far
        fewer rows, and never reverses the order of the classes in a row.
    strict : bool, default=False
        Whether to join the centres of the steps instead of following the steps. The
        curve then increases strictly and makes no ties, so a binary problem keeps its
        ROC AUC.
    input_type : {"proba", "logits"}, default="proba"
        What ``X`` holds.
    classes : array-like, default=None
        The label of each column; see :class:`BaseCalibrator`.

    Attributes
    ----------
    curves_ : list of ndarray of shape (2, n_knots)
        The scores and values between which each curve is linear.

    Examples
    --------
    >>> from skcal import IsotonicCalibration
    >>> scores, y = [0.1, 0.2, 0.3, 0.4] * 100, [0, 1, 0, 1] * 100
    >>> IsotonicCalibration().fit(scores, y).transform([0.2, 0.3]).round(2)
    array([[0.5, 0.5],
           [0.5, 0.5]])
    """

    def __init__(
        self,
        *,
        per_class: bool = True,
        strict: bool = False,
        input_type: str = "proba",
        classes: Any = None,
    ) -> None:
        super().__init__(input_type=input_type, classes=classes)
        self.per_class = per_class
        self.strict = strict

    def _fit(self, sample: Sample) -> None:
        strict = check_flag("strict", self.strict)
        proba, y, weight = sample.scores.proba(), sample.y, sample.weight
        hit_scores = proba[np.arange(len(y)), y]
        if check_flag("per_class", self.per_class):
            self.curves_ = [
                isotonic_curve(
                    hit_scores[y == c], weight[y == c], [(proba[:, c], weight)], strict
                )
                for c in range(sample.n_classes)
            ]
        else:
            entries = (
                (proba[rows].ravel(), np.repeat(weight[rows], sample.n_classes))
                for rows in sample.scores.blocks(2**20)
            )
            self.curves_ = [isotonic_curve(hit_scores, weight, entries, strict)]
        self._size, self._strict = sample.size, strict

    def _block_entries(self) -> int:
        # Each curve costs one call per block, whatever the block's height.
        return 4096 * max(len(self.curves_), 16)

    def _apply(self, block: Scores) -> Array:
        proba = np.maximum(block.proba(), SMALLEST)
        if len(self.curves_) == 1:
            mapped = np.interp(proba, *self.curves_[0])
        else:
            mapped = np.column_stack(
                [np.interp(x, *c) for x, c in zip(proba.T, self.curves_, strict=True)]
            )
        if self._strict:
            mapped += (proba - mapped) / (self._size + 1)
        mapped = smooth(mapped, self._size)
        return mapped / mapped.sum(axis=1, keepdims=True)
