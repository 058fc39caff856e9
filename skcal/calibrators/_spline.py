"""Spline scaling: a monotone curve on log-probabilities."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import Array, Tensor
from .._estimator import Block, fit_nested, predict_sample
from .._inputs import Sample, check_flag, check_integer, check_number
from .._softmax import (
    Ramps,
    SoftmaxProblem,
    fit_binned_ramps,
    fit_log_features,
    place_knots,
)
from ._base import BaseCalibrator
from ._temperature import TemperatureScaling

MAX_SEGMENTS = 1000
# Above this many classes, a shared curve is fitted to a histogram of each row.
MANY_CLASSES = 200
# On more entries than this too, a spline must first prove itself on a part of the rows.
CHEAP_ENTRIES = 2**22
PILOT_ENTRIES, PILOT_ROWS = 2**20, 200
# There it must gain the nats that chance gives it, and this share of the loss.
CHANCE_GAIN, LEAST_GAIN = 4.0, 0.003


class SplineScaling(BaseCalibrator):
    """An increasing, piecewise linear curve on log-probabilities.

    With ``x`` as in ``VectorScaling``, the map is ``softmax(curve(x))``: a
    temperature that varies with the score. It suits models whose tails are wrong in
    another way than their middle, such as naive Bayes and forests. It minimises log
    loss, with penalties that pull the slopes toward each other and toward 1.

    Parameters
    ----------
    n_segments : int, default=8
        The number of linear pieces.
    per_class : bool, default=False
        Whether each class has its own curve and bias, shrunk toward the shared curve.
        One shared curve keeps the order of the classes in every row.
    alpha : float, default=1.0
        The strength of the penalties; positive.
    input_type, classes, weight_type
        How to read ``X`` and the weights; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    knots_ : ndarray of shape (n_segments + 1,)
        The ends of the pieces; the curve is 0 at the last, which is 0.
    slopes_ : ndarray of shape (1, n_segments) or (n_classes, n_segments)
        The slope of each piece, at least 0.01.
    intercept_ : ndarray of shape (n_classes,)
        Zeros unless ``per_class`` is set.
    temperature_, smoothing_, offset_, floor_
        As in ``VectorScaling``.

    See Also
    --------
    IsotonicCalibration : A free curve, for plentiful rows.
    TemperatureScaling : A straight line.

    Examples
    --------
    >>> from skcal import SplineScaling
    >>> scores = [0.6] * 1000 + [0.999] * 1000
    >>> y = [0, 0, 0, 1, 1, 1, 1, 1, 1, 1] * 100 + [0, 1, 1, 1, 1] * 200
    >>> SplineScaling().fit(scores, y).transform([0.999]).round(1)
    array([[0.2, 0.8]])
    """

    def __init__(
        self,
        *,
        n_segments: int = 8,
        per_class: bool = False,
        alpha: float = 1.0,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.n_segments = n_segments
        self.per_class = per_class
        self.alpha = alpha

    def _fit(self, sample: Sample) -> None:
        design, store = self._design(sample)
        if sample.n_classes > MANY_CLASSES and not self.per_class:
            coef, self.n_iter_, solved = fit_binned_ramps(design, sample)
            if solved:
                store(coef, np.empty(0))
                return
        problem = SoftmaxProblem(design, sample, store)
        problem.fit()
        self.n_iter_ = problem.n_iter

    def _weighted_problem(self, sample: Sample) -> SoftmaxProblem:
        design, store = self._design(sample)
        return SoftmaxProblem(design, sample, store)

    def _design(self, sample: Sample) -> tuple[Ramps, Callable[[Array, Array], None]]:
        """Return the design, and what keeps its coefficients and biases in the map."""
        n_segments = check_integer(
            "n_segments", self.n_segments, at_least=1, at_most=MAX_SEGMENTS
        )
        n_curves = sample.n_classes if check_flag("per_class", self.per_class) else 1
        strength = check_number("alpha", self.alpha, above=0) / sample.size
        log_features, offset = fit_log_features(sample, biased=n_curves > 1)
        knots = place_knots(sample, log_features, n_segments)

        def store(coef: Array, bias: Array) -> None:
            self.temperature_, self.smoothing_, self.offset_, self.floor_ = log_features
            self.knots_, self.slopes_ = knots, 1 + coef
            self.intercept_ = bias if len(bias) else np.zeros(sample.n_classes)

        design = Ramps(log_features, knots, n_curves, strength)
        design.bias_start = offset
        return design, store

    def _apply(self, block: Block, features: Any) -> Tensor:
        start = self.temperature_, self.smoothing_, self.offset_, self.floor_
        xp, x = block.xp, block.log_features(*start)
        knots, bends = self.knots_[1:], self.slopes_.copy()
        bends[:, :-1] -= self.slopes_[:, 1:]
        logits = xp.hinges(x, knots, bends)
        # The level of a shared curve cancels.
        if len(bends) > 1:
            logits += xp.constant(self.intercept_ - bends.dot(knots))
        return xp.softmax(logits)


def affords_spline(sample: Sample) -> bool:
    """Tell whether a default should try a spline: if it is cheap, or plainly gains."""
    n_classes = sample.n_classes
    if n_classes <= MANY_CLASSES or round(sample.size) * n_classes <= CHEAP_ENTRIES:
        return True
    n_rows = max(PILOT_ENTRIES // n_classes, PILOT_ROWS)
    pilot = sample.take(slice(None, None, math.ceil(len(sample) / n_rows)))
    straight, bent = (
        _training_loss(each, pilot) for each in (TemperatureScaling(), SplineScaling())
    )
    return straight - bent > CHANCE_GAIN + LEAST_GAIN * straight


def _training_loss(calibrator: BaseCalibrator, sample: Sample) -> float:
    proba = predict_sample(fit_nested(calibrator, sample), sample)
    return float(-sample.weight @ np.log(proba[np.arange(len(sample)), sample.y]))
