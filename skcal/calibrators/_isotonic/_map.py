"""Isotonic calibration."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..._arrays import Array, Tensor
from ..._estimator import Block
from ..._inputs import Sample, check_flag
from ..._softmax import unsaturated
from .._base import BaseCalibrator
from ._steps import SMALLEST, step_curve
from ._strict import strict_curve


class IsotonicCalibration(BaseCalibrator):
    """A non-decreasing curve from each class's probability to its frequency.

    Rows are normalised afterwards. One uniform row's worth of mass is mixed in, so
    that no class gets probability 0.

    Parameters
    ----------
    per_class : bool, default=True
        Whether each class has its own one-vs-rest curve. One shared curve needs far
        fewer rows, and never reverses the order of the classes in a row.
    strict : bool, default=True
        Whether the curve increases strictly, so that a binary problem keeps its ranking
        and its ROC AUC. It then joins the middles of the steps, but keeps a jump as
        sharp as the rows show it. False follows the steps, as scikit-learn does.
    input_type, classes, weight_type
        How to read ``X`` and the weights; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    curves_ : list of ndarray of shape (2, n_knots)
        The scores and values between which each curve is linear.
    temperature_, offset_ : float, and ndarray or None
        Logits too wide or narrow for a softmax to keep their order are first mapped to
        ``softmax(logits / temperature_ + offset_)``. Otherwise these are 1 and None.

    See Also
    --------
    SplineScaling : A smoother curve, for fewer rows.
    HistogramBinning : Steps at fixed places, in any order.

    References
    ----------
    Zadrozny and Elkan, "Transforming Classifier Scores into Accurate Multiclass
    Probability Estimates", KDD 2002.

    Examples
    --------
    >>> from skcal import IsotonicCalibration
    >>> scores, y = [0.1, 0.2, 0.3, 0.4] * 100, [0, 1, 0, 1] * 100
    >>> IsotonicCalibration().fit(scores, y).transform([0.2, 0.3]).round(1)
    array([[0.5, 0.5],
           [0.5, 0.5]])
    """

    def __init__(
        self,
        *,
        per_class: bool = True,
        strict: bool = True,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.per_class = per_class
        self.strict = strict

    def _fit(self, sample: Sample) -> None:
        strict = check_flag("strict", self.strict)
        per_class = check_flag("per_class", self.per_class)
        self.temperature_, self.offset_, scores = unsaturated(sample, per_class)
        proba, y, weight = scores.proba(), sample.y, sample.weight
        hit_scores = proba[np.arange(len(y)), y]

        def column(c: int) -> list[tuple[Array, Array]]:
            return [(proba[:, c], weight)]

        def every_entry() -> Iterator[tuple[Array, Array]]:
            for rows in scores.blocks(2**20):
                yield proba[rows].ravel(), np.repeat(weight[rows], sample.n_classes)

        curve = strict_curve if strict else step_curve
        if per_class:
            self.curves_ = [
                curve(hit_scores[y == c], weight[y == c], partial(column, c))
                for c in range(sample.n_classes)
            ]
        else:
            self.curves_ = [curve(hit_scores, weight, every_entry)]
        self._size, self._strict = sample.size, strict
        # The rows' worth of the scores themselves that keeps a strict curve rising.
        self._own_rows = 0.01

    def _block_entries(self) -> int:
        # Each curve costs one call per block, whatever the block's height.
        return 4096 * max(len(self.curves_), 16)

    def _apply(self, block: Block, features: Any) -> Tensor:
        xp, size = block.xp, float(self._size)
        proba = xp.at_least(block.rescaled(self.temperature_, self.offset_), SMALLEST)
        mapped = xp.interp(proba, self.curves_)
        uniform = 1 / (size * block.n_classes)
        if self._strict:
            mapped += proba * (self._own_rows / size)
            uniform *= 1 + self._own_rows / size
        mapped += uniform
        return xp.normalised(mapped)
