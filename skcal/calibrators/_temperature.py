"""Temperature scaling."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._arrays import BLOCK_ENTRIES, Tensor
from .._estimator import Block
from .._inputs import Sample, check_flag, warn
from .._softmax import (
    Affine,
    TemperatureProblem,
    fit_affine,
    fit_smoothed_temperature,
    fit_temperature,
)
from ._base import BaseCalibrator

BOUND_WARNINGS = {
    "separable": (
        "The calibration rows are perfectly separable, so no finite temperature is "
        "best and a bound was used. Calibrate on more rows, and on rows that the "
        "model did not train on."
    ),
    "flat": (
        "The temperature reached its upper bound, so every row gets the same "
        "probabilities: the scores are unrelated or opposed to the labels, or far too "
        "high for a class. Check that the columns are in the order of the classes. "
        "fit_intercept=True removes a bias."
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
    input_type, classes, weight_type
        How to read ``X`` and the weights; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    temperature_ : float
        Above 1 for overconfident scores.
    intercept_ : ndarray of shape (n_classes,)
        Zeros unless ``fit_intercept`` is set.
    smoothing_ : float
        The share of the uniform distribution in the output. It is 0 unless the
        calibration scores hold exact zeros, which no temperature can lift. Where those
        often come true, it is fitted together with the temperature.
    floor_ : float
        Logits further below their row's largest are first raised to this. It is
        ``-inf`` unless there is an intercept and zeros often come true, as a tree's do.

    See Also
    --------
    VectorScaling : A scale for each class as well.
    SplineScaling : A temperature that varies with the score.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger, "On Calibration of Modern Neural Networks", ICML
    2017.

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
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.fit_intercept = fit_intercept

    def _fit(self, sample: Sample) -> None:
        if check_flag("fit_intercept", self.fit_intercept):
            self._keep(fit_affine(sample))
        else:
            value, smoothing, bound, _ = fit_smoothed_temperature(sample)
            zeros = np.zeros(sample.n_classes)
            self._keep(Affine(value, smoothing, zeros, -np.inf, bound))

    def _weighted_problem(self, sample: Sample) -> TemperatureProblem:
        biased = check_flag("fit_intercept", self.fit_intercept)
        floored = biased and fit_temperature(sample).impossible.any()
        floor = fit_affine(sample).floor if floored else -np.inf
        return TemperatureProblem(sample, biased, self._keep, floor)

    def _keep(self, fit: Affine) -> None:
        self.temperature_, self.smoothing_, self.intercept_, self.floor_ = fit[:4]
        self._bound = fit.bound

    def _block_entries(self) -> int:
        # There is so little else to do that staying in the cache decides the time.
        return BLOCK_ENTRIES // 2

    def _apply(self, block: Block, features: Any) -> Tensor:
        intercept = self.intercept_ if np.count_nonzero(self.intercept_) else None
        return block.tempered(
            self.temperature_, self.smoothing_, intercept, self.floor_
        )

    def _warn_of_bounds(self) -> None:
        if self._bound is not None:
            warn(BOUND_WARNINGS[self._bound], ConvergenceWarning)
