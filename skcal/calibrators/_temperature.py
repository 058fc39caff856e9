"""Temperature scaling."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._scores import Array, Sample, Scores
from .._validation import check_flag
from ..losses import Loss
from ._base import BaseCalibrator
from ._softmax_problem import Design, SoftmaxProblem
from ._temperature_search import (
    FLATTEST,
    IMPOSSIBLE,
    fit_temperature,
    tempered,
    typical_gap,
)

BOUND_WARNINGS = {
    "separable": (
        "The calibration rows are perfectly separable, so no finite temperature is "
        "best and a bound was used. Calibrate on more rows, and on rows that the "
        "model did not train on."
    ),
    "flat": (
        "The temperature reached its upper bound, which erases the scores: they are "
        "unrelated or opposed to the labels. Check that the columns are in the order "
        "of the classes."
    ),
}


class TemperatureScaling(BaseCalibrator):
    """Divide the logits by one temperature, chosen to minimise log loss.

    The map is ``softmax(logits / temperature_ + intercept_)``. Without an intercept it
    keeps the order of the classes in every row, and so the accuracy.

    Parameters
    ----------
    fit_intercept : bool, default=False
        Whether to add an unpenalised bias per class. With two classes this is Platt
        scaling. A class without calibration rows has its bias held near the others'.
    input_type : {"proba", "logits"}, default="proba"
        What ``X`` holds.
    classes : array-like, default=None
        The label of each column; see :class:`BaseCalibrator`.

    Attributes
    ----------
    temperature_ : float
        Above 1 for overconfident scores.
    intercept_ : ndarray of shape (n_classes,)
        Zeros unless ``fit_intercept`` is set.
    smoothing_ : float
        The share of the uniform distribution in the output. It is 0 unless the
        calibration scores hold exact zeros, which no temperature can lift.

    Examples
    --------
    >>> from skcal import TemperatureScaling
    >>> scores, y = [0.9, 0.9, 0.9, 0.9], [1, 1, 1, 0]
    >>> scaling = TemperatureScaling().fit(scores, y)
    >>> round(scaling.temperature_, 6)
    2.0
    >>> scaling.transform([0.9]).round(2)
    array([[0.25, 0.75]])
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = False,
        input_type: str = "proba",
        classes: Any = None,
    ) -> None:
        super().__init__(input_type=input_type, classes=classes)
        self.fit_intercept = fit_intercept

    def _fit(self, sample: Sample) -> None:
        if not check_flag("fit_intercept", self.fit_intercept):
            self.temperature_, self.smoothing_, self._bound = fit_temperature(sample)
            self.intercept_ = np.zeros(sample.n_classes)
            return
        problem = self._weighted_problem(sample)
        parameters = problem.fit()
        if problem.is_separated(parameters):
            problem.design.hold(1 / sample.size)
            problem.fit()
            self._bound = "separable"

    def _weighted_problem(self, sample: Sample) -> "_TemperatureProblem":
        pooled = fit_temperature(sample)
        gap = typical_gap(sample) or 1.0
        # Scores that one temperature can only flatten may still rank well.
        unit = gap if pooled.bound == "flat" else pooled.value
        design = _SharedScale(
            sample,
            unit,
            lowest_scale=min(FLATTEST * unit / gap, 1.0),
            biased=check_flag("fit_intercept", self.fit_intercept),
        )

        def store(coef: Array, bias: Array) -> None:
            scale = 1 + float(coef[0, 0])
            self.temperature_ = unit / scale
            self.intercept_ = (
                bias - bias.mean() if len(bias) else np.zeros(sample.n_classes)
            )
            self.smoothing_ = pooled.smoothing
            self._bound = "flat" if scale < 1.01 * (1 + design.lowest_coef) else None

        return _TemperatureProblem(design, sample, store, pooled.smoothing)

    def _apply(self, block: Scores) -> Array:
        intercept = self.intercept_ if self.intercept_.any() else None
        return tempered(block, self.temperature_, self.smoothing_, intercept)

    def _warn_of_bounds(self) -> None:
        if self._bound is not None:
            warnings.warn(BOUND_WARNINGS[self._bound], ConvergenceWarning, stacklevel=4)


class _SharedScale(Design):
    """One scale for all classes, relative to the temperature ``unit``."""

    lowest_coef: float

    def __init__(
        self, sample: Sample, unit: float, lowest_scale: float, biased: bool
    ) -> None:
        self.unit, self.lowest_coef = unit, lowest_scale - 1
        self.present = np.bincount(sample.y, minlength=sample.n_classes) > 0
        self.ridge = np.zeros((1, 1))
        self.bias_ridge = ~self.present / sample.size if biased else None

    def hold(self, ridge: float) -> None:
        """Penalise every parameter, for a sample on which they would diverge."""
        self.ridge = np.full((1, 1), ridge)
        self.bias_ridge = np.full(len(self.present), ridge)

    def features(self, block: Scores, dtype: type[np.floating]) -> Array:
        logits = np.maximum(block.log_scores(dtype=dtype), IMPOSSIBLE)
        return np.where(logits > IMPOSSIBLE, logits / self.unit, IMPOSSIBLE)

    def logits(self, features: Array, coef: Array) -> Array:
        return features * (1 + coef[0, 0])

    def adjoint(self, features: Array, rows: Array, power: int = 1) -> Array:
        possible = np.where(features > IMPOSSIBLE, features, 0)
        return np.einsum("ij,ij->j", rows, possible**power)[:, None]

    def penalty_gradient(self, coef: Array, bias: Array) -> tuple[Array, Array]:
        if self.bias_ridge is None:
            return super().penalty_gradient(coef, bias)
        # Biases matter only relative to those of the classes that were seen.
        by_coef, by_bias = super().penalty_gradient(
            coef, bias - bias[self.present].mean()
        )
        return by_coef, by_bias - self.present * by_bias.sum() / self.present.sum()


class _TemperatureProblem(SoftmaxProblem):
    """The softmax fit on the rows whose true class is possible at all."""

    design: _SharedScale

    def __init__(
        self, design: _SharedScale, sample: Sample, store: Any, smoothing: float
    ) -> None:
        super().__init__(design, sample, store)
        self.smoothing = smoothing
        self.possible = np.concatenate(
            [
                x[np.arange(len(x)), sample.y[at]] > IMPOSSIBLE
                for at, x in self._blocks()
            ]
        )
        if smoothing:
            self.exact_for = ()

    def solve(self, weight: Array, loss: Loss, start: Array | None = None) -> Array:
        weight = weight * self.possible
        if not weight.any():
            return np.zeros(1 + self.n_bias)
        return super().solve(weight, loss, start)

    def _output(self, logits: Array) -> Array:
        uniform = self.smoothing / logits.shape[1]
        return (1 - self.smoothing) * super()._output(logits) + uniform
