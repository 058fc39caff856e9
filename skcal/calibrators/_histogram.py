"""Histogram binning."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._arrays import (
    NUMPY,
    SCORE_RESOLUTION,
    Array,
    Namespace,
    Tensor,
    grid_codes,
    normalised,
    row_blocks,
    smooth,
    sortable_rows,
)
from .._estimator import Block
from .._inputs import (
    Sample,
    check_bins,
    check_number,
    check_option,
)
from .._noise import quantile_edges
from .._softmax import WeightedProblem, match_totals, unsaturated
from ..losses import LOG_LOSS, Loss
from ._base import BaseCalibrator

MAX_TABLE_ENTRIES = 10**8
# The lead of the top logit beyond which each kind of cell stops telling rows apart.
WIDEST_LEAD = {"quantile": 25.0, "uniform": 100.0, "distinct": 13.0}


class HistogramBinning(BaseCalibrator):
    """Predict the label frequencies of the cell that the scores fall in.

    With two classes a cell is a bin of the second class's probability. With more, it
    is a top class together with a bin of its probability; what the scores say about
    the other classes is lost, so this map suits few classes and many rows. Scores in
    a cell that had no calibration rows are returned almost unchanged.

    Parameters
    ----------
    n_bins : int, default=15
        The number of bins. Ties can leave fewer quantile bins.
    strategy : {"quantile", "uniform", "distinct"}, default="quantile"
        Bins of equal weight or of equal width, or a cell for each distinct row of
        probabilities (to six decimals).
    alpha : float, default=1.0
        Keeps labels that a cell never saw possible: in a cell of ``n`` rows, no
        probability falls below ``alpha / (n + alpha)`` times its mean input, with
        the inputs rescaled to the labels' totals. Up to 1, a cell that saw every label
        predicts its exact frequencies.
    input_type, classes, weight_type
        How to read ``X`` and the weights; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    bin_edges_ : ndarray or None
        The edges between bins; None for distinct cells.
    cells_ : ndarray
        The sorted integer code of each cell that had rows.
    cell_proba_ : ndarray of shape (n_cells, n_classes)
        The prediction of each of those cells.
    temperature_, offset_ : float, and ndarray or None
        Logits too wide or narrow for a softmax to keep their order are first mapped to
        ``softmax(logits / temperature_ + offset_)``. Otherwise these are 1 and None.
    sample_size_ : float
        The total weight of the calibration rows.
    classes_ : ndarray of shape (n_classes,)
        The label of each column.

    See Also
    --------
    IsotonicCalibration : Steps that rise, at places that the labels choose.

    References
    ----------
    Zadrozny and Elkan, "Obtaining calibrated probability estimates from decision trees
    and naive Bayesian classifiers", ICML 2001.

    Examples
    --------
    >>> from skcal import HistogramBinning
    >>> scores = [0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9]
    >>> binning = HistogramBinning(n_bins=2).fit(scores, [0, 1, 0, 0, 1, 0, 1, 1])
    >>> binning.transform([0.05, 0.95])
    array([[0.75, 0.25],
           [0.25, 0.75]])
    """

    cell_proba_: Array

    def __init__(
        self,
        *,
        n_bins: int = 15,
        strategy: str = "quantile",
        alpha: float = 1.0,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.n_bins = n_bins
        self.strategy = strategy
        self.alpha = alpha

    def _fit(self, sample: Sample) -> None:
        problem = self._weighted_problem(sample)
        problem.install(problem.solve(sample.weight, LOG_LOSS))

    def _weighted_problem(self, sample: Sample) -> WeightedProblem:
        n_bins = check_bins("n_bins", self.n_bins)
        alpha = check_number("alpha", self.alpha, at_least=0)
        check_option("strategy", self.strategy, list(WIDEST_LEAD))
        widest = WIDEST_LEAD[self.strategy]
        self.temperature_, self.offset_, scores = unsaturated(sample, True, widest)
        sample = replace(sample, scores=scores)
        self.bin_edges_: Array | None = None
        if self.strategy == "uniform":
            # A score that sits on an edge must not change bins with its rounding.
            self.bin_edges_ = np.arange(1, n_bins) / n_bins * (1 - SCORE_RESOLUTION)
        elif self.strategy == "quantile":
            values = [
                _binned_value(NUMPY, scores.proba(rows))[0][:, 0]
                for rows in scores.blocks()
            ]
            self.bin_edges_ = quantile_edges(
                np.concatenate(values), sample.weight, n_bins
            )
        codes = np.concatenate(
            [self._codes(NUMPY, scores.proba(rows)) for rows in scores.blocks()]
        )
        codes = codes if self.bin_edges_ is None else codes[:, 0]
        _, first, cell = np.unique(
            sortable_rows(codes), return_index=True, return_inverse=True
        )
        if len(first) * sample.n_classes > MAX_TABLE_ENTRIES:
            raise ValueError(
                f"HistogramBinning would store {len(first):,} cells of "
                f"{sample.n_classes:,} classes, above the limit of "
                f"{MAX_TABLE_ENTRIES:,} entries. Use fewer bins, or VectorScaling."
            )
        self.cells_, self.sample_size_ = codes[first], sample.size
        return _CellProblem(self, sample, cell, alpha)

    def _codes(self, xp: Namespace, proba: Tensor) -> Tensor:
        """Return a row of codes for each row of probabilities."""
        if self.bin_edges_ is None:
            return grid_codes(proba)
        value, top = _binned_value(xp, proba)
        codes = xp.bins(self.bin_edges_, value)
        return codes if top is None else codes + top * (len(self.bin_edges_) + 1)

    def _apply(self, block: Block, features: Any) -> Tensor:
        xp, proba = block.xp, block.rescaled(self.temperature_, self.offset_)
        cell = xp.find_rows(self.cells_, self._codes(xp, proba))
        return xp.where_rows(
            cell[:, None] < 0,
            lambda _, unseen: xp.normalised(smooth(unseen, self.sample_size_)),
            xp.lookup(self.cell_proba_, xp.at_least(cell, 0)),
            proba,
        )


class _CellProblem(WeightedProblem):
    """Choose a prediction per cell, above a floor that does not depend on weights."""

    exact_for = ("log", "brier")

    def __init__(
        self, binning: HistogramBinning, sample: Sample, cell: Array, alpha: float
    ) -> None:
        self.binning, self.cell, self.targets = binning, cell, sample.y
        self.shape = (len(binning.cells_), sample.n_classes)
        self.pooled = self._counts(sample.weight)
        inputs = np.zeros(self.shape)
        for rows in sample.scores.blocks():
            weighted = sample.scores.proba(rows) * sample.weight[rows, None]
            np.add.at(inputs, cell[rows], weighted)
        size = self.pooled.sum(axis=1, keepdims=True)
        inputs = smooth(normalised(inputs), sample.size)
        inputs = match_totals(inputs, size.ravel(), self.pooled.sum(axis=0))
        self.floor = inputs * alpha / (size + alpha)

    def solve(self, weight: Array, loss: Loss, start: Array | None = None) -> Array:
        counts = self._counts(weight)
        empty = ~counts.any(axis=1)
        counts[empty] = self.pooled[empty]
        return loss.best_above(normalised(counts), self.floor).ravel()

    def row_losses(self, parameters: Array, loss: Loss) -> Array:
        table = parameters.reshape(self.shape)
        return np.concatenate(
            [
                loss.expected(table[self.cell[at]], self.targets[at])
                for at in row_blocks(len(self.cell), self.shape[1])
            ]
        )

    def penalty(self, parameters: Array) -> float:
        return 0.0

    def install(self, parameters: Array) -> None:
        self.binning.cell_proba_ = parameters.reshape(self.shape)

    def _counts(self, weight: Array) -> Array:
        n_cells, n_classes = self.shape
        if self.targets.ndim == 2:
            return (
                sparse.csr_array((weight, (self.cell, range(len(weight)))))
                @ self.targets
            )
        entry = self.cell * n_classes + self.targets
        return np.bincount(entry, weight, n_cells * n_classes).reshape(self.shape)


def _binned_value(xp: Namespace, proba: Tensor) -> tuple[Tensor, Tensor]:
    """Return the column that is binned, and the top class if there are over two."""
    if proba.shape[1] == 2:
        return proba[:, 1:], None
    top = xp.top_class(proba)
    return xp.take_along_axis(proba, top, axis=1), top
