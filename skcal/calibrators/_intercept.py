"""Intercept scaling."""

from typing import Any

import numpy as np

from .._arrays import Array, Tensor
from .._estimator import Block
from .._inputs import Sample, check_number, check_option
from .._softmax import BiasOnly, LogFeatures, SoftmaxProblem, fit_temperature
from ..losses import LOG_LOSS
from ._base import BaseCalibrator

# At an unchanged site the likelihood-ratio statistic averages 1 per free bias, or less.
CAUTION = 1.5


class InterceptScaling(BaseCalibrator):
    """A bias per class and nothing else: the update for a new site with few labels.

    The map is ``softmax(log(p) + intercept_)``, which multiplies each class's odds by a
    constant. It minimises the mean log loss plus ``alpha * |intercept_|^2 / n`` for n
    rows, so it stays near the input when labels are few, and is finite when a class
    has none. It cannot correct overconfidence: start from a model that was calibrated
    where it came from.

    Parameters
    ----------
    alpha : float or "auto", default="auto"
        The strength of the penalty: the change in the log-odds of any two classes has
        a normal prior of variance ``1 / alpha``. With 0, the mean prediction equals
        the share of each class in the calibration rows. ``"auto"`` fits with 1, and
        keeps the fraction ``max(0, 1 - 1.5 * (C - 1) / G)`` of the biases, for C
        classes and their likelihood-ratio statistic G: a change that could be noise is
        not made. If you know that something changed, 1 is better.
    input_type : {"proba", "logits"}, default="proba"
        What ``X`` holds.
    classes : array-like, default=None
        The label of each column; see [`BaseCalibrator`][skcal.BaseCalibrator].
    weight_type : {"auto", "counts", "sampling"}, default="auto"
        What the weights are; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    intercept_ : ndarray of shape (n_classes,)
        The bias of each class. They sum to 0.
    smoothing_ : float
        The uniform share mixed into ``p`` first. It is 0 unless the calibration scores
        hold exact zeros, which no bias could move.

    See Also
    --------
    LabelShiftCorrection : The same map from unlabelled rows, or from known shares.
    TemperatureScaling : With ``fit_intercept=True``, a slope as well.

    Examples
    --------
    >>> from skcal import InterceptScaling
    >>> update = InterceptScaling().fit([0.2] * 50, [0, 1] * 25)
    >>> update.transform([0.2, 0.5]).round(2)
    array([[0.55, 0.45],
           [0.23, 0.77]])
    """

    def __init__(
        self,
        *,
        alpha: float | str = "auto",
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.alpha = alpha

    def _fit(self, sample: Sample) -> None:
        if problem := self._weighted_problem(sample):
            problem.fit()
            return
        problem = self._problem(sample, alpha=1.0)
        bias = problem.fit()
        before, after = (problem.row_losses(b, LOG_LOSS) for b in (0 * bias, bias))
        statistic = 2 * sample.weight @ (before - after)
        noise = CAUTION * (sample.n_classes - 1)
        problem.install(bias * (1 - noise / max(statistic, noise)))

    def _weighted_problem(self, sample: Sample) -> SoftmaxProblem | None:
        if isinstance(self.alpha, str):
            check_option("alpha", self.alpha, ["auto"])
            return None
        return self._problem(sample, check_number("alpha", self.alpha, at_least=0))

    def _problem(self, sample: Sample, alpha: float) -> SoftmaxProblem:
        if not alpha and len(np.unique(sample.y)) < sample.n_classes:
            raise ValueError(
                "A class has no calibration row, so its unpenalised bias is infinite. "
                "Use alpha > 0."
            )
        smoothing = fit_temperature(sample).smoothing

        def store(coef: Array, bias: Array) -> None:
            self.intercept_, self.smoothing_ = bias - bias.mean(), smoothing

        design = BiasOnly(
            LogFeatures(1.0, smoothing), alpha / sample.size, sample.n_classes
        )
        return SoftmaxProblem(design, sample, store)

    def _apply(self, block: Block, features: Any) -> Tensor:
        xp, x = block.xp, block.log_features(1.0, self.smoothing_)
        return xp.softmax(x + xp.constant(self.intercept_))
