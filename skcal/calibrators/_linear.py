"""What vector scaling and Dirichlet calibration share."""

from abc import abstractmethod
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from .._arrays import Array, Tensor
from .._estimator import Block
from .._inputs import Sample, check_number, warn
from .._softmax import Diagonal, LogFeatures, SoftmaxProblem, fit_log_features
from ._base import BaseCalibrator


class LinearMap(BaseCalibrator):
    """What vector and matrix maps share."""

    alpha: float

    @abstractmethod
    def _design(self, sample: Sample, x: LogFeatures, ridge: float) -> Diagonal:
        """Build the design, given the penalty on scales and biases."""

    def _fit(self, sample: Sample) -> None:
        problem = self._weighted_problem(sample)
        parameters = problem.fit()
        if not self.alpha and problem.is_separated(parameters):
            problem = self._problem(sample, alpha=1.0)
            problem.fit()
            warn(
                "The calibration rows are perfectly separable, so the unpenalised map "
                "has no optimum, and alpha=1 was used. Calibrate on more rows.",
                ConvergenceWarning,
            )
        self.n_iter_ = problem.n_iter

    def _weighted_problem(self, sample: Sample) -> SoftmaxProblem:
        return self._problem(sample, check_number("alpha", self.alpha, at_least=0))

    def _problem(self, sample: Sample, alpha: float) -> SoftmaxProblem:
        x, offset = fit_log_features(sample) if alpha else (LogFeatures(), 0.0)
        design = self._design(sample, x, alpha * sample.n_classes / sample.size)
        design.bias_start = offset

        def store(coef: Array, bias: Array) -> None:
            self.temperature_, self.smoothing_, self.offset_, self.floor_ = x
            self.coef_, self.intercept_ = design.slopes(coef), bias

        return SoftmaxProblem(design, sample, store)

    def _apply(self, block: Block, features: Any) -> Tensor:
        start = self.temperature_, self.smoothing_, self.offset_, self.floor_
        xp, x = block.xp, block.log_features(*start)
        diagonal = self.coef_.ndim == 1
        logits = x * xp.constant(self.coef_) if diagonal else xp.linear(x, self.coef_)
        logits += xp.constant(self.intercept_)
        return xp.softmax(logits)
